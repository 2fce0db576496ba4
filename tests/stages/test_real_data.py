"""Published values: a Spark tutorial on FD001 (data-automaton.com, 2019), and results to beat."""

import numpy as np
import pandas as pd
import pytest
from tests.regression import (
    PIPELINES,
    also_with_the_default_families,
    metrics_of,
    pipeline_of,
    run_spec,
)

from emberfit.features.moments import Moments
from emberfit.models.families.elastic_net import solve
from emberfit.spec.load import load_spec, parse_spec

PEARSON = {
    "s12_rollingmean_4_scaled": 0.7891290976,
    "s7_rollingmean_4_scaled": 0.7797179647,
    "s12_rollingmean_4_norm": 0.7743707881,
    "s7_rollingmean_4_norm": 0.7733777137,
    "s12_rollingmean_4": 0.7117150657,
    "s4_rollingmean_4_scaled": -0.7888110654,
    "s4_rollingmean_4_norm": -0.7757296788,
    "s17_rollingmean_4_scaled": -0.7466390619,
    "s2_rollingmean_4_scaled": -0.7451601569,
    "s3_rollingmean_4_scaled": -0.7332185344,
}
FEATURES = [
    f"s{sensor}_rollingmean_4_{kind}"
    for sensor, kind in [(12, "norm"), (7, "scaled"), (12, "scaled"), (4, "norm"), (4, "scaled")]
]
COEFFICIENTS = {
    0: [-39.79566889, 16.17005402, 29.78677120, -17.70518503, -16.69750224],
    0.5: [-13.16147625, 16.23761543, 23.29696811, -22.56505551, -15.81556606],
    1: [0.36496808, 16.14008791, 20.09381628, -26.51372114, -15.02547285],
    10: [36.30759524, 13.68030358, 12.35514636, -41.92890379, -11.88188285],
    30: [40.77620473, 11.66257335, 10.91641474, -43.27627606, -10.81699966],
    50: [40.12015238, 10.66398792, 10.21284013, -41.84147937, -10.16552451],
}


@pytest.fixture
def tutorial(real_data):
    return {
        part: str(real_data / f"cmapss/{part}_FD001_preprocessed.parquet")
        for part in ("train", "test")
    }


def test_correlations(cli, tutorial):
    ranking = cli("rank", tutorial["train"], "--target", "rul")["ranking"]
    pearson = {entry["feature"]: entry["pearson"] for entry in ranking}
    assert {name: pearson[name] for name in PEARSON} == pytest.approx(PEARSON, abs=1e-8)
    rows = pd.read_parquet(tutorial["train"])
    assert ranking[0]["feature"] == "s12_rollingmean_4_scaled"
    expected = rows[ranking[0]["feature"]].corr(rows.rul, "spearman")
    assert ranking[0]["spearman"] == pytest.approx(expected, abs=1e-12)


def test_coefficients(workspace, tutorial):
    rows = pd.read_parquet(tutorial["train"])[[*FEATURES, "rul"]].to_numpy(float)
    solved = solve(Moments.of(rows), [{"regParam": penalty} for penalty in COEFFICIENTS])
    np.testing.assert_allclose(solved, list(COEFFICIENTS.values()), atol=1e-6)

    spec = {
        "name": "tutorial",
        "data": tutorial | {"target": "rul"},
        "features": {"use": FEATURES, "scale": "none"},
        "rank": {"select": FEATURES},
        "train": {"families": {"glr": {"regParam": 10}}},
    }
    model = pipeline_of(run_spec(workspace, parse_spec(spec), "select")).blend.models["glr"]
    np.testing.assert_allclose(model.coefficients, COEFFICIENTS[10], atol=1e-6)


def test_song_year(workspace, real_data):
    songs = {"data.train": str(real_data / "tables/millionsong.txt")}
    run = run_spec(workspace, load_spec(PIPELINES / "song_year.yaml", songs))
    assert metrics_of(run)["test"]["rmse"] < 16.3


@also_with_the_default_families("lightgbm")
def test_fit_needs_only_a_target(cli, real_data, families):
    houses = real_data / "tables/california_housing.csv"
    found = cli("fit", houses, "--target", "median_house_value", *families)
    assert found["metrics"]["test"]["r2"] > 0.82
    assert [found["rows"][side] for side in ("train", "validation", "test")] == [16512, 2064, 2064]
    assert load_spec(found["spec"]).data.target == "median_house_value"


def test_turbofan(workspace, real_data):
    files = {"train": "train_FD001.txt", "test": "test_FD001.txt", "truth": "RUL_FD001.txt"}
    overrides = {f"data.{key}": str(real_data / "cmapss" / name) for key, name in files.items()}
    spec = load_spec(PIPELINES / "turbofan.yaml", overrides | {"train.only": ["degradation"]})
    metrics = metrics_of(run_spec(workspace, spec))
    assert metrics["last_cycle"]["rmse"] < 10.4
    assert 0.87 <= metrics["cross_validation"]["coverage"] <= 0.94


def test_the_turbofan_spec_takes_the_tutorials_files_but_not_their_leaks(cli, tutorial):
    settings = [f"--set=data.{part}={path}" for part, path in tutorial.items()]
    found = cli("run", PIPELINES / "turbofan.yaml", *settings, "--set=train.only=glr")
    assert not [entry for entry in found["ranking"] if "rollingmean" in entry["feature"]]
    assert (found["rows"]["read"], found["rows"]["test"]) == (20631, 13096)
