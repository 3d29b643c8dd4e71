"""The Python examples of the README and of the package's pages run as written."""

import os
import subprocess
import sys

import pytest

import arrow_pickle  # noqa: F401  (the import has it built)
from doc_examples import ROOT, script_of

ON_LOCAL_RAY = "import local_ray\nwith local_ray.local_ray():\n    exec({!r})"


@pytest.mark.parametrize("page", ["README.md", "docs/engines.md", "docs/python.md"])
def test_examples_run(page, tmp_path):
    script = script_of(page)
    assert "import arrow_pickle" in script
    if "arrow_pickle.ray" in script or "import ray" in script:
        script = ON_LOCAL_RAY.format(script)
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    path = os.pathsep.join([str(ROOT / "python-interop" / "tools"), os.environ["PYTHONPATH"]])
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
