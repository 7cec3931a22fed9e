"""Each side is its own version: the answers in the report show whose code and dependencies ran."""

import subprocess
import sys

import pytest
from uv import find_uv_bin

from tests.support.packages import buildable
from tests.support.project import Project

APP = "import words\n\ndef answer(text):\n    return {'word': words.WORD}\n"


def suite(project, **app):
    case = {"id": "only", "input": "say it", "expected": {"word": "one"}, "checks": ["expected_fields"]}
    project.suite([case], app={"python": "app:answer"} | app, report={"include_raw_outputs": True})


def assert_the_change_is_seen(project, snapshot, *args, baseline="HEAD", env=None):
    before = snapshot(project.path)
    result = project.run("--baseline", baseline, *args, env=env)
    assert result.code == 1, result.text
    assert result.report["regressed"] == ["only"]
    assert "two" in result.failures("only")["expected_fields"]
    assert snapshot(project.path) == before
    return result


def test_a_bump_in_the_lock_file_alone_after_a_depth_one_clone(project, index, snapshot):
    suite(project)
    project.write("app.py", APP)
    project.write("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\ndependencies = ['words']\n")
    for version in (1, 2):
        command = [find_uv_bin(), "lock", "-q", "--upgrade-package", f"words=={version}"]
        subprocess.run(command, cwd=project.path, env=project.env, check=True)
        project.commit()
    project.git("clone", "-q", "--depth=1", project.path.as_uri(), "../clone")
    project.path = project.scratch / "clone"
    assert_the_change_is_seen(project, snapshot, baseline="HEAD~1")


@pytest.mark.slow
def test_a_workspace_member_with_a_src_layout_and_its_own_suite(project, snapshot):
    project.write("pyproject.toml", "[tool.uv.workspace]\nmembers = ['app', 'words']\n")
    buildable(project, "app", "app", ["words"], "[tool.uv.sources]\nwords = {workspace = true}\n")
    buildable(project, "words", "words")
    project.write("app/src/app.py", APP)
    project.write("words/src/words.py", "WORD = 'one'")
    suite(project)
    (project.path / "evals").rename(project.path / "app/evals")
    subprocess.run([find_uv_bin(), "lock", "-q"], cwd=project.path, env=project.env, check=True)
    project.commit()
    project.write("words/src/words.py", "WORD = 'two'")
    for _ in ("built", "reused"):
        assert_the_change_is_seen(project, snapshot, "--suite", "app/evals/config.yaml")


@pytest.mark.parametrize("way", ["editable install", "PYTHONPATH"])
def test_a_shared_interpreter_does_not_lead_to_the_candidate(project, snapshot, way):
    suite(project)
    project.write("app.py", APP)
    buildable(project, "lib", "words")
    project.write("lib/src/words.py", "WORD = 'one'")
    project.commit()
    project.write("lib/src/words.py", "WORD = 'two'")
    if way == "PYTHONPATH":
        assert_the_change_is_seen(project, snapshot, env={"PYTHONPATH": str(project.path / "lib/src")})
        return
    for args in (["venv", "--python", sys.executable], ["pip", "install", "--python", ".venv", "-e", "lib"]):
        subprocess.run([find_uv_bin(), "-q", *args], cwd=project.path, env=project.env, check=True)
    assert_the_change_is_seen(project, snapshot, "--python", ".venv/bin/python")


def test_a_moved_submodule(project, snapshot):
    library = Project(project.scratch / "library")
    for word in ("one", "two"):
        library.write("__init__.py", f"WORD = {word!r}")
        library.commit()
    suite(project)
    project.write("app.py", APP)
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library.path, "words")
    project.git("-C", "words", "checkout", "-q", "HEAD~1")
    project.commit()
    project.git("-C", "words", "checkout", "-q", "main")
    assert_the_change_is_seen(project, snapshot)


def test_files_outside_git_and_a_variable_for_each_side(project, snapshot):
    suite(project, env_file=".env", shared_files=["data"], env={"TABLE": "data/{side}"})
    project.write(".gitignore", ".env\ndata/\n")
    project.write(
        "app.py",
        """
        import os

        def answer(text):
            assert os.environ["MODEL_KEY"] in open(".env").read()
            return {"word": open(os.environ["TABLE"]).read(), "key": os.environ["MODEL_KEY"]}
        """,
    )
    project.commit()
    secret = "plum-" + "orchard-7731"
    project.write(".env", f"MODEL_KEY={secret}\n")
    project.write("data/baseline", "one")
    project.write("data/candidate", "two")
    result = assert_the_change_is_seen(project, snapshot)
    assert secret not in result.text + str(result.report)


def test_a_failed_install_blames_its_own_side_and_leaks_nothing(project, index):
    suite(project, setup='echo "$UV_DEFAULT_INDEX"; test -e fine')
    project.answers({"say it": {"word": "one"}})
    broken = project.commit()
    project.write("fine", "")
    working = project.commit()
    results = [project.run("--baseline", broken)]
    (project.path / "fine").unlink()
    results.append(project.run("--baseline", working))
    assert [result.code for result in results] == [3, 1]
    for result in results:
        assert "app.setup" in result.text
        assert index.password not in result.text + str(result.report)
