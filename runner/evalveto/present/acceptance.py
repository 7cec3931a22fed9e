"""What an acceptance changes, beyond what its run's own comparison shows."""

from collections.abc import Iterator

from evalveto.core.wording import first_few
from evalveto.formats.accepted import Accepted


def differences(last: Accepted, new: Accepted) -> Iterator[str]:
    if changed := [name for name, value in new.digests.items() if last.digests.get(name, value) != value]:
        yield f"Changed since {last.commit[:7]}: {', '.join(changed).replace('_', ' ')}"
    for whose, models in new.models.items():
        if (before := last.models.get(whose, models)) != models:
            yield f"The {whose}'s model: {first_few(before) or 'none'} → {first_few(models) or 'none'}"
