"""The other tests are only as good as the stand-in's likeness to GitHub."""

import json
import re
from contextlib import suppress

import httpx
import pytest
from jsonschema import Draft4Validator

from evalveto.github.artifacts import pack
from evalveto.github.failures import PublishError
from evalveto.github.pulls import Pulls
from evalveto.github.repository import GitHubRepository
from tests.support.components import TOOLS, require
from tests.support.github_git import git
from tests.support.github_rest import PREFIX

DESCRIPTION = TOOLS / "node_modules/@octokit/openapi/generated/api.github.com.json"


def allow_null(schema):
    """OpenAPI 3.0's `nullable`, in JSON Schema's words."""
    return {"anyOf": [{"type": "null"}, schema]} if schema.get("nullable") is True else schema


def use_the_writing_routes(github, project):
    pulls, base = Pulls(github.repository, github.token, github.api_url), project.commit()
    github.push(project)
    for content in (b"first", b"second"):
        tip = pulls.state_of("accept", base).tip
        pulls.move_branch("accept", pulls.commit_file(base, "a/b.json", content, "Message"), tip)
        number = pulls.keep_open("accept", "main", "Title", "Body").number
    github.pulls[-1].label("evals:approve")
    pulls.take_label_off(number, "Evals:Approve")
    pulls.close(number)


def use_every_route(github, repository):
    pull = github.open_pull(head_repository="outsider/support")
    pull.label("a")
    pull.label("b", by="agent[bot]")
    pull.unlabel("a")
    github.add_comment(pull, None, "by a deleted account")
    for _ in range(2):
        github.add_comment(pull, github.login, "marker\nold")
    for expired in (False, True):
        github.add_artifact(f"report-{expired}", pack({"r": b""}), run_id=1, expired=expired)

    repository.find_pull(pull.head_sha, "outsider/support", "change")
    repository.labeling(1, "b")
    repository.upsert_comment(1, "marker", "new", pull.head_sha)
    for artifact in repository.run_artifacts(1, ""):
        with suppress(PublishError):
            repository.read_artifact(artifact, "r", 1000)
    github.login = "a-user"
    for number, body, github.read_only in [
        (1, "new", False),
        (1, "x" * 70_000, False),
        (1, "x", True),
        (2, "x", False),
    ]:
        with suppress(PublishError):
            GitHubRepository(github.repository, github.token, github.api_url).upsert_comment(
                number, body[0], body, None
            )
        pull.comments.clear()


@pytest.mark.component
def test_rest_traffic_follows_githubs_api_description(github, repository, project):
    require(DESCRIPTION.exists(), "@octokit/openapi is not installed in .tools")
    api = json.loads(DESCRIPTION.read_bytes(), object_hook=allow_null)
    templates = sorted(api["paths"], key=lambda template: template.count("{"))

    def follow(node, section):
        return api["components"][section][node["$ref"].rpartition("/")[2]] if "$ref" in node else node

    def validate(value, holder):
        schema = holder["content"]["application/json"]["schema"]
        Draft4Validator(schema | {"components": api["components"]}).validate(value)

    use_every_route(github, repository)
    github.read_only = False
    use_the_writing_routes(github, project)
    traffic = github.requests(PREFIX)
    for request in traffic:
        path = request.path.removeprefix(PREFIX)
        template = next(
            one for one in templates if re.fullmatch(re.sub("{.*?}", "[^/]+", one.replace("{ref}", ".+")), path)
        )
        operation = api["paths"][template][request.method.lower()]
        assert set(request.query) <= {follow(one, "parameters")["name"] for one in operation.get("parameters", [])}, (
            f"{request.method} {path}"
        )
        if request.body:
            validate(request.json, operation["requestBody"])
        response = follow(operation["responses"][str(request.reply.status)], "responses")
        if "content" in response:
            validate(request.reply.body, response)
        else:
            assert request.reply.body == b"", f"{request.method} {path}"

    assert {request.reply.status for request in traffic} == {200, 201, 204, 302, 403, 404, 410, 422}
    for route in github.rest_routes():
        assert any(request.reply.status < 400 for request in github.requests(f"^{route}$")), route


def test_the_blob_store_refuses_what_azure_does(github):
    url = github.blobs.create().url
    unknown_block = b"<BlockList><Latest>QkJC</Latest></BlockList>"
    with httpx.Client() as client:
        replies = [
            client.put(url, content=b"no blob type"),
            client.put(url, params={"comp": "block", "blockid": "QUFB"}, content=b"signature dropped"),
            client.put(f"{url}&comp=block&blockid=QUFB", content=b"x", headers={"Authorization": "Bearer x"}),
            client.put(f"{url}&comp=block&blockid=QUFB", content=b"x"),
            client.put(f"{url}&comp=block&blockid=QUFBQUFB", content=b"an id of another length"),
            client.put(f"{url}&comp=blocklist", content=unknown_block),
            client.get(url),
        ]
    assert [reply.status_code for reply in replies] == [400, 403, 403, 201, 400, 400, 404]


def test_a_job_gets_a_shallow_merge_commit_from_a_remote_that_demands_the_token(github, project):
    base = project.commit()
    github.push(project)
    project.write("app.py", "changed")
    head = project.commit()
    pull = github.open_pull(project)

    job = github.job(pull=pull)
    assert git(job.workspace, "rev-list", "HEAD") == pull.merge_sha == job.env["GITHUB_SHA"]
    assert re.findall("parent (.*)", git(job.workspace, "cat-file", "-p", "HEAD")) == [base, head]
    assert (job.workspace / "app.py").read_text() == "changed"
    with pytest.raises(AssertionError, match="could not read Username"):
        git(job.workspace, "fetch", "--depth=1", "origin", base, env={"LC_ALL": "C", "GIT_ASKPASS": ""})

    workspace = github.job(pull=pull, keep_credentials=True).workspace
    git(workspace, "fetch", "--depth=1", "origin", base)
    assert git(workspace, "rev-parse", "FETCH_HEAD") == base
