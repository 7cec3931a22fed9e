"""Reading a report that is given as JSON, or as a downloaded artifact."""

from pathlib import Path

from evalveto.core import limits
from evalveto.core.errors import Problem, SuiteError
from evalveto.core.files import display_path, read_bytes
from evalveto.formats.report import Report, decode_report


def report_or_artifact(path: Path) -> Report:
    data = read_bytes(path, limits.REPORT_BYTES)
    if data.startswith(b"PK"):
        from evalveto.github.archive import REPORT_FILE, read_member
        from evalveto.github.failures import PublishError

        try:
            data = read_member(data, REPORT_FILE, limits.REPORT_BYTES)
        except PublishError as error:
            raise SuiteError(Problem(f"not an artifact of evalveto: {error}", display_path(path))) from None
    return decode_report(data, display_path(path))
