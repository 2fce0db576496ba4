"""Losses and metrics, against scikit-learn and direct sums."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from emberfit.features.moments import Moments
from emberfit.features.target import Target
from emberfit.models.classification import describe, histogram, ranking_metrics
from emberfit.models.metrics import baseline_metrics, error_terms, model_metrics, noise_of_gain
from emberfit.models.objectives import OBJECTIVES

PEERS = {
    "squared": metrics.root_mean_squared_error,
    "absolute": metrics.mean_absolute_error,
    "poisson": metrics.mean_poisson_deviance,
    "gamma": metrics.mean_gamma_deviance,
    "tweedie": partial(metrics.mean_tweedie_deviance, power=1.5),
    "binary": partial(metrics.log_loss, labels=[0, 1]),
}
SEEDS = st.integers(0, 2**32 - 1)


def judged_rows(loss, seed, is_weighted=True, count=200):
    random = np.random.default_rng(seed)
    prediction = random.uniform(0.02, 0.98, count).round(2)  # so that some are tied
    actual = (random.random(count) < prediction).astype(float)
    if loss != "binary":
        actual = random.exponential(prediction) * (1 if loss == "gamma" else actual)
    weight = random.exponential(size=count) if is_weighted else 1.0
    rows = pd.DataFrame({"actual": actual, "prediction": prediction, "weight": weight})
    return rows.assign(lower=prediction / 2, upper=prediction * 2, exposure=1.0)


def summed(rows, target, baseline=0.4):
    return {name: term.sum() for name, term in error_terms(rows, target, baseline)}


@pytest.mark.parametrize("loss", OBJECTIVES)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_metrics_match_scikit_learn(loss, is_weighted):
    rows = judged_rows(loss, 0, is_weighted)
    target = Target(column="y", loss=loss, scale=1 if loss == "binary" else 8)
    peers = {"rmse": PEERS["squared"], "mae": PEERS["absolute"], "r2": metrics.r2_score}
    peers[OBJECTIVES[loss].metric] = PEERS["squared" if loss == "survival" else loss]
    for measure, guess in (model_metrics, rows.prediction), (baseline_metrics, [0.4] * len(rows)):
        found = measure(summed(rows, target), target)
        for name, peer in peers.items():
            assert found[name] == pytest.approx(peer(rows.actual, guess, sample_weight=rows.weight))


def test_coverage_and_width_are_weighted_means():
    rows, target = judged_rows("gamma", 0), Target(column="y")
    found, mean = model_metrics(summed(rows, target), target), partial(np.average, axis=0)
    covered = rows.actual.between(rows.lower, rows.upper)
    assert found["coverage"] == pytest.approx(mean(covered, weights=rows.weight))
    assert found["width"] == pytest.approx(mean(rows.upper - rows.lower, weights=rows.weight))


def test_r2_is_that_of_the_counts_in_any_unit_of_exposure():
    rows = judged_rows("poisson", 0, is_weighted=False).assign(exposure=1e-12)
    target = Target(column="y", loss="poisson", exposure="years")
    found = model_metrics(summed(rows, target, baseline=0.4e12), target)
    assert found["r2"] == pytest.approx(metrics.r2_score(rows.actual, rows.prediction))


def test_the_noise_of_a_gain_is_its_standard_error():
    rows = judged_rows("squared", 0, is_weighted=False)
    ours, theirs = (rows.actual - rows.prediction) ** 2, (rows.actual - 0.4) ** 2
    noise = noise_of_gain(summed(rows, Target(column="y")))
    assert noise == pytest.approx((theirs - ours).sem(ddof=0) / theirs.mean())


@pytest.mark.parametrize("loss", OBJECTIVES)
@given(seed=SEEDS)
def test_no_constant_beats_the_baseline(loss, seed):
    random, objective = np.random.default_rng(seed), OBJECTIVES[loss]
    weight, actual = random.exponential(size=(2, 50))
    actual = (actual > np.median(actual)).astype(float) if loss == "binary" else actual
    mean = np.average(actual, weights=weight)
    best = objective.baseline(mean, lambda: np.column_stack([actual, weight]))
    losses = [weight @ objective.loss(actual, np.full(50, best * by)) for by in (1, 0.99, 1.01)]
    assert np.argmin(losses) == 0


@pytest.mark.parametrize("loss", ["poisson", "tweedie", "gamma", "binary"])
def test_ruling_out_what_happens_is_dear_but_finite(loss):
    sure, unsure = OBJECTIVES[loss].loss(np.ones(2), np.array([0, 0.01]))
    assert unsure < sure < np.inf


@given(SEEDS, st.booleans())
def test_auc_and_average_precision_match_scikit_learn(seed, is_weighted):
    rows = judged_rows("binary", seed, is_weighted)
    found = ranking_metrics(histogram(rows[:70]) + histogram(rows[70:]))
    peers = {"auc": metrics.roc_auc_score, "average_precision": metrics.average_precision_score}
    for name, peer in peers.items():
        expected = peer(rows.actual, rows.prediction, sample_weight=rows.weight)
        assert found[name] == pytest.approx(expected)


def test_thresholds_and_calibration_match_direct_sums():
    rows = judged_rows("binary", 0, count=20_000)
    found, caught = describe(histogram(rows)), rows.weight * rows.actual
    for own in found["thresholds"]:
        flagged = rows.prediction >= own["threshold"]
        assert own["flagged"] == pytest.approx(rows.weight[flagged].sum() / rows.weight.sum())
        assert own["precision"] == pytest.approx(caught[flagged].sum() / rows.weight[flagged].sum())
        assert own["recall"] == pytest.approx(caught[flagged].sum() / caught.sum())
    np.testing.assert_allclose(found["predicted"], np.linspace(0.07, 0.93, 10), atol=0.02)
    np.testing.assert_allclose(found["observed"], found["predicted"], atol=0.04)


def test_rows_of_one_class_have_no_auc():
    sums = histogram(judged_rows("binary", 0).assign(actual=0.0))
    assert np.isnan(list(ranking_metrics(sums).values())).all()
    assert {own["recall"] for own in describe(sums)["thresholds"]} == {None}


@given(SEEDS, st.integers(1, 29))
def test_a_whole_weight_counts_as_that_many_rows(seed, cut):
    random = np.random.default_rng(seed)
    values, weight = random.normal(5, size=(30, 3)), random.integers(1, 5, 30)
    found = Moments.of(values[:cut], weight[:cut]) + Moments.of(values[cut:], weight[cut:])
    repeated = np.repeat(values, weight, axis=0)
    np.testing.assert_allclose(found.mean, repeated.mean(axis=0))
    np.testing.assert_allclose(found.scatter / found.count, np.cov(repeated.T, ddof=0), atol=1e-12)
