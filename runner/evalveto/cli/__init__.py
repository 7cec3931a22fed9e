"""The command line. Each command has a module or a folder here, imported only when it is asked for."""

import gc
import importlib
import io
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from evalveto import __version__
from evalveto.core.errors import Incomplete, SuiteError, own_fault

COMMANDS = (
    "run",
    "demo",
    "init",
    "validate",
    "review",
    "accept",
    "compare",
    "drill",
    "noise",
    "calibrate",
    "freeze",
    "from-trace",
    "from-logs",
    "merge",
    "show",
    "history",
    "bisect",
)


def load_command(name: str) -> click.Command:
    module = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
    if hasattr(module, "__path__"):
        module = importlib.import_module(f"{module.__name__}.command")
    command: click.Command = module.command
    return command


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return load_command(cmd_name) if cmd_name in COMMANDS else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="evalveto")
def _evalveto() -> None:
    """Did this change make the LLM application worse than the version that the team accepted?

    Exit codes: 0 passed, 1 blocked, 2 the suite or the call is wrong, 3 incomplete.
    """
    gc.freeze()  # the command's modules are loaded by now, and no collection need look at them


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Exit code 1 means `blocked` and nothing else, so no other failure may end with it."""
    gc.set_threshold(400_000)  # results hold no cycles, and collecting among them takes a tenth of a large run
    if isinstance(sys.stdout, io.TextIOWrapper):  # a locale that lacks a character must not cost the verdict
        sys.stdout.reconfigure(errors="replace")
    from evalveto.cli.output import complain

    try:
        code = _evalveto.main(arguments, "evalveto", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        code = 2
    except SuiteError as error:
        complain(*error.problems)
        code = 2
    except Incomplete as error:
        complain(error.detail)
        code = 3
    except click.Abort:
        code = 3
    except Exception as error:
        complain(own_fault(error))
        code = 3
    gc.freeze()  # or Python would search every module for cycles as it ends
    sys.exit(code or 0)
