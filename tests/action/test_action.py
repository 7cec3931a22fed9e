"""A server that is only like GitHub: few fields, no label history, no user, no artifacts and no cache."""

import json
from pathlib import Path

from tests.support import github_shapes as shapes
from tests.support.github_team import APPROVE, annotations

KEPT = {"id", "number", "body", "user", "login", "head", "base", "sha", "action", "pull_request", "sender"}
LABELS = {"labels", "label", "name"}


def only(value, keys):
    if isinstance(value, dict):
        return {key: only(item, keys) for key, item in value.items() if key in keys}
    return [only(item, keys) for item in value] if isinstance(value, list) else value


def test_one_comment_is_kept_and_an_approval_lasts(team, github, monkeypatch):
    for name in ("comment", "pull_request"):
        whole = getattr(shapes, name)
        monkeypatch.setattr(shapes, name, lambda *given, whole=whole: only(whole(*given), KEPT))
    github.fail("/(events|user)$", 404, times=-1, headers={})

    def run(job):
        file = Path(job.env["GITHUB_EVENT_PATH"])
        payload = only(json.loads(file.read_text()), KEPT | LABELS)
        payload["pull_request"]["labels"] = [{"name": name} for name in pull.labels]
        file.write_text(json.dumps(payload))
        job.env = {name: value for name, value in job.env.items() if not name.startswith("ACTIONS_")}
        return team.run(job)

    team.start()
    team.app("refund")
    pull = team.propose()
    first = run(github.job(pull=pull))
    assert (first.code, annotations(first, "warning")) == (1, [])
    assert "Evals blocked" in team.comment
    assert run(github.label_job(pull, APPROVE)).code == 0
    team.push()
    assert run(github.job(pull=pull)).code == 0
    assert "Approved by `maintainer`" in team.comment
