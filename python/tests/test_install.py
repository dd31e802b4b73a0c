"""Installs the package as a user would, away from the checkout, and runs the docs' examples.

The wheel is the one that `make test-python` has had pip build from a git URL.
"""

import re
import shutil
import sys
import venv
from pathlib import Path

import pytest
from support import ROOT, python

MANUAL = ["docs/loops.md", "docs/python.md", "docs/pytorch.md"]


def examples(page):
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
    assert blocks, f"{page} has no Python example"
    return blocks


def test_the_wheel_runs_the_readme_in_a_fresh_environment(tmp_path):
    (wheel,) = Path(sys.prefix).glob("wheels/kfuse-*-abi3-*.whl")
    venv.create(tmp_path / "env")
    fresh = tmp_path / "env" / "bin" / "python"
    python("-m", "uv", "pip", "install", "--quiet", "--system-certs", "--python", fresh, wheel)
    code = "\n".join([*examples("README.md"), "print(kfuse.__file__)"])
    lines = python("-I", "-c", code, executable=fresh, cwd=tmp_path).splitlines()
    assert lines[:-1] == re.findall(r"print\(.*\)  # (.*)", code) != []
    assert lines[-1].startswith(str(tmp_path))


def test_no_page_has_examples_that_are_not_run():
    pages = {
        f"docs/{page.name}" for page in ROOT.glob("docs/*.md") if "```python" in page.read_text()
    }
    assert pages == set(MANUAL)


@pytest.mark.parametrize("page", MANUAL)
def test_the_manual_runs(page, tmp_path, monkeypatch):
    shutil.copy(ROOT / "examples/workloads/scaled_sum.kf", tmp_path)
    monkeypatch.chdir(tmp_path)
    exec("\n".join(examples(page)), {})
