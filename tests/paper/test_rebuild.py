"""A build keeps the files that are still correct, also when another processor made them."""

import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys

import pytest
from numpy._core._multiarray_umath import __cpu_dispatch__
from samples import ROOT

import webmcp_stats as ws

FIGURE = '[figures.main]\ntable = "main"\n'
IMAGES = {"main.pdf", "main.svg", "main.narrow.svg", "main.png"}


def identities(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): (path.stat().st_ino, path.stat().st_mtime_ns) for path in files}


def rewrite_as_built(folder, name, old, new):
    """Change a file and its hash in the manifest, as if the earlier build had written it so."""
    content = (folder / name).read_bytes()
    assert old in content
    before, after = (hashlib.sha256(each).hexdigest().encode() for each in (content, content.replace(old, new, 1)))
    (folder / name).write_bytes(content.replace(old, new, 1))
    (folder / "manifest.json").write_bytes((folder / "manifest.json").read_bytes().replace(before, after))


@pytest.fixture
def built(write_study, tmp_path):
    study = write_study(FIGURE)
    ws.Study(study).build(tmp_path / "out")
    return study, tmp_path / "out"


@pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="names an x86 processor")
def test_another_processor_verifies_the_paper(founding_build, tmp_path):
    older = {"NPY_DISABLE_CPU_FEATURES": " ".join(__cpu_dispatch__), "OPENBLAS_CORETYPE": "Nehalem"}
    out = shutil.copytree(founding_build, tmp_path / "out")
    command = [sys.executable, "-m", "webmcp_stats", "build", str(ROOT / "data/webmcp"), "-o", str(out), "--check"]
    finished = subprocess.run(command, env=os.environ | older, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


@pytest.mark.parametrize(
    ("old", "new", "is_stale"),
    [
        (b",0.256,", b",0.25600000000000006,", False),
        (b",0.256,", b",0.256001,", True),
        (b",0.0,", b",1e-17,", False),
        (b",1256.0,", b",1257.0,", True),
        (b",0.256,", b",,", True),
        (b"t0000", b"t0009", True),
        (b"\r\n", b",extra\r\n", True),
    ],
)
def test_tables_and_plotted_values_are_compared_within_a_tolerance(built, old, new, is_stale):
    study, out = built
    rewrite_as_built(out, "main.png", b"IEND", b"iend")  # as if its pixels differed too
    for name in ("tables/main.csv", "main.values.csv"):
        rewrite_as_built(out, name, old, new)
    stale = ws.Study(study).build(out, check=True)
    assert stale == (["main.png", "main.values.csv", "manifest.json", "tables/main.csv"] if is_stale else [])


@pytest.mark.parametrize("change", ['title = "Tokens"\n', '[labels]\nnew = "New"\n', '[colors]\nnew = "teal"\n'])
def test_a_changed_option_makes_a_figure_stale(built, write_study, change):
    assert set(ws.Study(write_study(FIGURE + change)).build(built[1], check=True)) >= IMAGES


def test_a_change_that_only_the_picture_shows_makes_it_stale(built):
    study, out = built
    runs = study.parent / "runs.csv"
    runs.write_text(runs.read_text().replace("True", "False", 1))
    assert set(ws.Study(study).build(out, check=True)) >= IMAGES


def test_an_edited_or_missing_image_is_drawn_again(built):
    study, out = built
    original = (out / "main.svg").read_bytes()
    (out / "main.svg").write_text("edited")
    (out / "main.pdf").unlink()
    assert ws.Study(study).build(out) == ["main.pdf", "main.svg"]
    assert (out / "main.svg").read_bytes() == original


def test_other_versions_of_the_libraries_are_not_a_change(built):
    study, out = built
    manifest = json.loads((out / "manifest.json").read_text())
    manifest["versions"]["numpy"] = "1.0"
    (out / "manifest.json").write_text(json.dumps(manifest))
    assert ws.Study(study).build(out, check=True) == []


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_build_touches_only_the_files_that_change(built, write_study, is_shared):
    out = built[1]
    if is_shared:
        (out / "notes.txt").write_text("mine")
    before = identities(out)
    ws.Study(write_study(FIGURE, top='title = "Another"\n')).build(out)
    assert {name for name, each in identities(out).items() if each != before[name]} == {"report.html", "manifest.json"}
