"""Real pipelines side by side, and on a disk that fills up."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from tests.projects import make_project, spec_file
from tests.regression import result_of

from emberfit.spec.load import load_spec
from emberfit.stages import runner
from emberfit.stages.order import tasks
from emberfit.stages.start import held_run
from emberfit.workspace import Workspace


@pytest.fixture
def project(tmp_path):
    return make_project(tmp_path / "project")


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", disk]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this user may not mount a tmpfs")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_two_runs_at_once_do_not_mix(project, workspace):
    rows = pd.read_csv(project / "data/rows.csv")
    rows.assign(a=rows["a"] + 100).to_csv(project / "data/shifted.csv", index=False)

    def peak(file):
        spec = load_spec(spec_file(project, "spread"), {"data.train": str(project / "data" / file)})
        [curve] = runner.result(runner.run_pipeline(workspace, spec))["curves"]
        return max(zip(curve["y"], curve["x"], strict=True))

    alone = peak("rows.csv")
    with ThreadPoolExecutor() as pool:
        same, shifted = pool.map(peak, ["rows.csv", "shifted.csv"])
    assert same == pytest.approx(alone)
    assert shifted == pytest.approx((alone[0], alone[1] + 100))


def test_a_full_disk_harms_no_earlier_run_or_champion(project, small_disk):
    workspace = Workspace.locate(small_disk)
    first = runner.run_pipeline(workspace, load_spec(spec_file(project, "prices")))
    assert result_of(first, "register")["registry"]["promoted"]
    before, filler = contents(first.folder), small_disk / "filler"

    with held_run(workspace, load_spec(spec_file(project, "prices"), {"seed": 1})) as second:
        for task in tasks(second.spec):
            filler.write_bytes(bytes(shutil.disk_usage(small_disk).free))
            with pytest.raises(Exception, match=r"(?i)no space left|disk is full|disk i/o"):
                runner.run_task(second, task)
            assert not second.finished(task)
            filler.unlink()
            runner.run_task(second, task)

    assert contents(first.folder) == before
    scoring = load_spec(spec_file(project, "prices_scoring"))
    scored = runner.result(runner.run_pipeline(workspace, scoring))
    assert (scored["rows"], scored["model_version"]) == (400, 1)
