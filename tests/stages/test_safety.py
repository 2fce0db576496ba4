"""Inputs that change, homes with odd names, Ctrl-C and tasks that run twice."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import psutil
import pytest
from tests.ingest.ingesting import ingest, use_small_fragments, write
from tests.projects import command, environment, wait_for
from upath import UPath

from emberfit.errors import InputChangedError, UserError
from emberfit.execution.spark.storage import read_parquet, spark_path
from emberfit.ingest import intake, reading
from emberfit.stages import density, opening
from emberfit.workspace import Workspace

OLD, NEW = ("x,y\n" + "".join(f"{n},{n + shift}\n" for n in range(10, 50)) for shift in (0, 1))
CHANGED = "changed while it was being read. Run again once it is complete."
ODD = "a?b=c #d %41 %z [e] *{f}"
ONE_FAMILY = ("--set", "train.families={ridge: {}}")


def rows(count=400):
    x, noise = np.random.default_rng(0).normal(size=(2, count))
    return pd.DataFrame({"x": x, "y": 3 * x + noise})


def before(monkeypatch, module, name, act):
    """Act once, just before the function is called."""
    function = getattr(module, name)

    def patched(*arguments):
        monkeypatch.setattr(module, name, function)
        act()
        return function(*arguments)

    monkeypatch.setattr(module, name, patched)


def rewrite_keeping_date(file):
    was = file.stat()
    file.write_text(NEW)
    os.utime(file, ns=(was.st_atime_ns, was.st_mtime_ns))


CHANGES = {
    "appended": lambda file: file.write_text(OLD + "50,50\n"),
    "replaced": lambda file: Path(write(file.with_name("draft"), NEW)).replace(file),
    "rewritten": rewrite_keeping_date,
    "emptied": lambda file: file.write_text(""),
    "removed": Path.unlink,
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("part", ["train", "test"])
def test_an_input_that_changes_stops_the_run(tmp_path, monkeypatch, part, change):
    files = {name: write(tmp_path / f"{name}.csv", OLD) for name in ("train", "test")}
    before(monkeypatch, intake, "read_sources", lambda: CHANGES[change](Path(files[part])))
    with pytest.raises(InputChangedError, match=f"{part}.csv {CHANGED}"):
        ingest(tmp_path, **files)
    assert not list(tmp_path.rglob("*.error.txt"))  # which would keep Airflow from retrying

    write(Path(files[part]), NEW)
    assert ingest(tmp_path, **files).column("y", part)[0] == 11


def test_an_object_that_changes_stops_the_run(tmp_path, monkeypatch):
    store, path = fsspec.filesystem("memory"), f"/{tmp_path.name}/rows.csv"
    store.pipe(path, OLD.encode())
    before(monkeypatch, intake, "read_sources", lambda: store.pipe(path, NEW.encode()))
    with pytest.raises(InputChangedError):
        ingest(tmp_path, train=f"memory://{path}")
    assert ingest(tmp_path, train=f"memory://{path}").column("y")[0] == 11


def test_a_new_file_does_not_stop_the_run(tmp_path, monkeypatch):
    write(tmp_path / "days/1.csv", OLD)
    before(monkeypatch, intake, "read_sources", lambda: write(tmp_path / "days/2.csv", NEW))
    assert len(ingest(tmp_path, train=str(tmp_path / "days")).table()) == 40


@pytest.mark.parametrize("change", [lambda file: rows(500).to_parquet(file), Path.unlink])
def test_parquet_that_changes_in_place_stops_the_run(cli, tmp_path, monkeypatch, change):
    rows().to_parquet(file := tmp_path / "rows.parquet")
    before(monkeypatch, density, "estimate_density", lambda: change(file))
    assert f"{file} {CHANGED}" in cli("density", file, "--column", "x", status=2)


def test_parquet_in_place_leaves_out_a_new_file(cli, tmp_path, monkeypatch):
    rows().assign(day=[1, 2] * 200).to_parquet(folder := tmp_path / "days", partition_cols="day")
    half_written = folder / "day=2/new.parquet"
    before(monkeypatch, opening, "InputTable", lambda: write(half_written, "PAR1"))
    found = cli("density", folder, "--column", "x", "--by", "day")
    assert (found["rows"]["read"], len(found["curves"])) == (400, 2)


def test_fit_and_score_stay_inside_a_home_with_an_odd_name(tmp_path):
    rows().to_csv(tmp_path / "rows.csv", index=False)
    home = ("--home", tmp_path / ODD)
    command("fit", "rows.csv", "--target", "y", *ONE_FAMILY, *home, cwd=tmp_path)
    assert command("score", "rows", "rows.csv", "--out", "out.csv", *home, cwd=tmp_path)["rows"]
    assert {path.name for path in tmp_path.iterdir()} == {ODD, "rows.csv", "out.csv"}


@pytest.mark.parametrize("name", [ODD, "a:b", "a\\b"])
def test_spark_writes_and_reads_a_folder_with_an_odd_name(spark, tmp_path, name):
    folder = UPath(tmp_path, name, "rows")
    spark.range(3).write.parquet(spark_path(folder))
    assert read_parquet(spark, folder).count() == 3
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_home_that_spark_cannot_read_is_refused():
    with pytest.raises(UserError, match="both ':' and"):
        Workspace.locate("/a:b [c]")


def test_airflow_refuses_a_home_that_it_would_misread(tmp_path):
    (tmp_path / "dags").mkdir()
    assert "has a '?'" in command("up", "--home", ODD, cwd=tmp_path, status=2)
    assert [path.name for path in tmp_path.iterdir()] == ["dags"]


ENDLESS = '--set=train.families={"lightgbm":{"rounds":9999999,"learning_rate":0.000001}}'


def is_alive(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def has_jvm(process):
    return any(child.name() == "java" for child in process.children(recursive=True))


def has_workers(process):
    children = filter(is_alive, process.children(recursive=True))
    return any("emberfit.execution.spark.daemon" in child.cmdline() for child in children)


def is_boosting(process):
    return any(Path(process.cwd()).glob("home/runs/*/*/_draft-train_lightgbm-*"))


def has_output(process):
    return any(Path(process.cwd()).glob("home/runs/_explore/*/train"))


def happens(moment, process):
    assert process.poll() is None, process.stderr.read()
    with suppress(psutil.NoSuchProcess):
        return moment(process)


@pytest.mark.parametrize(
    ("arguments", "moment"),
    [
        pytest.param("fit rows.csv --target y --spark auto", has_jvm, marks=pytest.mark.server),
        pytest.param("fit rows.csv --target y --spark auto", has_workers, marks=pytest.mark.server),
        ("fit rows.csv --target y " + ENDLESS, is_boosting),
        ("rank large.csv --target y", has_output),
    ],
)
def test_ctrl_c_ends_in_one_line_and_leaves_nothing(tmp_path, arguments, moment):
    rows().to_csv(tmp_path / "rows.csv", index=False)
    if "large" in arguments:
        write(tmp_path / "large.csv", OLD + OLD[4:] * 300_000)
    home, temp = tmp_path / "home", tmp_path / "temp"
    temp.mkdir()
    process = psutil.Popen(
        [sys.executable, "-m", "emberfit", *arguments.split(" "), "--home", home],
        cwd=tmp_path,
        env=environment(TMPDIR=temp, JAVA_TOOL_OPTIONS=f"-Djava.io.tmpdir={temp}"),
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # as under a terminal
    )
    wait_for(lambda: happens(moment, process), pause=0.02)
    started = process.children(recursive=True)
    os.killpg(process.pid, signal.SIGINT)
    lines = process.communicate(timeout=60)[1].splitlines()

    assert [line for line in lines if not line.endswith(" s")] == ["Interrupted."]
    assert process.returncode == 1
    assert not any(map(is_alive, started))
    assert not [*temp.iterdir(), *home.rglob("_draft-*")]


def test_a_task_that_runs_twice_numbers_its_rejects_once(workspace, tmp_path, monkeypatch):
    use_small_fragments(monkeypatch, 1000)
    copy, offsets = reading._copy_rejects, []

    def twice(path, lines_before, folder):
        offsets.append(lines_before)
        copy(path, lines_before, folder)
        return copy(path, lines_before, folder)

    monkeypatch.setattr(reading, "_copy_rejects", twice)
    done = ingest(tmp_path, OLD + OLD[4:] * 19 + "1,2,3\n" + OLD[4:])
    assert any(offsets)
    assert done.column("line", "rejected") == [802]
