"""The container action's entry point."""

import sys

from evalveto.action.main import main

if __name__ == "__main__":
    sys.exit(main())
