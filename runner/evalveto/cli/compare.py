"""`evalveto compare`."""

import os
from pathlib import Path
from typing import Any, Literal

import click
import msgspec

from evalveto.cli.deliver import WritesOutputs, check_writable, write
from evalveto.cli.options import FILE, concurrency_option, narrowing_options, python_option, suite_option
from evalveto.cli.output import complain, say
from evalveto.core.files import display_path
from evalveto.formats.config import FULL_PROFILE
from evalveto.formats.report import EXIT_CODES
from evalveto.present.html.variants import html
from evalveto.present.progress import ProgressLine
from evalveto.present.variants import terminal
from evalveto.run.interrupts import hold_signals
from evalveto.run.options import RunOptions
from evalveto.run.store import local_store
from evalveto.run.variants import WORKING_TREE, Variant, compare_variants
from evalveto.workspace.session import open_session

_KINDS: tuple[Literal["model", "prompt", "ref"], ...] = ("model", "prompt", "ref")


class _TakesVariants(WritesOutputs):
    """Gives the three options as one list, in the order in which they were written."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words = list(args)
        rest = super().parse_args(ctx, args)
        if not ctx.resilient_parsing:
            values = {kind: iter(ctx.params.pop(kind)) for kind in _KINDS}
            _, _, order = self.make_parser(ctx).parse_args(words)
            ctx.params["variants"] = [
                Variant(k, next(values[k])) for option in order for k in _KINDS if k == option.name
            ]
        return rest


@click.command(cls=_TakesVariants)
@suite_option
@click.option(
    "--model", multiple=True, metavar="NAME", help="The app with this model; OLD=NEW replaces one of several."
)
@click.option("--prompt", multiple=True, metavar="FILE", help="An `app.prompt` with this template.")
@click.option("--ref", multiple=True, metavar="REF", help="The app of this commit; `.` is the working tree as it is.")
@narrowing_options
@click.option(
    "--retrieval",
    type=click.Choice(["frozen", "live"]),
    help="Give the app its saved search results, or let it search. Default: frozen, if there are fixtures.",
)
@click.option("--no-cache", is_flag=True, help="Reuse no earlier reply, and store none.")
@concurrency_option
@python_option
@click.option("--output", type=FILE, help="Write a page (.html) or JSON (.json) here.")
def command(
    suite: Path, variants: list[Variant], profile: str | None, no_cache: bool, output: Path | None, **options: Any
) -> int:
    """Run the same cases with each model, prompt or commit, and set them beside the first. It decides nothing."""
    if variants in ([], [WORKING_TREE]):
        raise click.UsageError("name what to compare, with --model, --prompt or --ref")
    for at, variant in enumerate(variants):
        if not variant.value.strip() or variant in variants[:at]:
            raise click.UsageError(f"each --{variant.kind} needs a value of its own")
    if output and output.suffix.lower() not in ("", ".html", ".htm", ".json"):
        raise click.UsageError("--output writes a page or JSON, so its name must end in .html or .json")
    check_writable(output)
    hold_signals()
    chosen = RunOptions(profile=profile or FULL_PROFILE, store=None if no_cache else local_store(os.environ), **options)
    with open_session(suite) as session:
        complain(*session.suite.warnings, level="warning", redactor=session.redactor)
        report = compare_variants(session, variants, chosen, ProgressLine())
    say(terminal(report))
    if output:
        write(output, msgspec.json.encode(report) if output.suffix.lower() == ".json" else html(report))
        say(click.style(f"\n  Written to {display_path(output)}", dim=True))
    return 0 if report.is_complete else EXIT_CODES["incomplete"]
