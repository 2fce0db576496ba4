"""Scheduled kernel runs: intervals, references, and the check that follows the report."""

import re
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from tests.execution.test_same_results import flattened
from tests.kernels.direct import latency
from tests.regression import result_of

from emberfit.spec.load import load_spec, parse_spec
from emberfit.spec.pipeline import Trigger
from emberfit.stages.order import tasks
from emberfit.stages.runner import result, run_pipeline, run_task
from emberfit.stages.start import start_run

SHIPPED = Path(__file__).parents[2] / "include" / "pipelines"


@pytest.fixture
def daily(tmp_path):
    """Three days of rows. On the third, x and y both move by 1."""
    rng, day = np.random.default_rng(0), np.repeat([0, 1, 2], 3000)
    x = rng.normal(size=len(day)) + (day == 2)
    at = pd.Timestamp("2026-03-01 12:00") + pd.to_timedelta(day, "D")
    rows = pd.DataFrame({"at": at, "x": x, "y": 2 * x + (day == 2) + rng.normal(0, 0.1, len(x))})
    rows.to_parquet(tmp_path / "rows.parquet")
    data = {"train": str(tmp_path / "rows.parquet"), "window": {"last": "interval", "column": "at"}}
    return {"name": "daily", "data": data}


def start(workspace, spec, day):
    begin, end = (datetime(2026, 3, day + later, tzinfo=UTC) for later in (0, 1))
    return start_run(workspace, spec, Trigger(start=begin, end=end), f"day-{day}")


def finish(run):
    for task in tasks(run.spec):
        if task != "validate":  # which has its own tests, and is slow
            run_task(run, task)
    return result_of(run, run.spec.kind)


def test_a_shift_fails_the_check_after_the_report_is_out(workspace, daily):
    spec = parse_spec(daily | {"kind": "density", "columns": "x", "compare": {"threshold": 0.1}})
    assert finish(start(workspace, spec, 1))["reference"] is None

    third = start(workspace, spec, 3)
    finish(third)
    assert result(third)["alerts"][0].startswith("Since run day-1, x has moved")
    assert "x has moved past the threshold of 0.1" in third.report.read_text()
    (curve,) = result_of(third, "density")["curves"]
    assert curve["distance"] == pytest.approx(2 * stats.norm.cdf(0.5) - 1, abs=0.03)

    backfilled = finish(start(workspace, spec, 2))
    assert backfilled["reference"]["run"] == "day-1"  # not the run that was started last
    assert backfilled["curves"][0]["rows"] == 3000
    assert finish(start(workspace, spec, 2)) == backfilled


def test_a_slow_tail_is_named_in_the_datas_units_and_shown_in_the_history(workspace, tmp_path):
    def day(seed, slowdown, **settings):
        rng, sizes = np.random.default_rng(seed), {"ap": 30, "eu": 14_000, "us": 14_000}
        ms = [latency(rng, rows, slowdown if name == "eu" else 1) for name, rows in sizes.items()]
        regions = np.repeat(list(sizes), list(sizes.values()))
        pd.DataFrame({"region": regions, "ms": np.concatenate(ms)}).to_parquet(path)
        values = {"name": "latency", "kind": "density", "data": {"train": str(path)}}
        run = start_run(
            workspace, parse_spec(values | {"columns": "ms", "by": "region"} | settings)
        )
        finish(run)
        return run, [curve["moved"] for curve in result(run)["curves"]], result(run)["alerts"]

    path, auto = tmp_path / "rows.parquet", {"threshold": "auto"}
    assert day(0, 1, compare=auto, scale="linear")[1:] == ([False] * 3, [])
    assert day(1, 1, compare=auto)[1:] == ([False] * 3, [])  # though its scale is another
    run, moved, (alert,) = day(2, 20, compare=auto)
    assert moved == [False, True, False]
    assert re.search(r"ms where region is eu has moved: p99 rose from \d{3} to 1\d,\d{3}\.$", alert)
    page = run.report.read_text()
    for words in ("p99 rose from", "eu over 3 runs", "ap (only 30 rows)", "ms (log scale)"):
        assert words in page
    assert day(3, 1)[1:] == ([False, True, False], [])  # no threshold, so no alert


def test_a_fit_is_compared_with_a_pinned_run(workspace, daily):
    values = daily | {"kind": "smooth", "x": "x", "y": "y", "degree": 1}
    pinned = start(workspace, parse_spec(values | {"name": "other"}), 1)
    finish(pinned)
    spec = parse_spec(values | {"compare": {"reference": str(pinned.folder)}})
    (curve,) = finish(start(workspace, spec, 3))["curves"]
    assert curve["distance"] == pytest.approx(1 / 2, abs=0.03)  # y moved by 1, and its σ is 2


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_the_scale_of_y_changes_neither_the_comparison_nor_the_report(workspace, tmp_path, scale):
    def smooth(shift, **settings):
        x, noise = np.random.default_rng(shift).normal(size=(2, 2000))
        pd.DataFrame({"x": x, "y": (2 * x + shift + noise) * scale}).to_parquet(path)
        values = {"name": "scaled", "kind": "smooth", "data": {"train": str(path)}}
        spec = parse_spec(values | {"x": "x", "y": "y", "bandwidth": 0.3} | settings)
        return run_pipeline(workspace, spec, Trigger(one_off=True))

    path = tmp_path / "rows.parquet"
    run = smooth(1, compare={"reference": str(smooth(0).folder)})
    assert result(run)["curves"][0]["distance"] == pytest.approx(1 / 5**0.5, abs=0.04)
    page = run.report.read_text()
    assert re.search(r">(79|80|81)%<", page)  # of the variance explained
    assert page.count("y (×1e") == 4  # two charts, each drawn again for phones


@pytest.mark.usefixtures("spark")
@pytest.mark.parametrize(
    "settings",
    [
        {"kind": "density", "columns": ["x", "size"], "joint": True, "above": 2},
        {"kind": "smooth", "x": "x", "y": "y", "period": 3, "quantiles": 0.9, "grid": 40},
    ],
)
def test_both_executors_give_the_same_curves(workspace, tmp_path, settings):
    x, noise, w = np.random.default_rng(0).normal(size=(3, 20_000))
    rows = pd.DataFrame(
        {"x": x, "y": np.sin(x) + noise, "w": w + 2, "g": np.where(noise < 1, "a", None)}
    )
    rows = rows.assign(size=np.exp(2 * noise))
    rows.to_parquet(path := tmp_path / "rows.parquet", row_group_size=7000)
    values = {"name": "both", "data": {"train": str(path)}, "by": "g", "weight": "w"}
    runs = [
        run_pipeline(each, parse_spec(values | settings), Trigger(one_off=True))
        for each in (workspace, workspace.with_spark())
    ]
    assert type(runs[0].executor) is not type(runs[1].executor)
    local, on_spark = (
        flattened([result(run)["curves"], result(run).get("surfaces")]) for run in runs
    )
    assert on_spark.keys() == local.keys()
    for key, own in local.items():
        assert on_spark[key] == own or on_spark[key] == pytest.approx(own, 1e-6, 1e-9), key


@pytest.mark.parametrize(
    ("name", "truth", "error"),
    [("density", stats.norm(2, 3).pdf, 0.01), ("smooth", lambda x: np.sin(20 * x / np.pi), 0.15)],
)
def test_shipped_specs_recover_their_true_curves(workspace, name, truth, error):
    run = start_run(workspace, load_spec(SHIPPED / f"{name}.yaml"))
    finish(run)
    (curve,) = result(run)["curves"]
    assert len(curve["x"]) == 128
    np.testing.assert_allclose(curve["y"], truth(np.array(curve["x"])), atol=error)
    page = run.report.read_text()
    assert "Simulated data" in page
    assert ">True " in page
