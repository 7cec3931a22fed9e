"""The command: read the log, compare it with the suite, and write drafts."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import msgspec

from evalveto.cli.from_logs.gaps import Gap, find_gaps
from evalveto.cli.from_logs.requests import Request, Traffic, Where, read_traffic
from evalveto.cli.from_logs.rows import Log
from evalveto.cli.from_logs.shape import Shape
from evalveto.cli.from_logs.similarity import gist
from evalveto.cli.from_logs.summary import Labels, headline, percent, spread_lines, topic_lines
from evalveto.cli.options import FILE, suite_option
from evalveto.cli.output import complain, say
from evalveto.core.errors import Problem, SuiteError
from evalveto.core.files import display_path
from evalveto.core.values import digest, steps
from evalveto.core.wording import first_few_names, pluralize
from evalveto.formats.case import UNWRITTEN_CHECK
from evalveto.redact.redactor import Placeholders, Redactor
from evalveto.suite.health import open_cases
from evalveto.workspace.session import open_session

_TAKEN = "it exists, and drafts never replace a file; name a new one"


@click.command()
@click.argument("log_file", metavar="LOG", type=FILE)
@suite_option
@click.option(
    "--input",
    "input_path",
    metavar="PATH",
    help="The request's key, path or column. Default: `input`, or else `messages`.",
)
@click.option(
    "--where",
    "conditions",
    multiple=True,
    metavar="PATH=VALUE",
    help="Take only the rows that have this value. Repeatable.",
)
@click.option(
    "--count", type=click.IntRange(1, 1000), default=20, show_default=True, metavar="N", help="How many gaps to find."
)
@click.option("--output", type=FILE, metavar="CASES.jsonl", help="Write a draft case for each gap to this new file.")
def command(
    log_file: Path, suite: Path, input_path: str | None, conditions: tuple[str, ...], count: int, output: Path | None
) -> int:
    """Show what real requests ask that no case does, and draft cases for it."""
    if input_path is not None and not steps(input_path):
        raise SuiteError("--input takes a key, a path or a column, such as request.text")
    if output and output.suffix.lower() not in (".jsonl", ".ndjson"):
        raise SuiteError(Problem("--output takes a new .jsonl file", display_path(output)))
    if output and os.path.lexists(output):
        raise SuiteError(Problem(_TAKEN, display_path(output)))
    log, where = Log(log_file, input_path), Where(conditions)
    with open_session(suite) as session:
        redactor, cases = session.redactor, [item.case for item in open_cases(session.suite)]
        closed_ids = session.suite.closed_ids
        shape = Shape(cases, input_path)
        traffic = read_traffic(log, where, shape)
        complain(*log.problems(), level="warning", redactor=redactor)

        # What redaction hides must not set two requests apart.
        gists = [gist(_view(one, redactor).text(shape.text(one.turns))) for one in traffic.sample]
        texts = list(map(shape.text_of_case, cases))
        closed = [shape.text_of_case(case) for case in session.suite.cases if case.id in closed_ids]
        open_gists, closed_gists = ([gist(redactor.text(text)) for text in some] for some in (texts, closed))
        coverage = find_gaps(gists, open_gists, closed_gists, count)

        topics = topic_lines(log, traffic, coverage, Labels(cases, gists, redactor), [case.id for case in cases])
        say("\n".join([redactor.text(headline(log, traffic, len(cases))), *spread_lines(traffic, texts), *topics]))
        if output:
            redactor.placeholders = Placeholders()  # the drafts' count from 1
            _write(output, list(_drafts(coverage.gaps, log, traffic, shape, redactor)), count)
    return 0


def _view(request: Request, redactor: Redactor) -> Redactor:
    """What another part of its row shows to be private is hidden in the request too."""
    return redactor.within(request.row, request.turns)


def _drafts(gaps: list[Gap], log: Log, traffic: Traffic, shape: Shape, redactor: Redactor) -> Iterator[dict[str, Any]]:
    for gap in gaps:
        request = traffic.sample[gap.typical]
        view = _view(request, redactor)
        shaped = [shape.input_for(turn, request.row) for turn in request.turns]
        inputs = [view.value(value) for value, _ in shaped]
        share = percent(len(gap.members), len(traffic.sample))
        note = f"From {log.unit} {request.place} of {view.text(log.path.name)}; like {share} of its requests."
        if borrowed := shaped[0][1]:
            note += f" The log lacks {first_few_names(borrowed)}; the suite's usual values stand in."
        asked = {"input": inputs[0]} if len(inputs) == 1 else {"turns": [{"input": turn} for turn in inputs]}
        name = f"log_{digest(inputs)[:12]}"
        yield {"id": name, **asked, "tags": ["from_logs"], "checks": [UNWRITTEN_CHECK], "note": note}


def _write(path: Path, drafts: list[dict[str, Any]], wanted: int) -> None:
    if not drafts:
        say("\nEvery request is nearly a copy of a case, so nothing was written.")
        return
    lines = [msgspec.json.format(msgspec.json.encode(draft), indent=0) + b"\n" for draft in drafts]
    is_ours = False
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            is_ours = True
            file.writelines(lines)
    except OSError as error:
        if is_ours:
            path.unlink()
        why = _TAKEN if os.path.lexists(path) else f"can't be written: {error.strerror}"
        raise SuiteError(Problem(why, display_path(path))) from None
    fewer = "; every other request is nearly a copy of a case or a draft" if len(drafts) < wanted else ""
    say(
        f"\nWrote {pluralize(len(drafts), 'draft')} to {display_path(path)}{fewer}.\n"
        "Read each before you commit it: redaction doesn't find names or street addresses.\n"
        f"Then put its checks in place of `{UNWRITTEN_CHECK}`, and list the file in suite.case_files."
    )
