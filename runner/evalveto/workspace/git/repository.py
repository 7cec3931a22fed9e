"""The user's repository, which is only read. Fetches and checkouts go to scratch ones that borrow its objects."""

import os
import re
import tempfile
from collections.abc import Collection
from contextlib import suppress
from copy import copy
from functools import cached_property, partial
from pathlib import Path

from evalveto.core.errors import Incomplete
from evalveto.core.rules import BASELINE
from evalveto.workspace.git.command import (
    LFS_FILTER,
    NETWORK_KEYS,
    GitSettings,
    Remote,
    git,
    make_repository,
    network_settings,
    read_settings,
    submodule_url,
)
from evalveto.workspace.process import Finished, Supervisor

# A name that can't be taken for an option or a refspec, then steps to an ancestor.
_FETCHABLE = re.compile(r"(?P<name>[^-+~^:*?\[\\\s][^~^:*?\[\\\s]*)(?P<steps>(?:[~^][0-9]{0,6})*)")
_FULL_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_DEFAULT_BRANCHES = [f"refs/remotes/origin/{name}" for name in ("HEAD", "main", "master")]
_DEFAULT_BRANCHES += ["refs/heads/main", "refs/heads/master"]


def _checked(done: Finished, failure: str) -> Finished:
    if done.code:
        raise Incomplete(BASELINE, f"{failure}:\n{done.log}")
    return done


class Repository:
    def __init__(
        self,
        top: Path,
        git_dir: Path | None,
        scratch: Path,
        supervisor: Supervisor,
        remote: Remote | None,
        object_format: str,
    ) -> None:
        self.top, self._supervisor = top, supervisor
        self.git = partial(git, supervisor)
        self._git_dir = git_dir  # None for a submodule that the user hasn't cloned
        self._scratch, self._remote, self._object_format = scratch, remote, object_format
        self._head: str | None = None
        self._has_refs = False  # a submodule is asked for commit ids only
        self._present: set[str] = set()
        self._checkouts: dict[str, Path] = {}

    @classmethod
    def open(
        cls, inside: Path, scratch: Path, supervisor: Supervisor, remote: Remote | None = None
    ) -> "Repository | None":
        questions = ("--show-toplevel", "--git-common-dir", "--show-object-format", "--verify", "--quiet", "HEAD")
        done = git(supervisor, inside, "rev-parse", *questions)
        if done.code == 127 or "not a git repository" in done.log:
            return None
        if not done.output:
            _checked(done, "git can't read the repository")
        top, git_dir, object_format, *head = done.text.split("\n")
        repository = cls(Path(top), (inside / git_dir).resolve(), scratch.resolve(), supervisor, remote, object_format)
        repository._head = head[0] if head else None
        repository._has_refs = True
        repository._present.update(head)
        return repository

    def head(self) -> str | None:
        return self._head

    def changed_files(self) -> list[str]:
        """Uncommitted and untracked paths, without the ignored ones."""
        options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=none")
        done = _checked(self.git(self.top, "status", *options), "git can't list the uncommitted changes")
        return list(dict.fromkeys(record[3:] for record in done.records))

    def edits(self) -> bytes:
        """The uncommitted changes to tracked files, as a patch."""
        return self.git(self.top, "diff-index", "--patch", "--full-index", "HEAD").output

    def lacks_submodules(self) -> bool:
        """Whether a submodule's folder in the working tree is empty, as after a default checkout in CI."""
        return any(not any((self.top / path).glob("*")) for path, _, _, _ in self._submodules(self.top))

    def resolve(self, ref: str) -> str:
        """The full id of the commit that `ref` names, fetched if need be."""
        if ref in self._present:
            return ref
        # A runner's workspace may still have the remote's branches as an earlier job saw them.
        may_be_old = self._remote and ref.startswith(("origin/", "refs/remotes/origin/"))
        commit = (not may_be_old and self.local(ref)) or self._fetched(ref)
        self._present.add(commit)
        return commit

    def find(self, ref: str) -> str | None:
        """As `resolve`, for a commit that may be gone."""
        with suppress(Incomplete):
            return self.resolve(ref)
        return None

    def fetch_together(self, commits: Collection[str]) -> None:
        """Saves `resolve` a fetch for each. Where one can't be had, all are left to it."""
        missing = [one for one in commits if _FULL_ID.fullmatch(one) and not self.local(one)]
        if len(missing) > 1 and self._url and not self._fetch(*missing, depth=1).code:
            self._present.update(one for one in missing if self.local(one, self._store) == one)

    def parents(self, commit: str) -> list[str]:
        """Read from the commit itself: in a shallow clone, git's history says there are none."""
        done = _checked(self._read("cat-file", "commit", self.resolve(commit)), f"{commit} can't be read")
        return re.findall(r"^parent (\w+)$", done.text.partition("\n\n")[0], re.MULTILINE)

    def read(self, commit: str, path: str) -> bytes | None:
        """A file's content; None only if the commit has no such file."""
        commit, path = self.resolve(commit), os.path.normpath(path)
        done = self._read("cat-file", "blob", f"{commit}:{path}")
        if not done.code:
            return done.output
        if path.startswith(("../", "/")):
            return None
        failure = f"{path} can't be read from {commit}"
        entry = _checked(self._read("--literal-pathspecs", "ls-tree", commit, "--", path), failure)
        return _checked(done, failure).output if entry.text.split()[1:2] == ["blob"] else None

    def changed_paths(self, old: str, new: str) -> list[str]:
        options = ("-r", "-z", "--name-only", "--no-renames", "--ignore-submodules=none")
        done = self._read("diff-tree", *options, self.resolve(old), self.resolve(new))
        return _checked(done, f"{old} and {new} can't be compared").records

    def on_default_branch(self, commit: str) -> bool | None:
        existing = self.git(self.top, "for-each-ref", "--format=%(refname) %(objectname)", *_DEFAULT_BRANCHES).text
        tips = dict(line.split() for line in existing.splitlines())
        tip = next((tips[name] for name in _DEFAULT_BRANCHES if name in tips), None)
        if tip is None:
            return None
        code = self._read("merge-base", "--is-ancestor", self.resolve(commit), tip).code
        if code == 0:
            return True
        return False if code == 1 and not (self._store / "shallow").exists() else None

    def checkout(self, commit: str) -> Path:
        commit = self.resolve(commit)
        if commit not in self._checkouts:
            folder = self._new_folder(commit[:7]) / (self.top.name or "checkout")
            self._check_out(commit, folder)
            self._checkouts[commit] = folder
        return self._checkouts[commit]

    def apart(self, scratch: Path) -> "Repository":
        """With the same fetched commits, and checkouts of its own in `scratch`."""
        other = copy(self)
        other._store, other._scratch, other._checkouts = self._store, scratch, {}
        return other

    def ask(self, *args: str, may_fail: bool = False, stdin: bytes = b"") -> Finished:
        """A git command that reads commits, which it must name by their ids."""
        done = self._read(*args, stdin=stdin)
        return done if may_fail else _checked(done, "git can't read the history")

    def add_commit(self, tree: str, *parents: str) -> str:
        """For this session only. It has no time, so every run makes the same one."""
        people = (f"{role} evalveto <> 0 +0000" for role in ("author", "committer"))
        lines = [f"tree {tree}", *(f"parent {parent}" for parent in parents), *people, "", "Merge", ""]
        (file := self._new_folder("commit") / "text").write_text("\n".join(lines))
        self._present.add(commit := self.ask("hash-object", "-t", "commit", "-w", str(file)).text)
        return commit

    def tip(self, branch: str) -> str:
        """As the remote has it now."""
        ref = f"refs/heads/{branch}"
        done = self.git(self._store, "ls-remote", "--exit-code", "--", "evalveto", ref, network=self._network)
        listed = _checked(done, f"the branch `{branch}` can't be read; check that this run may read it").text
        return min(listed.splitlines(), key=len).split()[0]  # a pattern also matches the ends of longer names

    def shallow_ends(self) -> list[str]:
        """The commits whose parents may be missing."""
        return file.read_text().split() if (file := self._store / "shallow").exists() else []

    def deepen(self, commit: str, depth: int) -> None:
        if not self._url:
            raise Incomplete(BASELINE, "It has no remote to fetch from")
        _checked(self._fetch(commit, depth=depth), f"The commits before {commit[:7]} can't be fetched")

    def adopt(self, tree: Path) -> None:
        """Make a copy of the working tree a repository at HEAD, for builds that take their version from git."""
        if self._head:
            make_repository(tree / ".git", self._lenders, self._object_format, self._head)
            self.git(tree, "read-tree", self._head)

    def _check_out(self, commit: str, folder: Path) -> None:
        make_repository(folder / ".git", [self._store, *self._lenders], self._object_format, commit)
        done = self.git(folder, "read-tree", "--reset", "-u", commit, network=self._lazy_network)
        _checked(done, f"{commit} can't be checked out")
        for path, name, url, recorded in self._submodules(folder):
            submodule = self._submodule(path, name, url)
            try:
                submodule._check_out(submodule.resolve(recorded), folder / path)
            except Incomplete as error:
                remedy = "If the app doesn't need it, set `update = none` for it in .gitmodules."
                raise Incomplete(BASELINE, f"submodule {path}: {error.detail}\n{remedy}") from None

    def _submodules(self, tree: Path) -> list[tuple[str, str, str, str]]:
        """The path, name, address and recorded commit of each submodule that git would update."""
        if not (tree / ".gitmodules").is_file():
            return []
        declared = dict(read_settings(self._supervisor, tree, "--file", ".gitmodules", "--list"))
        sections = {path: key.removesuffix(".path") for key, path in declared.items() if key.endswith(".path")}
        found = []
        for record in _checked(self.git(tree, "ls-files", "--stage", "-z"), "submodules can't be listed").records:
            entry, _, path = record.partition("\t")
            if entry.startswith("160000") and (section := sections.get(path)):
                name, url = section.removeprefix("submodule."), declared.get(f"{section}.url", "")
                if declared.get(f"{section}.update") != "none":
                    found.append((path, name, url, entry.split()[1]))
        return found

    def _submodule(self, path: str, name: str, url: str) -> "Repository":
        top = self.top / path
        cloned = Repository.open(top, self._scratch, self._supervisor) if (top / ".git").exists() else None
        git_dir = cloned._git_dir if cloned else None
        if not git_dir and self._git_dir and ".." not in Path(name).parts and not Path(name).is_absolute():
            kept = self._git_dir / "modules" / name  # stays after the submodule is removed or moved
            git_dir = kept if (kept / "objects").is_dir() else None
        submodule = Repository(top, git_dir, self._scratch, self._supervisor, self._remote, self._object_format)
        submodule._url = submodule_url(url, self._url or str(self.top))
        # As in git itself, a commit may not point at a folder on this machine unless the user allows it.
        submodule._own_settings = [("protocol.file.allow", "never"), *self._own_settings]
        return submodule

    def _new_folder(self, prefix: str) -> Path:
        self._scratch.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=f"{prefix}-", dir=self._scratch))

    @property
    def _lenders(self) -> list[Path]:
        return [self._git_dir] if self._git_dir else []

    @cached_property
    def _store(self) -> Path:
        """The scratch repository that receives what is fetched."""
        folder = self._new_folder("fetched")
        make_repository(folder, self._lenders, self._object_format)
        return folder

    @cached_property
    def _own_settings(self) -> GitSettings:
        return read_settings(self._supervisor, self.top, "--get-regexp", NETWORK_KEYS)

    @cached_property
    def _url(self) -> str | None:
        if self._remote:
            return self._remote.url
        urls = [(key, url) for key, url in self._own_settings if key.startswith("remote.")]
        url = next((url for key, url in urls if key == "remote.origin.url"), urls[0][1] if urls else None)
        return url if not url or ":" in url or url.startswith("~") else os.path.normpath(self.top / url)

    @cached_property
    def _lazy_network(self) -> GitSettings | None:
        """A partial clone and Git LFS fetch files when they are first read."""
        is_partial = any(any(lender.glob("objects/pack/*.promisor")) for lender in self._lenders)
        large_files = any(any(lender.glob("lfs/objects/*/*/*")) for lender in self._lenders)
        if not (is_partial or large_files):
            return None
        settings = network_settings(self._own_settings, self._url, self._remote) if self._url else ()
        return [*settings, ("remote.evalveto.promisor", str(is_partial)), *(LFS_FILTER if large_files else ())]

    def _read(self, *args: str, stdin: bytes = b"") -> Finished:
        return self.git(self._store, *args, network=self._lazy_network, stdin=stdin)

    def local(self, ref: str, cwd: Path | None = None) -> str | None:
        """The commit that `ref` names now, if it is here without a fetch."""
        if ref.startswith(("-", "^")) or "\0" in ref:
            return None
        cwd = cwd or (self.top if self._has_refs else self._store)
        done = self.git(cwd, "rev-parse", "--verify", "-q", f"{ref}^{{commit}}")
        return None if done.code else done.text

    @property
    def _network(self) -> GitSettings:
        assert self._url
        return self._lazy_network or network_settings(self._own_settings, self._url, self._remote)

    def _fetch(self, *wanted: str, depth: int) -> Finished:
        options = ("--quiet", "--no-tags", "--no-recurse-submodules", f"--depth={depth}")
        return self.git(self._store, "fetch", *options, "--", "evalveto", *wanted, network=self._network)

    def _fetched(self, ref: str) -> str:
        parts = _FETCHABLE.fullmatch(ref) if ref.isprintable() else None
        if not parts:
            raise Incomplete(BASELINE, f"{ref!r} names no commit; give a commit id, a branch or a tag")
        name, steps = parts["name"], parts["steps"]
        if not self._remote and (commit := self.local(f"refs/remotes/origin/{ref}")):
            return commit
        if not self._url:
            raise Incomplete(
                BASELINE, f"`{ref}` is not in this repository, which has no remote to fetch it from; check the name"
            )
        wanted = (steps and self.local(name)) or re.sub(r"^(refs/remotes/)?origin/", "refs/heads/", name)
        depth = 1 + sum(int(number or 1) if step == "~" else 1 for step, number in re.findall(r"([~^])(\d*)", steps))
        done = self._fetch(wanted, depth=depth)
        short = re.fullmatch(r"[0-9a-f]{4,39}", wanted)
        remedy = "give the commit's full id" if short else "check that it is pushed, and that this run may read it"
        _checked(done, f"`{ref}` is not in this clone and can't be fetched; {remedy}")
        if commit := self.local(f"FETCH_HEAD{steps}", self._store):
            return commit
        raise Incomplete(BASELINE, f"`{ref}` names no commit: the history of `{name}` doesn't reach that far")
