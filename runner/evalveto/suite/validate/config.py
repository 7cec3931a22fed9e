"""What must hold of the `app` and `profiles` sections."""

import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from evalveto.core.errors import nearest
from evalveto.formats.app import ONE_TARGET, EntryPoint, Http
from evalveto.formats.config import FULL_PROFILE
from evalveto.readers.convert import Mistake
from evalveto.suite.model import Suite

SAME_URL = "both sides have one URL, so a deployment would be compared with itself"


def app_faults(suite: Suite) -> Iterator[Mistake]:
    app = suite.config.app
    if len(app.kinds) != 1:
        yield ("app",), f"`app` needs {ONE_TARGET}, and has {len(app.kinds) or 'none'}"
    yield from ((("app", *route), message) for route, message in target_faults(app, suite))
    if not suite.root.is_dir():
        yield ("app", "root"), f"`app.root` ({app.root}) is not a folder; it counts from the config's folder"
    for position, prompt in enumerate(app.prompts):
        if not (suite.root / prompt).is_file():
            yield ("app", "prompts", position), f"there is no prompt file {prompt} in app.root"
    if app.http and not app.http.start and app.http.url_for("candidate") == app.http.url_for("baseline"):
        remedy = "add `start`, or give `url: {candidate: ..., baseline: ...}`"
        yield ("app", "http", "url"), f"{SAME_URL}; {remedy}"
    if app.http and app.http.start and "{port}" not in app.http.url_for("candidate").replace("${PORT}", "{port}"):
        yield ("app", "http", "url"), f"{SAME_URL}; write {{port}} in it, and each side gets a free one"


def target_faults(target: EntryPoint, suite: Suite) -> Iterator[Mistake]:
    if target.python is not None:
        where, _, function = target.python.rpartition(":")
        if not re.fullmatch(r"[\w.-]+|.+\.py", where) or not re.fullmatch(r"[\w.]+", function):
            yield ("python",), "`python` must read module:function, or file.py:function for a file beside the config"
        elif where.endswith(".py") and not (suite.folder / where).is_file():
            yield (
                ("python",),
                f"there is no file {where} beside the config; for a file in app.root write module:function",
            )
    if target.http and not _has_web_urls(target.http):
        yield ("http", "url"), "the URL must start with http:// or https://, or with a ${VARIABLE}"


def _has_web_urls(http: Http) -> bool:
    try:
        urls = [http.url_for(side) for side in ("candidate", "baseline")]
        return all(url.startswith("${") or urlsplit(url).scheme in ("http", "https") for url in urls)
    except ValueError:
        return False


def profile_faults(suite: Suite) -> Iterator[Mistake]:
    for name, profile in suite.config.profiles.items():
        if name == FULL_PROFILE:
            yield ("profiles", name), f"the profile `{FULL_PROFILE}` is always every case; choose another name"
        elif not profile.tags and not profile.cases:
            yield ("profiles", name), f"the profile `{name}` matches no case; give it `tags` or `cases`"
        ids = {case.id for case in suite.cases} if profile.cases else set()
        for key, what, known in (("tags", "tag", suite.tags), ("cases", "id", ids)):
            for position, wanted in enumerate(getattr(profile, key)):
                if wanted not in known:
                    yield (
                        ("profiles", name, key, position),
                        f"no case has the {what} `{wanted}`{nearest(wanted, known)}",
                    )
