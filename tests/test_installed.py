import os
import subprocess
import sys
import zipfile

import pytest
from samples import ROOT


@pytest.mark.install
def test_the_wheel_works_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        assert {"webmcp_stats/py.typed", "webmcp_stats/capturing/in_page.js"} <= set(wheel.namelist())

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        return subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, env=environment, capture_output=True, check=True
        )

    script = (
        "import pathlib, webmcp_stats as ws; print('site' in pathlib.Path(ws.__file__).parts, len(ws.example().runs))"
    )
    assert run("-c", script).stdout.split() == [b"True", b"135"]
    run("-m", "webmcp_stats", "init", "paper", "--example", "windtunnel")
    assert b"holds" in run("-m", "webmcp_stats", "check", "paper").stdout
