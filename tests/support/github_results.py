"""The stand-in's results service: artifacts, and version 2 of the cache."""

import base64
import hashlib
import io
import json
import re
import uuid
import zipfile
from dataclasses import dataclass

from tests.support.github_http import Refused, Reply

STATUSES = {
    "invalid_argument": 400,
    "unauthenticated": 401,
    "permission_denied": 403,
    "not_found": 404,
    "already_exists": 409,
}


@dataclass
class Artifact:
    id: int
    name: str
    data: bytes
    run_id: int
    attempt: int = 1
    job: str = ""
    expires_at: str | None = None
    expired: bool = False

    @property
    def files(self):
        with zipfile.ZipFile(io.BytesIO(self.data)) as archive:
            return {name: archive.read(name) for name in archive.namelist()}


@dataclass
class CacheEntry:
    ref: str
    key: str
    version: str
    data: bytes


@dataclass
class Grant:
    """What one job's runtime token stands for."""

    run_id: int
    attempt: int
    job: str
    refs: list  # the cache scopes that it reads, nearest first; it writes the first
    cache_mode: str

    @property
    def run(self):
        return str(uuid.UUID(int=self.run_id))


def demand(condition, code, message):
    if not condition:
        raise Refused(STATUSES[code], {"code": code, "msg": message})


def _camel_case(value):
    if isinstance(value, list):
        return [_camel_case(item) for item in value]
    if isinstance(value, dict):
        return {re.sub("_(.)", lambda m: m[1].upper(), name): _camel_case(item) for name, item in value.items()}
    return value


class Results:
    def __init__(self, github, network):
        self.github = github
        self._grants, self._new_artifacts, self._new_entries = {}, {}, {}
        self._methods = {
            "ArtifactService/CreateArtifact": self._create_artifact,
            "ArtifactService/FinalizeArtifact": self._finalize_artifact,
            "ArtifactService/ListArtifacts": self._list_artifacts,
            "ArtifactService/GetSignedArtifactURL": self._artifact_url,
            "CacheService/CreateCacheEntry": self._create_entry,
            "CacheService/FinalizeCacheEntryUpload": self._finalize_entry,
            "CacheService/GetCacheEntryDownloadURL": self._entry_url,
        }
        self.url = network.listen(
            {f"POST /twirp/github.actions.results.api.v1.({'|'.join(self._methods)})": self._call}
        )

    def issue_token(self, run_id, attempt, refs, cache_mode):
        grant = Grant(run_id, attempt, str(uuid.uuid4()), refs, cache_mode)
        claims = {"scp": f"Actions.ExampleScope Actions.Results:{grant.run}:{grant.job}"}
        parts = [json.dumps({"alg": "none"}), json.dumps(claims), grant.job]
        token = ".".join(base64.urlsafe_b64encode(part.encode()).decode().rstrip("=") for part in parts)
        self._grants[f"Bearer {token}"] = grant
        return token

    def _call(self, request, method):
        grant = self._grants.get(request.headers["Authorization"])
        demand(grant, "unauthenticated", "invalid token")
        demand(request.headers["Content-Type"] == "application/json", "invalid_argument", "unexpected Content-Type")
        fields = request.json
        if method.startswith("ArtifactService"):
            demand(fields["workflow_run_backend_id"] == grant.run, "permission_denied", "another run")
        else:
            demand(len(fields["key"]) <= 512 and "," not in fields["key"], "invalid_argument", "invalid key")
            demand(re.fullmatch("[0-9a-f]{64}", fields["version"]), "invalid_argument", "invalid version")
        reply = self._methods[method](grant, fields)
        return Reply(200, _camel_case(reply) if self.github.camel_case else reply)

    def _create_artifact(self, grant, fields):
        key = (grant.run_id, grant.attempt, fields["name"])
        demand(fields["workflow_job_run_backend_id"] == grant.job, "permission_denied", "another job")
        demand(fields["version"] in self.github.artifact_versions, "invalid_argument", "unsupported version")
        demand((fields["version"] == 7) == ("mime_type" in fields), "invalid_argument", "a valid mime_type is required")
        demand(re.fullmatch(r'[^":<>|*?/\\\r\n]+', fields["name"]), "invalid_argument", "invalid name")
        demand(key not in self._new_artifacts, "already_exists", "an artifact with this name already exists")
        blob = self.github.blobs.create()
        self._new_artifacts[key] = blob, fields.get("expires_at")
        return {"ok": True, "signed_upload_url": blob.url}

    def _finalize_artifact(self, grant, fields):
        blob, expires_at = self._new_artifacts.get((grant.run_id, grant.attempt, fields["name"]), (None, None))
        demand(blob and blob.data is not None, "not_found", "nothing was uploaded")
        demand(fields["size"] == str(len(blob.data)), "invalid_argument", "wrong size")
        demand(fields["hash"] == f"sha256:{hashlib.sha256(blob.data).hexdigest()}", "invalid_argument", "wrong hash")
        stored = self.github.add_artifact(
            fields["name"], blob.data, run_id=grant.run_id, attempt=grant.attempt, job=grant.job, expires_at=expires_at
        )
        return {"ok": True, "artifact_id": str(stored.id)}

    def _list_artifacts(self, grant, fields):
        listed = [
            {"workflow_run_backend_id": grant.run, "workflow_job_run_backend_id": one.job}
            | {"database_id": str(one.id), "name": one.name, "size": str(len(one.data))}
            for one in self.github.artifacts
            if one.run_id == grant.run_id
        ]
        return {"artifacts": listed} if listed else {}

    def _artifact_url(self, grant, fields):
        wanted = (grant.run_id, fields["workflow_job_run_backend_id"] or grant.job, fields["name"])
        found = [one for one in self.github.artifacts if (one.run_id, one.job, one.name) == wanted]
        demand(found, "not_found", "artifact not found")
        return {"signed_url": self.github.blobs.link_to(found[-1].data)}

    def _create_entry(self, grant, fields):
        if grant.cache_mode in ("none", "read"):
            return {"ok": False, "message": "cache write denied: the token has no writable scope"}
        key = (grant.refs[0], fields["key"], fields["version"])
        demand(key not in self._new_entries, "already_exists", "cache entry with the same key already exists")
        self._new_entries[key] = self.github.blobs.create()
        return {"ok": True, "signed_upload_url": self._new_entries[key].url}

    def _finalize_entry(self, grant, fields):
        key = (grant.refs[0], fields["key"], fields["version"])
        blob = self._new_entries.get(key)
        demand(blob and blob.data is not None, "not_found", "nothing was uploaded")
        demand(fields["size_bytes"] == str(len(blob.data)), "invalid_argument", "wrong size")
        self.github.cache.append(CacheEntry(*key, blob.data))
        return {"ok": True, "entry_id": str(len(self.github.cache))}

    def _entry_url(self, grant, fields):
        demand(grant.cache_mode not in ("none", "write-only"), "permission_denied", "cache read denied: no scope")
        for ref in grant.refs:
            newest_first = [e for e in reversed(self.github.cache) if (e.ref, e.version) == (ref, fields["version"])]
            for key in [fields["key"], *fields.get("restore_keys", [])]:
                if found := [entry for entry in newest_first if entry.key.startswith(key)]:
                    entry = next((entry for entry in found if entry.key == key), found[0])
                    link = self.github.blobs.link_to(entry.data)
                    return {"ok": True, "signed_download_url": link, "matched_key": entry.key}
        return {"ok": False}
