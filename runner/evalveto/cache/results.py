"""The baseline's graded attempts and the judge's verdicts, from earlier runs under the same conditions."""

import time
from collections.abc import Iterable

from msgspec import Struct, field
from msgspec.structs import replace

from evalveto.cache.store import Store, is_fresh
from evalveto.formats.judge import StoredVerdict
from evalveto.formats.results import Attempt
from evalveto.privacy.placeholders import KeptPlaceholders, Placeholders


class _Kept(Struct):
    placeholders: KeptPlaceholders = field(default_factory=KeptPlaceholders)
    attempts: dict[str, tuple[int, Attempt]] = {}
    verdicts: dict[str, tuple[int, StoredVerdict]] = {}


class KeptResults:
    def __init__(self, store: Store, key: str) -> None:
        self.store, self.key = store, key
        kept = store.load(key, _Kept) or _Kept()
        self.placeholders = kept.placeholders
        self._attempts = {key: entry for key, entry in kept.attempts.items() if is_fresh(entry[0])}
        self._verdicts = {key: entry for key, entry in kept.verdicts.items() if is_fresh(entry[0])}

    def __bool__(self) -> bool:
        return bool(self._attempts or self._verdicts)

    def attempt(self, key: str) -> Attempt | None:
        return replace(entry[1], cached=True) if (entry := self._attempts.get(key)) else None

    def verdicts(self) -> dict[str, StoredVerdict]:
        return {key: verdict for key, (_, verdict) in self._verdicts.items()}

    def save(
        self, attempts: Iterable[tuple[str, Attempt]], verdicts: dict[str, StoredVerdict], placeholders: Placeholders
    ) -> None:
        """An entry that was reused keeps its age."""
        now = int(time.time())
        fresh = {key: (now, attempt) for key, attempt in attempts}
        judged = {key: (now, verdict) for key, verdict in verdicts.items() if key not in self._verdicts}
        if fresh or judged:
            kept = self._attempts | fresh
            self.store.save(self.key, _Kept(placeholders.to_keep(kept), kept, self._verdicts | judged))
