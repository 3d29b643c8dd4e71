"""The `arrow-pickle` command, also as `python -m arrow_pickle`."""

import sys

from . import _classes, _native


def main() -> int:
    if sys.argv[1:2] == ["classes"]:
        return _classes.main(sys.argv[2:])
    return _native.main(["arrow-pickle", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
