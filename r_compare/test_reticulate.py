"""Runs reticulate.R under Rscript, with this Python."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("reticulate.R")


@pytest.fixture(scope="module")
def outcomes(r):
    done = subprocess.run(
        [r("file.path(R.home('bin'), 'Rscript')")[0], "--vanilla", SCRIPT],
        cwd=SCRIPT.parents[1],
        env={**os.environ, "RETICULATE_PYTHON": sys.executable, "LC_ALL": "C.UTF-8"},
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stderr
    return dict(line.split(": ", 1) for line in done.stdout.splitlines())


@pytest.mark.parametrize("name", re.findall(r'^check\("(.*?)"', SCRIPT.read_text("utf-8"), re.M))
def test_an_r_user_gets_the_results_of_r(outcomes, name):
    assert outcomes[name] == "ok"
