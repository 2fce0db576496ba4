"""Each figure on a page equals the run's JSON. Scoring's are in tests/scoring/test_reports.py."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from tests.regression import (
    FLEET,
    NO_FOLDS,
    claim_rows,
    class_rows,
    fleet_rows,
    linear_rows,
    predictions_of,
    run_rows,
    saved,
)
from tests.report.pages import Report, assert_shows

from emberfit.report.subsets import Subset

RIDGE = {"ridge": {"regParam": 0.01}}
NAMES = {
    "last_cycle": ...,
    "all_units": "All units in turn",
    "test": "Test rows",
    "validation": "Validation rows",
    "train": "Training rows",
}


@pytest.fixture(autouse=True)
def draw_without_saving(monkeypatch):
    """Laying plots out takes most of a report's time, and only its text is read here."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


def report_of(workspace, rows, families=RIDGE, loss="auto", **sections):
    sections |= {"train": {"families": families, "loss": loss}, "registry": {"enabled": False}}
    run = run_rows(workspace, rows, "report", **sections)
    return run, Report(run.report), json.loads((run.folder / "evaluate/metrics.json").read_text())


def baseline_of(metrics, subset, metric):
    return (
        metrics["baseline"][metric]
        if subset == "test"
        else metrics[subset].get(f"baseline_{metric}")
    )


def check_summary(report, metrics, subset, unit=""):
    own = metrics[subset]
    report.check_figure(f"RMSE{unit}", own["rmse"], baseline_of(metrics, subset, "rmse"))
    report.check_figure("90% intervals cover", own["coverage"], own["width"])
    if not unit:
        report.check_figure("R²", own["r2"], 1)
    if "units" in own:
        (ranges,) = re.findall(r"RMSE may be (.*?) \(95%", report.text)
        assert_shows(ranges, *own["rmse_interval"], *own["coverage_interval"])
    return report.check_figure(f"Bias{unit}", own["bias"])


def check_sentence(report, metrics, subset, metric="rmse"):
    error, baseline = metrics[subset][metric], baseline_of(metrics, subset, metric)
    assert_shows(report.sentence, error, 1 - error / baseline)


def check_the_rest(report, metrics, first, metric="rmse", others=("mae",), by=None):
    """What every regression's page has. `first` are the subsets that come before the test rows."""
    rows, has_intervals = report.result("split")["rows"], "coverage" in metrics["test"]
    columns = [*others, "bias", *["r2", "coverage", "width"] * has_intervals]
    lines = []
    for key in (*first, "test", "validation", "train"):
        own, baseline = metrics[key], baseline_of(metrics, key, metric)
        size = rows.get(key) or own["units"]
        lines.append([NAMES[key], size, own[metric], baseline, *map(own.get, columns)])
    report.check_table("Measured on", lines)
    if by:
        groups = report.result("evaluate")["groups"]
        worst = sorted(groups["worst"], key=lambda own: -own[metric])
        columns = ["group", "rows", metric, f"baseline_{metric}", "bias", "coverage"]
        median = metrics["median_group"] | {"group": groups["count"]}
        report.check_table(by, [list(map(own.get, columns)) for own in (median, *worst)])
    check_search(report)
    report.check_data()
    report.assert_all_checked()


def check_search(report):
    on_test = report.result("evaluate")["test_correlations"]
    ranking = [
        (own["feature"], own["pearson"], on_test[own["feature"]], own["spearman"])
        for own in report.result("rank")["ranking"]
    ]
    report.check_table("Feature", ranking)
    trials = [
        [own["family"], own["score"], *[[min(folds), max(folds)]] * (len(folds) > 1), ...]
        for own in report.result("select")["leaderboard"]
        for folds in [own["fold_scores"]]
    ]
    report.check_table("Family", trials)
    if report.result("features")["left_out"]:
        report.table("Reason")  # which has no numbers


def test_a_table_with_no_folds_and_a_test_file(workspace):
    later = linear_rows(100, seed=1).eval("y = y + 2")
    data, families = {"test": saved(workspace, later)}, RIDGE | {"mean": {}}
    run, report, metrics = report_of(workspace, linear_rows(), families, data=data, split=NO_FOLDS)

    errors = predictions_of(run).query("split == 'test'").eval("prediction - y")
    assert metrics["test"]["bias"] == pytest.approx(errors.mean())
    assert "too low on average" in check_summary(report, metrics, "test")
    assert "narrow intervals" in report.text
    assert "Rows read 700" in report.text
    assert not re.search("cross-validation|held-out fold|Across folds", report.text)
    assert not re.search(r"[a-z\d]\.[A-Z]", report.text)
    check_sentence(report, metrics, "test")
    check_the_rest(report, metrics, [])


def test_counts_rank_their_groups_by_the_measure_that_is_shown(workspace):
    rows = claim_rows().assign(site=lambda own: (own.a * 3).round().astype(str))
    sections = {"evaluate": {"by": "site"}, "features": {"drop": "site"}, "split": NO_FOLDS}
    _, report, metrics = report_of(workspace, rows, loss="poisson", **sections)

    test, metric = metrics["test"], "poisson_deviance"
    worst = [own["rmse"] for own in report.result("evaluate")["groups"]["worst"]]
    assert worst != sorted(worst, reverse=True)
    assert "the only trial" in report.text
    assert report.result("select")["headline"][-1].endswith("1 trial")
    report.check_figure("Poisson deviance", test[metric], metrics["baseline"][metric])
    report.check_figure("RMSE", test["rmse"])
    report.check_figure("Bias", test["bias"])
    report.check_figure("90% intervals cover", test["coverage"], test["width"])
    check_sentence(report, metrics, "test", metric)
    check_the_rest(report, metrics, [], metric, ("rmse", "mae"), "site")


def test_two_classes(workspace):
    _, report, metrics = report_of(workspace, class_rows(), {"additive": {}}, split=NO_FOLDS)

    test, thresholds = metrics["test"], report.result("evaluate")["classifier"]["thresholds"]
    report.check_figure("Log loss", test["log_loss"], metrics["baseline"]["log_loss"])
    report.check_figure("Test AUC", test["auc"], 0.5)
    report.check_figure("Test average precision", test["average_precision"], 1)
    columns = ("threshold", "flagged", "precision", "recall")
    report.check_table("Threshold", [list(map(own.get, columns)) for own in thresholds])
    check_sentence(report, metrics, "test", "log_loss")
    check_the_rest(report, metrics, [], "log_loss", ())


def test_test_rows_of_one_class_are_called_so(workspace):
    data = {"test": saved(workspace, class_rows(50, seed=2).assign(y="kept"))}
    _, report, _ = report_of(workspace, class_rows(), data=data, split=NO_FOLDS)
    assert "all of one class" in report.text
    assert "verdict good" not in report.html


@pytest.mark.parametrize(("by", "first"), [("time", []), ("unit", ["all_units"])])
def test_stores_split_by_time_or_as_few_units(workspace, by, first):
    days = np.repeat(pd.date_range("2026-01-01", periods=60), 10)
    rows = linear_rows().assign(day=days, store=np.arange(600) % 10)
    data = {"unit": "store"} | ({"time": "day"} if by == "time" else {})
    _, report, metrics = report_of(workspace, rows, data=data, split={"by": by})

    trusted = [*first, "test"][0]
    check_sentence(report, metrics, trusted)
    check_summary(report, metrics, trusted)
    check_the_rest(report, metrics, first, by="store")


def test_a_fleet_run_to_failure_is_judged_in_service(workspace):
    sections = {"features": {"use": "cycle", "rolling": 3}, "evaluate": {"nasa_score": True}}
    run, report, metrics = report_of(workspace, fleet_rows(15), data=FLEET, **sections)

    last = metrics["last_cycle"]
    in_service = predictions_of(run).query("uncapped <= 48")
    bias = (in_service.prediction - in_service.y).groupby(in_service.unit).mean().mean()
    assert last["bias"] == pytest.approx(bias)
    assert re.search(r"RMSE of [\d.]+ cycles", report.sentence)
    direction = "too long" if bias > 0 else "too short"
    assert direction in check_summary(report, metrics, "last_cycle", ", cycles")
    report.check_figure("NASA score", last["nasa_score"])
    check_sentence(report, metrics, "last_cycle")
    check_the_rest(report, metrics, ["last_cycle", "all_units"], by="unit")


def test_survival_is_judged_by_its_risks(workspace):
    data = FLEET | {"life": FLEET["life"] | {"horizons": [5, 10]}}
    sections = {"features": {"use": "cycle", "rolling": 3}, "split": {"folds": 2}}
    _, report, metrics = report_of(workspace, fleet_rows(15), data=data, **sections)

    alarms, first = [], metrics["risk_5"]
    assert_shows(report.sentence, 5, first["average_precision"], first["age_average_precision"])
    for name, risk in report.result("evaluate")["risks"].items():
        own, within = metrics[name], f"{risk['horizon']:g} cycles"
        for label, key in (
            ("Average precision", "average_precision"),
            ("Brier skill", "brier_skill"),
        ):
            report.check_figure(f"{label}, {within}", own[key], own[f"age_{key}"])
        report.check_figure(f"Mean risk, {within}", own["predicted"], own["observed"])
        for at in risk["alarms"]:
            caught = [at["caught"], risk["failures"]]
            alarms.append(
                (at["threshold"], at["flagged"], caught, at["false_alarms"], at["lead_time"])
            )
    report.check_table("False alarms", alarms)
    check_summary(report, metrics, "all_units", ", cycles")
    check_the_rest(report, metrics, ["all_units"], by="unit")


@pytest.mark.parametrize(
    ("coverage", "count", "is_short"),
    [(0.8, 1000, True), (0.8, 20, False), (0.88, 10**6, False), (None, 1000, False)],
)
def test_intervals_are_called_narrow_only_past_noise(coverage, count, is_short):
    subset = Subset("test", "", count, "row", {"coverage": coverage}, None)
    assert subset.falls_short_of(0.9) == is_short


def check_curve(report, curve):
    report.check_figure("Rows used", curve["rows"], 600)
    report.check_figure("Bandwidth", curve["bandwidth"])
    report.check_figure("Outside the grid", curve["outside"])
    row = (curve["column"], curve["rows"], 0, curve["outside"], len(curve["x"]), curve["bandwidth"])
    report.check_table("Points", [row])
    report.assert_all_checked()


def test_a_density(cli, workspace):
    found = cli("density", saved(workspace, linear_rows()), "--column", "a")

    report, (curve,) = Report(found["report"]), found["curves"]
    quantiles, modes = curve["quantiles"], curve["modes"]
    assert_shows(report.sentence, *modes, quantiles["0.05"], quantiles["0.95"])
    report.check_figure("Median", quantiles["0.5"])
    report.check_table("50%", [("a", *quantiles.values(), modes)])
    check_curve(report, curve)


def test_a_smooth_curve(cli, workspace):
    rows = linear_rows()
    found = cli("smooth", saved(workspace, rows), "--x", "a", "--y", "y")

    report, (curve,) = Report(found["report"]), found["curves"]
    x, y = np.array([curve["x"], curve["y"]], float)
    low, high = np.nanargmin(y), np.nanargmax(y)
    assert_shows(report.sentence, y[low], x[low], y[high], x[high])
    report.check_figure(
        "Variance explained", 1 - (rows.y - np.interp(rows.a, x, y)).var() / rows.y.var()
    )
    check_curve(report, curve)
