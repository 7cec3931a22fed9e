"""The part of the manual that teaches: its length, and its sessions, typed into a shell as a reader would."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tests.support.project import REPOSITORY, Project

DOCS = REPOSITORY / "docs"
MOST_WORDS = 13_000
TUTORIAL_PORT = "8399"
# What each guide assumes, as commands that start in the scratch folder.
AFTER_THE_TUTORIAL = "cp -r shop guide && cd guide"
IN_THE_CLONE = "cd repo"
GUIDES = {
    "connect-your-app": "cp -r repo/docs/tutorial guide && cd guide && git init -b main && git add . && "
    "git commit -m App && evalveto init --app router:route --csv tickets.csv",
    "cases": AFTER_THE_TUTORIAL,
    "upkeep": AFTER_THE_TUTORIAL,
    "other-ci": AFTER_THE_TUTORIAL,
    "cost": AFTER_THE_TUTORIAL,
    "agents": IN_THE_CLONE,
    "retrieval": IN_THE_CLONE,
}


def test_all_but_the_reference_is_short():
    pages = [REPOSITORY / "README.md", *(page for page in DOCS.rglob("*.md") if DOCS / "reference" not in page.parents)]
    assert sum(len(page.read_text("utf-8").split()) for page in pages) < MOST_WORDS


def steps(page):
    """Each `sh` block, with the `text` block right after it, which is its output, or else with None."""
    tokens = MarkdownIt().parse(page.read_text("utf-8"))
    return [
        (token.content, after.content if after and after.info == "text" else None)
        for token, after in zip(tokens, [*tokens[1:], None], strict=True)
        if token.info == "sh"
    ]


def test_every_guide_that_shows_a_command_s_output_is_run():
    assert {page.stem for page in DOCS.glob("guides/*.md") if any(shown for _, shown in steps(page))} == set(GUIDES)


def plain(text):
    return " ".join(re.sub(r"\b[0-9a-f]{7}\b", "COMMIT", text).split())


class Shell:
    def __init__(self, process, scratch):
        self.process, self.scratch = process, scratch
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = str(free.getsockname()[1])

    def type(self, commands, shown=None):
        """Only a step that shows a blocked run may have a command that fails, and it must have one, with exit 1."""
        commands = commands.replace(TUTORIAL_PORT, self.port)
        self.process.stdin.write(f'codes=; {{ {commands}\n}} </dev/null; echo; echo "exits:$codes"\n')
        self.process.stdin.flush()
        printed = ""
        while not (line := self.process.stdout.readline()).startswith("exits:"):
            assert line, printed
            printed += line
        is_blocked = re.search("Evals blocked|search: blocked", shown or "")
        assert line.split()[1:] == (["1"] if is_blocked else []), f"{commands}\n{printed}"
        rest = plain(printed)
        for wanted in filter(None, (plain(line.strip(" …")) for line in (shown or "").splitlines())):
            assert wanted in rest, f"{commands}\nlacks: {wanted}\n{printed}"
            rest = rest.partition(wanted)[2]


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """A reader's shell at the end of the tutorial."""
    clone = Project(tmp_path_factory.mktemp("manual"))
    for name in ("docs/tutorial", "evals"):
        shutil.copytree(REPOSITORY / name, clone.path / name, ignore=shutil.ignore_patterns("reports", "baselines"))
    clone.commit()
    env = clone.env | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{clone.env['PATH']}"}
    env = {name: value for name, value in env.items() if not name.startswith("PYTEST_")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    with subprocess.Popen(["bash"], cwd=clone.path, env=env, start_new_session=True, **pipes) as process:
        try:
            shell = Shell(process, clone.scratch)
            shell.type("trap 'codes=\"$codes $?\"' ERR")
            for step in steps(DOCS / "tutorial.md"):
                shell.type(*step)
            yield shell
        finally:
            os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.slow
def test_the_tutorial_ends_with_all_its_work_committed(shell):
    shell.type(f"cd {shell.scratch}/shop && git status", "On branch main\nnothing to commit")


@pytest.mark.slow
@pytest.mark.parametrize("name", GUIDES)
def test_a_guide_s_commands_print_what_it_shows(name, shell):
    shell.type(f"cd {shell.scratch} && rm -rf guide && {GUIDES[name]}")
    page = DOCS / "guides" / f"{name}.md"
    for step in steps(page):
        shell.type(*step)
    if name == "other-ci":
        (program,) = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
        shell.type(f"python3 - <<'END'\n{program}END")
