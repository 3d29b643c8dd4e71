"""The `arrow-pickle` command, also as `python -m arrow_pickle`."""

import sys

from . import _native


def main() -> int:
    return _native.main(["arrow-pickle", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
