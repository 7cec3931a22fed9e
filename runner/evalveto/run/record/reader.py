"""Reading a record. Its lines are a head, the report, and then each case after its key and a tab."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO

import msgspec
from msgspec.structs import asdict, replace

from evalveto import __version__
from evalveto.core.errors import SuiteError
from evalveto.decide.divergence import divergence
from evalveto.formats.record import KeptAnswer, KeptCase, WholeCase
from evalveto.formats.report import Report, decode_report
from evalveto.formats.results import Attempt, CaseResult, Side, SideResult
from evalveto.redact.record import CUT, whole_text
from evalveto.redact.redactor import Redactor
from evalveto.run.record.folder import is_under_ci, record_name, records

_DAMAGED = (OSError, msgspec.DecodeError, UnicodeError, RecursionError, SuiteError)


class Head(msgspec.Struct):
    evalveto: str
    started: str
    faults: list[str]  # the whole text of those that the report shortens


def case_key(part: Report, case_id: str) -> bytes:
    return msgspec.json.encode((part.run.retrieval, case_id))


class Record:
    """It holds its file open, so a later run that replaces the file changes nothing here."""

    def __init__(self, file: IO[bytes], head: Head, report: Report, is_kept: bool = True) -> None:
        """`file` stands at the first case."""
        self.report, self.faults, self.is_kept = report, head.faults, is_kept
        self._file, self._first_case = file, file.tell()

    def __del__(self) -> None:
        self._file.close()

    def cases(self, part: Report, results: Collection[CaseResult]) -> dict[str, WholeCase]:
        """Those of these results, of one part of the report, that it has."""
        wanted, found = {case_key(part, result.id): result for result in results}, {}
        self._file.seek(self._first_case)
        while wanted and (line := self._file.readline()):
            key, _, rest = line.partition(b"\t")
            if result := wanted.pop(key, None):
                with suppress(*_DAMAGED):
                    found[result.id] = _whole(result, msgspec.json.decode(rest, type=KeptCase))
        return found

    def filled(self, part: Report | None = None) -> Report:
        """The report as if it published whole answers. It is for a view on this machine, and is never stored."""
        part = part or self.report
        whole = self.cases(part, part.cases)
        return replace(
            part,
            run=replace(part.run, whole_answers=True),
            cases=[whole[case.id].result if case.id in whole else case for case in part.cases],
            live=part.live and self.filled(part.live),
        )


def _open(path: Path, started: str | None = None) -> Record | None:
    with suppress(*_DAMAGED):
        file = path.open("rb")
        try:
            head = msgspec.json.decode(file.readline(), type=Head)
            if head.evalveto == __version__ and started in (None, head.started):
                return Record(file, head, decode_report(file.readline(), path.name))
        except _DAMAGED:
            pass
        file.close()
    return None


def _readable(environ: Mapping[str, str]) -> Iterator[Path]:
    yield from () if is_under_ci(environ) else records(environ)


def last_record(suite: Path, environ: Mapping[str, str]) -> Record | None:
    return next((_open(path) for path in _readable(environ) if path.name == record_name(suite)), None)


def record_of(report: Report, environ: Mapping[str, str]) -> Record | None:
    """Of that very run."""
    found = (_open(path, report.run.started) for path in _readable(environ))
    return next((record for record in found if record and record.report == report), None)


def _whole(result: CaseResult, kept: KeptCase) -> WholeCase:
    def side(name: Side) -> SideResult | None:
        reported: SideResult | None = getattr(result, name)
        if not reported:
            return None
        answers = [None if at is None else kept.answers[at] for at, _ in kept.runs[name]]
        runs, planned = tuple(map(_attempt, reported.runs, answers)), len(reported.attempts)
        return SideResult(reported.status, runs[:planned], runs[planned:])

    preferences = tuple(
        replace(one, reason=kept.reasons.get(at, one.reason)) for at, one in enumerate(result.preferences)
    )
    whole = replace(result, input=kept.input, preferences=preferences, **{name: side(name) for name in kept.runs})
    if whole.divergence and (parting := divergence(replace(whole, divergence=None))):
        whole.divergence = whole_text(parting, Redactor())
    requests = {name: [None if at is None else kept.requests[at] for _, at in runs] for name, runs in kept.runs.items()}
    return WholeCase(whole, kept.expected, requests, is_recorded=True)


def _attempt(reported: Attempt, kept: KeptAnswer | None) -> Attempt:
    if kept is None:
        return reported
    *earlier, last = (replace(seen, **asdict(turn)) for seen, turn in zip(reported.turns, kept.turns, strict=True))
    assert isinstance(last, Attempt)
    if reported.stored and isinstance(last.output, str) and last.output.endswith(CUT):
        last.output = reported.output  # the report has all of it
    return replace(last, earlier_turns=earlier or None, checks=kept.checks or reported.checks, stored="redacted")
