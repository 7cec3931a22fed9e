"""What stands in for a hidden value: its kind, and a number from a counter that says nothing about it."""

import hashlib
import os
from collections.abc import Callable
from functools import cache

import msgspec

from evalveto.redact.find.spans import compiled

PLACEHOLDER = r"\[(\w{1,40})_[0-9]{1,15}\]"


class KeptPlaceholders(msgspec.Struct):
    """What the cache holds, so that a later run calls the same value the same, and any other differently."""

    salt: bytes = msgspec.field(default_factory=lambda: os.urandom(16))
    next_number: int = 1
    by_fingerprint: dict[str, str] = {}


class Placeholders:
    def __init__(self) -> None:
        self._next_number = self._step = 1
        self._given: dict[str, str] = {}
        self._kept = KeptPlaceholders()
        self._key: Callable[[], bytes] = lambda: self._kept.salt

    def of(self, kind: str, value: str) -> str:
        if value not in self._given:
            kept = self._kept.by_fingerprint
            self._given[value] = (kept and kept.get(self._fingerprint(value))) or self._new(kind)
        return self._given[value]

    def _new(self, kind: str) -> str:
        self._next_number += self._step
        return f"[{kind}_{self._next_number - self._step}]"

    def count_from(self, first: int, step: int = 1) -> None:
        """Number later ones first, first + step and so on, to keep them apart from another shard's."""
        self._next_number, self._step = first, step

    def resume(self, kept: KeptPlaceholders, secrets: bytes) -> None:
        """Go on from an earlier run.

        `secrets` holds all that it takes to run the baseline, and is not in the cache. So whoever can test a guess
        against a fingerprint could as well call the baseline and read the value.
        """
        self._kept, self._given = kept, {}
        self._key = cache(lambda: hashlib.scrypt(secrets, salt=kept.salt, n=2**14, r=8, p=1))  # a password may be weak
        behind = max(0, kept.next_number - self._next_number)
        self._next_number += behind + -behind % self._step

    def to_keep(self, results: object) -> KeptPlaceholders:
        """Those that stand in these results of the baseline."""
        known = self._kept.by_fingerprint
        if self._given or known:
            used = {match[0] for match in compiled(PLACEHOLDER).finditer(msgspec.json.encode(results).decode())}
            known = {fingerprint: name for fingerprint, name in known.items() if name in used}
            known |= {self._fingerprint(value): name for value, name in self._given.items() if name in used}
        return KeptPlaceholders(self._kept.salt, self._next_number, known)

    def _fingerprint(self, value: str) -> str:
        return hashlib.blake2b(value.encode(errors="replace"), key=self._key(), digest_size=12).hexdigest()
