"""Where evalveto keeps what outlives a run."""

import os
from pathlib import Path


def cache_folder() -> Path:
    if chosen := os.environ.get("EVALVETO_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    from platformdirs import user_cache_path

    return user_cache_path("evalveto")
