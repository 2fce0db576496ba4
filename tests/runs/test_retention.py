from datetime import UTC, datetime, timedelta

from emberfit.runs.retention import is_pruned, prune
from emberfit.spec.load import parse_spec
from emberfit.stages.start import start_run
from emberfit.storage.files import write_json
from emberfit.workspace import Workspace

SPEC = {"name": "kept", "keep_runs": 2, "data": {"train": "simulated:sine.csv", "target": "y"}}
INTERMEDIATE = {"ingest/train/part.parquet", "split/rows/part.parquet", "train_ridge/held.npy"}
LASTING = {
    "report.html",
    "ingest/manifest.json",
    "refit/model/pipeline.json",
    "refit/seen/part.parquet",
    "evaluate/predictions/part.parquet",
    "density/curves.parquet",
    "score/predictions/part.parquet",
}


def make_run(workspace, name, days_old, finished=True):
    run = start_run(workspace, parse_spec(SPEC), run_id=name)
    run.manifest.created = datetime.now(UTC) - timedelta(days_old)
    write_json(run.folder / "manifest.json", run.manifest)
    for file in [*INTERMEDIATE, *LASTING, *["report/manifest.json"] * finished]:
        (run.folder / file).parent.mkdir(parents=True, exist_ok=True)
        (run.folder / file).touch()
    return run


def files_left(run):
    return {file for file in INTERMEDIATE | LASTING if (run.folder / file).exists()}


def test_only_the_intermediate_data_of_old_runs_that_are_over_is_pruned(tmp_path):
    workspace = Workspace.locate(tmp_path)
    latest, recent = make_run(workspace, "a", 0), make_run(workspace, "b", 1)
    waiting, old = make_run(workspace, "c", 2, finished=False), make_run(workspace, "d", 3)
    abandoned = make_run(workspace, "e", 30, finished=False)

    prune(latest)

    for run in (latest, recent, waiting):
        assert files_left(run) == INTERMEDIATE | LASTING
    for run in (old, abandoned):
        assert files_left(run) == LASTING
        assert is_pruned(run.folder)
