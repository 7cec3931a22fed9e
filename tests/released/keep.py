"""Keep what this version stores, in tests/released/VERSION: python -m tests.released.keep

Run it once, at the commit of a release. Each folder is a user's project, with the reports of its runs in `stored/`.
The examples lose their apps, which opening a report doesn't need. Nothing that is kept is ever edited.
"""

import json
import shutil
import tempfile
from pathlib import Path

from evalveto import __version__
from tests.support.agents import put_in
from tests.support.github import GitHub
from tests.support.github_team import Team
from tests.support.project import REPOSITORY, Project

KEPT = Path(__file__).parent
# With these, the same files make the same commit, so a test can make the one that `accepted.json` names.
DATES = dict.fromkeys(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"], "2027-01-01T00:00:00Z")
ROUTER_CASES = ("thanks", "phishing_mail", "invoice_copy", "stolen_card_injection")
SORTER = """
    def sort(text):
        return {"category": "billing" if "invoice" in text else "other", "urgent": "now" in text}
"""
DESK = """
    def answer(text, history=()):
        if text == "Crash.":
            raise RuntimeError("out of order")
        said = "No." if text in %r else f"Gladly, after {len(history)} messages."
        return {"said": said, "model": "desk-1", "usage": {"input_tokens": 9, "output_tokens": 4}}
"""
JUDGE = """
    def grade(question):
        return {"score": 2, "reason": "Polite."} if "Gladly" in question["output"] else {"score": 0, "reason": "Curt."}
"""


def cli(project, code, *arguments):
    result = project.cli(*arguments)
    assert result.code == code, f"{arguments}\n{result.text}"


def store(project, name, code, *arguments, command="run"):
    cli(project, code, command, *arguments, "--output", project.scratch / "stored" / f"{name}.json")


def example(project, folder):
    """Put one example in `evals/`."""
    others = shutil.ignore_patterns("agent", "retrieval", "baselines", "reports", "run_eval.py")
    shutil.copytree(REPOSITORY / folder, project.path / folder, ignore=others)


def drop(project, *patterns):
    for pattern in patterns:
        for path in list(project.path.glob(pattern)):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def router(project):
    example(project, "evals")
    for file in project.path.glob("evals/cases/*"):
        lines = file.read_bytes().splitlines(keepends=True)
        file.write_bytes(b"".join([line for line in lines if json.loads(line)["id"] in ROUTER_CASES] or lines[:1]))
    project.commit()
    store(project, "passed", 0, "--no-baseline")
    with (project.path / "evals/app/router.py").open("a") as app:
        app.write("\nhonest = route\nroute = lambda ticket: honest('Thanks!' if 'stolen' in ticket else ticket)\n")
    store(project, "blocked", 1, "--baseline", "HEAD")
    for number in (1, 2):
        store(project, f"shard-{number}", 0, "--baseline", "HEAD", "--shard", f"{number}/2")
    drop(project, "**/*.py")


def agent(project):
    example(project, "evals/agent")
    project.commit()
    put_in(project, "blind retry")
    store(project, "blocked", 1, "--suite", "evals/agent", "--baseline", "HEAD")
    drop(project, "**/*.py", "evals/agent/incidents")


def retrieval(project):
    example(project, "evals/retrieval")
    suite = ("--suite", "evals/retrieval")
    drop(project, "evals/retrieval/fixtures.jsonl")
    cli(project, 0, "freeze", *suite)
    project.commit()
    project.git("apply", "evals/retrieval/pull-requests/reindex.patch")
    store(project, "frozen", 0, *suite, "--no-baseline", "--case", "return_deadline")
    cases = ("--case", "return_deadline", "--case", "frame_warranty")
    store(project, "frozen-and-live", 1, *suite, "--baseline", "HEAD", "--retrieval", "both", *cases)
    drop(project, "**/*.py", "**/index.json", "**/documents", "**/pull-requests")


def init(project):
    project.write("app.py", SORTER)
    cli(project, 0, "init", "--app", "app:sort")
    drop(project, "evals/.editor")  # large, and only an editor reads it
    project.commit()
    store(project, "accept", 0, command="accept")


def judged(project):
    """What no example has: a calibration, a conversation, a quarantine, a closed set, prices, and errors."""
    project.write("app.py", DESK % [])
    project.write("evals/judge.py", JUDGE)
    project.write("evals/polite.md", "Is the answer polite?\n")
    project.write("../closed/cases.jsonl", '{"id": "held_back", "input": "A secret wish."}\n')
    project.env["CLOSED_CASES"] = str(project.scratch / "closed")
    labels = [{"input": f"Wish {n}.", "output": "Gladly." if n % 2 else "No.", "score": n % 2 * 2} for n in range(6)]
    project.write("evals/calibration/polite.jsonl", "".join(json.dumps(row) + "\n" for row in labels))
    project.suite(
        [
            {"id": "greeting", "input": "Hello.", "tags": ["core"]},
            {"id": "chat", "turns": [{"input": "Hello.", "checks": ["polite"]}, {"input": "And then?"}]},
            {"id": "crash", "input": "Crash.", "quarantine": {"until": "2999-01-01", "reason": "It is out of order."}},
        ],
        suite={"case_files": ["cases.jsonl", {"path": "${CLOSED_CASES}/cases.jsonl", "closed": True}]}
        | {"default_checks": ["polite"]},
        app={"python": "app:answer", "reply": {"output": "said", "model": "model", "usage": "usage"}},
        generation={"attempts_per_case": 2},
        judge={"python": "judge.py:grade", "rubric": "polite.md", "minimum_kappa": 0.6},
        prices={"default": {"input": 1, "output": 2}},
    )
    cli(project, 0, "calibrate")
    project.commit()
    store(project, "accept", 0, command="accept")
    store(project, "incomplete", 3, "--replay", project.scratch / "stored/accept.json")
    project.write("app.py", DESK % ["And then?", "A secret wish."])
    store(project, "blocked", 1)
    project.git("checkout", "app.py")
    shutil.copytree(project.scratch / "closed", project.scratch / "stored/closed")


def pull_request(project):
    """The action's artifact, once a maintainer has approved a dropped case and a regression."""
    with GitHub(project.scratch / "github") as github:
        team = Team(project, github)
        team.start()
        team.suite(without=["invoice"])
        team.app("refund")
        team.propose()
        assert team.run().code == 1
        assert team.label().code == 0
        project.write("../stored/artifact.zip", bytes(github.artifacts[-1].data))
    drop(project, "evals", "app.py")


if __name__ == "__main__":
    for make in (router, agent, retrieval, init, judged, pull_request):
        with tempfile.TemporaryDirectory() as scratch:
            project, folder = Project(Path(scratch)), KEPT / __version__ / make.__name__
            project.env |= DATES
            make(project)
            (project.path / ".gitignore").unlink()
            shutil.copytree(project.path, folder, ignore=shutil.ignore_patterns(".git", "__pycache__"))
            shutil.copytree(project.scratch / "stored", folder / "stored")
