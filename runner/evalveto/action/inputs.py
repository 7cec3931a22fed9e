"""The step's `with`. The defaults stand here as well as in action.yml, which a `docker://` step doesn't read."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import PurePosixPath
from typing import Self

from evalveto.core.errors import SuiteError, nearest
from evalveto.core.values import as_text, digest
from evalveto.suite.select import parse_shard

MODES = ("run", "merge", "comment")
_LONGEST_NAME = 120


@dataclass(frozen=True)
class Inputs:
    suite: str = "evals/config.yaml"
    baseline_ref: str = ""
    profile: str = ""
    full_label: str = "evals:full"
    approve_label: str = "evals:approve"
    github_token: str = ""
    comment: str = "true"
    comment_author: str = ""
    artifact_name: str = ""
    shard: str = ""
    mode: str = "run"
    matrix: str = ""

    @classmethod
    def read(cls, env: Mapping[str, str]) -> Self:
        """Takes any values, so that a wrong one can be reported on the pull request too."""
        given = {each.name: env.get(f"INPUT_{each.name.upper().replace('_', '-')}", "") for each in fields(cls)}
        return cls(**{name: value.strip() for name, value in given.items() if value.strip()})

    def check(self) -> None:
        if self.mode not in MODES:
            raise SuiteError(f"the input `mode` can't be `{self.mode}`{nearest(self.mode, MODES)}")
        if self.comment.lower() not in ("true", "false"):
            raise SuiteError(f"the input `comment` must be true or false, not `{self.comment}`")
        if self.full_label.lower() == self.approve_label.lower():
            raise SuiteError("the inputs `full-label` and `approve-label` must differ")
        if self.part and self.mode != "run":
            raise SuiteError(f"the input `shard` doesn't go with `mode: {self.mode}`; take it out of this step")

    @property
    def part(self) -> tuple[int, int] | None:
        return parse_shard(self.shard) if self.shard else None

    @property
    def comments(self) -> bool:
        return self.comment.lower() != "false" and not self.shard

    @property
    def leg(self) -> str:
        """What sets this step apart from others on the same suite. Shards and their merge have different matrices."""
        if self.artifact_name or self.shard or self.mode != "run":
            return self.artifact_name
        try:
            values = json.loads(self.matrix).values()
        except (ValueError, AttributeError):  # `null` outside a matrix
            return ""
        return " ".join(as_text(value) for value in values if value != self.suite)

    @property
    def place(self) -> str:
        """The same however the config's path is spelled."""
        path = PurePosixPath(os.path.normpath(self.suite))
        return str(path.parent if path.name == "config.yaml" else path)

    @property
    def name(self) -> str:
        """The artifact's, which is also safe as a folder's."""
        whole = self.artifact_name or f"evalveto {self.place} {self.leg}"
        name = re.sub(r"[^\w.-]+", "-", whole).strip("-.") or "evalveto"
        return name if len(name.encode()) <= _LONGEST_NAME else f"{name[:50]}-{digest(whole)[:12]}"

    @property
    def identity(self) -> str:
        return digest([self.place, self.leg])[:16]
