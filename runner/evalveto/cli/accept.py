from pathlib import Path

import click

from evalveto.cli.deliver import WritesReport, check_writable, deliver
from evalveto.cli.options import FILE, concurrency_option, python_option, suite_option, view_options
from evalveto.cli.output import complain, say
from evalveto.commands import accept
from evalveto.core.files import shown, write_atomically
from evalveto.engine.interrupts import hold_signals
from evalveto.engine.plan import Plan
from evalveto.engine.session import open_session
from evalveto.formats.accepted import ACCEPTED_FILE, encode_accepted
from evalveto.formats.report import EXIT_CODES
from evalveto.metrics.units import show
from evalveto.present.console import marked
from evalveto.present.escape import one_line


@click.command(cls=WritesReport)
@click.argument("ref", default="HEAD")
@suite_option
@concurrency_option
@python_option
@click.option("--output", type=FILE, help="The JSON report. Default: the suite's report.output.")
@view_options
def command(
    ref: str, suite: Path, concurrency: int | None, interpreter: str | None, output: Path | None, **views: Path | None
) -> int:
    """Run the full suite on a commit, and make it the baseline.

    REF is HEAD by default. Refuses a dirty tree (exit 2), a critical failure (1) and an incomplete run (3).
    """
    hold_signals()
    with open_session(suite) as home:
        file = home.suite.folder / ACCEPTED_FILE
        output = output or home.report_file
        check_writable(output, file, *views.values())
        session = accept.session_for(home, ref, [path for path in (output, *views.values()) if path])
        plan = Plan(concurrency=concurrency, interpreter=interpreter)
        last = accept.last_accepted(home, plan)
        report = accept.run_in_full(session, plan, last)
        deliver(report, output, **views)
        if refused := accept.refusal(report):
            outcome, why = refused
            say(f"\n{marked('blocked', 'Not accepted')}: {why}. The baseline stays.")
            return EXIT_CODES[outcome]
        accepted = accept.record(report)
        write_atomically(file, encode_accepted(accepted))
        rate = show(accepted.metrics.get("overall_pass_rate"), "rate")
        say("\n" + marked("passed", f"Accepted {accepted.commit[:7]}") + f" at {rate} passed")
        for line in accept.differences(last, accepted) if last else ():
            say(f"  {one_line(home.redactor.text(line))}")
        say(f"  Commit {one_line(shown(file))} in a pull request of its own.")
        complain(*accept.cautions(session, report), level="warning", redactor=home.redactor)
    return 0
