"""A job that runs every day gives what scoring the whole history gives, from its memory alone."""

from dataclasses import replace
from datetime import UTC
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from tests.regression import result_of
from tests.scoring.ways import run_tasks, train

import emberfit
from emberfit.errors import SpecError
from emberfit.models.pipeline import OUTPUTS
from emberfit.scoring import drivers
from emberfit.spec.load import parse_spec
from emberfit.spec.pipeline import Trigger
from emberfit.stages import earlier
from emberfit.stages.runner import run_task
from emberfit.stages.start import start_run
from emberfit.workspace import Workspace

DAYS = pd.date_range("2026-01-01", periods=130)
ESTIMATES = list(OUTPUTS)


def simulate(seed):
    """Twelve fans whose `heat` rises over the 50 days to each failure. `hum` is seldom read."""
    random = np.random.default_rng(seed)
    fan, day = np.repeat(np.arange(12), len(DAYS)), np.tile(np.arange(len(DAYS)), 12)
    left = 49 - (day + 4 * fan) % 50
    rows = pd.DataFrame({"fan": [f"F{own}" for own in fan], "day": DAYS[day]})
    rows["heat"] = (random.normal(90, 3, len(rows)) - left).round(2)
    rows["hum"] = pd.Series(random.normal(-left, 6)).where(random.random(len(rows)) < 0.1)
    events = rows[["fan", "day"]].assign(day=rows.day + pd.Timedelta(hours=14))
    return rows.round(2), events[left == 0], events[random.random(len(rows)) < 1 / (left + 2)]


@pytest.fixture(scope="module")
def fans(trained):
    folder = trained.home.with_name("fans")
    folder.mkdir()
    for name, table in zip(("rows", "failures", "alarms"), simulate(0), strict=True):
        table.to_csv(folder / f"{name}.csv", index=False)
    data = {"train": folder / "rows.csv", "logs": folder / "alarms.csv", "target": "left"}
    data |= {"unit": "fan", "time": "day", "life": {"events": str(folder / "failures.csv")}}
    fleet = {"windows": [3, 6], "baseline": 4, "health_index": False}
    train(trained, "fans", data, features={"fleet": fleet})
    return folder


class Plant:
    """Its tables, and a job that scores them."""

    def __init__(self, workspace, folder, **data):
        self.workspace, self.folder = workspace, folder
        self.rows, self.failures, self.alarms = simulate(1)
        self.data = {"train": str(folder / "rows"), "logs": str(folder / "alarms.csv")}
        self.data |= {"life": {"events": str(folder / "failures.csv")}} | data
        (folder / "rows").mkdir()

    def deliver(self, name, rows):
        rows.to_csv(self.folder / "rows" / f"{name}.csv", index=False)

    def score(self, day, name=None, **values):
        """With the failures and alarms up to the end of that day."""
        end = DAYS[day] + pd.Timedelta(days=1)
        for stem, table in (("failures", self.failures), ("alarms", self.alarms)):
            table[table.day < end].to_csv(self.folder / f"{stem}.csv", index=False)
        job = {"kind": "scoring", "name": name or self.folder.name, "model": "fans"}
        spec = parse_spec(job | {"data": self.data} | values)
        workspace = replace(self.workspace, spark=None) if name else self.workspace
        run = start_run(workspace, spec, Trigger(end=end.tz_localize(UTC)))
        for task in ("ingest", "score"):
            run_task(run, task)
        return run

    def check(self, run, day, known, count):
        """Against one run over all that is known."""
        known.to_csv(path := self.folder / "known.csv", index=False)
        data = self.data | {"train": str(path), "window": None}
        whole = self.score(day, "whole", data=data, only_new=False)
        found, expected = (
            table(own, "predictions").set_index(["fan", "day"]) for own in (run, whole)
        )
        assert len(found) == count
        assert_frame_equal(found[ESTIMATES], expected.loc[found.index, ESTIMATES], rtol=1e-9)
        assert_frame_equal(table(run, "latest"), table(whole, "latest"), rtol=1e-9)


def table(run, name):
    return pd.read_parquet(str(run.folder / "score" / name))


@pytest.fixture
def few_drivers(monkeypatch):
    monkeypatch.setattr(drivers, "UNITS", 2)


@pytest.mark.usefixtures("fans", "few_drivers")
@pytest.mark.parametrize("feed", ["file", "folder", "window"])
def test_a_new_day_needs_neither_earlier_runs_nor_earlier_files(
    workspace, tmp_path, monkeypatch, feed
):
    window = {"window": {"last": "2d", "column": "day"}} if feed == "window" else {}
    plant = Plant(workspace, tmp_path, **window)
    rows = plant.rows
    for first, last in [(0, 97), (98, 99), (100, 101), (102, 102), (103, 106)]:
        name = "today" if feed == "file" else f"{first:03}"
        plant.deliver(name, rows[rows.day.between(DAYS[first], DAYS[last])])
        with monkeypatch.context() as patch:
            if first:
                patch.setattr(earlier, "stored_rows", lambda runs: ([], 0))
            run = plant.score(last)
    assert run.ingest.sources["train"].files == 1
    assert len(table(run, "memory/rows")) < 30 * 12
    plant.check(run, 106, rows[rows.day <= DAYS[106]], 12 * (2 if window else 4))


@pytest.mark.usefixtures("fans", "few_drivers", "either_way")
def test_late_and_mended_rows_and_late_events_count(workspace, tmp_path):
    plant = Plant(Workspace.locate(workspace.home), tmp_path)
    rows, failures, alarms = plant.rows, plant.failures, plant.alarms

    def at(fan, *days):
        return (rows.fan == fan) & rows.day.isin(DAYS[list(days)])

    late, broken, changed = at("F1", 46, 47, 88) | at("F2", 89), at("F3", 39), at("F4", 35)
    first = rows[(rows.day <= DAYS[90]) & ~late].astype({"heat": object})
    first.loc[broken, "heat"], first.loc[changed, "heat"] = "error", 5
    plant.failures, plant.alarms = failures[~failures.fan.isin(["F0", "F5", "F8"])], alarms[::2]
    plant.deliver("a", first)
    plant.score(90)

    plant.failures, plant.alarms = failures[failures.fan != "F0"], alarms
    plant.deliver("b", rows[late | broken | changed | (rows.day == DAYS[91])])
    plant.check(plant.score(91), 91, rows[rows.day <= DAYS[91]], 12 + 4 + 1)

    plant.failures = failures[failures.fan != "F4"]  # so its whole history is read again
    plant.deliver("c", rows[(rows.day == DAYS[92]) & (rows.fan != "F7")])
    run = plant.score(92)
    plant.check(run, 92, rows[(rows.day <= DAYS[92]) & ~at("F7", 92)], 11)
    assert len(table(run, "latest")) == 12


@pytest.mark.usefixtures("fans", "few_drivers")
def test_a_folders_small_daily_file_passes_validation_and_a_repeat_scores_nothing(
    workspace, tmp_path
):
    plant = Plant(workspace, tmp_path)
    job = {"kind": "scoring", "name": "folder", "model": "fans", "keep_runs": 2}
    counts = []
    for name, days in [("a", DAYS[:60]), ("b", DAYS[60:61]), ("c", [])]:
        if len(days):
            plant.deliver(name, plant.rows[plant.rows.day.isin(days)])
        run = run_tasks(workspace, job | {"data": {"train": plant.data["train"]}}, but=["report"])
        counts.append(result_of(run, "score")["rows"])
    assert counts == [720, 12, 0]
    assert len(list(run.folder.parent.glob("*/score/memory"))) == 2


def test_the_list_has_each_unit_in_service_once_by_urgency(cli, workspace, fans, tmp_path):
    rows = pd.read_csv(fans / "rows.csv", parse_dates=["day"])
    stops = rows.fan.map({"F11": DAYS[40], "F10": DAYS[93]}).fillna(DAYS[99])
    rows = rows[rows.day <= stops]
    failures = pd.read_csv(fans / "failures.csv", parse_dates=["day"])
    failures[failures.day < DAYS[100]].to_csv(tmp_path / "failures.csv", index=False)
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    events = f"--set=data.life.events={tmp_path / 'failures.csv'}"
    done = cli("score", "fans", path, "--latest", "--out", tmp_path / "list.csv", events)

    listed = pd.read_csv(done["out"]).set_index("fan")
    assert (done["in_service"], done["out_of_service"]) == (11, 1)
    assert sorted(listed.index) == sorted(set(rows.fan) - {"F11"})
    assert listed.prediction.is_monotonic_increasing
    assert listed.status[listed.status != "running"].to_dict() == {"F0": "failed"}
    assert listed.prediction["F0"] > 40  # it failed on the last day, so its next life is whole
    every_row = emberfit.load("fans", home=workspace.home).predict(rows)
    lasts = every_row.groupby("fan").prediction.last()[listed.index].drop("F0")
    assert listed.prediction.drop("F0").tolist() == pytest.approx(lasts.tolist())
    assert listed.drivers.dropna().iloc[0] in Path(done["report"]).read_text()


@pytest.mark.slow
def test_risk_ranks_the_list_and_a_serviced_unit_is_not_urgent(workspace, fans, tmp_path):
    (services := tmp_path / "services.csv").write_text("fan,day\nF1,2026-01-20\n")
    life = {"events": str(fans / "failures.csv"), "maintenance": str(services), "horizons": [9, 20]}
    data = {"train": fans / "rows.csv", "target": "left", "unit": "fan", "time": "day"}
    train(workspace, "fans_at_risk", data | {"life": life}, train={"only": "additive"})
    model, rows = emberfit.load("fans_at_risk", home=workspace.home), pd.read_csv(fans / "rows.csv")
    before = model.predict(rows, latest=True)
    with services.open("a") as file:
        file.write(f"{before.fan[0].lower()},{DAYS[-1]:%F}\n")
    after = model.predict(rows, latest=True).set_index("fan")

    assert before.risk_9[0] > 0.5
    assert "heat = " in before.drivers[0]
    assert after.risk_9.is_monotonic_decreasing
    assert after.status[before.fan[0]] == "serviced"
    assert after.risk_9[before.fan[0]] < 0.1


def test_a_driver_is_set_beside_the_median_of_its_readings(workspace, fans):
    """Though `hum` is empty in nine rows out of ten."""
    signature = emberfit.load("fans", home=workspace.home)._predictor.model.signature
    usual = drivers.usual_row(signature, {"hum": "number"})["hum"][0].as_py()
    assert usual == pytest.approx(pd.read_csv(fans / "rows.csv").hum.median(), abs=1)


def test_python_lists_units_too_and_only_of_a_fleet(workspace, pumps, houses):
    model = emberfit.load("pumps", home=workspace.home)
    rows = pumps[pumps.day < pumps.day.max()]
    listed = model.predict(rows, latest=True, explain=True)
    expected = model.predict(rows, explain=True).groupby("pump").last().sort_values("prediction")
    assert listed.pump.tolist() == expected.index.tolist()
    assert listed.effect_noise.tolist() == pytest.approx(expected.effect_noise.tolist())
    assert listed.drivers.str.fullmatch(r"noise = \S+ \(usually -\S+\)").all()
    with pytest.raises(SpecError, match="trained without"):
        emberfit.load("houses", home=workspace.home).predict(houses, latest=True)
