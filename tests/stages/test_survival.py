"""Fleets whose lives are cut short by services, or still run."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import average_precision_score, brier_score_loss
from tests.regression import (
    FLEET,
    NO_FOLDS,
    fleet_rows,
    metrics_of,
    pipeline_of,
    predicted,
    predictions_of,
    result_of,
    run_rows,
    saved,
    split_table,
)

from emberfit.errors import DataError, SpecError

KEYS = {"unit": "unit", "time": "day"}
SCALES = np.array([40, 10])


def exponential_fleet(workspace, units=2000):
    """Half of the units wear four times as fast, and those are mostly serviced first."""
    random = np.random.default_rng(0)
    kind = np.arange(units) % 2
    life, service = random.exponential(SCALES[kind]), random.exponential(np.where(kind, 8, 80))
    ends = pd.DataFrame({"unit": range(units), "day": np.minimum(life, service)})
    rows = ends.assign(end=ends.day, kind=kind).drop(columns="day")
    rows = rows.merge(pd.Series(np.arange(0, 80, 8.0), name="day"), "cross").query("day < end")
    tables = {"events": ends[life < service], "maintenance": ends[life >= service]}
    life = {key: saved(workspace, own) for key, own in tables.items()}
    return rows.drop(columns="end"), KEYS | {"life": life | {"horizons": [20, 5], "cap": 30}}


@pytest.mark.parametrize(("family", "by"), [("lightgbm", "unit"), ("additive", "time")])
def test_serviced_lives_count_for_as_long_as_they_were_seen(workspace, family, by):
    rows, data = exponential_fleet(workspace)
    train = {"families": {family: {"num_leaves": 4} if family == "lightgbm" else {}}}
    split = NO_FOLDS | {"by": by}
    run = run_rows(workspace, rows, data=data, train=train, split=split, features={"use": "kind"})

    found = predicted(run, pd.DataFrame({"unit": [0, 1], "day": 0.0, "kind": [0, 1]}))
    assert list(found) == ["prediction", "lower", "upper", "risk_5", "risk_20"]
    assert_allclose(found.risk_5, 1 - np.exp(-5 / SCALES), atol=0.04)
    assert_allclose(found.risk_20, 1 - np.exp(-20 / SCALES), atol=0.08)
    assert_allclose(found.prediction, SCALES * (1 - np.exp(-30 / SCALES)), atol=1.5)


def test_the_figures_of_a_risk_match_scikit_learn(workspace):
    data = FLEET | {"life": FLEET["life"] | {"horizons": 10}}
    run = run_rows(workspace, fleet_rows(20), data=data, train={"families": ["ridge"]})

    rows, found = predictions_of(run).query("observed > 0"), metrics_of(run)["risk_10"]
    fails = rows.observed <= 10
    precision = average_precision_score(fails, rows.risk_10)
    assert found["average_precision"] == pytest.approx(precision, abs=2e-3)
    skill = 1 - brier_score_loss(fails, rows.risk_10) / fails.var(ddof=0)
    assert found["brier_skill"] == pytest.approx(skill)
    assert 0 < found["age_brier_skill"] < skill

    alarms = {
        own["threshold"]: own for own in result_of(run, "evaluate")["risks"]["risk_10"]["alarms"]
    }
    flagged = rows[rows.risk_10 >= 0.5].groupby("unit")["observed"]
    assert alarms[0.5]["flagged"] == flagged.ngroups
    assert alarms[0.5]["lead_time"] == flagged.max()[flagged.min() <= 10].median()


def days(*texts):
    return pd.to_datetime([f"2026-01-{text}" for text in texts], format="ISO8601")


def test_a_life_ends_at_its_failure_or_service_and_else_at_its_last_reading(workspace):
    rows = pd.DataFrame({"unit": list("aaabbcc"), "day": days("01", "03", "05", *["01", "03"] * 2)})
    failures = pd.DataFrame({"unit": ["a", "b"], "day": days("20 12:00", "03 12:00")})
    services = pd.DataFrame({"unit": ["A", "b"], "day": days("04", "03").date})
    life = {"events": saved(workspace, failures), "maintenance": saved(workspace, services)}
    run = run_rows(workspace, rows.assign(x=range(7)), "ingest", data=KEYS | {"life": life})

    found = pd.read_parquet(str(run.folder / "ingest" / "train")).sort_values("x")
    assert found["__life"].tolist() == [0, 0, 1, 0, 0, 0, 0]
    assert_array_equal(found["__observed"], [3, 1, 15.5, 2.5, 0.5, 2, np.nan])
    assert_array_equal(found.y, [np.nan, np.nan, 15.5, 2.5, 0.5, np.nan, np.nan])


def test_services_of_other_units_and_horizons_past_the_data_are_refused(workspace):
    rows, data = exponential_fleet(workspace, 60)
    others = saved(workspace, pd.DataFrame({"unit": ["P1"], "day": [3]}))
    for life, message in (
        ({"maintenance": others}, "none of its values of 'unit', such as 'P1'"),
        ({"horizons": 9000}, "nothing tells the risk within 9000"),
    ):
        with pytest.raises(DataError, match=message):
            run_rows(workspace, rows, "split", data=data | {"life": data["life"] | life})
    with pytest.raises(SpecError, match=r"need train\.loss: survival"):
        run_rows(workspace, rows, data=data, train={"loss": "squared"})


def awkward_fleet():
    """With irregular steps, a counter, and a sensor that is added on day 30."""
    rows, random = fleet_rows(12), np.random.default_rng(1)
    rows = rows[random.random(len(rows)) < 0.6].rename(columns={"cycle": "day"})
    starts = pd.Series(random.poisson(0.3, len(rows)), rows.index).groupby(rows.unit).cumsum()
    return rows.assign(starts=starts, hum=rows.hum.where(rows.day >= 30)).reset_index(drop=True)


def test_nothing_later_changes_a_row_s_features(workspace):
    rows, random = awkward_fleet(), np.random.default_rng(2)
    log = pd.DataFrame(
        {"unit": np.arange(200) % 12, "day": random.uniform(0, 70, 200), "code": "E"}
    )
    services = pd.DataFrame({"unit": [0, 1, 2, 3], "day": [15.5, 20.5, 28.5, 45.5]})

    def run(rows, log, services, until):
        life = {"all_failed": True, "maintenance": saved(workspace, services), "cap": 30}
        data = KEYS | {"life": life, "logs": saved(workspace, log)}
        return run_rows(workspace, rows, until, data=data, split=NO_FOLDS)

    def early_features(run):
        table = split_table(run)
        keys = table.select(["unit", "day"]).to_pandas()
        frame = features.apply(table.rename_columns(split_table(first).column_names))
        return pd.DataFrame(frame.values).join(keys).query("day <= 25").sort_values(["unit", "day"])

    first = run(rows, log, services, "select")
    features = pipeline_of(first).features
    assert {"starts: change 1", "day: change 1", "hum: baseline"} <= set(features.names)
    later = rows.day > 25
    other = run(
        rows.assign(**{own: rows[own] + 9 * later for own in ("heat", "hum", "starts")}),
        log.assign(day=log.day + 0.5 * (log.day > 25)),
        services.assign(day=[15.5, 20.5, 25.5, 33]),
        "split",
    )
    assert_array_equal(early_features(first), early_features(other))


def test_a_row_needs_only_the_history_that_the_pipeline_says(workspace):
    rows = awkward_fleet()
    settings = {"fleet": {"windows": [2, 4], "baseline": 3}}
    data = FLEET | KEYS
    run = run_rows(workspace, rows, "select", data=data, features=settings, split=NO_FOLDS)
    head, tail = pipeline_of(run).memory
    life = rows[rows.unit == 0]

    for end in range(head + tail + 1, len(life), 3):
        kept = pd.concat([life[:head], life[end - tail : end + 1]])
        assert_allclose(predicted(run, kept)[-1:], predicted(run, life)[end : end + 1])
    added = np.flatnonzero(life.hum.notna())[0]
    frame = pipeline_of(run).features.apply(pa.Table.from_pandas(life.assign(__series=0)))
    assert_allclose(frame.columns(["hum: slope 4"])[: added + 1], 0, atol=1e-9)


def test_a_test_file_may_continue_its_units(workspace):
    rows = fleet_rows(24)
    rows["failed"] = ~rows.duplicated("unit", keep="last")
    rows = rows.assign(unit=rows.unit % 8)
    rows["cycle"] = rows.groupby("unit").cumcount()
    later = rows.cycle >= 100
    data = FLEET | {"life": {"failure": "failed", "cap": 30}, "test": saved(workspace, rows[later])}
    run = run_rows(workspace, rows[~later], data=data, split=NO_FOLDS)

    assert "continues" in result_of(run, "split")["method"]
    whole = rows.assign(__life=rows.groupby("unit").failed.cumsum() - rows.failed)
    expected = whole.join(predicted(run, whole)).set_index(["unit", "cycle"]).prediction
    found = predictions_of(run).query("split == 'test'").set_index(["unit", "cycle"]).prediction
    assert_allclose(found, expected[found.index])
