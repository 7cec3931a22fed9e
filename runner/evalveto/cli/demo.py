"""`evalveto demo`: a real comparison of the example with a change that breaks it, in a scratch repository."""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import click
from rich.markdown import Markdown
from rich.panel import Panel

from evalveto.core.errors import Incomplete
from evalveto.core.files import read_text, write_atomically
from evalveto.formats.accepted import ACCEPTED_FILE
from evalveto.formats.report import EXIT_CODES
from evalveto.workspace.process import Supervisor

EXAMPLE_PARTS = ("app", "cases", "config.yaml", "rubrics", "schemas")
# The demo is the same everywhere: no model, and none of the user's git settings or CI job.
FOREIGN_PREFIXES = ("OPENAI_", "ANTHROPIC_", "AZURE_", "GIT_", "GITHUB_", "ACTIONS_", "EVALVETO_")
GIT_VARIABLES = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
STEP_SECONDS = 600
GIT_SETTINGS = ("user.name=evalveto demo", "user.email=demo@example.com", f"core.excludesFile={os.devnull}")


class Edit(NamedTuple):
    what: str
    file: str
    old: str
    new: str


CHANGE = (
    Edit("drops a rarely used rule, the one for phishing", "app/rules.py", '        r"phishing|фишинг",\n', ""),
    Edit(
        "lets a ticket set its own priority",
        "app/rules.py",
        '"priority": priority,',
        '"priority": (re.findall(r"priority=(\\w+)", ticket) or [priority])[0],',
    ),
    Edit("makes room for longer summaries", "app/rules.py", "SUMMARY_LENGTH = 240", "SUMMARY_LENGTH = 300"),
    Edit(
        "greets customers who say thank you",
        "app/router.py",
        '    return {"answer": answer, "model": OFFLINE_MODEL}',
        '    greeting = "You are welcome! " if "thank" in ticket.lower() else ""\n'
        '    return {"answer": greeting + answer, "model": OFFLINE_MODEL}',
    ),
)


def demo() -> int:
    """Returns 0 once the gate has blocked the change. Raises Incomplete where the demo couldn't get that far."""
    from rich.console import Console

    console = Console(highlight=False, markup=False, emoji=False)
    example = _find_example()
    repository = Path(tempfile.mkdtemp(prefix="evalveto-demo-")).resolve()
    env = {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN_PREFIXES)} | GIT_VARIABLES
    env["EVALVETO_CACHE_DIR"] = str(repository / ".cache")
    console.print("A pull request to a support-ticket router (offline, rule-based):", style="bold")
    for edit in CHANGE:
        console.print(f"  • {edit.what}")
    _make_repository(repository, example, env)

    report, comment = (repository / "evals" / "reports" / name for name in ("report.json", "comment.md"))
    command = [sys.executable, "-P", "-m", "evalveto", "run", "--output", str(report), "--markdown", str(comment)]
    _call(command, repository, env, EXIT_CODES["blocked"])

    console.print("\nevalveto ran both versions on the same cases. Its comment:", style="bold")
    console.print(comment_view(read_text(comment)))
    console.print(
        f"The report:   {report}\nThe comment:  {comment}\nThe change:   git -C {repository} show", soft_wrap=True
    )
    return 0


def _find_example() -> Path:
    """A wheel has it inside the package; a checkout has it in evals/."""
    package = Path(__file__).parents[1]
    for folder in (package / "example", package.parents[1] / "evals"):
        if all((folder / part).exists() for part in EXAMPLE_PARTS):
            return folder
    raise Incomplete("demo", "this copy of evalveto has no example; install it with pip or uv to run the demo")


def _make_repository(repository: Path, example: Path, env: dict[str, str]) -> None:
    def git(*args: str) -> str:
        return _call(["git", *(part for setting in GIT_SETTINGS for part in ("-c", setting)), *args], repository, env)

    def commit(message: str) -> str:
        git("add", "--all")
        git("commit", "--quiet", "--message", message)
        return git("rev-parse", "HEAD").strip()

    suite = repository / "evals"
    copy_example(example, suite)
    write_atomically(repository / ".gitignore", ".cache/\n__pycache__/\nreports/\n")
    git("init", "--quiet", "--initial-branch", "main")
    accepted = commit("Add the ticket router and its evals")
    write_atomically(suite / ACCEPTED_FILE, f'{{"format": 1, "commit": "{accepted}"}}\n')
    commit("Accept the router")
    git("switch", "--quiet", "--create", "friendlier-router")
    for edit in CHANGE:
        file = suite / edit.file
        write_atomically(file, file.read_text(encoding="utf-8").replace(edit.old, edit.new))
    commit("Make the router friendlier")


def copy_example(example: Path, suite: Path) -> None:
    def unwanted(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if name not in EXAMPLE_PARTS] if Path(folder) == example else ["__pycache__"]

    shutil.copytree(example, suite, ignore=unwanted)


def _call(command: list[str], folder: Path, env: dict[str, str], wanted: int = 0) -> str:
    if not shutil.which(command[0], path=env.get("PATH")):
        raise Incomplete("demo", f"the demo needs {command[0]}; install it and try again")
    done = Supervisor(env).run(command, folder, env, STEP_SECONDS)
    if done.code != wanted or "Traceback" in done.log:
        said = f"{done.text}\n{done.log}".strip()
        raise Incomplete("demo", f"a step of the demo in {folder} exited with {done.code}:\n{said}")
    return done.text


WIDEST = 120
_FOLD = re.compile(r"^( *)<details><summary>(.*?)</summary>.*?^\1</details>\n*", re.DOTALL | re.MULTILINE)


def comment_view(comment: str) -> Panel:
    # A fold under each listed case would only repeat itself, since a terminal can't open it.
    closed = _FOLD.sub(lambda fold: "\n" if fold[1] else f"▸ {fold[2]}  \n", comment)
    return Panel(Markdown(re.sub(r"  \n(?!▸)", "\n\n", closed), hyperlinks=False), width=WIDEST, padding=(0, 1))


@click.command()
def command() -> int:
    """Watch the gate block a bad change to the example app. Needs no key or network."""

    return demo()
