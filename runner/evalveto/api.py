"""`evalveto run` for Python. It goes through the command's own parser and code, in a thread of its own."""

import asyncio
import contextlib
import inspect
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import ParamSpec, TypeVar

import click

from evalveto.cli.deliver import write, write_views
from evalveto.cli.details import Details
from evalveto.cli.output import say
from evalveto.cli.run import RunArguments, command, details_of, prepared
from evalveto.core.errors import Incomplete, SuiteError
from evalveto.core.wording import unmarked
from evalveto.formats.report import Report, report_pieces
from evalveto.present.progress import ProgressLine
from evalveto.redact.redactor import Redactor
from evalveto.run.evaluate import evaluate
from evalveto.workspace.process import Supervisor

__all__ = ["Incomplete", "Report", "SuiteError", "arun", "run"]

P = ParamSpec("P")
T = TypeVar("T")


def for_the_caller(error: SuiteError | Incomplete) -> SuiteError | Incomplete:
    """As the command would print it, and without our frames, whose variables a debugger or pytest would show."""
    redactor = Redactor(environ=os.environ)
    if isinstance(error, SuiteError):
        return error.redacted(lambda text: unmarked(redactor.text(text)))
    return Incomplete(error.rule, unmarked(redactor.text(error.detail)))


def parse(words: Sequence[str], will_run: bool = True) -> RunArguments:
    """What follows `evalveto run`. Before a run, it removes the outputs of an earlier one, as the command does."""
    context = click.Context(command, help_option_names=[])
    try:
        (type(command) if will_run else click.Command).parse_args(command, context, list(words))
        return RunArguments(**context.params)
    except click.UsageError as error:
        raise SuiteError(error.format_message()) from None


def _words(arguments: RunArguments) -> Iterator[str]:
    for option in command.params:
        value, flag = getattr(arguments, str(option.name)), option.opts[0]
        if isinstance(option, click.Option) and option.is_flag:
            yield from [flag] if value else []
        elif value is not None and isinstance(option.type, click.Path):
            yield f"{flag}={Path(value).absolute()}"  # the caller may change its folder meanwhile
        elif value is not None:
            values = value if option.multiple and not isinstance(value, str) else [value]
            yield from (f"{flag}={one}" for one in values)


class Job:
    """One run, under way. Outside the main thread, it needs neither signal handlers nor the caller's event loop."""

    def __init__(self, arguments: RunArguments, is_terminal: bool = False, prints: bool = True) -> None:
        self.details, self._is_terminal, self._prints = Details(), is_terminal, prints and arguments.verbose
        self.done: Future[Report] = Future()
        self._supervisor: Supervisor | None = None
        self._is_stopped = False
        threading.Thread(target=self._work, args=[arguments, dict(os.environ)], name="evalveto").start()

    def _work(self, arguments: RunArguments, environ: dict[str, str]) -> None:
        try:
            with prepared(arguments, environ) as (session, options, output):
                self._supervisor = session.supervisor
                if self._is_stopped:
                    session.supervisor.stop()
                report = evaluate(session, options, ProgressLine())
                write(output, report_pieces(report))
                self.details = details_of(session, options, arguments.verbose, self._is_terminal)
                write_views(report, self.details, **arguments.views)
                if self._prints:
                    say(self.details.text(report))
        except (SuiteError, Incomplete) as error:
            self.done.set_exception(for_the_caller(error))
        except KeyboardInterrupt:  # it was stopped, and the caller has its own exception for that
            self.done.cancel()
            self.done.set_running_or_notify_cancel()
        except BaseException as error:
            self.done.set_exception(error)
        else:
            self.done.set_result(report)

    def stop(self) -> None:
        self._is_stopped = True
        if self._supervisor:
            self._supervisor.stop()

    def wait(self) -> Report:
        """Whatever interrupts the wait stops the run, and is raised once its processes are gone."""
        try:
            return self.done.result()
        finally:
            self.stop()
            while not self.done.done():
                with contextlib.suppress(BaseException):
                    self.done.exception()

    async def wait_async(self) -> Report:
        done = asyncio.wrap_future(self.done)
        try:
            return await asyncio.shield(done)
        finally:
            self.stop()
            while not done.done():
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.wait([done])
            if not done.cancelled():
                done.exception()  # or asyncio would log it


def _taking(arguments: Callable[P, RunArguments]) -> Callable[[Callable[[RunArguments], T]], Callable[P, T]]:
    """Gives a function the parameters of `arguments`, for type checkers and for `help`."""

    def decorate(function: Callable[[RunArguments], T]) -> Callable[P, T]:
        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            return function(arguments(*args, **kwargs))

        call.__name__, call.__qualname__, call.__doc__ = function.__name__, function.__name__, function.__doc__
        returns = inspect.signature(function).return_annotation
        vars(call)["__signature__"] = inspect.signature(arguments).replace(return_annotation=returns)
        return call

    return decorate


@_taking(RunArguments)
def run(arguments: RunArguments) -> Report:
    """Run the suite as `evalveto run` does, and return its report. Its `verdict` is passed, blocked or incomplete.

    It prints the results only with `verbose`. Outside CI, `evalveto show --case ID` then shows any case of the run.
    Raises SuiteError where the suite or the call is wrong, and Incomplete where not even a report can be made.
    """
    return Job(parse(list(_words(arguments)))).wait()


@_taking(RunArguments)
async def arun(arguments: RunArguments) -> Report:
    """As `run`, while the event loop stays free. Cancelling it stops the run."""
    return await Job(parse(list(_words(arguments)))).wait_async()
