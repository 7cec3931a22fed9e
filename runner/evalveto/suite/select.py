"""Which of a suite's cases a run is for."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from evalveto.core.errors import SuiteError, nearest
from evalveto.formats.case import Case
from evalveto.formats.config import FULL_PROFILE, Profile
from evalveto.formats.report import Scope
from evalveto.suite.model import Suite


class Profiles:
    """Finds those that a case is in."""

    def __init__(self, profiles: Mapping[str, Profile]) -> None:
        self._all = frozenset(profiles)
        self._by_id: dict[str, set[str]] = defaultdict(set)
        self._by_tag: dict[str, set[str]] = defaultdict(set)
        for name, profile in profiles.items():
            for index, keys in ((self._by_id, profile.cases), (self._by_tag, profile.tags)):
                for key in keys:
                    index[key].add(name)

    def of(self, case: Case) -> frozenset[str]:
        if case.critical or not self._all:
            return self._all
        return frozenset(self._by_id.get(case.id, ())).union(*(self._by_tag.get(tag, ()) for tag in case.tags))


def parse_shard(text: str) -> tuple[int, int]:
    parts = re.fullmatch(r"\s*([0-9]{1,3})\s*/\s*([0-9]{1,3})\s*", text)
    if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
        raise SuiteError(f"the shard `{text}` must read I/N, with I from 1 to N, such as 2/4")
    return int(parts[1]), int(parts[2])


def shard_of(case_id: str, shards: int) -> int:
    """From 1. It depends on the id alone, so adding a case moves no other."""
    return int.from_bytes(hashlib.sha256(case_id.encode()).digest()[:8]) % shards + 1


def select(
    suite: Suite,
    profile: str = FULL_PROFILE,
    tags: Sequence[str] = (),
    ids: Sequence[str] = (),
    shard: tuple[int, int] | None = None,
) -> tuple[list[int], Scope]:
    """The chosen cases' positions. Within the profile, a case that matches any tag or id is in."""
    cases, profiles = suite.cases, suite.config.profiles
    known_ids = {case.id for case in cases} if ids else set()
    problems = [
        f"--tag: no case has the tag `{tag}`{nearest(tag, suite.tags)}" for tag in tags if tag not in suite.tags
    ]
    problems += [
        f"--case: no case has the id `{id_}`{nearest(id_, known_ids - suite.closed_ids)}"
        for id_ in ids
        if id_ not in known_ids
    ]
    if profile != FULL_PROFILE and profile not in profiles:
        problems.append(f"the suite has no profile `{profile}`{nearest(profile, [FULL_PROFILE, *profiles])}")
    if problems:
        raise SuiteError(*problems)
    chosen = list(range(len(cases)))
    if profile != FULL_PROFILE:
        one = Profiles({profile: profiles[profile]})
        chosen = [at for at in chosen if one.of(cases[at])]
    if tags or ids:
        wanted_tags, wanted_ids = set(tags), set(ids)
        chosen = [at for at in chosen if cases[at].id in wanted_ids or not wanted_tags.isdisjoint(cases[at].tags)]
    if not chosen:
        raise SuiteError(f"no case in the profile `{profile}` matches these --tag and --case options")
    scope = Scope(
        profile=profile,
        profiles=list(profiles),
        tags=list(tags),
        cases=list(ids),
        shard=shard,
        selected=len(chosen),
        suite_size=len(cases),
    )
    return [at for at in chosen if not shard or shard_of(cases[at].id, shard[1]) == shard[0]], scope
