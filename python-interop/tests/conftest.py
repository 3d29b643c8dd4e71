"""Fixtures for driving the Rust programs, and for a Ray that stays on loopback."""

import functools
import os
import re
import subprocess
import sys
from pathlib import Path

import hypothesis
import pytest

import build_native
import local_ray as loopback  # It sets the environment that Ray reads on import.

ROOT = Path(__file__).parents[2]

# For a quick loop without DataFusion: ARROW_PICKLE_FEATURES=default pytest python-interop/tests/..
FEATURES = os.environ.get("ARROW_PICKLE_FEATURES")
# The build of scripts/test. Asking cargo for less would compile Arrow again, with other features.
EVERYTHING = ["--workspace", "--all-features", "--lib", "--bins", "--examples"]

# Ray's workers and the tests' subprocesses inherit these.
os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
os.environ["RAY_DATA_AUTOLOAD_PICKLE_OBJECT_SCALAR"] = "1"
# By default every read_parquet starts eight processes to read footers, however few the files.
os.environ["RAY_DATA_PARQUET_FOOTER_NUM_ACTORS"] = "1"
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(build_native.SOURCE), os.environ.get("PYTHONPATH")])
)
sys.path.insert(0, str(build_native.SOURCE))

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")


class Program(os.PathLike):
    """A built program. Call it to run it, or use it as its path."""

    def __init__(self, path):
        self.path = path

    def __fspath__(self):
        return self.path

    __str__ = __fspath__

    def __call__(self, *args, check=True, text=True, **options):
        """Gives the `CompletedProcess`. Unless `check` is false, it must have succeeded."""
        command = [self.path, *map(str, args)]
        encoding = "utf-8" if text else None
        done = subprocess.run(
            command, capture_output=True, check=False, encoding=encoding, **options
        )
        assert not check or done.returncode == 0, f"{command} failed: {done.stderr}"
        return done


cargo_build = functools.cache(build_native.cargo_build)


def build(kind, name):
    # An example brings the features of the dev-dependencies, so `cargo test`'s Arrow is reused.
    some = ["--features", FEATURES, f"--{kind}", name, "--example", "simplify"]
    flags = some if FEATURES else EVERYTHING
    programs = {a["target"]["name"]: a["executable"] for a in cargo_build(*flags)}
    return Program(programs[name])


@functools.cache
def build_package():
    flags = EVERYTHING
    if FEATURES:
        features = {"object-store", "vision"}.intersection(FEATURES.split(","))
        flags = ["--package", "arrow-pickle-python", "--features", ",".join(features)]
    build_native.place(cargo_build(*flags))


def pytest_pycollect_makemodule(module_path):
    """Builds the Python package before a file of tests imports it."""
    if re.search(rb"(import|from) arrow_pickle\b", module_path.read_bytes()):
        build_package()


@pytest.fixture(scope="session")
def cli():
    """The debug build of the command: `cli("cat", path).stdout`."""
    return build("bin", "arrow-pickle")


@pytest.fixture(scope="session")
def example():
    """Builds a program of examples/ by name: `example("write_objects")(path)`."""
    return functools.partial(build, "example")


@pytest.fixture(scope="session")
def corpus():
    return ROOT / "tests" / "data" / "corpus"


def refuse_ray_init(*args, **kwargs):
    pytest.fail("a plain ray.init() contacts outside addresses: use the local_ray fixture")


@pytest.fixture(scope="session", autouse=True)
def guarded_ray_init():
    """Makes `ray.init` fail the test. Gives the real one, which only `local_ray` may use."""
    import ray

    real = ray.init
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ray, "init", refuse_ray_init)
        yield real


@pytest.fixture(scope="session")
def local_ray(guarded_ray_init):
    """The `ray` module, with a one-machine cluster running."""
    import ray

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ray, "init", guarded_ray_init)
        with loopback.local_ray():
            patch.undo()
            yield ray
