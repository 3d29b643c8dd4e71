"""Build the package's native module into the source tree, without installing anything.

python python-interop/tools/build_native.py [--release] [--features vision]
PYTHONPATH=python-interop/python python -c "import arrow_pickle"
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "python-interop" / "python"


def cargo_build(*flags: str) -> list[dict[str, Any]]:
    """Runs `cargo build`, and gives its messages about what it made."""
    done = subprocess.run(
        ["cargo", "build", *flags, "--message-format=json-render-diagnostics"],
        cwd=ROOT,
        env={"PYO3_PYTHON": sys.executable, **os.environ, "PYO3_BUILD_EXTENSION_MODULE": "1"},
        stdout=subprocess.PIPE,
        check=True,
    )
    messages = map(json.loads, done.stdout.splitlines())
    return [message for message in messages if message["reason"] == "compiler-artifact"]


def place(artifacts: list[dict[str, Any]]) -> None:
    """Puts the native module among `artifacts` into the package."""
    built = next(a for a in artifacts if a["target"]["name"] == "arrow_pickle_native")
    # Renamed into place, as another process may have the old one mapped.
    staged = SOURCE / "arrow_pickle" / f"_staged_{os.getpid()}.so"
    shutil.copy(built["filenames"][0], staged)
    staged.replace(staged.with_name("_native.abi3.so"))


if __name__ == "__main__":
    place(cargo_build("--package", "arrow-pickle-python", *sys.argv[1:]))
