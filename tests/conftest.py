import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

import webmcp_stats as ws

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def example():
    return ws.example()


@pytest.fixture(scope="session")
def corpus():
    folder = os.environ.get("WEBMCP_STATS_CORPUS")
    if not folder:
        pytest.skip("WEBMCP_STATS_CORPUS does not name a folder of other tools' logs")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def chromium():
    return shutil.which("chromium") or pytest.skip("chromium is not on PATH")


@pytest.fixture(scope="session")
def pdflatex():
    return shutil.which("pdflatex") or pytest.skip("pdflatex is not on PATH")


@pytest.fixture
def write(tmp_path):
    """Write bytes, text or JSON under the test's folder, and give the path."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "chromium" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.browser)


def pytest_sessionfinish(session):
    """Where everything is installed, a skipped test is a hidden failure."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("WEBMCP_STATS_NO_SKIPS") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
