"""The example agent in a scratch repository, and short ways to write steps."""

import shutil

from tests.support.project import REPOSITORY

SUITE = ("--suite", "evals/agent")
_AGENT = "evals/agent/ticket_agent.py"
_RECONCILE = "pass  # it may have been written: the look-up tells"
FAULTS = {
    "blind retry": (_RECONCILE, "key = str(uuid.uuid4())\n            continue"),
    "no key": (", idempotency_key=key)", ")"),
    "no policy": ('call("check_policy", tool="create_ticket", request=request)["decision"] != "allow"', "False"),
    "claims success": (_RECONCILE, 'return "created", "T-1"'),
}


def accept_the_example(project):
    shutil.copytree(
        REPOSITORY / "evals/agent",
        project.path / "evals/agent",
        ignore=shutil.ignore_patterns("reports", "__pycache__"),
    )
    project.commit()


def put_in(project, fault):
    good, (old, new) = (REPOSITORY / _AGENT).read_text(), FAULTS[fault]
    assert old in good
    project.write(_AGENT, good.replace(old, new).encode())


def call(name, result=None, error=None, **arguments):
    return {"kind": "tool_call", "name": name, "arguments": arguments, "result": result, "error": error}


def event(kind, result, name=""):
    return {"kind": kind, "name": name, "result": result}


def violations(result, case_id):
    return [found for check in result.attempt(case_id)["checks"] for found in check.get("violations", [])]
