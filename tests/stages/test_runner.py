"""Resuming, discarding and keeping runs apart, with stages that only note that they ran."""

from types import SimpleNamespace

import pytest
from tests.projects import make_project, spec_file

from emberfit.errors import DataError
from emberfit.spec.load import load_spec
from emberfit.stages import runner
from emberfit.stages.order import tasks
from emberfit.stages.start import held_run
from emberfit.storage.result import StageResult
from emberfit.workspace import Workspace


@pytest.fixture
def pipeline(tmp_path, monkeypatch):
    project = make_project(tmp_path / "project")
    workspace = Workspace.locate(tmp_path / "home")
    ran, faults = [], {}

    def stage(task):
        def run(run, out, *arguments):
            ran.append(task)
            (out / "part").write_text(task)
            if task in faults:
                raise faults.pop(task)
            return StageResult()

        return SimpleNamespace(run=run)

    def spec(**overrides):
        return load_spec(spec_file(project, "prices"), overrides)

    def run(**overrides):
        ran.clear()
        return runner.run_pipeline(workspace, spec(**overrides))

    def stop_at(task, error):
        faults[task] = error
        with pytest.raises(type(error)):
            run()
        [folder] = (workspace.home / "runs/prices").iterdir()
        return folder

    monkeypatch.setattr(runner, "_stage", stage)
    return SimpleNamespace(
        project=project, workspace=workspace, spec=spec, run=run, ran=ran, stop_at=stop_at
    )


def test_a_rerun_resumes_after_the_last_finished_stage(pipeline):
    folder = pipeline.stop_at("rank", KeyboardInterrupt())
    assert not (folder / "rank").exists()
    order = tasks(pipeline.spec())

    assert str(pipeline.run().folder) == str(folder)
    assert pipeline.ran == order[order.index("rank") :]

    assert str(pipeline.run().folder) != str(folder)  # a finished run is never taken up again
    assert pipeline.ran == order


@pytest.mark.parametrize("change", ["spec", "input"])
def test_a_rerun_starts_afresh_after_a_change(pipeline, change):
    folder = pipeline.stop_at("rank", OSError())
    if change == "input":
        (pipeline.project / "data/rows.csv").write_text("a,b,y\n1,2,3\n")
    run = pipeline.run(seed=1 if change == "spec" else 0)
    assert str(run.folder) != str(folder)
    assert pipeline.ran == tasks(run.spec)


def test_a_refused_run_keeps_its_reason_and_is_not_resumed(pipeline):
    folder = pipeline.stop_at("validate", DataError("too few rows"))
    assert (folder / "validate.error.txt").read_text() == "too few rows"
    assert str(pipeline.run().folder) != str(folder)


def test_a_run_that_another_holds_is_left_alone(pipeline):
    with held_run(pipeline.workspace, pipeline.spec()) as first:
        runner.run_task(first, "ingest")
        second = pipeline.run()
        assert second.folder != first.folder
        assert pipeline.ran == tasks(second.spec)
        assert runner.finished_tasks(first) == ["ingest"]


def test_discarding_a_task_takes_what_was_built_on_it_but_not_its_siblings(pipeline):
    run = pipeline.run()
    run.report.write_text("stale")
    runner.discard(run, "train_ridge")
    order = tasks(run.spec)
    kept = [task for task in order[: order.index("select")] if task != "train_ridge"]
    assert runner.finished_tasks(run) == kept
    assert {path.name for path in run.folder.iterdir()} == {*kept, "manifest.json"}
