"""From `fit` through `score` to `monitor`, against figures computed apart from them."""

import re
import shutil
from dataclasses import replace
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from tests.cases import scenarios
from tests.monitoring.rows import shop_days
from tests.scoring.ways import RIDGE, run_tasks

import emberfit
from emberfit.ingest.simulated_plant import plant_tables
from emberfit.monitoring import matching
from emberfit.registry.history import History
from emberfit.registry.models import ModelRegistry
from emberfit.report import model as model_page
from emberfit.results.monitor import LatestCheck
from emberfit.scoring.log import live_folder
from emberfit.spec.load import parse_spec
from emberfit.stages.runner import result, run_pipeline, run_task
from emberfit.stages.start import start_run
from emberfit.workspace import Workspace

ROWS = shop_days(days=140, shift=133)
EARLY, CALM, SHIFTED = ROWS[:2100], ROWS[2100:3325], ROWS[3325:]
KEY = {"data.key": ["day", "shop"]}


def train(workspace, name, data, **sections):
    run_tasks(workspace, {"name": name, "data": data} | RIDGE | sections, ("validate", "report"))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    workspace = Workspace.locate(folder / "home")
    EARLY.to_csv(folder / "early.csv", index=False)
    train(workspace, "shops", {"train": str(folder / "early.csv"), "target": "y"})
    return workspace


@pytest.fixture
def workspace(trained):
    shutil.rmtree(live_folder(trained, "shops"), ignore_errors=True)
    return trained


@pytest.fixture
def saved(tmp_path):
    def save(rows, name="rows", **options):
        rows.to_csv(tmp_path / f"{name}.csv", index=False, **options)
        return str(tmp_path / f"{name}.csv")

    return save


@pytest.fixture
def score(workspace, saved):
    """Without the report, which no test here reads. Returns the predictions."""

    def run(rows, model="shops", data=KEY, **values):
        job = {"kind": "scoring", "name": "job", "model": model, "only_new": False} | values
        run = start_run(workspace, parse_spec(job, "job", {"data.train": saved(rows), **data}))
        for task in ("ingest", "score"):
            run_task(run, task)
        return pd.read_parquet(str(run.folder / "score/predictions"))

    return run


def counts(found):
    return {name: count for name, count in found["matching"].items() if count}


def test_figures_equal_a_direct_computation(cli, score, saved):
    predicted = score(CALM.drop(columns="y")).assign(y=CALM.y.to_numpy())
    found = cli(
        "monitor", "shops", saved(CALM[["shop", "y", "day"]].sample(frac=1, random_state=0))
    )
    [live] = found["live"]
    assert (found["alerts"], found["period"], counts(found)) == ([], "week", {"matched": 1225})

    def expected(rows):
        return {
            "rows": len(rows),
            "error": metrics.root_mean_squared_error(rows.y, rows.prediction),
            "bias": (rows.prediction - rows.y).mean(),
            "coverage": rows.y.between(rows.lower, rows.upper).mean(),
        }

    days = pd.to_datetime(predicted.day)
    weeks = (days - pd.to_timedelta(days.dt.weekday, "D")).astype(str)
    (folder,) = Path(found["run_dir"]).parents[1].glob("shops/*")
    tested = pd.read_parquet(folder / "evaluate/predictions")
    pairs = [(live["overall"], predicted), (live["promised"], tested[tested.split != "train"])]
    pairs += [(own, predicted[weeks == own["period"]]) for own in live["periods"]]
    pairs += [(own, predicted[predicted.shop == own["group"]]) for own in live["groups"]]
    assert len(pairs) == 2 + 7 + 25
    page = Path(found["report"]).read_text()
    for figures, rows in pairs:
        assert {name: figures[name] for name in expected(rows)} == pytest.approx(expected(rows))
        assert f"{figures['error']:.4g}" in page


def test_a_shift_after_calm_weeks_alerts_and_shows_on_the_models_page(cli, score, saved, workspace):
    def page():
        history = History.read(ModelRegistry(workspace), "shops")
        return model_page.render(history, None, check=LatestCheck.read(workspace, "shops"))

    assert "Not measured yet" in page()
    score(CALM), score(SHIFTED)
    found = cli("monitor", "shops", saved(ROWS[2100:]), status=3)
    [alert] = found["alerts"]
    assert re.search("In the week of 2026-05-18 .*RMSE is 3.*too low", alert)
    assert [own["past"] for own in found["live"][0]["periods"]] == [[]] * 7 + [["error", "bias"]]
    assert alert in unescape(page())
    assert "worse than training promised" in Path(found["report"]).read_text()
    assert not cli("monitor", "shops", saved(ROWS[2100:]), "--set", "tolerance=5")["alerts"]


def test_keys_match_across_spellings_and_odd_rows_are_counted(cli, score, saved):
    score(pd.concat([ROWS[2075:2600], CALM[:1], CALM[1:2].assign(x=9)]))
    truth = ROWS[2075:2610].copy()
    truth.loc[2200, "y"], truth.loc[2201, "shop"] = np.nan, None
    truth = pd.concat([truth, truth.loc[[2300]], truth.loc[[2301]].assign(y=0)])
    truth = truth.assign(shop=truth.shop.str.upper() + " ", day=truth.day.dt.strftime("%d.%m.%Y"))
    found = cli("monitor", "shops", saved(truth.rename(columns=str.title), sep=";", decimal=","))
    odd = {"no_value": 1, "no_key": 1, "copies": 1, "conflicting": 2, "ambiguous": 1}
    assert counts(found) == odd | {"matched": 496, "learned": 25, "unmatched": 10, "awaiting": 3}
    assert found["live"][0]["overall"]["error"] == pytest.approx(1, abs=0.1)


def test_a_row_scored_twice_counts_with_its_latest_prediction(cli, score, saved):
    score(CALM.assign(x=0.5)), score(CALM)
    found = cli("monitor", "shops", saved(CALM))
    assert counts(found) == {"matched": 1225, "rescored": 1225}
    score(CALM.assign(x=0.5))
    cli("monitor", "shops", saved(CALM), status=3)


def test_mistakes_are_named(cli, score, saved):
    def refusal(rows, *more):
        return cli("monitor", "shops", saved(rows), *more, status=2)

    assert "has no logged predictions" in refusal(CALM)
    options = ("--out", saved(CALM[:0], "out"), "--set", "data.key=day,shop")
    assert "'data.key=[day,shop]'" in cli("score", "shops", saved(CALM), *options, status=2)
    score(CALM)
    assert "has no column 'shop'" in refusal(CALM.drop(columns="shop"))
    assert "it starts with (2026-05-18, Shop 0), and the" in refusal(SHIFTED)
    assert "logged by day, shop, and none by x" in refusal(CALM, "--set", "data.key=x")
    assert "nor the log has 'shp'" in refusal(CALM, "--by", "shp")
    score(CALM, data={"data.key": "day"})
    assert "data.key (day) does not identify a row" in refusal(CALM)


@pytest.mark.slow
def test_a_new_champion_is_not_blamed_for_the_old_nor_judged_on_its_own_rows(
    cli, workspace, score, saved
):
    data = {"target": "y"}
    train(workspace, "twice", {"train": saved(EARLY, "early")} | data)
    score(SHIFTED, "twice")
    cli("monitor", "twice", saved(SHIFTED), status=3)
    train(workspace, "twice", {"train": saved(ROWS, "all")} | data)
    cli("promote", "twice", 2)
    score(SHIFTED, "twice")
    [live] = cli("monitor", "twice", saved(SHIFTED))["live"]
    assert live["overall"] is None
    assert [(own["version"], own["rows"]) for own in live["versions"]] == [(1, 175)]
    cli("monitor", "twice", saved(SHIFTED), "--version", 1, status=3)


@pytest.mark.parametrize("loss", ["poisson", "binary"])
def test_metrics_follow_the_objective(cli, workspace, score, saved, loss):
    rng = np.random.default_rng(1)
    x, weight, years = rng.normal(size=3000), *rng.uniform(0.5, 2, (2, 3000))
    rows = pd.DataFrame({"id": [f"{n:06}" for n in range(3000)], "x": x, "w": weight})
    if loss == "binary":
        rows["y"], own = np.where(rng.logistic(size=3000) < x, "yes", "no"), {}
    else:
        rows = rows.assign(years=years, y=rng.poisson(years * np.exp(x / 2)))
        own = {"exposure": "years"}
    data = {"train": saved(rows[:2000]), "target": "y", "weight": "w"} | own
    train(workspace, loss, data, train={"families": ["additive"]})
    late = rows[2000:]
    predicted = score(late.drop(columns="y"), loss, {"data.key": "id"}).prediction
    [live] = cli("monitor", loss, saved(late[["id", "y", "w"]].astype({"id": int})))["live"]
    actual = late.y == "yes" if loss == "binary" else late.y
    reference = metrics.log_loss if loss == "binary" else metrics.mean_poisson_deviance
    error, bias = reference(actual, predicted, sample_weight=late.w), late.w @ actual
    assert live["overall"]["error"] == pytest.approx(error)
    assert live["overall"]["bias"] == pytest.approx(1 - bias / np.dot(late.w, predicted))
    cli("monitor", loss, saved(late.assign(y="yes" if loss == "binary" else 0)), status=3)
    wrong = saved(late.assign(y="maybe" if loss == "binary" else -2))
    assert "1,000 of 1,000 rows" in cli("monitor", loss, wrong, status=2)


def test_a_fleets_risk_is_judged_once_its_horizon_has_passed(cli, workspace, saved, tmp_path):
    tables = plant_tables()
    cutoff = tables["readings"].day.quantile(0.6).normalize()
    early = {n: saved(own[own.day < cutoff], n) for n, own in tables.items() if "day" in own}
    life = {"events": early["failures"], "maintenance": early["services"], "horizons": [7]}
    data = {"target": "left", "unit": "compressor", "time": "day", "life": life}
    train(workspace, "plant", {"train": early["readings"]} | data)
    readings, failures, services = (tables[n] for n in ("readings", "failures", "services"))
    file, _, _ = saved(readings), saved(failures, "failures"), saved(services, "services")
    cli("score", "plant", file, "--out", tmp_path / "out.parquet")
    [live] = cli("monitor", "plant", file)["live"]

    rows = pd.read_parquet(tmp_path / "out.parquet").astype({"day": readings.day.dtype})
    # A unit's last reading in training had no outcome to learn from.
    last = rows.day.where(rows.day < cutoff).groupby(rows.compressor).transform("max")
    rows = rows[(rows.day >= last) & (rows.day + pd.Timedelta(days=7) <= rows.day.max())]
    ends = pd.concat([failures.assign(failed=True), services.assign(failed=False)])
    ends = ends.assign(end=ends.day).sort_values("day")
    rows = pd.merge_asof(rows.sort_values("day"), ends, "day", by="compressor", direction="forward")
    left = (rows.end - rows.day).dt.days
    fails, serviced = rows.failed.eq(True) & left.between(1, 7), rows.failed.eq(False) & (left < 7)
    known = rows[~serviced & (left != 0)]
    assert live["censored"] == pytest.approx((serviced & (left > 0)).sum(), abs=10)
    assert live["overall"]["rows"] == pytest.approx(len(known), abs=10)
    assert live["overall"]["actual"] == pytest.approx(fails.sum() / len(known), rel=0.03)
    assert live["overall"]["predicted"] == pytest.approx(known.risk_7.mean(), rel=0.03)
    assert live["pending"] > 0

    [live] = cli("monitor", "plant", saved(readings[readings.day <= cutoff], "soon"))["live"]
    assert (live["overall"], live["pending"] > 0) == (None, True)
    assert "none of the model's readings" in cli("monitor", "plant", early["failures"], status=2)
    sudden = readings[readings.day == readings.day.max() - pd.Timedelta(days=5)]
    saved(pd.concat([failures, sudden[["compressor", "day"]]]), "failures")
    assert "for risk_7, log loss is" in cli("monitor", "plant", file, status=3)["alerts"][0]
    saved(failures[:0], "failures")
    [live] = emberfit.monitor("plant", file, home=workspace.home).output["live"]
    assert live["overall"]["actual"] == 0 < live["overall"]["rows"]


def test_the_log_outlives_the_runs_and_reads_as_parquet(workspace, saved):
    settings = KEY | {"name": "brief"}
    run = emberfit.score("shops", saved(CALM), settings=settings, home=workspace.home).run
    shutil.rmtree(run.folder.parent)
    log = pd.read_parquet(str(live_folder(workspace, "shops") / "log"))
    assert list(log)[:7] == ["day", "shop", "prediction", "lower", "upper", "version", "scored_at"]
    assert counts(emberfit.monitor("shops", CALM, home=workspace.home).output) == {"matched": 1225}


@pytest.mark.server
def test_spark_on_an_object_store_agrees(spark, bucket, tmp_path, saved, monkeypatch):
    def live(workspace):
        for rows, values in (
            (EARLY, {"name": "m", "data": {"target": "y"}, "train": {"families": ["ridge"]}}),
            (ROWS, {"name": "job", "kind": "scoring", "model": "m"}),
            (ROWS, {"name": "watch", "kind": "monitor", "model": "m"}),
        ):
            spec = parse_spec(values, "spec", KEY | {"data.train": saved(rows)})
            own = workspace if "kind" in values else replace(workspace, spark=None)
            found = result(run_pipeline(own, spec))
        assert LatestCheck.read(workspace, "m").result.alert == found["alerts"][0]
        periods = pd.DataFrame(found["live"][0]["periods"])
        return counts(found), periods.drop(columns="bias_limits")

    local = live(Workspace.locate(tmp_path / "local"))
    monkeypatch.setattr(matching, "PARTITION_VALUES", 40_000)
    remote = live(replace(Workspace.locate(tmp_path / "remote", "auto"), runs=f"{bucket}/runs"))
    assert local[0] == remote[0] == {"matched": 1400, "learned": 2100}
    pd.testing.assert_frame_equal(local[1], remote[1], rtol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_calm_demand_is_calm_until_it_shifts(cli, workspace, score, saved, seed):
    rows, name = scenarios.demand(seed, weeks=89, season=0, shift=88), f"demand_{seed}"
    key = {"data.key": ["week", "store_id", "product_id"]}
    emberfit.fit(saved(rows.loc[:47]), "units", name=name, settings=key, home=workspace.home)
    alerts = 0
    for week in range(48, 88):
        score(rows.loc[week], name, {})
        found = emberfit.monitor(name, saved(rows.loc[week]), home=workspace.home)
        alerts += bool(found.output["alerts"])
    assert alerts <= 2
    score(rows.loc[88], name, {})
    cli("monitor", name, saved(rows.loc[88]), status=3)
    [live] = cli("monitor", name, saved(rows.loc[48:]), status=3)["live"]
    assert sum(bool(own["past"]) for own in live["periods"][:40]) <= 2
