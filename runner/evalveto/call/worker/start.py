"""The worker's script. It loads this folder under a private name, since the app's interpreter has no evalveto."""

import os
import sys

if __name__ == "__main__":
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]  # this folder, whose modules must not hide the app's
    sys.path.insert(0, os.__file__.rpartition("/")[0])  # nor may a queue.py on PYTHONPATH hide the standard one

    import importlib
    import types

    package = sys.modules["_evalveto_worker"] = types.ModuleType("_evalveto_worker")
    package.__path__ = [__file__.rpartition("/")[0]]
    importlib.import_module("_evalveto_worker.serve").main()
