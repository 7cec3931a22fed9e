"""The taps, which see an app's requests from inside its own processes."""

import os
from pathlib import Path

_FOLDER = Path(__file__).parent


def tapped(env: dict[str, str]) -> dict[str, str]:
    """The variables with which every process loads its tap as it starts."""
    python_path = [str(_FOLDER / "python" / "startup"), env.get("PYTHONPATH")]
    return env | {"PYTHONPATH": os.pathsep.join(filter(None, python_path))}
