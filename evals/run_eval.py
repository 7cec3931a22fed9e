"""`python evals/run_eval.py ARGS` is `evalveto run ARGS`."""

import sys

from evalveto.cli import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])
