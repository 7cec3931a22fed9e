import subprocess
import sys

AFTER_AN_INNER_BLOCK = """
import signal
from evalveto.run.interrupts import hold_signals, interruptible

hold_signals()
try:
    with interruptible():
        with interruptible():
            pass
        signal.raise_signal(signal.SIGINT)
        print("went on")
except KeyboardInterrupt:
    print("stopped")
signal.raise_signal(signal.SIGINT)
print("held")
"""


def test_a_signal_still_stops_what_follows_a_run_as_the_simulation_of_noise_does():
    done = subprocess.run([sys.executable, "-c", AFTER_AN_INNER_BLOCK], capture_output=True, text=True)
    assert done.stdout.split() == ["stopped", "held"], done.stderr
