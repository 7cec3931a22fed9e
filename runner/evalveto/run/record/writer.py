"""Writing a record. Answers wait in a file without a name, and are redacted once the report is made.

By then the run has learnt all of its secrets, and the report's placeholders have their numbers.
"""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import msgspec
from msgspec.structs import replace

from evalveto import __version__
from evalveto.call.model.watch import Sample
from evalveto.call.targets.base import Call
from evalveto.core import limits
from evalveto.decide.pairwise import reference
from evalveto.formats.agent import Step
from evalveto.formats.case import question_of
from evalveto.formats.record import KeptAnswer, KeptCase, KeptTurn, Request
from evalveto.formats.report import Report, Run, report_pieces
from evalveto.formats.results import Attempt, CaseResult, Side
from evalveto.redact.record import RecordRedactor, shortened, whole_text
from evalveto.run.record.folder import is_under_ci, private_folder, record_name, records
from evalveto.run.record.reader import Head, Record, case_key
from evalveto.workspace.session import Session

_SIDES: tuple[Side, ...] = ("candidate", "baseline", "base")
_Call = tuple[Side, int, int, str]  # equal to a Call, and quicker to make
_encode = msgspec.json.Encoder().encode
_decode_answer = msgspec.json.Decoder(KeptAnswer).decode
_decode_requests = msgspec.json.Decoder(list[Request]).decode


class _Spool:
    """Lines, each known by where it starts. A full disk costs only the record."""

    def __init__(self, session: Session) -> None:
        self.file: IO[bytes] = tempfile.TemporaryFile(dir=session.scratch, buffering=1 << 16)  # noqa: SIM115
        self._size = 0

    @property
    def is_empty(self) -> bool:
        return not self._size

    def add(self, line: bytes) -> int | None:
        start, self._size = self._size, self._size + len(line) + 1
        try:
            if self._size <= 10 * limits.RECORD_BYTES:
                self.file.write(line + b"\n")
                return start
        except OSError:
            self._size = 10 * limits.RECORD_BYTES
        return None

    def read(self, start: int) -> bytes:
        self.file.seek(start)
        return self.file.readline()


class Recording:
    """Of one run's calls: where each one's answer and requests wait. A call that is made again replaces its own."""

    def __init__(self, session: Session, spool: _Spool) -> None:
        self._suite, self._spool = session.suite, spool
        self._publishes_answers = session.suite.config.report.include_raw_outputs
        self.answers: dict[_Call, int | None] = {}
        self.requests: dict[_Call, int | None] = {}
        self.reasons: dict[int, dict[Call, int | None]] = defaultdict(dict)
        self._known: dict[bytes, int | None] = {}

    def _is_closed(self, call: Call) -> bool:
        return self._suite.located[call.case].file in self._suite.closed_files

    def answered(self, call: Call, key: bytes | None, graded: Attempt | None) -> None:
        """`graded` is not yet scrubbed. Without it, the answer is the one that `key` had before."""
        # A side that is given up repeats another case's error.
        if self._suite.closed_files and (self._is_closed(call) or (graded and graded.fault == "start")):
            self.answers[call] = None
        elif graded is None:
            self.answers[call] = self._known.get(key or b"")
        elif self._publishes_answers and graded.status == "passed" and not any(turn.chunks for turn in graded.turns):
            self.answers[call] = None  # the report has all of it
        else:
            self.answers[call] = self._known[key or b""] = self._spool.add(self._encoded(graded))

    def asked(self, call: Call, sample: Sample) -> None:
        from evalveto.traces.model.requests import parts

        if self._is_closed(call):
            return
        sent = sample.requests
        if (key := b"".join([b"requests", *(one.key for one in sent)])) not in self._known:
            requests = [
                [
                    (self.short(part.place) + "'s other fields" * part.is_aside, self.short(part.text))
                    for part in parts(one.request)
                    if part.kind != "layout"
                ]
                for one in sent
            ]
            self._known[key] = self._spool.add(_encode(requests))
        self.requests[call] = self._known[key]

    def judged(self, older: Call, reason: str) -> None:
        if not self._is_closed(older):
            self.reasons[older.case][older] = self._spool.add(_encode(self.short(reason)))

    def short(self, value: Any) -> Any:
        try:
            if not _is_long_text(value) and len(_encode(value)) <= limits.RECORD_CHARACTERS:
                return value
        except UnicodeEncodeError:  # a lone surrogate, which shortening replaces
            pass
        return shortened(value, limits.RECORD_CHARACTERS, self._suite.redactor)

    def _encoded(self, graded: Attempt) -> bytes:
        turns = [KeptTurn(turn.output, turn.error, turn.trace, turn.ledger, turn.chunks) for turn in graded.turns]
        has_text = any(check.detail or check.violations for check in graded.checks)
        answer = KeptAnswer(turns, graded.checks if has_text else ())
        with suppress(UnicodeEncodeError):
            if not _is_long_text(graded.output) and len(line := _encode(answer)) <= limits.RECORD_CHARACTERS:
                return line
        return _encode(self._shortened(answer))

    def _shortened(self, answer: KeptAnswer) -> KeptAnswer:
        redactor = self._suite.redactor
        # A hidden field may stand in the part that is cut off, and be repeated in the part that stays.
        outputs = [turn.output for turn in answer.turns] if self._suite.config.redaction.fields else []
        view = redactor.within(*outputs)

        def short(value: Any) -> Any:
            return self.short(value) if view is redactor else view.value(self.short(value))

        def steps(some: list[Step] | None) -> list[Step] | None:
            return some and [Step(**{key: short(getattr(one, key)) for key in Step.__struct_fields__}) for one in some]

        for turn in answer.turns:
            turn.output, turn.error = short(turn.output), short(turn.error)
            turn.trace, turn.ledger = steps(turn.trace), steps(turn.ledger)
            turn.chunks = turn.chunks and [replace(one, text=short(one.text)) for one in turn.chunks]
        checks = (
            replace(
                one,
                detail=short(one.detail),
                violations=tuple(replace(v, detail=short(v.detail)) for v in one.violations),
            )
            for one in answer.checks
        )
        return KeptAnswer(answer.turns, tuple(checks))


class Recorder:
    def __init__(self, session: Session, spool: _Spool) -> None:
        self._session, self._spool = session, spool
        self._recordings: dict[str | None, Recording] = {}
        self.record: Record | None = None

    def recording(self, retrieval: str | None) -> Recording:
        """Where a run is made anew, with another baseline, the last one is reported."""
        self._recordings[retrieval] = Recording(self._session, self._spool)
        return self._recordings[retrieval]

    def finish(self, report: Report, runs: Sequence[Run]) -> None:
        """Replaces the suite's record. Without a place or the room for one, it lasts as long as this process."""
        session = self._session
        folder, name = private_folder(session.environ, session.home), record_name(session.home_suite)
        _forget(session)
        with suppress(OSError):
            descriptor, draft = tempfile.mkstemp(prefix=f"{name}.", dir=folder or session.scratch)
            try:
                record = self._write(os.fdopen(descriptor, "w+b", buffering=1 << 16), report, runs, bool(folder))
                if folder and record.is_kept:
                    Path(draft).replace(folder / name)
                self.record = record
            finally:
                Path(draft).unlink(missing_ok=True)

    def _write(self, file: IO[bytes], report: Report, runs: Sequence[Run], is_kept: bool) -> Record:
        suite = self._session.suite
        told = {fault.detail for fault in report.run.faults}
        # A fault may hold a closed case's error.
        faults = (fault.detail for run in runs for fault in run.info.faults if not suite.closed_files)
        whole = dict.fromkeys(whole_text(detail, suite.redactor) for detail in faults)
        head = Head(__version__, report.run.started, [detail for detail in whole if detail not in told])
        file.write(_encode(head) + b"\n")
        is_kept &= _write_within_limit(file, report_pieces(report))
        file.write(b"\n")
        record = Record(file, head, report, is_kept)
        _write_within_limit(file, self._lines(report))
        file.flush()
        return record

    def _lines(self, report: Report) -> Iterator[bytes]:
        """Those that matter most come first, since the record may fill up."""
        if self._spool.is_empty:  # the report has everything
            return
        redactor = RecordRedactor(self._session.redactor)
        cases = [(part, case) for part in report.parts for case in part.cases if not case.closed]
        for part, result in sorted(cases, key=lambda pair: pair[1].rank):
            try:
                line = self._line(part, result, redactor)
            except (msgspec.MsgspecError, ValueError, RecursionError):  # one odd answer must not cost the whole run
                continue
            yield line

    def _line(self, part: Report, result: CaseResult, redactor: RecordRedactor) -> bytes:
        recording = self._recordings.get(part.run.retrieval)
        if not (recording and (kept := self._kept(recording, result))):
            return b""
        case = self._session.suite.cases[result.position]
        kept.input, kept.expected = recording.short(question_of(case)), recording.short(case.expected)
        beside = [turn.expected for turn in case.turns]
        beside += (call.arguments for call in case.expected_tool_calls or ())
        redactor.redact(kept, [*beside, msgspec.to_builtins(case.tools)] if case.tools else beside)
        return b"%b\t%b\n" % (case_key(part, result.id), _encode(kept))

    def _kept(self, recording: Recording, result: CaseResult) -> KeptCase | None:
        answers: dict[int, int] = {}
        requests: dict[int, int] = {}
        runs: dict[Side, list[tuple[int | None, int | None]]] = {}
        position, planned = result.position, len(result.candidate.attempts)
        by_record = result.baseline and result.baseline.attempts[0].recorded  # its other calls were not these
        for side in _SIDES:
            if reported := getattr(result, side):
                places = runs.setdefault(side, [])
                first = len(reported.attempts)
                for at in range(first + len(reported.confirmations)):
                    call = (side, position, at, "planned") if at < first else (side, position, at - first, "confirm")
                    if by_record and (side != "candidate" or at >= first):
                        places.append((None, None))
                        continue
                    answer, asked = recording.answers.get(call), recording.requests.get(call)
                    places.append((_place(answer, answers), _place(asked, requests)))
        read, reasons = self._spool.read, {}
        for older, start in recording.reasons[position].items() if position in recording.reasons else ():
            if start is not None and older.side == reference(result)[0]:
                reasons[older.attempt + planned * (older.purpose != "planned")] = msgspec.json.decode(read(start))
        if not (answers or requests or reasons):
            return None
        said = [_decode_answer(read(start)) for start in answers]
        return KeptCase(None, None, said, [_decode_requests(read(start)) for start in requests], runs, reasons)


@contextmanager
def recorder_for(session: Session, is_wanted: bool) -> Iterator[Recorder | None]:
    if not is_wanted or is_under_ci(session.environ):
        _forget(session)
        yield None
        return
    spool = _Spool(session)
    try:
        yield Recorder(session, spool)
    finally:
        with suppress(OSError):
            spool.file.close()


def _forget(session: Session) -> None:
    """The suite's earlier record, which would else be taken for the last run's."""
    for older in records(session.environ):
        if older.name == record_name(session.home_suite):
            with suppress(OSError):
                older.unlink()


def _write_within_limit(file: IO[bytes], pieces: Iterable[bytes]) -> bool:
    """Whether all of them had room."""
    room = limits.RECORD_BYTES
    for piece in pieces:
        if (room := room - len(piece)) < 0:
            return False
        file.write(piece)
    return True


def _is_long_text(value: Any) -> bool:
    """Spares encoding megabytes only to measure them."""
    return isinstance(value, str) and len(value) > limits.RECORD_CHARACTERS


def _place(start: int | None, places: dict[int, int]) -> int | None:
    return None if start is None else places.setdefault(start, len(places))
