"""Calling git so that it can't prompt, run a hook, or write to the user's repository."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from evalveto.workspace.process import Finished, Supervisor
from evalveto.workspace.variables import GIT_LOCATION, basic_credentials

GitSettings = Sequence[tuple[str, str]]

GIT_SECONDS = 900
_ALWAYS = (
    ("safe.directory", "*"),  # in a container, the checkout belongs to another user
    ("safe.bareRepository", "all"),
    ("core.hooksPath", os.devnull),
    ("core.fsmonitor", ""),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    ("submodule.recurse", "false"),
)
# Without these, a partial clone would fetch into itself.
_OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "GIT_LFS_SKIP_SMUDGE": "1"}
# Required, so that a missing git-lfs can't leave the baseline with pointers where the candidate has files.
LFS_FILTER = (("filter.lfs.process", "git-lfs filter-process"), ("filter.lfs.required", "true"))
NETWORK_KEYS = r"^(http|url|credential|ssh|protocol)\.|^core\.sshcommand$|^lfs\.url$|^remote\..*\.url$"


class Remote(NamedTuple):
    url: str
    token: str | None


def git(
    supervisor: Supervisor, cwd: Path, *args: str | Path, network: GitSettings | None = None, stdin: bytes = b""
) -> Finished:
    """Without `network`, git can't connect anywhere. Settings go in variables: anyone can read a command line."""
    env = {name: value for name, value in supervisor.environ.items() if name not in GIT_LOCATION}
    env |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_REPLACE_OBJECTS": "1", "LC_ALL": "C"}
    env |= _OFFLINE if network is None else {}
    for number, (key, value) in enumerate([*_ALWAYS, *(network or ())], int(env.get("GIT_CONFIG_COUNT") or 0)):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        env["GIT_CONFIG_COUNT"] = str(number + 1)
    return supervisor.run(["git", *args], cwd, env, GIT_SECONDS, stdin=stdin)


def read_settings(supervisor: Supervisor, cwd: Path, *args: str | Path) -> list[tuple[str, str]]:
    entries = (record.partition("\n") for record in git(supervisor, cwd, "config", "-z", *args).records)
    return [(key, value if has_value else "true") for key, has_value, value in entries]


def network_settings(own: GitSettings, url: str, remote: Remote | None) -> GitSettings:
    """What a scratch repository needs to fetch from `url` as the user's own would, or with the remote's token."""
    carried = [(key, value) for key, value in own if not key.startswith("remote.")]
    # Headers add up, and the global ones are read again. An empty value starts the list afresh.
    settings = [(key, "") for key, _ in carried if key.endswith(".extraheader")] + carried
    if remote and remote.token and (server := urlsplit(remote.url)).scheme in ("http", "https"):
        origin = f"{server.scheme}://{server.netloc.rpartition('@')[2]}/"
        settings += [
            (f"http.{origin}.extraheader", ""),
            (f"http.{origin}.extraheader", f"AUTHORIZATION: basic {basic_credentials(remote.token)}"),
            (f"url.{origin}.insteadOf", f"git@{server.hostname}:"),
            (f"url.{origin}.insteadOf", f"ssh://git@{server.hostname}/"),
        ]
    return [*settings, ("remote.evalveto.url", url)]


def submodule_url(url: str, parent: str) -> str:
    """A relative address counts from the parent's own, which may have the form `host:path`."""
    if not url.startswith(("./", "../")):
        return url
    parent, separator = parent.rstrip("/"), "/"
    while url.startswith(("./", "../")):
        step, _, url = url.partition("/")
        if step == ".." and (last := re.search(r"([/:])[^/:]*$", parent)):
            parent, separator = parent[: last.start()], last[1]
    return parent + separator + url


def make_repository(folder: Path, lenders: Sequence[Path], object_format: str, head: str | None = None) -> None:
    """A git directory that reads the objects of `lenders`. Written directly: it saves three processes."""
    (folder / "objects/info").mkdir(parents=True)
    (folder / "refs").mkdir()
    (folder / "HEAD").write_text(f"{head or 'ref: refs/heads/unborn'}\n")
    extensions = "" if object_format == "sha1" else f"[extensions]\nobjectformat = {object_format}\n"
    (folder / "config").write_text(f"[core]\nrepositoryformatversion = 1\nbare = {head is None}\n{extensions}")
    (folder / "objects/info/alternates").write_bytes(b"".join(bytes(lender / "objects") + b"\n" for lender in lenders))
    if lenders and (lenders[0] / "shallow").exists():
        shutil.copyfile(lenders[0] / "shallow", folder / "shallow")
