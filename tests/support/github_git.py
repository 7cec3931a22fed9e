"""The stand-in's private git remote, served by `git http-backend`."""

import base64
import email
import os
import subprocess
import tempfile

from tests.support.github_http import Reply
from tests.support.project import GIT_ENV


def git(folder, *args, env=None):
    env = os.environ | GIT_ENV | {"GIT_TERMINAL_PROMPT": "0"} | (env or {})
    done = subprocess.run(["git", *map(str, args)], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def http_backend(root, path, request):
    """The reply of git's own server to a request for `path` under `root`."""
    env = {
        "PATH": os.environ["PATH"],
        "GIT_PROJECT_ROOT": str(root),
        "GIT_HTTP_EXPORT_ALL": "1",
        "PATH_INFO": path,
        "REQUEST_METHOD": request.method,
        "QUERY_STRING": "&".join(map("=".join, request.query.items())),
        "CONTENT_TYPE": request.headers.get("Content-Type", ""),
        "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
        "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
    }
    output = subprocess.run(["git", "http-backend"], env=env, input=request.body, capture_output=True).stdout
    head, _, body = output.partition(b"\r\n\r\n")
    headers = dict(email.message_from_bytes(head))
    return Reply(int(headers.pop("Status", "200")[:3]), body, headers)


class Remote:
    def __init__(self, github):
        self.github = github
        self.path = github.scratch / "remote.git"

    @property
    def url(self):
        return f"{self.github.server_url}/{self.github.repository}"

    @property
    def credentials(self):
        return base64.b64encode(f"x-access-token:{self.github.token}".encode()).decode()

    def routes(self):
        return {rf"(?:GET|POST) /{self.github.repository}(?:\.git)?(/info/refs|/git-upload-pack)": self._serve}

    def push(self, source, revision, ref):
        """Set `ref` to a commit of the repository at `source`, and return that commit."""
        if not self.path.exists():
            git(self.path.parent, "init", "-q", "--bare", "-b", "main", self.path)
            git(self.path, "config", "uploadpack.allowAnySHA1InWant", "true")
            git(self.path, "config", "uploadpack.allowFilter", "true")
        git(source, "push", "-q", "--force", self.path, f"{revision}:{ref}")
        return self.resolve(ref)

    def resolve(self, ref):
        return git(self.path, "rev-parse", ref)

    def merge(self, base, head, ref):
        """Make a merge commit at `ref`, as GitHub does for a pull request or the merge queue."""
        with tempfile.TemporaryDirectory(dir=self.path.parent) as folder:
            git(folder, "clone", "-q", "--shared", "--no-checkout", self.path, ".")
            git(folder, "checkout", "-q", "--detach", base)
            git(folder, "merge", "-q", "--no-ff", "-m", f"Merge {head} into {base}", head)
            return self.push(folder, "HEAD", ref)

    def check_out(self, folder, sha, *, keep_credentials):
        """What actions/checkout leaves by default: one commit, detached, and the token only if it is told to."""
        header = (f"http.{self.github.server_url}/.extraheader", f"AUTHORIZATION: basic {self.credentials}")
        git(folder, "init", "-q")
        git(folder, "remote", "add", "origin", self.url)
        git(folder, "-c", "=".join(header), "fetch", "-q", "--no-tags", "--depth=1", "origin", sha)
        git(folder, "checkout", "-q", "--detach", sha)
        if keep_credentials:
            git(folder, "config", *header)

    def _serve(self, request, tail):
        sent = [value.partition(" ") for value in request.headers.get_all("Authorization", [])]
        if len(sent) > 1:
            return Reply(400, b'Duplicate header: "Authorization"')
        if [(scheme.lower(), credentials) for scheme, _, credentials in sent] != [("basic", self.credentials)]:
            return Reply(401, b"Authentication failed", {"WWW-Authenticate": 'Basic realm="GitHub"'})
        return http_backend(self.path, tail, request)
