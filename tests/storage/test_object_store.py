"""Inputs, run folders and `out` on S3."""

import gzip
import io
import pickle
import subprocess
import sys
from dataclasses import replace
from threading import Event

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from tests.execution.test_same_results import flattened
from tests.ingest.ingesting import ingest, use_small_fragments
from tests.projects import environment
from tests.regression import FLEET, fleet_rows, linear_rows

from emberfit.errors import DataError, EngineError, UserError
from emberfit.execution.local import LocalExecutor
from emberfit.ingest.locations import list_files, needs_spark
from emberfit.runs.retention import _prune
from emberfit.runs.run import Run
from emberfit.scoring.export import destination
from emberfit.spec.load import parse_spec
from emberfit.stages.runner import finished_tasks, result, run_pipeline
from emberfit.storage.files import as_path, remove, whole_file, whole_folder, write_whole
from emberfit.workspace import Workspace

ROWS = b"x,y\n1,2\n3,4\n"
PLACES = dict.fromkeys(("run_dir", "report", "seconds", "out"))
FAMILIES = {"ridge": {}, "lightgbm": {"num_leaves": 4, "rounds": 10}}


def put(location, content=ROWS):
    write_whole(as_path(location), content)
    return location


def names(folder):
    return sorted(path.name for path in as_path(folder).iterdir())


def assert_same(run, other):
    found, expected = (flattened(result(own) | PLACES) for own in (run, other))
    assert found == {
        key: pytest.approx(own, rel=1e-9) if isinstance(own, float) else own
        for key, own in expected.items()
    }


@pytest.mark.parametrize("kind", ["table", pytest.param("fleet", marks=pytest.mark.slow)])
def test_runs_equal_local_ones(s3, bucket, executor, tmp_path, monkeypatch, kind):
    use_small_fragments(monkeypatch, 30_000)
    rows = fleet_rows(20) if kind == "fleet" else linear_rows()
    roles = {"target": "y"} | (FLEET if kind == "fleet" else {})
    copies = []
    s3.intercept = lambda request: copies.append(request.get("HTTP_X_AMZ_COPY_SOURCE"))

    def run_all(root, workspace):
        train = put(f"{root}/rows.csv", rows.to_csv(index=False).encode())
        model = {"train": {"families": FAMILIES}, "split": {"folds": 2}}
        specs = (
            {"name": "model", "data": {"train": train} | roles} | model,
            {"name": "job", "kind": "scoring", "model": "model", "out": f"{root}/out.csv"},
            {"name": "curve", "kind": "density", "columns": rows.columns[-1]},
        )
        return [run_pipeline(workspace, parse_spec({"data": {"train": train}} | s)) for s in specs]

    remote = replace(Workspace.locate(tmp_path / "remote"), runs=f"{bucket}/runs")
    on_s3 = run_all(bucket, remote if isinstance(executor, LocalExecutor) else remote.with_spark())
    local = run_all(tmp_path, Workspace.locate(tmp_path / "local"))
    for run, other in zip(on_s3, local, strict=True):
        assert type(run.executor) is type(executor)
        assert_same(run, other)
        assert names(run.folder) == names(other.folder)
    scored = pd.read_csv(io.BytesIO(as_path(f"{bucket}/out.csv").read_bytes()))
    assert_frame_equal(scored, pd.read_csv(tmp_path / "out.csv"), rtol=1e-9)
    assert not (remote.home / "runs").exists()
    assert not any("/runs/curve/" in source for source in copies if source)


def test_a_task_killed_before_its_manifest_is_unfinished_and_runs_again(s3, bucket, cli, tmp_path):
    train = put(f"{bucket}/rows.csv", linear_rows().to_csv(index=False).encode())
    arguments, killed = ["density", train, "--column=y"], Event()
    command = [sys.executable, "-m", "emberfit", *arguments, f"--home={tmp_path / 'home'}"]

    def kill(request):
        if request["REQUEST_METHOD"] == "PUT" and "/density/manifest" in request["PATH_INFO"]:
            process.kill()
            killed.set()
            return 500, "InternalError"
        return None

    s3.intercept = kill
    with subprocess.Popen(command, env=environment(EMBERFIT_RUNS=f"{bucket}/runs")) as process:
        process.wait(120)
    assert killed.is_set()
    s3.intercept = None
    (folder,) = as_path(f"{bucket}/runs").glob("*/*/ingest")
    workspace = replace(Workspace.locate(tmp_path / "home"), runs=f"{bucket}/runs")
    run = Run.open(workspace, folder.parent)
    assert names(run.folder / "density")
    assert finished_tasks(run) == ["ingest", "validate"]
    assert not run.report.exists()

    stale, expected = put(f"{run.folder}/density/stale.parquet"), cli(*arguments)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EMBERFIT_RUNS", workspace.runs)
        resumed = cli(*arguments)
    assert resumed["run_dir"] == str(run.folder)
    assert resumed["curves"] == expected["curves"]
    assert not as_path(stale).exists()


@pytest.mark.parametrize("size", [10, 51 << 20], ids=["one request", "in parts"])
def test_a_file_that_fails_half_way_leaves_the_old_one(s3, bucket, size):
    path = as_path(put(f"{bucket}/out.csv"))
    with pytest.raises(KeyboardInterrupt), whole_file(path) as file:  # noqa: PT012
        file.write(bytes(size))
        raise KeyboardInterrupt
    del file
    assert path.read_bytes() == ROWS
    assert "Uploads" not in s3.client.list_multipart_uploads(Bucket=path.drive)


def test_the_tasks_of_an_earlier_try_can_neither_write_nor_finish(bucket):
    folder = as_path(f"{bucket}/ingest")
    earlier = whole_folder(folder)
    straggler = pickle.loads(pickle.dumps(earlier.__enter__() / "train" / "part"))
    write_whole(straggler.with_name("early"), b"old")
    with whole_folder(folder) as out:
        write_whole(out / "train" / "part", b"new")
    with pytest.raises(EngineError, match="a later try"):
        write_whole(straggler, b"old")
    with pytest.raises(EngineError, match="a later try"):
        earlier.__exit__(None, None, None)
    assert (names(folder), names(folder / "train")) == (["train"], ["part"])
    assert straggler.read_bytes() == b"new"


def test_pruning_takes_unfinished_tasks(bucket):
    for name in ("ingest/train/part", "ingest/manifest.json", "score/part", "score/_draft-1"):
        put(f"{bucket}/run/{name}")
    _prune(as_path(f"{bucket}/run"))
    assert names(f"{bucket}/run") == ["ingest", "pruned"]
    assert names(f"{bucket}/run/ingest") == ["manifest.json"]


def test_what_another_process_writes_is_seen_at_once(s3, bucket):
    folder = as_path(put(f"{bucket}/days/1.csv")).parent
    assert len(list_files(str(folder))) == len(names(folder)) == 1
    s3.client.put_object(Bucket=folder.drive, Key="days/2.csv", Body=ROWS)
    assert (folder / "2.csv").exists()
    assert len(list_files(str(folder))) == 2


@pytest.mark.parametrize("scheme", ["s3", "s3a"])
def test_files_folders_and_globs(s3, bucket, scheme):
    for key in ("top.csv", "data/day=1/a #1.csv", "data/day=2/b.csv", "data/_SUCCESS", "data2/c"):
        put(f"{bucket}/{key}")
    s3.client.put_object(Bucket=as_path(bucket).drive, Key="data/day=3/")
    root, both = bucket.replace("s3", scheme), ["day=1/a #1.csv", "day=2/b.csv"]
    expected = {"*.csv": ["top.csv"], "top.csv": [""], "data/day=2/?.csv": ["b.csv"]}
    expected |= dict.fromkeys(("data", "data/", "data/*/*.csv", "data/**/*.csv"), both)
    expected |= {"data/day=[12]": both}
    assert not needs_spark(root)
    for pattern, relative in expected.items():
        files = list_files(f"{root}/{pattern}")
        assert [file.relative for file in files] == relative, pattern
        assert {file.path.read_bytes() for file in files} == {ROWS}
    with pytest.raises(DataError, match="does not exist"):
        list_files(f"{root}/dat")


def test_a_mistyped_bucket_is_an_error_and_is_not_created(s3, bucket, cli, monkeypatch, workspace):
    train, before = put(f"{bucket}/rows.csv"), s3.buckets()

    def refused(*arguments):
        return "there is no bucket 'typo'" in cli(*arguments, status=2)

    assert refused("density", "s3://typo/rows.csv", "--column=x")
    assert refused("inspect", "s3a://typo/*.csv")
    for nameless in ("s3://", "s3://my lake/rows.csv"):
        assert "valid bucket's name" in cli("inspect", nameless, status=2)
    job = {"name": "job", "kind": "scoring", "model": "m", "data": {"train": train}}
    with pytest.raises(UserError, match="no bucket 'typo'"):
        destination(parse_spec(job | {"out": "s3://typo/out.csv"}), "run")
    with pytest.raises(UserError, match="part of the input"):
        destination(parse_spec(job | {"out": train.replace("s3", "s3a", 1)}), "run")
    monkeypatch.setenv("EMBERFIT_RUNS", "s3://typo/runs")
    assert refused("density", train, "--column=x")
    assert refused("inspect", train)
    assert refused("inspect", "simulated:normal.csv")
    assert s3.buckets() == before


@pytest.mark.parametrize("name", ["rows.csv", "rows.gz", "rows.parquet"])
def test_a_fault_in_mid_read_may_pass_and_a_refusal_will_not(s3, bucket, tmp_path, name):
    forms = {"gz": gzip.compress(ROWS), "parquet": pd.read_csv(io.BytesIO(ROWS)).to_parquet()}
    train = put(f"{bucket}/{name}", forms.get(name.partition(".")[2], ROWS))
    assert ingest(tmp_path, train=train).column("y") == [2, 4]

    def past_the_first_bytes(*fault):
        return lambda request: request.get("HTTP_RANGE", "bytes=0-7") != "bytes=0-7" and fault

    s3.intercept = past_the_first_bytes(500, "InternalError")
    with pytest.raises(EngineError, match=f"The store of {train} failed"):
        ingest(tmp_path, train=train)
    s3.intercept = past_the_first_bytes(403, "AccessDenied")
    with pytest.raises(UserError, match=f"No access to {train}") as refusal:
        ingest(tmp_path, train=train)
    assert refusal.type is UserError


def test_a_delete_that_is_refused_is_not_taken_for_done(s3, bucket):
    path = as_path(put(f"{bucket}/run/manifest.json"))
    s3.intercept = lambda request: request["QUERY_STRING"] == "delete" and (200, "Ignored")
    with pytest.raises(UserError):
        remove(path)


def test_the_home_must_be_local():
    with pytest.raises(UserError, match=r"need a local folder.*EMBERFIT_RUNS"):
        Workspace.locate("s3://lake/home")
