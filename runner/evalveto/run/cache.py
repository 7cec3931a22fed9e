"""The judge's verdicts from earlier runs, and the older sides' attempts where the model's traffic can't be seen."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from evalveto.call.model.replies import REPLY_SECONDS
from evalveto.call.targets.base import Call
from evalveto.core.values import canonical, digest
from evalveto.formats.config import ABSOLUTE, Config
from evalveto.formats.declare import Affects, affecting
from evalveto.formats.judge import StoredVerdict
from evalveto.formats.report import Run
from evalveto.formats.results import Attempt, Side
from evalveto.guard.code import OwnCode
from evalveto.redact.attempts import without_contents
from evalveto.redact.find.known import named_secrets
from evalveto.redact.likeness import with_likeness
from evalveto.redact.redactor import KeptPlaceholders, Placeholders
from evalveto.run.contents import content_digest
from evalveto.run.options import RunOptions
from evalveto.run.planner import Schedule, Table
from evalveto.run.store import Store, is_fresh
from evalveto.suite.digests import case_digest
from evalveto.workspace.checkout import Checkout, variables_of
from evalveto.workspace.session import Session
from evalveto.workspace.variables import app_variables

_ATTEMPTS_IN_A_PART = 64


class _Part(Struct, omit_defaults=True):
    """Of a cache entry. The first has all but the attempts."""

    placeholders: KeptPlaceholders | None = None
    attempts: dict[str, tuple[int, Attempt]] = {}
    verdicts: dict[str, tuple[int, StoredVerdict]] = {}


def _parts(first: _Part, attempts: dict[str, tuple[int, Attempt]]) -> Iterator[_Part]:
    yield first
    rest = iter(attempts.items())
    while some := dict(islice(rest, _ATTEMPTS_IN_A_PART)):
        yield _Part(attempts=some)


class KeptResults:
    def __init__(self, store: Store, key: str, fresh: bool) -> None:
        self.key = key
        first, *parts = ([] if fresh else store.load_all(key, _Part)) or [_Part()]
        self._saved = 0, 0
        self.placeholders = first.placeholders or KeptPlaceholders()
        self._attempts = {key: entry for part in parts for key, entry in part.attempts.items() if is_fresh(entry[0])}
        self._verdicts = {key: entry for key, entry in first.verdicts.items() if is_fresh(entry[0], REPLY_SECONDS)}

    def __bool__(self) -> bool:
        return bool(self._attempts or self._verdicts)

    def attempt(self, key: str) -> Attempt | None:
        """Its likeness was made with another run's key, so it tells nothing here."""
        entry = self._attempts.get(key)
        return with_likeness(replace(entry[1], cached=True), lambda _: ()) if entry else None

    def forget_other_commits(self, prefixes: tuple[str, ...]) -> None:
        """The keys of the baseline's attempts have no prefix."""
        self._attempts = {k: entry for k, entry in self._attempts.items() if k[0] != "@" or k.startswith(prefixes)}

    def verdicts(self) -> dict[str, StoredVerdict]:
        return {key: verdict for key, (_, verdict) in self._verdicts.items()}

    def unsaved(
        self, attempts: Iterable[tuple[str, Attempt]], verdicts: dict[str, StoredVerdict], placeholders: Placeholders
    ) -> dict[str, object]:
        """An entry that was reused keeps its age."""
        now = int(time.time())
        fresh = {key: (now, attempt) for key, attempt in attempts}
        known = self.verdicts()
        judged = {key: (now, verdict) for key, verdict in verdicts.items() if known.get(key) is not verdict}
        if (len(fresh), len(judged)) == self._saved:
            return {}
        self._saved, kept = (len(fresh), len(judged)), self._attempts | fresh
        first = _Part(placeholders.to_keep(kept.values()), verdicts=self._verdicts | judged)
        return {self.key: _parts(first, kept)}


# The model SDKs read these by themselves, so an app depends on them without declaring them.
_SDK_VARIABLES = re.compile(r"(OPENAI|ANTHROPIC|AZURE_OPENAI)_\w+")


def _conditions(session: Session, checkout: Checkout, digest_of: Callable[[Path], str]) -> dict[str, Any]:
    """What shapes a side's answers, beside its commit and the case."""
    app = checkout.app
    variables: Mapping[str, str] = variables_of(session, checkout)
    declared = {
        *app.requires_env,
        *app_variables(app, session.home_root, checkout.side, session.environ),
        *(app.http.variables if app.http else ()),
    }
    return {
        "app": affecting(app, Affects.ANSWERS),
        "patches": checkout.patches,
        "adapters": list(map(digest_of, checkout.adapters)) if checkout.borrowed else None,
        "parameters": checkout.parameters,
        "variables": {
            name: value for name, value in variables.items() if name in declared or _SDK_VARIABLES.fullmatch(name)
        },
        "shared_files": [digest_of(session.home_root / path) for path in app.shared_files],
    }


def _shared_settings(config: Config) -> dict[str, Any]:
    """The candidate's own app and model parameters are left out: changing them is what a pull request does."""
    return affecting(config, Affects.GRADES) | {"app": None, "generation": config.generation.timeout_seconds}


def _can_be_reused(run: Run, baseline: Checkout) -> bool:
    """A deployment and a search index can change under the same commit, and some metrics compare only side by side.

    Those are latency, and a score, whose drop could hide behind cached low ones that still passed. And the pairwise
    judge needs the baseline's answers, which the cache doesn't hold.
    """
    needs_both = any(
        (name.startswith("latency") or name.endswith("_score")) and not threshold.limits.keys() <= set(ABSOLUTE)
        for name, threshold in run.policy.thresholds.items()
    )
    return not (baseline.app.is_deployed or run.info.retrieval == "live" or needs_both or run.policy.pairwise)


class ResultCache:
    def __init__(
        self, store: Store, session: Session, options: RunOptions, run: Run, checkouts: Mapping[Side, Checkout]
    ) -> None:
        self.session, self.run, baseline = session, run, checkouts.get("baseline")
        self.serves_baseline = bool(baseline and _can_be_reused(run, baseline))
        digest_of = cache(partial(content_digest, environ=session.environ))  # the sides share files
        conditions = {
            "evalveto": run.info.evalveto,
            "suite": run.info.suite,
            "settings": _shared_settings(session.suite.config),
            "files": {kind: run.info.digests[kind] for kind in ("schemas", "rubrics", "check_files")},
            "own code": OwnCode(session.suite, session.top).grading(),
            # A threshold or another case can add to these, and a stored attempt has only the labels known then.
            "classes": {field: sorted(labels) for field, labels in session.suite.classes.items()},
            "commit": run.baseline.commit if run.baseline else None,
            "baseline": _conditions(session, baseline, digest_of) if baseline and self.serves_baseline else None,
            "interpreter": options.interpreter,
            "shard": options.shard,
        }
        self.kept = KeptResults(store, f"results-{digest(conditions)}", options.fresh)
        secrets = named_secrets(variables_of(session, baseline)) if baseline else []
        session.redactor.placeholders.resume(self.kept.placeholders, canonical([conditions, secrets]))
        # A branch's own run keeps the candidate's results, as that commit is the base of the changes to come.
        is_a_tip = not (run.candidate.dirty or run.candidate.head_commit or options.stand_in)
        is_new = run.baseline and run.baseline.commit != run.candidate.commit
        commits: dict[Side, str | None] = {
            "base": run.info.base_commit,
            "candidate": run.candidate.commit if is_a_tip and is_new else None,
        }
        self._prefixes: dict[Side, str] = {"baseline": ""}
        for side, commit in commits.items() if self.serves_baseline else ():
            checkout = checkouts.get(side)
            # The placeholders' fingerprints are kept under the baseline's secrets alone.
            if commit and checkout and named_secrets(variables_of(session, checkout)) == secrets:
                self._prefixes[side] = f"@{digest([commit, _conditions(session, checkout, digest_of)])[:16]} "
        if "candidate" in self._prefixes or "base" in self._prefixes:
            self.kept.forget_other_commits(tuple(filter(None, self._prefixes.values())))

    def _key(self, call: Call) -> str:
        case = self.session.suite.cases[call.case]
        # A check of the suite's own sees the tags too.
        what = f"{case_digest(case, Affects.GRADES)} {call.attempt} {case.id} {' '.join(sorted(case.tags))}"
        return self._prefixes[call.side] + what

    def fill(self, schedule: Schedule, table: Table) -> None:
        sides: list[Side] = [side for side in self._prefixes if side != "candidate"]
        for case in schedule.cases if self.serves_baseline and self.kept else ():
            calls = [Call(side, case, attempt) for side in sides for attempt in range(schedule.attempts)]
            for call in calls:
                if attempt := self.kept.attempt(self._key(call)):
                    table.record(call, attempt)

    def unsaved(self, table: Table, verdicts: dict[str, StoredVerdict]) -> dict[str, object]:
        def worth_keeping(call: Call, attempt: Attempt) -> bool:
            sound = attempt.status == "passed" or (
                attempt.error is None and all(c.status != "error" for c in attempt.checks)
            )
            return sound and call.side in self._prefixes and call.purpose == "planned" and not attempt.cached

        attempts = (
            (self._key(call), attempt if self.run.info.whole_answers else without_contents(attempt))
            for call, attempt in (table.results.items() if self.serves_baseline else ())
            if worth_keeping(call, attempt)
        )
        return self.kept.unsaved(attempts, verdicts, self.session.redactor.placeholders)
