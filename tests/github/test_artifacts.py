import io
import random
import re
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalveto.github import transfer
from evalveto.github.artifacts import Artifacts, pack, read_member
from evalveto.github.failures import PublishError
from tests.support.github import ALWAYS

FILES = {"report.json": '{"verdict": "принято"}'.encode(), "report.html": b"<p>"}
LIMIT = 10_000


@pytest.fixture
def artifacts(github):
    return Artifacts.from_env(github.job(run_id=7).env)


@pytest.mark.parametrize("camel_case", [False, True])
def test_upload_and_read_back_in_either_spelling(github, artifacts, camel_case):
    github.camel_case = camel_case
    assert artifacts.find("") == []
    uploaded = artifacts.upload('evals/a:b "1/2"\n', FILES)
    (stored,) = github.artifacts
    assert (stored.name, stored.files, stored.expires_at) == ("evals-a-b -1-2--", FILES, None)
    assert uploaded == (
        stored.id,
        stored.name,
        f"{github.server_url}/acme/support/actions/runs/7/artifacts/{stored.id}",
    )
    (found,) = artifacts.find("evals/a")
    assert artifacts.read(found, "report.json", LIMIT) == FILES["report.json"]


def test_many_blocks_with_a_lost_reply_at_each_step(github, artifacts, monkeypatch):
    monkeypatch.setattr(transfer, "BLOCK_BYTES", 1000)
    files = {"report.json": random.Random(0).randbytes(11_000)}
    github.fail("CreateArtifact", 502, after_write=True)
    github.fail("PUT", None, after_write=True)
    github.fail("PUT", 503)
    github.fail("FinalizeArtifact", 200, body=b"<html>")
    uploaded = artifacts.upload("report", files)
    assert [(stored.name, stored.files) for stored in github.artifacts] == [(uploaded.name, files)]
    assert len(github.requests("PUT")) == 12 + 1 + 2


@pytest.mark.parametrize(("known", "sent"), [((7,), [7]), ((4,), [7, 4])], ids=["version 7", "only version 4"])
def test_the_official_clients_version_goes_first(github, artifacts, known, sent):
    github.artifact_versions = known
    artifacts.upload("report", {"report.json": b"{}"})
    requests = [request.json for request in github.requests("CreateArtifact")]
    assert ([one["version"] for one in requests], requests[0]["mime_type"]) == (sent, "application/zip")
    assert github.artifacts[0].files == {"report.json": b"{}"}


def test_a_taken_name_gets_a_suffix(github):
    names = [Artifacts(github.job(run_id=7).env).upload("report", FILES).name for _ in range(3)]
    assert re.fullmatch("report( report-[0-9a-f]{6}){2}", " ".join(names))
    assert [stored.name for stored in github.artifacts] == names


def test_the_newest_of_each_name_is_read_from_this_run_and_from_another(github, artifacts, repository):
    for run_id, attempt, name in [
        (7, 1, "shard-2"),
        (7, 1, "shard-1"),
        (7, 1, "logs"),
        (7, 2, "shard-2"),
        (8, 3, "shard-1"),
    ]:
        Artifacts(github.job(run_id=run_id, attempt=attempt).env).upload(name, {"r": f"{name} {attempt}".encode()})
    for number in range(120):
        github.add_artifact(f"other-{number}", b"", run_id=7)

    expected = [b"shard-1 1", b"shard-2 2"]
    assert [artifacts.read(one, "r", LIMIT) for one in artifacts.find("shard-")] == expected
    assert [repository.read_artifact(one, "r", LIMIT) for one in repository.run_artifacts(7, "shard-")] == expected
    assert [request.headers["Authorization"] for request in github.requests("GET /blobs")] == [None] * 4


def test_another_runs_artifact_is_untrusted(github, repository):
    bzipped = io.BytesIO()
    with zipfile.ZipFile(bzipped, "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("report.json", "{}")
    bomb = pack({"report.json": bytes(1_000_000)})
    understated = bomb.replace((1_000_000).to_bytes(4, "little"), (10).to_bytes(4, "little"))
    for run_id, (data, expired, said) in enumerate(
        [
            (bytes(LIMIT + 1), False, "it is larger than the limit of 10,000 bytes"),
            (bomb, False, "report.json is larger than the limit"),
            (understated, False, "not a readable zip"),
            (b"text", False, "not a readable zip"),
            (bzipped.getvalue(), False, "other than deflate"),
            (pack({"../report.json": b"{}"}), False, "holds no report.json"),
            (pack(FILES), True, "HTTP 410"),
        ]
    ):
        github.add_artifact("report", data, run_id=run_id, expired=expired)
        (found,) = repository.run_artifacts(run_id, "report")
        with pytest.raises(PublishError, match=f"could not read the artifact report: .*{said}"):
            repository.read_artifact(found, "report.json", LIMIT)


@given(st.dictionaries(st.integers(0, len(pack(FILES)) - 1), st.integers(0, 255), max_size=12))
def test_a_damaged_zip_gives_the_file_or_a_publish_error(changes):
    damaged = bytes(changes.get(place, byte) for place, byte in enumerate(pack(FILES)))
    try:
        content = read_member(damaged, "report.json", LIMIT)
    except PublishError:
        return
    assert content == FILES["report.json"]


@pytest.mark.parametrize(
    ("pattern", "status", "body", "said", "requests"),
    [
        ("CreateArtifact", 500, {"msg": "insufficient usage to create artifact"}, "quota is used up", 2),
        ("CreateArtifact", 200, {}, "declined to create", 1),
        ("CreateArtifact", 429, b"", "HTTP 429$", 5),
        ("CreateArtifact", 400, {"msg": "no http://blobs/1?sig=abc"}, r"HTTP 400: no \*\*\*$", 2),
        ("PUT", 403, b"", "HTTP 403 from the blob store$", 1),
        ("PUT", None, b"", r"no answer \(RemoteProtocolError\)$", 5),
        ("FinalizeArtifact", 200, {"artifact_id": "1"}, "declined to finish", 1),
    ],
)
def test_a_failed_upload_says_why(github, artifacts, pattern, status, body, said, requests):
    github.fail(pattern, status, body=body, times=ALWAYS)
    with pytest.raises(PublishError, match=f"^could not upload the artifact report: .*{said}"):
        artifacts.upload("report", FILES)
    assert (len(github.requests(pattern)), github.artifacts) == (requests, [])


def test_the_runners_variables(github):
    env = github.job().env
    assert Artifacts.from_env(env | {"ACTIONS_RESULTS_URL": ""}) is None
    assert Artifacts.from_env(env | {"ACTIONS_RUNTIME_TOKEN": ""}) is None
    assert Artifacts(env | {"ACTIONS_RESULTS_URL": env["ACTIONS_RESULTS_URL"] + "ignored/path/"}).find("") == []
    for name, value, said in [
        ("ACTIONS_RUNTIME_TOKEN", "opaque", "names no run and job"),
        ("ACTIONS_RUNTIME_TOKEN", "a.e30.c", "names no run and job"),
        ("ACTIONS_RESULTS_URL", "/no/host", "the request failed"),
    ]:
        with pytest.raises(PublishError, match=said):
            Artifacts(env | {name: value}).upload("report", FILES)
