import os
import signal
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalveto.core.errors import SuiteError
from evalveto.formats.app import App
from evalveto.workspace.process import SetupFailed, Supervisor
from evalveto.workspace.variables import app_variables, basic_credentials

TOKEN = "token-" + "for-the-test"


def test_without_a_manifest_nothing_is_installed(project, side):
    project.write("pyproject.toml", "[tool.ruff]\nline-length = 100\n")
    project.write("setup.py", "def connect(): ...\n")
    assert side().python == sys.executable
    project.write("requirements.txt", "not-installed\n")
    assert side(setup="none").python == side(interpreter=sys.executable).python == sys.executable
    with pytest.raises(SuiteError, match="no such interpreter"):
        side(interpreter="./absent")
    with pytest.raises(SetupFailed, match=r"\(later\) is not a folder"):
        side(project.commit(), "later")


def test_the_runners_tokens_and_files_are_withheld(project, side, monkeypatch):
    withheld = {
        "INPUT_GITHUB-TOKEN": TOKEN,
        "ACTIONS_RUNTIME_TOKEN": "runtime-" + TOKEN[::-1],
        "ACTIONS_RESULTS_URL": "http://127.0.0.1",
        "GH_TOKEN": "x",
        "GITHUB_OUTPUT": "/file",
        "RUNNER_TEMP": "/folder",
        "CLONE_URL": f"https://me:{TOKEN}@example.com",
        "HEADER": f"basic {basic_credentials(TOKEN)}",
        "GIT_DIR": ".git",
    }
    for name, value in (withheld | {"MODEL": "x-large"}).items():
        monkeypatch.setenv(name, value)
    project.write(".env", "CLONE_URL=${CLONE_URL}\n")
    env = side(env_file=".env").env
    assert not env.keys() & withheld.keys()
    assert env["MODEL"] == "x-large"
    assert side(env={"GH_TOKEN": "${GH_TOKEN}"}).env["GH_TOKEN"] == "x"


def test_which_variable_wins(project):
    project.write(".env", b"\xef\xbb\xbfFILE='a b'\r\nREAL=file\r\nBOTH=file\r\nBARE\r\nMADE=${SHELL}${FILE}\r\n")
    app = App(env_file=".env", env={"BOTH": "{side}/${FILE}/${REAL}/{other}/$REAL", "PORT": 8})
    expected = {"FILE": "a b", "REAL": "real", "BOTH": "baseline/a b/real/{other}/$REAL", "PORT": "8", "MADE": "-a b"}
    assert app_variables(app, project.path, "baseline", {"REAL": "real", "BOTH": "real", "SHELL": "-"}) == expected
    assert app_variables(App(env_file="absent"), project.path, "baseline", {}) == {}
    assert app_variables(App(env={"KEY": "${UNSET}"}, requires_env=["KEY"]), project.path, "base", {}) == {"KEY": ""}
    for env, cause in [({"KEY": "${UNSET}"}, "UNSET.*not set"), ({"A=B": ""}, "can't be set")]:
        with pytest.raises(SuiteError, match=cause):
            app_variables(App(env=env), project.path, "base", {})


@given(st.lists(st.sampled_from(["{side}", "${PATH}", "\\1", "$", "}", "я"])).map("".join))
def test_a_value_that_is_filled_in_stays_as_it_is(tmp_path_factory, value):
    variables = app_variables(App(env={"COPY": "${SOURCE}"}), tmp_path_factory.getbasetemp(), "base", {"SOURCE": value})
    assert variables == {"COPY": value}


def test_ignored_files_are_shared_and_committed_ones_stay_each_sides_own(project, side):
    project.write(".gitignore", ".env\n*.bin\n")
    project.write("app/data/prompt.txt", "old")
    project.write("app/public.env", "MODEL=old")
    old = project.commit()
    for name in ("app/data/prompt.txt", "app/data/index.bin", "models/big.bin"):
        project.write(name, "new")
    project.write("app/public.env", "MODEL=new")
    project.write(".env", "KEY=value")
    baseline = side(old, "app", env_file="../.env", shared_files=["data", "../models/big.bin"])
    names = ("data/prompt.txt", "data/index.bin", "../models/big.bin", "../.env")
    assert [(baseline.root / name).read_text() for name in names] == ["old", "new", "new", "KEY=value"]
    assert baseline.env["KEY"] == "value"
    assert [side(commit, "app", env_file="public.env").env["MODEL"] for commit in (old, None)] == ["old", "new"]
    project.write("../beside.env", "KEY=beside")
    assert side(old, env_file="../beside.env").env["KEY"] == "beside"
    for name, cause in {"absent": "baseline's.*create it", "../beside.env": "outside the repository"}.items():
        with pytest.raises(SuiteError, match=cause):
            side(old, shared_files=[name])


def test_search_paths_lead_into_the_sides_own_checkout(project, side, says, monkeypatch):
    project.write("lib/words.py", "WORD = 'old'")
    old = project.commit()
    project.write("lib/words.py", "WORD = 'new'")
    (project.scratch / "alias").symlink_to(project.path)
    monkeypatch.chdir(project.path / "lib")
    monkeypatch.setenv("PATH", f"{project.path}/bin:{os.environ['PATH']}")
    for entry in (f"{project.path}/lib", f"{project.scratch}/alias/lib", "."):
        monkeypatch.setenv("PYTHONPATH", entry)
        baseline = side(old, interpreter=sys.executable)
        assert (says(baseline), says(side(interpreter=sys.executable))) == ("old", "new")
    assert f"{baseline.top}/bin" in baseline.env["PATH"].split(":")
    assert not list(project.path.rglob("__pycache__"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("words.pth", "{}/lib\n"),
        ("__editable___words_finder.py", "MAPPING: dict[str, str] = {{'words': '{}/lib/words'}}"),
    ],
)
def test_a_command_does_not_reach_the_candidate_through_an_editable_install(project, side, says, name, text):
    project.write("lib/words.py", "WORD = 'old'")
    old = project.commit()
    project.write("lib/words.py", "WORD = 'new'")
    venv = project.path / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (next(venv.glob("lib/*/site-packages")) / name).write_text(text.format(project.path))
    assert [says(side(commit, interpreter=str(venv), command=["python"])) for commit in (old, None)] == ["old", "new"]


@pytest.mark.parametrize("ending", ["exit 0", "wait", "kill -INT $PPID; wait"])
def test_no_process_outlives_a_command(tmp_path, ending):
    os.mkfifo(tmp_path / "held")
    reader = os.open(tmp_path / "held", os.O_RDONLY | os.O_NONBLOCK)
    command = ["sh", "-c", f"exec 3> held; sleep 1000 & sleep 0.1; {ending}"]
    if "INT" in ending:
        handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            Supervisor({}).run(command, tmp_path, os.environ, 60)
        signal.signal(signal.SIGINT, handler)
    else:
        done = Supervisor({}).run(command, tmp_path, os.environ, 0.3 if ending == "wait" else 60)
        assert (done.code, done.log) == ((-9, "stopped after 0.3 seconds") if ending == "wait" else (0, ""))
    os.set_blocking(reader, True)
    assert os.read(reader, 1) == b""  # returns only once every holder of the other end is gone
    os.close(reader)
