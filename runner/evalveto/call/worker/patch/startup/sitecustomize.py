"""Python runs this as a child of the app starts. The child gets the patches, or doesn't run."""

import os
import sys
import types

_patch = __file__.rsplit("/", 2)[0]
sys.path[:] = [entry for entry in sys.path if entry != _patch + "/startup"]

if "EVALVETO_PATCH" in os.environ:
    try:
        sys.modules["_evalveto_worker"] = types.ModuleType("_evalveto_worker")
        sys.modules["_evalveto_worker"].__path__ = [_patch.rpartition("/")[0]]
        __import__("_evalveto_worker.patch.stand_ins").patch.stand_ins.install_in_child()
    except Exception as error:  # Python would print it and go on
        sys.stderr.write(f"app.patch can't be applied in this process: {error!r}\n")
        os._exit(1)

_own = sys.modules.pop("sitecustomize")
__import__("sitecustomize")  # the one that this hides; where there is none, Python expects the ImportError
