"""Exit code 1 means `blocked` and nothing else, so even evalveto's own imports happen inside the net."""

import gc
import os
from contextlib import suppress


def main() -> int:
    gc.set_threshold(400_000)  # as on the command line
    try:
        from evalveto.run.interrupts import hold_signals

        hold_signals()  # as PID 1, a process without a handler never gets SIGTERM
        from evalveto.action.dispatch import perform
        from evalveto.action.leftovers import leaving_nothing

        with leaving_nothing():
            return perform(os.environ)
    except BaseException as error:
        with suppress(OSError):  # only the kind, since there may be no redactor for its text
            print(f"::error::evalveto itself failed: {type(error).__name__}", flush=True)
        return 3
    finally:
        gc.freeze()  # or Python would search every module for cycles as it ends
