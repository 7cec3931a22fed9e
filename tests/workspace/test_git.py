import contextlib
import os
import shutil

import pytest

from evalveto.core.errors import Incomplete
from evalveto.workspace.git.command import Remote, submodule_url
from evalveto.workspace.git.repository import Repository
from evalveto.workspace.variables import basic_credentials
from tests.support.github_git import http_backend
from tests.support.github_http import Network, Reply
from tests.support.project import Project

TOKEN = "token-" + "for-the-test"


def history(project):
    commits = []
    for number in range(3):
        project.write("data/number.txt", str(number))
        commits.append(project.commit())
    return commits


def clone(project, *options):
    project.git("config", "uploadpack.allowFilter", "true")
    project.git("clone", "-q", *options, project.path.as_uri(), str(project.scratch / "clone"))
    return project.scratch / "clone"


def opened(project, folder=None, remote=None):
    return Repository.open(folder or project.path, project.scratch / "run", project.supervisor, remote)


@contextlib.contextmanager
def git_server(folder, seen, token=None):
    """Serves `folder`; with a token, only to those who bring it."""

    def serve(request, path):
        seen.append(request.headers.get_all("Authorization"))
        if token and seen[-1] != [f"basic {basic_credentials(token)}"]:
            return Reply(401)
        return http_backend(folder, path, request)

    with contextlib.closing(Network()) as network:
        yield network.listen({"(?:GET|POST) (.*)": serve}).removeprefix("http://")


def test_outside_a_repository_and_before_the_first_commit(project):
    assert opened(project, project.scratch) is None
    assert opened(project).head() is None
    assert opened(project).changed_files() == [".gitignore"]


def test_reading_leaves_the_repository_as_it_is(project, snapshot):
    first, _, _ = history(project)
    project.git("tag", "-a", "v1", "-m", "v1", first)
    project.git("mv", "data/number.txt", "data/число два.txt")
    head = project.commit()
    os.utime(project.path / ".gitignore", (1, 1))  # an ordinary `git status` would now rewrite the index
    project.write("new/file\n.txt", "")
    project.write("reports/ignored.json", "")
    before = snapshot(project.path)
    repository = opened(project, project.path / "data")
    assert (repository.top, repository.head()) == (project.path, head)
    assert repository.changed_files() == ["new/file\n.txt"]
    assert {repository.resolve(ref) for ref in ("v1", "HEAD~3", "main^^^", first[:8], first)} == {first}
    assert repository.read(first, "./data/number.txt") == b"0"
    assert [repository.read(first, path) for path in ("data", "absent", "../outside", "data/*")] == [None] * 4
    assert repository.changed_paths(first, head) == ["data/number.txt", "data/число два.txt"]
    assert repository.parents(first) == []
    assert repository.checkout(first) == repository.checkout("v1")
    assert snapshot(project.path) == before


def test_a_checkout_is_whole_and_its_own_repository_and_runs_no_hook(project, monkeypatch):
    project.write(".gitattributes", "data export-ignore\n")
    first, _, _ = history(project)
    for hook in ("post-checkout", "post-index-change"):
        project.write(f"../hooks/{hook}", f"#!/bin/sh\ntouch {project.scratch}/ran\n").chmod(0o755)
    settings = project.write("../gitconfig", f"[core]\nhooksPath = {project.scratch}/hooks\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings))
    monkeypatch.setenv("GIT_DIR", ".git")
    monkeypatch.setenv("GIT_INDEX_FILE", str(project.path / ".git/index"))
    folder = opened(project).checkout(first)
    assert (folder / "data/number.txt").read_text() == "0"
    assert project.git("-C", folder / "data", "rev-parse", "--show-toplevel", "HEAD").split() == [str(folder), first]
    assert project.git("-C", folder, "status", "--porcelain") == project.git("status", "--porcelain") == ""
    assert not (project.scratch / "ran").exists()


@pytest.mark.parametrize("options", [["--depth=1"], ["--filter=blob:none"], ["--filter=tree:0", "--depth=1"]])
def test_an_incomplete_clone_fetches_elsewhere(project, snapshot, options):
    first, second, third = history(project)
    project.git("branch", "release", first)
    folder = clone(project, *options)
    project.write("data/number.txt", "later")
    later = project.commit()
    before = snapshot(folder)
    repository = opened(project, folder)
    assert repository.parents(third) == [second]
    assert repository.read(second, "data/number.txt") == b"1"
    assert repository.read(second, "absent") is None
    assert {repository.resolve(ref) for ref in ("HEAD~2", "release", "origin/release")} == {first}
    assert repository.changed_paths(first, third) == ["data/number.txt"]
    assert (repository.checkout(first) / "data/number.txt").read_text() == "0"
    assert (repository.checkout(later) / "data/number.txt").read_text() == "later"
    assert snapshot(folder) == before


def test_a_linked_worktree_and_sha256(project):
    project.path = project.scratch / "long-ids"
    project.path.mkdir()
    project.git("init", "-q", "--object-format=sha256")
    first, second, _ = history(project)
    project.git("worktree", "add", "-q", "../linked", second)
    repository = opened(project, project.scratch / "linked/data")
    assert (repository.head(), repository.resolve("HEAD~1")) == (second, first)
    assert (repository.checkout(first) / "data/number.txt").read_text() == "0"


def test_a_checkout_that_belongs_to_another_user(project):
    if os.geteuid():
        pytest.skip("only root can give files away")
    first, _, _ = history(project)
    for path in (project.path, *project.path.rglob("*")):
        os.chown(path, 1001, 1001)
    assert opened(project).changed_files() == []
    assert (opened(project).checkout(first) / "data/number.txt").read_text() == "0"


def test_what_names_no_commit_is_incomplete(project):
    history(project)
    with pytest.raises(Incomplete, match="no remote"):
        opened(project).resolve("absent")
    repository = opened(project, clone(project, "--depth=1"))
    for ref in ("", "--all", "--upload-pack=x", "^HEAD", "main:other", "refs/*", "HEAD~1..HEAD", "HEAD^{tree}", "a\0"):
        with pytest.raises(Incomplete, match="names no commit"):
            repository.resolve(ref)
    for ref, remedy in {"abc1234": "full id", "f" * 40: "is pushed", "HEAD~9": "reach that far"}.items():
        with pytest.raises(Incomplete, match=remedy):
            repository.resolve(ref)


def test_on_the_default_branch(project):
    first, _, _ = history(project)
    assert opened(project, clone(project, "--depth=1")).on_default_branch(first) is None
    project.git("switch", "-qc", "topic")
    topic = project.commit()
    assert [opened(project).on_default_branch(commit) for commit in (first, topic)] == [True, False]
    project.git("branch", "-m", "main", "trunk")
    assert opened(project).on_default_branch(first) is None


def test_a_private_remote_with_a_token_or_stored_credentials(project, snapshot):
    first, _, _ = history(project)
    folder = clone(project, "--depth=1")
    with git_server(project.scratch, [], TOKEN) as address:
        url = f"http://{address}/repo"
        project.git("-C", folder, "remote", "set-url", "origin", url)
        with pytest.raises(Incomplete, match="prompts disabled"):
            opened(project, folder).resolve(first)
        assert opened(project, folder, Remote(url, TOKEN)).read(first, "data/number.txt") == b"0"
        header = f"AUTHORIZATION: basic {basic_credentials(TOKEN)}"
        project.git("-C", folder, "config", f"http.http://{address}/.extraheader", header)
        for remote in (None, Remote(url, None), Remote(url, TOKEN)):
            assert (opened(project, folder, remote).checkout(first) / "data/number.txt").read_text() == "0"
    stored = b"".join(entry[0] for entry in snapshot(project.scratch / "run").values() if entry)
    assert TOKEN.encode() not in stored
    assert basic_credentials(TOKEN).encode() not in stored


@pytest.mark.component
@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
def test_large_files_are_there_if_the_working_tree_has_them(project, snapshot):
    project.git("lfs", "install", "--local")
    project.git("lfs", "track", "*.txt")
    first, _, _ = history(project)
    assert (opened(project).checkout(first) / "data/number.txt").read_text() == "0"
    folder = clone(project, "--depth=1")
    assert (opened(project, folder).checkout(first) / "data/number.txt").read_text().startswith("version https")
    project.git("-C", folder, "lfs", "fetch")
    before = snapshot(folder)
    assert (opened(project, folder).checkout(first) / "data/number.txt").read_text() == "0"
    assert snapshot(folder) == before


def test_large_files_without_git_lfs_are_incomplete(project, monkeypatch):
    history(project)
    project.write(".git/lfs/objects/ab/cd/abcd", "")
    project.write(".gitattributes", "*.txt filter=lfs\n")
    project.git("-c", "filter.lfs.process=", "add", ".gitattributes")
    project.git("-c", "filter.lfs.process=", "commit", "-qm", "track")
    (project.scratch / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(project.scratch))
    with pytest.raises(Incomplete, match="git-lfs"):
        opened(project).checkout("HEAD")


def add_submodule(project, name, url):
    library = Project(project.scratch / name)
    commits = history(library)
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library.path, name)
    project.git("config", "-f", ".gitmodules", f"submodule.{name}.url", url)
    project.git("-C", name, "checkout", "-q", commits[0])
    return library


def test_submodules_come_from_local_objects_at_their_recorded_commits(project, snapshot):
    add_submodule(project, "prompts", "../nowhere")
    first = project.commit()
    project.git("-C", "prompts", "checkout", "-q", "main")
    assert opened(project).changed_files() == ["prompts"]
    second = project.commit()
    assert opened(project).changed_paths(first, second) == ["prompts"]
    assert not opened(project).lacks_submodules()
    before = snapshot(project.path)
    assert (opened(project).checkout(first) / "prompts/data/number.txt").read_text() == "0"
    assert snapshot(project.path) == before
    project.git("rm", "-q", "prompts")
    assert (opened(project).checkout(second) / "prompts/data/number.txt").read_text() == "2"


def test_submodules_are_fetched_and_the_token_stays_with_its_server(project):
    elsewhere = []
    with git_server(project.scratch, [], TOKEN) as own, git_server(project.scratch, elsewhere) as other:
        add_submodule(project, "relative", "../relative/repo")
        add_submodule(project, "by-ssh", "git@127.0.0.1:by-ssh/repo")
        add_submodule(project, "foreign", f"http://{other}/foreign/repo")
        add_submodule(project, "unused", "../nowhere")
        project.git("config", "-f", ".gitmodules", "submodule.unused.update", "none")
        head = project.commit()
        repository = opened(project, clone(project, "--depth=1"), Remote(f"http://{own}/repo", TOKEN))
        assert repository.lacks_submodules()
        folder = repository.checkout(head)
    assert {file.parts[-3]: file.read_text() for file in folder.glob("*/data/number.txt")} == dict.fromkeys(
        ["relative", "by-ssh", "foreign"], "0"
    )
    assert elsewhere
    assert not any(elsewhere)


def test_a_submodule_that_cannot_be_had_is_incomplete(project):
    add_submodule(project, "prompts", str(project.scratch / "prompts/repo"))
    head = project.commit()
    with pytest.raises(Incomplete, match=r"(?s)submodule prompts.*'file' not allowed.*update = none"):
        opened(project, clone(project)).checkout(head)


@pytest.mark.parametrize(
    ("url", "parent", "full"),
    [
        ("../b.git", "https://example.com/team/a.git", "https://example.com/team/b.git"),
        ("../../other/b", "git@example.com:team/a", "git@example.com:other/b"),
        ("./b", "https://example.com/a/", "https://example.com/a/b"),
    ],
)
def test_relative_submodule_addresses(url, parent, full):
    assert submodule_url(url, parent) == full
