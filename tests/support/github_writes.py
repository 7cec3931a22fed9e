"""The stand-in's REST routes that write to the git remote, open pull requests and take labels off."""

from urllib.parse import unquote

from tests.support import github_shapes as shapes
from tests.support.github_git import git
from tests.support.github_http import Reply
from tests.support.github_rest import NOT_PERMITTED, PREFIX, refusal

NO_PULLS = "GitHub Actions is not permitted to create or approve pull requests."


class Writes:
    def __init__(self, github, rest):
        self.github, self.rest = github, rest

    def routes(self):
        repo = f"{PREFIX}/repos/{self.github.repository}"
        handlers = {
            f"GET {repo}/git/ref/(.+)": self._ref,
            f"POST {repo}/git/refs": self._create_ref,
            f"PATCH {repo}/git/refs/(.+)": self._move_ref,
            rf"GET {repo}/git/commits/(\w+)": lambda request, sha: Reply(200, self._git_commit(sha)),
            f"POST {repo}/git/commits": self._create_commit,
            f"POST {repo}/git/trees": self._create_tree,
            rf"GET {repo}/compare/(\w+)\.\.\.(\w+)": self._compare,
            f"POST {repo}/pulls": self._open,
            rf"PATCH {repo}/pulls/(\d+)": self._edit,
            rf"DELETE {repo}/issues/(\d+)/labels/([^/]+)": self._unlabel,
        }
        return {pattern: self.rest.guarded(handler, str) for pattern, handler in handlers.items()}

    def _git(self, *args, **options):
        return git(self.github.remote.path, *args, **options)

    def _node(self, sha):
        return {"sha": sha, "node_id": sha} | dict.fromkeys(("url", "html_url"), f"{self.github.api_url}/{sha}")

    def _ref(self, request, ref, status=200):
        if not (sha := self._git("for-each-ref", "--format=%(objectname)", f"refs/{ref}")):
            raise refusal(404, "Not Found")
        return Reply(status, self._node(sha) | {"ref": f"refs/{ref}", "object": self._node(sha) | {"type": "commit"}})

    def _create_ref(self, request):
        if self._git("for-each-ref", ref := request.json["ref"]):
            raise refusal(422, "Reference already exists")
        self._git("update-ref", ref, request.json["sha"])
        return self._ref(request, ref.removeprefix("refs/"), 201)

    def _move_ref(self, request, ref):
        if not request.json.get("force") and self._git("rev-list", f"{request.json['sha']}..refs/{ref}"):
            raise refusal(422, "Update is not a fast forward")
        self._git("update-ref", f"refs/{ref}", request.json["sha"])
        for pull in self.github.pulls:
            if pull.state == "open" and f"heads/{pull.head_ref}" == ref:
                self.github.update_pull(pull, self.github.remote, f"refs/{ref}")
        return self._ref(request, ref)

    def _git_commit(self, sha):
        tree, parents, message = self._git("log", "-1", "--format=%T%n%P%n%B", sha).split("\n", 2)
        person = {"name": "Someone", "email": "someone@example.com", "date": shapes.TIME}
        unsigned = {"verified": False, "reason": "unsigned", "signature": None, "payload": None, "verified_at": None}
        return (
            self._node(sha)
            | {"tree": self._node(tree), "parents": list(map(self._node, parents.split())), "message": message}
            | {"author": person, "committer": person, "verification": unsigned, "comment_count": 0}
        )

    def _create_commit(self, request):
        parents = [word for parent in request.json["parents"] for word in ("-p", parent)]
        sha = self._git("commit-tree", request.json["tree"], *parents, "-m", request.json["message"])
        return Reply(201, self._git_commit(sha))

    def _create_tree(self, request):
        if not self.github.writes_contents:
            raise refusal(403, NOT_PERMITTED)
        index, file = {"GIT_INDEX_FILE": str(self.github.scratch / "index")}, self.github.scratch / "blob"
        self._git("read-tree", request.json["base_tree"], env=index)
        for entry in request.json["tree"]:
            file.write_bytes(entry["content"].encode())
            blob = self._git("hash-object", "-w", file)
            self._git("update-index", "--add", "--cacheinfo", entry["mode"], blob, entry["path"], env=index)
        return Reply(201, self._node(self._git("write-tree", env=index)) | {"tree": [], "truncated": False})

    def _compare(self, request, base, head):
        def commit(sha):
            inner = self._git_commit(sha)
            people = {"author": None, "committer": None, "comments_url": inner["url"]}
            return self._node(sha) | people | {"commit": inner, "parents": inner["parents"]}

        def links(names):
            return {f"{name}_url": self.github.api_url for name in names.split()}

        commits = list(map(commit, self._git("rev-list", "--reverse", f"{base}..{head}").split()))
        files = [
            {"sha": line.split()[3], "filename": line.partition("\t")[2], "status": "modified"}
            | dict.fromkeys(("additions", "deletions", "changes"), 1)
            | links("blob raw contents")
            for line in self._git("diff", "--raw", "--no-abbrev", f"{base}...{head}").splitlines()
        ]
        ends = {"base_commit": commit(base), "merge_base_commit": commit(self._git("merge-base", base, head))}
        counts = {"status": "diverged", "ahead_by": len(commits), "behind_by": 0, "total_commits": len(commits)}
        listed = {"commits": commits, "files": files}
        return Reply(200, self._node(head) | links("permalink diff patch") | ends | counts | listed)

    def _described(self, pull, status):
        return Reply(status, shapes.pull_request(self.github.api_url, self.github.repository, pull))

    def _open(self, request):
        fields = request.json
        if not self.github.creates_pulls:
            raise refusal(403, NO_PULLS)
        is_open = any((pull.state, pull.head_ref) == ("open", fields["head"]) for pull in self.github.pulls)
        if is_open or len(fields["body"]) > 65_536:
            raise refusal(422, "Validation Failed")
        refs = {"head_ref": fields["head"], "base_ref": fields["base"], "author": self.github.login}
        pull = self.github.open_pull(self.github.remote, f"refs/heads/{fields['head']}", **refs)
        pull.title, pull.body = fields["title"], fields["body"]
        return self._described(pull, 201)

    def _edit(self, request, number):
        vars(pull := self.github.pulls[int(number) - 1]).update(request.json)
        return self._described(pull, 200)

    def _unlabel(self, request, number, name):
        if unquote(name) not in (pull := self.github.pulls[int(number) - 1]).labels:
            raise refusal(404, "Label does not exist")
        pull.unlabel(unquote(name), self.github.login)
        return Reply(200, [shapes.label(self.github.api_url, label) for label in pull.labels])
