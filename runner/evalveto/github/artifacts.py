"""Artifacts: zip files, of which a run may hold several with one name.

This run's are reached through the protocol that the official upload action uses, since REST has no upload.
"""

import base64
import io
import json
import re
import secrets
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec

from evalveto.core.values import digest
from evalveto.github.failures import PublishError, persist
from evalveto.github.transfer import Finalized, ReplyBody, Reservation, ResultsService, download_blob, upload_blob

REPORT_FILE = "report.json"
_ZIP = "application/zip"
_UNKNOWN_VERSION = (400, 422, 500)  # act answers 500 to a field that it doesn't know
NAME_CHARACTERS = 200


class Artifact(NamedTuple):
    id: int
    name: str
    job: str = ""  # the results service's id of the job that uploaded it


class Uploaded(NamedTuple):
    id: int
    name: str  # as stored: cleaned, and with a suffix if it was taken
    url: str


class _Listed(msgspec.Struct):
    name: str
    database_id: int = 0
    workflow_job_run_backend_id: str = ""


class _Listing(msgspec.Struct):
    artifacts: list[_Listed] = []


class _Link(msgspec.Struct):
    signed_url: str


def newest_per_name(artifacts: Iterable[Artifact], prefix: str) -> list[Artifact]:
    """In order of name. A re-run leaves the earlier attempt's artifacts in place, with lower ids."""
    newest = {artifact.name: artifact for artifact in sorted(artifacts) if artifact.name.startswith(prefix)}
    return [newest[name] for name in sorted(newest)]


def pack(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16  # a plain file that anyone may read
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def read_member(data: bytes | memoryview, member: str, limit: int) -> bytes:
    """One file of an untrusted zip. Nothing is written to disk, and at most `limit` bytes are unpacked."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            entry = archive.getinfo(member)
            # zipfile bounds its output only for these two methods.
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise PublishError(f"{member} is packed by a method other than deflate")
            if entry.file_size > limit:
                raise PublishError(f"{member} is larger than the limit of {limit:,} bytes")
            with archive.open(entry) as file:
                return file.read(entry.file_size + 1)
    except KeyError:
        raise PublishError(f"it holds no {member}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, OverflowError, RuntimeError, ValueError):
        raise PublishError("it is not a readable zip file") from None


def clean_name(name: str) -> str:
    """The name without what the service refuses. A prefix of a name cleans to a prefix of the cleaned name."""
    return re.sub(r'["*/:<>?\\|\x00-\x1f\ud800-\udfff]', "-", name)[:NAME_CHARACTERS]


class Artifacts(ResultsService):
    NAME = "ArtifactService"

    def __init__(self, env: Mapping[str, str]) -> None:
        super().__init__(env)
        server, repository = env.get("GITHUB_SERVER_URL", "https://github.com"), env.get("GITHUB_REPOSITORY")
        self._run_url = f"{server}/{repository}/actions/runs/{env.get('GITHUB_RUN_ID')}"

    def upload(self, name: str, files: Mapping[str, bytes]) -> Uploaded:
        """Store `files` as one zip. It is kept as long as the repository allows."""
        name = clean_name(name) or "artifact"
        goal = f"upload the artifact {name}"
        data = pack(files)
        try:
            signed_url = persist(goal, lambda: self._create(name))
        except PublishError as error:
            if error.status != 409:
                raise
            # Taken by another job, or by an attempt of ours whose reply was lost; so each attempt draws a new suffix.
            name, signed_url = persist(goal, lambda: self._create_beside(name))
        upload_blob(goal, signed_url, data, _ZIP)
        artifact_id = persist(goal, lambda: self._finalize(name, data))
        return Uploaded(artifact_id, name, f"{self._run_url}/artifacts/{artifact_id}")

    def find(self, prefix: str) -> list[Artifact]:
        """The newest of each name that starts with `prefix`, from all jobs of this run."""
        listing = persist("list this run's artifacts", lambda: self._call_as_job("ListArtifacts", _Listing))
        found = (Artifact(one.database_id, one.name, one.workflow_job_run_backend_id) for one in listing.artifacts)
        return newest_per_name(found, clean_name(prefix))

    def read(self, artifact: Artifact, member: str, limit: int) -> bytes:
        """One file of an artifact. `limit` caps both the zip and the unpacked file."""

        def attempt() -> bytes:
            link = self._call_as_job("GetSignedArtifactURL", _Link, job=artifact.job, name=artifact.name)
            return read_member(download_blob(link.signed_url, limit), member, limit)

        return persist(f"read the artifact {artifact.name}", attempt)

    def _create(self, name: str) -> str:
        """In the official client's version of the protocol, or else in the one that other servers know."""
        try:
            created = self._call_as_job("CreateArtifact", Reservation, name=name, version=7, mime_type=_ZIP)
        except PublishError as error:
            if error.status not in _UNKNOWN_VERSION:
                raise
            created = self._call_as_job("CreateArtifact", Reservation, name=name, version=4)
        if not created.ok:
            raise PublishError("the service declined to create it")
        return created.signed_upload_url

    def _create_beside(self, taken: str) -> tuple[str, str]:
        name = f"{taken}-{secrets.token_hex(3)}"
        return name, self._create(name)

    def _finalize(self, name: str, data: bytes) -> int:
        done = self._call_as_job(
            "FinalizeArtifact", Finalized, name=name, size=str(len(data)), hash=f"sha256:{digest(data)}"
        )
        if not done.ok:
            raise PublishError("the service declined to finish it")
        return done.artifact_id

    def _call_as_job(self, method: str, body_type: type[ReplyBody], job: str = "", **fields: object) -> ReplyBody:
        run, own_job = _backend_ids(self.token)
        ids = {"workflow_run_backend_id": run, "workflow_job_run_backend_id": job or own_job}
        return self.call(method, ids | fields, body_type)


def _backend_ids(token: str) -> tuple[str, str]:
    """The service knows the run and the job by ids that only the token's scopes give."""
    try:
        scopes = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["scp"]
        run, job = re.findall(r"(?<!\S)Actions\.Results:([^\s:]+):([^\s:]+)", scopes)[0]
    except (LookupError, TypeError, ValueError):
        raise PublishError("ACTIONS_RUNTIME_TOKEN names no run and job") from None
    return run, job
