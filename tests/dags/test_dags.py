"""One DagBag over the shipped specs, a few of our own, and some broken ones."""

import json
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from tests.projects import environment, spec_file

from emberfit.devstack.project import STARTER, write_project
from emberfit.spec.load import load_spec
from emberfit.stages.order import steps

DENSITY = "kind: density\ncolumns: x\n"
ADDED = {
    "nightly": DENSITY
    + "data: {train: a.csv, window: {last: interval, column: day}}\n"
    + "description: Ends like a file name, notes.md\n"
    + "schedule: {cron: '0 3 * * *', timezone: Europe/Paris, assets: 's3://lake/rows',"
    + " emits: {name: curves, uri: 's3://lake/curves'},"
    + " retries: 5, timeout_minutes: 7, owner: ana}",
    "on_demand": DENSITY + "data: {train: a.csv}",
}
BROKEN = {
    "misspelt": (DENSITY + "data: {trian: a.csv}", "Did you mean 'train'"),
    "not_yaml": ("data: [", "not_yaml.yaml"),
    "never": (DENSITY + "data: {train: a}\nschedule: {cron: '0 0 30 2 *'}", "names no time"),
    "nowhere": (DENSITY + "data: {train: a}\nschedule: {timezone: Mars}", "unknown zone"),
    "a_copy": (DENSITY + "data: {train: a.csv}\nname: nightly", "nightly.yaml has the name"),
    "reserved": (DENSITY + "data: {train: a}\nschedule: {assets: 'airflow://x'}", "reserved"),
    "two..dots": (DENSITY + "data: {train: a.csv}", "two..dots"),
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    write_project(folder)
    for name, text in (ADDED | {name: text for name, (text, _) in BROKEN.items()}).items():
        spec_file(folder, name).write_text(text)
    return folder


@pytest.fixture(scope="module")
def bag(project):
    script, found = Path(__file__).with_name("describe.py"), project / "found.json"
    variables = environment(AIRFLOW_HOME=project / "airflow")
    subprocess.run([sys.executable, script, project / "dags", found], env=variables, check=True)
    return json.loads(found.read_text())


def test_each_sound_spec_is_a_dag(bag):
    shipped = {path.stem for path in (STARTER / "include/pipelines").glob("*.yaml")}
    assert shipped >= {"turbofan", "song_year", "density", "smooth"}
    assert set(bag["dags"]) == shipped | set(ADDED)


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_spec_is_named_in_the_error_of_a_file_with_no_dags(bag, name):
    [(file, error)] = bag["errors"].items()
    assert file.endswith("broken_specs.py")
    assert any(f"{name}.yaml" in line and BROKEN[name][1] in line for line in error.splitlines())


def test_tasks_follow_the_one_list_of_stages(bag, project):
    for name, dag in bag["dags"].items():
        spec = load_spec(spec_file(project, name))
        expected = {
            task: sorted(before) for before, step in pairwise([[], *steps(spec)]) for task in step
        }
        assert {name: task["upstream"] for name, task in dag["tasks"].items()} == expected


def test_every_dag_keeps_to_the_policy(bag):
    for dag in bag["dags"].values():
        assert "emberfit" in dag["tags"]
        assert dag["docs"]
        assert not dag["catchup"]
        for task in dag["tasks"].values():
            assert all(task[key] for key in ("owner", "retries", "timeout", "docs"))
        for param in dag["params"].values():
            assert param["description"]
            assert param["schema"]["type"]


def test_the_schedule_comes_from_the_spec(bag):
    nightly = bag["dags"]["nightly"]
    assert nightly["interval"] == ["2026-03-29T01:00:00+00:00", "2026-03-30T01:00:00+00:00"]
    assert "s3://lake/rows" in nightly["timetable"]
    last = nightly["tasks"]["check"]
    assert (last["owner"], last["retries"], last["timeout"]) == ("ana", 5, 420)
    assert last["outlets"] == ["curves"]
    assert "NullTimetable" in bag["dags"]["on_demand"]["timetable"]
    assert "emberfit://champion/turbofan" in bag["dags"]["turbofan_scoring"]["timetable"]


def test_the_form_offers_what_applies_to_each_spec(bag):
    dags = bag["dags"]
    assert set(dags["turbofan"]["params"]) == {
        *("train", "test", "truth", "target", "families", "seed")
    }
    assert list(dags["nightly"]["params"])[:2] == ["train", "columns"]
    assert set(dags["nightly"]["params"]) >= {"by", "kernel", "bandwidth", "seed", "start", "end"}
    assert dags["smooth"]["params"]["degree"]["schema"]["enum"][:2] == [0, 1]


def test_a_dags_page_says_what_it_does_and_when(bag):
    docs = bag["dags"]["nightly"]["docs"]
    assert "Estimates the density of `x`." in docs
    assert "at `0 3 * * *` (Europe/Paris); on an update of `s3://lake/rows`" in docs
    assert "| `validate` | Checks the rows" in docs


def test_parsing_imports_no_heavy_library(bag):
    heavy = {"pyspark", "great_expectations", "matplotlib", "mlflow", "pandas", "scipy", "pyarrow"}
    assert not heavy & set(bag["imported"])
