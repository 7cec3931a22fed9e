import os
from pathlib import Path

import click

from evalveto.cli.deliver import WritesOutputs, check_writable, deliver
from evalveto.cli.options import FILE, view_options
from evalveto.decide.approval import BY_OPTION, approved_whole
from evalveto.decide.merge import merge_runs
from evalveto.decide.report import build_report
from evalveto.formats.report import read_report
from evalveto.redact.redactor import Redactor


@click.command(cls=WritesOutputs)
@click.argument("reports", nargs=-1, required=True, type=FILE)
@click.option("--output", type=FILE, required=True, help="The merged JSON report.")
@view_options
def command(reports: tuple[Path, ...], output: Path, **views: Path | None) -> int:
    """Put the shards' reports together, and decide."""
    check_writable(output, *views.values())
    shards, redactor = [read_report(path) for path in reports], Redactor(environ=os.environ)
    merged = build_report(merge_runs(shards), redactor)
    if all(shard.policy.approved_by == BY_OPTION for shard in shards):  # only now is there a list to approve
        merged = approved_whole(merged, redactor)
    return deliver(merged, output, **views)
