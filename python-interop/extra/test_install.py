"""The package installs into clean environments, and runs the README's example there.

    pip install pytest uv
    PYTHONS="python3.11 python3.13" pytest python-interop/extra/test_install.py

It needs a package index, and builds the crate three times. The git URL takes the last commit. To
build faster, set CARGO_TARGET_DIR and MATURIN_PEP517_ARGS="--profile dev".
"""

import functools
import os
import subprocess
import sys

import pytest

from doc_examples import ROOT, script_of

PYTHONS = os.environ.get("PYTHONS", sys.executable).split()
CLEAN = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
CHECKS = """
import importlib.util, pathlib, sys, arrow_pickle
package = pathlib.Path(arrow_pickle.__file__).parent
assert package.is_relative_to(sys.prefix)
assert all((package / name).exists() for name in ("py.typed", "_native.pyi", "_native.abi3.so"))
assert not any(map(importlib.util.find_spec, ("ray", "torch", "pandas")))
"""


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, env=CLEAN, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def uv(*args, cwd):
    return run(sys.executable, "-m", "uv", *args, cwd=cwd)


@pytest.fixture(scope="module")
def requirement(tmp_path_factory):
    @functools.cache
    def make(source):
        if source == "git":
            commit = run("git", "rev-parse", "HEAD", cwd=ROOT).strip()
            return f"git+{ROOT.as_uri()}@{commit}#subdirectory=python-interop"
        out = tmp_path_factory.mktemp(source)
        uv("build", f"--{source}", "--out-dir", out, ROOT / "python-interop", cwd=out)
        (built,) = out.glob("arrow_pickle-*")
        assert source == "sdist" or "-cp311-abi3-" in built.name
        return built

    return make


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_installs_and_runs(requirement, source, python, tmp_path):
    programs = tmp_path / "venv" / "bin"
    uv("venv", "--python", python, "venv", cwd=tmp_path)
    uv("pip", "install", "--python", programs / "python", requirement(source), cwd=tmp_path)

    example = script_of("README.md")
    assert "import arrow_pickle" in example
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    run(programs / "python", "-c", CHECKS + example, cwd=tmp_path)
    dataset = ROOT / "tests" / "data" / "corpus" / "ray" / "dataclass_main"
    assert "Detection" in run(programs / "arrow-pickle", "cat", dataset, cwd=tmp_path)
