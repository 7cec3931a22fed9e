"""Writing a report in the forms that were asked for, and showing its verdict."""

import os
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from evalveto.cli.details import Details
from evalveto.cli.output import say
from evalveto.core.errors import Incomplete, Problem, SuiteError
from evalveto.core.files import display_path, write_atomically
from evalveto.core.rules import OWN_FAULT
from evalveto.formats.report import Report, exit_code, report_pieces
from evalveto.present import advice
from evalveto.present.stale import default_reports, remove_stale

_NONE = Details()


class WritesOutputs(click.Command):
    """Removes its outputs of an earlier run before anything can fail, as a killed process can't do so later."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if ctx.resilient_parsing:
            return super().parse_args(ctx, args)
        words = list(args)
        try:
            rest = super().parse_args(ctx, args)
        except click.UsageError:
            lenient = self.make_context(self.name, list(words), resilient_parsing=True, ignore_unknown_options=True)
            self._remove_stale(lenient.params, words)
            raise
        self._remove_stale(ctx.params, words)
        return rest

    def defaults(self, paths: dict[str, Path]) -> list[Path]:
        """The outputs that no option names."""
        return []

    def _remove_stale(self, params: dict[str, Any], words: list[str]) -> None:
        paths = {name: value for name, value in params.items() if isinstance(value, Path)}
        named = [paths[name] for name in ("output", "markdown", "html", "junit") if name in paths]
        # Any other word may name an input, such as a report to replay, whose answers were paid for.
        given = Counter(Path(word.partition("=")[2] if word.startswith("--") else word) for word in words)
        inputs = given - Counter(named)
        outputs = [*named, *self.defaults(paths)]
        remove_stale(path for path in outputs if not any(_same_file(path, other) for other in inputs))


class WritesReport(WritesOutputs):
    """Without `--output`, it writes the suite's `report.output`."""

    def defaults(self, paths: dict[str, Path]) -> list[Path]:
        return [] if "output" in paths else default_reports(paths.get("suite"))


def _same_file(one: Path, other: Path) -> bool:
    with suppress(OSError):
        return one.samefile(other)
    return False


def check_writable(*paths: Path | None) -> None:
    """Before anything is paid for."""
    taken = set()
    for path in filter(None, paths):
        if path.resolve() in taken and not path.is_char_device():
            raise SuiteError(
                Problem("two forms of the report would share this file; give each its own", display_path(path))
            )
        taken.add(path.resolve())
        existing = next(place for place in (path.absolute(), *path.absolute().parents) if place.exists())
        if (existing != path.absolute()) != existing.is_dir() or not os.access(existing, os.W_OK):
            raise SuiteError(Problem("a report can't be written here", display_path(path)))


def write(path: Path, content: str | bytes | Iterable[bytes], is_private: bool = False) -> None:
    try:
        write_atomically(path, content, is_private)
    except OSError as error:
        raise Incomplete(OWN_FAULT, f"{display_path(path)}: can't be written: {error.strerror}") from None


def write_views(
    report: Report,
    details: Details = _NONE,
    /,
    markdown: Path | None = None,
    html: Path | None = None,
    junit: Path | None = None,
) -> None:
    if markdown:
        from evalveto.present.markdown import comment

        write(markdown, comment.markdown(report, comment.Setting(by_option=True)))
    if html:
        write(html, details.page(report), is_private=details.fills_page(report))
    if junit:
        from evalveto.present.junit import junit as junit_xml

        write(junit, junit_xml(report))


def written(report: Report, details: Details, **files: Path | None) -> str:
    caution = " (it holds answers; for a page to share, add --no-record)" * details.fills_page(report)
    return ", ".join(display_path(path) + caution * (form == "html") for form, path in files.items() if path)


def deliver(report: Report, output: Path, details: Details = _NONE, /, **views: Path | None) -> int:
    try:
        write(output, report_pieces(report))
        write_views(report, details, **views)
    finally:  # a full disk must not cost the results too
        say(details.text(report))
    if how := advice.how_to_approve(report):
        say(f"  {how}")
    say(click.style(f"  Report: {written(report, details, output=output, **views)}", dim=True))
    return exit_code(report)
