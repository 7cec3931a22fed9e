"""Python runs this as it starts. It loads the tap under a private name, and gives way to the file that it hides."""

import os
import sys

_here = os.path.dirname(__file__)  # noqa: PTH120
sys.path[:] = [entry for entry in sys.path if entry != _here]
sys.path_importer_cache.pop(_here, None)

if sys.version_info >= (3, 9) and "_evalveto_tap" not in sys.modules:
    _package = sys.modules["_evalveto_tap"] = type(sys)("_evalveto_tap")
    _package.__path__ = [os.path.dirname(_here)]  # noqa: PTH120
    __import__("_evalveto_tap.hooks").hooks.install()

_own = sys.modules.pop("sitecustomize")  # Python 2 empties a module that nothing holds
__import__("sitecustomize")  # where there is none, Python expects this very ImportError
