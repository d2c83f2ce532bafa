import errno
import hashlib
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest
from click.testing import CliRunner
from paper.studies import publish_until_killed
from samples import ROOT, tasks

import webmcp_stats as ws
from webmcp_stats.cli import main
from webmcp_stats.study.folder import publish

FIGURE = '[figures.main]\nplot = "comparison"\ntable = "main"\n'
CLAIM = '[claims.rise]\ntext = "It rose"\ntable = "main"\nwhere.task = "t0000"\ncolumn = "change"\nvalue = "+25.6%"\n'


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and ".webmcp-stats-staging" not in str(path))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def build(study, output, *flags):
    return CliRunner().invoke(main, ["build", str(study), "-o", str(output), *flags])


def test_a_build_holds_every_piece_of_a_paper(write_study, tmp_path):
    study = write_study(FIGURE + CLAIM)
    assert build(study, tmp_path / "out").exit_code == 0
    files = contents(tmp_path / "out")
    assert set(files) == {
        *(f"tables/{name}.{kind}" for name in ("main", "overall") for kind in ("csv", "md", "tex")),
        *(f"evidence/{name}.csv" for name in ("runs", "excluded", "files")),
        *(f"main.{kind}" for kind in ("pdf", "svg", "narrow.svg", "png", "caption.txt", "values.csv")),
        *("macros.tex", "_variables.yml", "claims.csv", "methods.md", "methods.tex", "report.html", "manifest.json"),
    }
    assert rb"{claim}{rise}{+25.6\%}" in files["macros.tex"] and b'"rise": "+25.6%"' in files["_variables.yml"]
    assert b"998 999 1000 1001 1002" in files["main.values.csv"]
    for stated in ("30 runs", "3 tasks", "Mann-Whitney", "No correction"):
        assert stated in files["methods.md"].decode()
    manifest = json.loads(files["manifest.json"])
    assert manifest["inputs"][0]["sha256"] == hashlib.sha256((study.parent / "runs.csv").read_bytes()).hexdigest()
    assert manifest["tables"]["main"]["resamples"] == 10_000 and "numpy" in manifest["versions"]


def test_builds_repeat_from_any_folder_time_zone_and_locale(write_study, tmp_path):
    study = write_study(FIGURE + CLAIM)
    ws.Study(study).build(tmp_path / "first")
    moved = shutil.copytree(study.parent, tmp_path / "else where [1]")
    (moved / "matplotlibrc").write_text("font.size: 20\nsavefig.facecolor: red")
    elsewhere = {
        "TZ": "Asia/Kolkata",
        "LC_ALL": "C",
        "PYTHONUTF8": "0",
        "PYTHONCOERCECLOCALE": "0",
        "PYTHONHASHSEED": "7",
    }
    subprocess.run(
        [sys.executable, "-m", "webmcp_stats", "build", "."], cwd=moved, env=os.environ | elsewhere, check=True
    )
    assert contents(moved / "out") == contents(tmp_path / "first")


def test_check_finds_what_is_stale_and_writes_nothing(write_study, tmp_path):
    study, out = write_study(), tmp_path / "out"
    assert build(study, out, "--check").exit_code == 1 and not out.exists()
    build(study, out)
    assert build(study, out, "--check").exit_code == 0
    (out / "tables/main.md").write_text("edited")
    finished = build(study, out, "--check")
    assert finished.exit_code == 1 and "tables/main.md" in finished.stderr
    build(study, out)
    runs = study.parent / "runs.csv"
    runs.write_text(runs.read_text().replace("1256", "1257"))
    assert "tables/main.csv" in ws.Study(study).build(out, check=True)


def test_a_failing_claim_is_built_with_its_computed_value_and_exits_1(write_study, tmp_path):
    assert build(write_study(CLAIM.replace("25.6", "30.0")), tmp_path / "out").exit_code == 1
    assert rb"{+25.6\%}" in (tmp_path / "out/macros.tex").read_bytes()


def test_a_failed_build_leaves_the_last_one_whole(write_study, tmp_path):
    build(write_study(), tmp_path / "out")
    before = contents(tmp_path / "out")
    assert (
        build(write_study('alpha = 0.01\n[figures.f]\nplot = "means"\ntable = "main"'), tmp_path / "out").exit_code == 2
    )
    assert contents(tmp_path / "out") == before


def test_only_a_builds_own_untouched_files_are_deleted(write_study, tmp_path):
    out = tmp_path / "out"
    build(write_study(FIGURE), out)
    for name in ("notes.txt", "tables/mine.csv", "main.caption.txt"):
        (out / name).write_text("mine")
    build(write_study(), out)
    assert not (out / "main.pdf").exists()
    assert [name for name, content in sorted(contents(out).items()) if content == b"mine"] == [
        "main.caption.txt",
        "notes.txt",
        "tables/mine.csv",
    ]


@pytest.mark.parametrize("name", ["report.html", "manifest.json"])
def test_a_users_file_is_never_overwritten(write_study, tmp_path, name):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).write_text("mine")
    finished = build(write_study(), tmp_path / "out")
    assert finished.exit_code == 2 and name in finished.stderr and contents(tmp_path / "out") == {name: b"mine"}


def test_a_build_inside_its_source_is_not_read_back_as_runs(write_study):
    study = write_study(FIGURE + '[tables.grades]\nanalysis = "pass_rates"\n')
    study.write_text(study.read_text().replace('"runs.csv"', '"."'))
    ws.Study(study).build(study.parent / "out")
    assert ws.Study(study).build(study.parent / "out", check=True) == []


def test_a_tall_figure_is_split_into_pages(write_study, tmp_path):
    study = write_study(FIGURE)
    tasks([([1, 2, 3, 4], [5, 6, 7, 8])] * 20).to_csv(study.parent / "runs.csv", index=False)
    ws.Study(study).build(tmp_path / "out")
    files = contents(tmp_path / "out")
    assert [files[f"{stem}.values.csv"].count(b"\n") for stem in ("main", "main+2")] == [11, 11]
    assert b"Part 2 of 2" in files["main+2.caption.txt"] and b"{main+2}" in files["macros.tex"]


def test_the_committed_tables_are_current(founding_build):
    built, committed = contents(founding_build), contents(ROOT / "figures")
    assert set(built) == set(committed)
    # Images and last digits vary with the libraries' versions.
    assert [name for name in built if name.endswith((".md", ".tex", ".txt")) and built[name] != committed[name]] == []


def version(text):
    files = {name: text.encode() for name in ("a.txt", "b.txt", f"tables/{text}.csv")}
    outputs = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    return files | {"manifest.json": json.dumps({"format": "webmcp-stats-build", "outputs": outputs}).encode()}


@pytest.fixture(params=[{}, {"notes.txt": b"mine"}], ids=["ours alone", "shared"])
def earlier(request, tmp_path):
    """A folder with an earlier build, and the user's files in it."""
    publish(tmp_path / "out", version("old"))
    for name, content in request.param.items():
        (tmp_path / "out" / name).write_bytes(content)
    return tmp_path / "out", request.param


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS], ids=["full", "read-only"])
def test_a_disk_that_refuses_leaves_the_last_build_whole(earlier, monkeypatch, code):
    folder, mine = earlier
    write = Path.write_bytes

    def refuse(path, content):
        if path.name == "b.txt":
            raise OSError(code, os.strerror(code))
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", refuse)
    with pytest.raises(ws.DataError, match=os.strerror(code)):
        publish(folder, version("new"))
    assert contents(folder.parent) == {f"out/{name}": content for name, content in (version("old") | mine).items()}


def test_a_build_killed_at_any_step_is_whole_or_mended_by_the_next(earlier):
    folder, mine = earlier
    processes = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
    processes.set_forkserver_preload(["pytest", "webmcp_stats.study.folder"])
    for step in count():
        builder = processes.Process(target=publish_until_killed, args=(folder, version("new"), step))
        builder.start()
        builder.join()
        killed = builder.exitcode
        assert killed in (0, 9)
        if mine:  # its files are renamed one by one, so each is whole
            assert set(contents(folder).items()) <= {*version("old").items(), *version("new").items(), *mine.items()}
        else:
            assert contents(folder) in (version("old"), version("new"))
        publish(folder, version("new"))
        assert contents(folder) == version("new") | mine
        if not killed:
            break
        publish(folder, version("old"))
    assert step > 8


def test_builds_at_once_leave_one_of_them_whole(earlier):
    folder, mine = earlier
    versions = [version(f"v{number}") for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda files: publish(folder, files), versions))
    assert contents(folder) in [files | mine for files in versions]
