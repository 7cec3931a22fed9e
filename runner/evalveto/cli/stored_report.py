"""Reading a report that is given as JSON, or as a downloaded artifact."""

from pathlib import Path

from evalveto.core import limits
from evalveto.core.errors import Problem, SuiteError
from evalveto.core.files import read_bytes, shown
from evalveto.formats.report import Report, decode_report


def report_or_artifact(path: Path) -> Report:
    data = read_bytes(path, limits.REPORT_BYTES)
    if data.startswith(b"PK"):
        from evalveto.publish.archive import REPORT_FILE, read_member
        from evalveto.publish.failures import PublishError

        try:
            data = read_member(data, REPORT_FILE, limits.REPORT_BYTES)
        except PublishError as error:
            raise SuiteError(Problem(f"not an artifact of evalveto: {error}", shown(path))) from None
    return decode_report(data, shown(path))
