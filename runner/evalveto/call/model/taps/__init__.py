"""The taps, which see an app's requests from inside its own processes."""

import os
import re
from pathlib import Path

_FOLDER = Path(__file__).parent


def tapped(env: dict[str, str]) -> dict[str, str]:
    """The variables with which every process loads its tap as it starts."""
    python_path = [str(_FOLDER / "python" / "startup"), env.get("PYTHONPATH")]
    preload = re.sub(r'["\\]', r"\\\g<0>", str(_FOLDER / "node" / "preload.cjs"))
    node_options = [f'--require "{preload}"', env.get("NODE_OPTIONS")]  # first, so that the app's own preloads get it
    # With a seed of its own, each side would write a set's items into a prompt in another order.
    return (
        {"PYTHONHASHSEED": "1"}
        | env
        | {
            "PYTHONPATH": os.pathsep.join(filter(None, python_path)),
            "NODE_OPTIONS": " ".join(filter(None, node_options)),
        }
    )
