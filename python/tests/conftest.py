"""Keeps the tests out of the user's cache, and makes a skipped test fail the run."""

import os

import pytest


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    os.environ["KFUSE_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def reports():
    """Gives the reports of the graphs that this test has had PyTorch compile."""
    import torch

    import kfuse.torch

    torch.compiler.reset()
    torch.manual_seed(0)
    earlier = kfuse.torch.reports()
    return lambda: [report for report in kfuse.torch.reports() if report not in earlier]


def pytest_sessionfinish(session):
    if session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
