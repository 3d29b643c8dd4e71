"""The guide's commands and programs run in order, and the commands print what it shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

from doc_examples import ROOT

BLOCK = re.compile(r"^```(console|python)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def test_the_guide_runs_as_written(cli, tmp_path):
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    env = os.environ | {"PATH": os.pathsep.join([str(Path(cli).parent), os.environ["PATH"]])}

    def run(*command):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.run(command, cwd=directory, env=env, encoding="utf-8", **streams)

    directory, blocks = tmp_path, BLOCK.findall((ROOT / "docs" / "guide.md").read_text("utf-8"))
    assert {language for language, _ in blocks} == {"console", "python"}
    for language, text in blocks:
        if language == "python":
            done = run(sys.executable, "-c", text)
            assert done.returncode == 0, done.stdout
            continue
        command, _, shown = text.removeprefix("$ ").partition("\n")
        done = run("sh", "-c", command)
        # The audit has findings.
        assert done.returncode == (1 if " audit " in command else 0), done.stdout
        # A line of three dots stands for any lines.
        pattern = ".*".join(map(re.escape, re.split(r"(?m)^\.\.\.\n", shown)))
        assert re.fullmatch(pattern, done.stdout, re.DOTALL), f"{command} printed:\n{done.stdout}"
        if entered := re.search(r"&& cd (\S+)$", command):
            directory /= entered[1]
