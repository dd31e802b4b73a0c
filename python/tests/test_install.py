"""Installs the package as a user would, away from the checkout, and runs the docs' examples."""

import os
import re
import shutil
import subprocess
import venv

import pytest
from support import ROOT, python

# Unoptimised, which takes a fraction of the time.
ENVIRONMENT = os.environ | {"MATURIN_PEP517_ARGS": "--profile dev", "PYTHONPATH": ""}


def examples(page):
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
    assert blocks, f"{page} has no Python example"
    return blocks


def run_readme(folder, requirement):
    venv.create(folder / "env")
    fresh = folder / "env" / "bin" / "python"
    pip = ["-m", "pip", "--python", fresh, "install", "--quiet", "--no-compile"]
    python(*pip, requirement, env=ENVIRONMENT)
    code = examples("README.md")[0] + "\nprint(kfuse.__file__)"
    lines = python("-c", code, executable=fresh, cwd=folder, env=ENVIRONMENT).splitlines()
    assert lines[:-1] == re.findall(r"print\(.*\)  # (.*)", code) != []
    assert lines[-1].startswith(str(folder))


# One test, as the two builds share a target folder and must not run side by side.
def test_the_wheel_and_an_install_from_git_run_the_readme(tmp_path):
    python("-m", "pip", "wheel", "--no-deps", "-w", tmp_path, ROOT / "python", env=ENVIRONMENT)
    (wheel,) = tmp_path.glob("kfuse-*-abi3-*.whl")
    run_readme(tmp_path / "wheel", wheel)

    # A repository of the files as they are now, whether or not those are committed.
    repository = tmp_path / "repository"
    shutil.copytree(ROOT, repository, ignore=shutil.ignore_patterns(".git", "target", "shared"))
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Everything"]):
        subprocess.run([*git, *command], cwd=repository, check=True, capture_output=True)
    run_readme(tmp_path / "git", f"git+{repository.as_uri()}#subdirectory=python")


@pytest.mark.parametrize("page", ["docs/python.md", "docs/pytorch.md"])
def test_the_manual_runs(page, tmp_path):
    shutil.copy(ROOT / "examples/workloads/scaled_sum.kf", tmp_path)
    python("-c", "\n".join(examples(page)), cwd=tmp_path)
