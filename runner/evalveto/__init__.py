"""A regression gate for LLM applications. `run` and `arun` do what `evalveto run` does, and return its `Report`."""

import sys

__version__ = "0.2.0"
__all__ = ["Incomplete", "Report", "SuiteError", "arun", "run"]

TYPE_CHECKING = False  # not typing's, as every command and every pytest run imports this file
if TYPE_CHECKING:
    from evalveto.api import Incomplete, Report, SuiteError, arun, run
else:

    class _Package(type(sys)):
        def __getattr__(self, name):
            if name not in __all__:
                raise AttributeError(f"module 'evalveto' has no attribute {name!r}")
            import evalveto.api

            return getattr(evalveto.api, name)

        def __setattr__(self, name, value):
            """Importing the package `evalveto.run` would put it in the function's place."""
            if not (name == "run" and isinstance(value, type(sys))):
                super().__setattr__(name, value)

        def __dir__(self):
            return [*super().__dir__(), *__all__]

    sys.modules[__name__].__class__ = _Package
