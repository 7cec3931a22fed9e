"""Adding a person's labels to the files that `evalveto calibrate` reads."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from evalveto.cli.review.disputes import Answered
from evalveto.cli.review.editing.documents import as_json, line_end
from evalveto.core import limits
from evalveto.core.errors import Problem, SuiteError
from evalveto.core.files import display_path, read_bytes, save
from evalveto.core.values import MISSING, same
from evalveto.formats.case import question_of
from evalveto.formats.judge import WINNERS
from evalveto.judge.pairs import compared_part
from evalveto.readers.problems import FileProblems
from evalveto.readers.records import each_record


class Unlabelled(NamedTuple):
    file: Path
    row: dict[str, Any]  # redacted, since labels go into git
    question: str
    labels: dict[str, dict[str, Any]]  # by what a person types


def unlabelled(case: Answered) -> list[Unlabelled]:
    return [] if case.attempt.error is not None else [*_pair(case), *_answers(case)]


def _pair(case: Answered) -> Iterator[Unlabelled]:
    check, own = case.suite.pairwise, case.located.case
    if not (check and case.before and case.before.error is None):
        return
    first, second = (compared_part(check, own, attempt) for attempt in (case.before, case.attempt))
    if first is not MISSING and second is not MISSING and not same(first, second):
        answers = {"first": first, "second": second}
        row = {"id": own.id, **case.redacted({"input": question_of(own), **answers})}
        winners = {typed: {"winner": winner} for typed, winner in zip("bct", WINNERS, strict=True)}
        question = "The better answer: [b]aseline, [c]andidate, [t]ie"
        yield Unlabelled(check.record_file.with_suffix(".jsonl"), row, question, winners)


def _answers(case: Answered) -> Iterator[Unlabelled]:
    """One for each rubric that graded the answer, and that can be calibrated."""
    suite, contexts = case.suite, case.contexts(case.attempt)
    for result in case.attempt.checks:
        key, context = case.key_of(result), contexts[(result.turn or 0) - 1]
        if key not in suite.judged_checks or key in suite.inline:
            continue
        check = suite.judged_checks[key]
        given = {"input": context.case.input} | (
            {"expected": context.case.expected} if "expected" in check.sees else {}
        )
        if "chunks" in check.sees:
            chunks = context.chunks or []
            if not suite.config.report.include_chunk_text or any(chunk.text is None for chunk in chunks):
                continue
            given["chunks"] = [{"id": chunk.id, "text": chunk.text} for chunk in chunks]
        row = {"id": case.result.id, **case.redacted(given), "output": context.output}
        turn = f" on turn {result.turn}" if result.turn else ""
        question = f"Your score for `{key}`{turn}, {check.scores[0]} to {check.scores[-1]} ({check.minimum} passes)"
        scores = {str(score): {"score": score} for score in check.scores}
        yield Unlabelled(check.record_file.with_suffix(".jsonl"), row, question, scores)


def add_label(item: Unlabelled, typed: str) -> None:
    content, name = b"", display_path(item.file)
    if item.file.exists():
        content = read_bytes(item.file, limits.CASE_FILE_BYTES)
        with FileProblems(name) as problems:
            rows = list(each_record(item.file, problems))
        if problems:
            raise SuiteError(*problems)
        for row in rows:
            if all(same(row.data.get(key), value) for key, value in item.row.items() if key != "id"):
                raise SuiteError(Problem("this has a label already; change it there", name, row.line))
    end = line_end(content.decode()).encode()
    content += end if content.decode("utf-8-sig") and not content.endswith(b"\n") else b""
    save(item.file, content + as_json(item.row | item.labels[typed]).encode() + end)
