"""A stand-in for GitHub on loopback: REST, artifacts, the cache, a private git remote and the runner's side of a job.

github.push(project)                      # the project's HEAD becomes `main`
project.commit()
pull = github.open_pull(project)          # and now a pull request's head
job = github.job(pull=pull)               # a depth-1 checkout, the event's payload, the runner's variables
result = job.run({"profile": "full"})     # entrypoint.py, or the image with container=True
pull.comments, github.artifacts[0].files, job.outputs, job.summary, commands(result.text)
"""

import itertools
import secrets

import pytest

from tests.support import github_shapes as shapes
from tests.support.github_blobs import BlobStore
from tests.support.github_git import Remote
from tests.support.github_http import Fault, Network, Reply
from tests.support.github_job import Job
from tests.support.github_rest import PREFIX, WORKFLOW_BOT, Pull, Rest
from tests.support.github_results import Artifact, Results
from tests.support.github_writes import Writes

ALWAYS = -1


class GitHub:
    repository = "acme/support"

    def __init__(self, scratch):
        self.scratch = scratch
        scratch.mkdir(parents=True, exist_ok=True)
        self._secret = secrets.token_hex(18)
        self.login = WORKFLOW_BOT  # whom the token stands for
        self.read_only = False  # as for a fork's pull request
        self.writes_contents = self.creates_pulls = True  # the job's permission, and the repository's setting
        self.camel_case = False  # how the results service spells its replies
        self.artifact_versions = (4, 7)
        self.pulls, self.artifacts, self.cache = [], [], []
        self._tips = {}  # of each branch, in turn
        self._job_numbers = itertools.count(1)
        self._network = Network()
        self._rest, self._results = Rest(self), Results(self, self._network)
        self.blobs, self.remote = BlobStore(self._network), Remote(self)
        self.server_url = self._network.listen(self.rest_routes() | self.remote.routes())
        self.api_url = self.server_url + PREFIX

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._network.close()

    @property
    def token(self):
        return f"{'ghs' if self.login.endswith('[bot]') else 'ghp'}_{self._secret}"

    def rest_routes(self):
        return self._rest.routes() | Writes(self, self._rest).routes()

    def push(self, project, branch="main", revision="HEAD"):
        """Set a branch of the remote to one of the project's commits, and return the commit."""
        return self._moved(branch, self.remote.push(project.path, revision, f"refs/heads/{branch}"))

    def _moved(self, branch, commit):
        self._tips.setdefault(f"refs/heads/{branch}", ["0" * 40]).append(commit)
        return commit

    def merge_pull(self, pull):
        """As the merge button does."""
        ref = f"refs/heads/{pull.base_ref}"
        pull.state, pull.merged = "closed", True
        pull.merge_sha = self._moved(pull.base_ref, self.remote.merge(self.remote.resolve(ref), pull.head_sha, ref))
        return pull.merge_sha

    def open_pull(self, project=None, revision="HEAD", **fields):
        """A pull request for one of the project's commits, or without a project one that only REST knows.

        `fields` are those of `Pull`; a fork has another `head_repository`.
        """
        defaults = {"head_sha": "a" * 40, "base_sha": "b" * 40, "head_repository": self.repository}
        pull = Pull(len(self.pulls) + 1, **defaults | fields)
        self.pulls.append(pull)
        if project:
            self.update_pull(pull, project, revision)
        return pull

    def update_pull(self, pull, project, revision="HEAD"):
        """Push a new head, and merge it into the base branch's present tip."""
        pull.head_sha = self.remote.push(project.path, revision, f"refs/pull/{pull.number}/head")
        pull.base_sha = self.remote.resolve(f"refs/heads/{pull.base_ref}")
        pull.merge_sha = self.remote.merge(pull.base_sha, pull.head_sha, f"refs/pull/{pull.number}/merge")

    def add_comment(self, pull, author, body):
        return self._rest.add_comment(pull, author, body)

    def add_artifact(self, name, data, **fields):
        """`data` is the zip; `fields` are those of `Artifact`."""
        self.artifacts.append(Artifact(5001 + len(self.artifacts), name, data, **fields))
        return self.artifacts[-1]

    def job(
        self,
        event=None,
        *,
        pull=None,
        payload=None,
        ref=None,
        sha=None,
        run_id=None,
        attempt=1,
        cache_mode="write",
        keep_credentials=False,
    ):
        """A job of a new run, or of run `run_id`. By default its event is `pull_request` for a pull, else `push`.

        `payload` adds to the event's payload. The commit is checked out if anything was pushed.
        """
        number = next(self._job_numbers)
        event, run_id = event or ("pull_request" if pull else "push"), run_id or 9000 + number
        ref = ref or (f"refs/pull/{pull.number}/merge" if event == "pull_request" else "refs/heads/main")
        has_git = self.remote.path.exists()
        sha = sha or (self.remote.resolve(ref) if has_git else "c" * 40)
        scopes = [ref, f"refs/heads/{pull.base_ref if pull else 'main'}", "refs/heads/main"]
        sender = pull.author if pull else "maintainer"
        variables = {
            "CI": "true",
            "GITHUB_ACTIONS": "true",
            "GITHUB_ACTOR": sender,
            "GITHUB_API_URL": self.api_url,
            "GITHUB_SERVER_URL": self.server_url,
            "GITHUB_REPOSITORY": self.repository,
            "GITHUB_EVENT_NAME": event,
            "GITHUB_REF": ref,
            "GITHUB_REF_NAME": ref.split("/", 2)[2],
            "GITHUB_SHA": sha,
            "GITHUB_BASE_REF": pull.base_ref if pull else "",
            "GITHUB_HEAD_REF": pull.head_ref if pull else "",
            "GITHUB_WORKFLOW": "Evals",
            "GITHUB_JOB": "evals",
            "GITHUB_RUN_ID": str(run_id),
            "GITHUB_RUN_ATTEMPT": str(attempt),
            "GITHUB_RETENTION_DAYS": "90",
            "ACTIONS_RESULTS_URL": f"{self._results.url}/",
            "ACTIONS_RUNTIME_TOKEN": self._results.issue_token(run_id, attempt, scopes, cache_mode),
            "ACTIONS_CACHE_MODE": cache_mode,
        }
        sent = {
            "repository": shapes.repository(self.api_url, self.repository),
            "sender": shapes.user(self.api_url, sender),
        }
        if pull:
            described = shapes.pull_request(self.api_url, self.repository, pull)
            sent |= {"action": "synchronize", "number": pull.number, "pull_request": described}
        elif event == "push":
            tips = self._tips.get(ref, [])
            sent |= {"ref": ref, "after": sha, "before": tips[tips.index(sha) - 1] if sha in tips else "0" * 40}
        job = Job(self.scratch / f"job-{number}", variables, sent | (payload or {}), self.token)
        if has_git:
            self.remote.check_out(job.workspace, sha, keep_credentials=keep_credentials)
        return job

    def label_job(self, pull, name, by="maintainer", *, remove=False, **options):
        """Add or remove a label, and return the job that this starts."""
        (pull.unlabel if remove else pull.label)(name, by)
        payload = {"action": "unlabeled" if remove else "labeled", "label": shapes.label(self.api_url, name)}
        return self.job(pull=pull, payload=payload | {"sender": shapes.user(self.api_url, by)}, **options)

    def queue_job(self, pull):
        """Merge the pull request onto its base's tip, as the merge queue does, and return the job that checks it."""
        base_ref = f"refs/heads/{pull.base_ref}"
        base = self.remote.resolve(base_ref)
        ref = f"refs/heads/gh-readonly-queue/{pull.base_ref}/pr-{pull.number}-{base}"
        head = self.remote.merge(base, pull.head_sha, ref)
        group = {"head_sha": head, "head_ref": ref, "base_sha": base, "base_ref": base_ref}
        return self.job("merge_group", ref=ref, payload={"action": "checks_requested", "merge_group": group})

    def job_after(self, job, pull, conclusion="failure"):
        """The `workflow_run` job that follows a pull request's. As for a fork, its payload lists no pull request."""
        finished = {
            "id": int(job.env["GITHUB_RUN_ID"]),
            "event": job.env["GITHUB_EVENT_NAME"],
            "conclusion": conclusion,
            "head_sha": pull.head_sha,
            "head_branch": pull.head_ref,
            "head_repository": shapes.repository(self.api_url, pull.head_repository),
            "pull_requests": [],
        }
        return self.job("workflow_run", payload={"action": "completed", "workflow_run": finished})

    def requests(self, pattern=""):
        """The requests so far, with their replies. Here and below, `pattern` is searched for in "METHOD /path"."""
        return [request for request in self._network.requests if request.matches(pattern)]

    def fail(self, pattern, status=502, *, times=1, after_write=False, body=b"Bad Gateway", headers=None):
        """Answer with an error, or hang up if `status` is None. With `after_write` the request takes effect first.

        Unless `headers` are given, the client is told to come back at once, which keeps tests quick.
        """

        def act(serve):
            if after_write:
                serve()
            return status and Reply(status, body, {"Retry-After": 0} if headers is None else headers)

        self._network.faults.append(Fault(pattern, times, act))

    def before(self, pattern, action, *, times=1):
        """Call `action` just before a request is served: the way to stage a race."""

        def act(serve):
            action()
            return serve()

        self._network.faults.append(Fault(pattern, times, act))


@pytest.fixture
def github(tmp_path):
    with GitHub(tmp_path / "github") as stand_in:
        yield stand_in
