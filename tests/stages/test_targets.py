"""Which loss a target gets, and targets with two values."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score
from tests.regression import (
    class_rows,
    fit_rows,
    linear_rows,
    metrics_of,
    predicted,
    predictions_of,
    result_of,
    saved,
)

from emberfit.errors import DataError

RANDOM = np.random.default_rng(0)
COUNTS, AMOUNTS = RANDOM.poisson(1.5, 600), RANDOM.lognormal(3, 1, 600)
DAYS = pd.date_range("2024-01-01", periods=600)


def split_of(workspace, labels, families=("additive",), **options):
    rows = linear_rows().assign(y=labels)
    return result_of(fit_rows(workspace, rows, list(families), "split", **options), "split")


@pytest.mark.parametrize(
    ("labels", "loss", "why"),
    [
        (RANDOM.normal(size=600), "squared", None),
        (RANDOM.integers(1990, 2020, 600), "squared", None),
        (AMOUNTS - 10, "squared", None),
        (COUNTS, "poisson", "y holds counts"),
        (AMOUNTS, "poisson", "y holds skewed amounts"),
        (AMOUNTS * (COUNTS > 1), "tweedie", "y holds amounts, many of them 0"),
        (COUNTS > 1, "binary", "y has two values: a prediction is the chance of 'true'"),
    ],
    ids=["normal", "years", "signed", "counts", "amounts", "claims", "flags"],
)
def test_what_auto_chooses_and_says(workspace, labels, loss, why):
    split = split_of(workspace, labels)
    assert split["loss"] == loss
    assert split["headline"][1:] == ([f"Loss: {loss}, since {why} (train.loss)"] if why else [])


def test_families_that_only_fit_squares_are_judged_by_them(workspace):
    assert split_of(workspace, COUNTS, ["ridge"])["loss"] == "squared"


@pytest.mark.parametrize(
    ("loss", "labels", "message"),
    [
        ("gamma", COUNTS, "needs values above 0, but the target 'y' goes down to 0"),
        ("poisson", COUNTS - 1, "needs values of 0 or more, but the target 'y' goes down to -1"),
        ("binary", COUNTS % 3, r"more than two classes \('0', '1', '2'\)"),
        ("binary", AMOUNTS, "more than two classes"),
        ("auto", list("pqr") * 200, r"more than two classes \('p', 'q', 'r'\)"),
        ("auto", ["Fine", "fine"] * 300, "is always '[Ff]ine'"),
    ],
)
def test_labels_that_do_not_suit_the_loss(workspace, loss, labels, message):
    with pytest.raises(DataError, match=message):
        split_of(workspace, labels, loss=loss)


def test_a_test_files_labels_must_suit_the_loss_too(workspace):
    data = {"test": saved(workspace, linear_rows(seed=1).assign(y=COUNTS - 1))}
    assert split_of(workspace, COUNTS, data=data)["loss"] == "squared"
    with pytest.raises(DataError, match="goes down to -1"):
        split_of(workspace, COUNTS, data=data, loss="poisson")


def test_a_third_value_among_the_latest_rows_makes_a_quantity(workspace):
    rows = linear_rows().assign(day=DAYS, y=[0.5, 1.5] * 299 + [1, 1])
    assert result_of(fit_rows(workspace, rows, ["ridge"]), "split")["loss"] == "squared"


@pytest.mark.parametrize(
    "classes",
    [("no", "yes"), ("Bad", "good"), (False, True), (0, 1), (2, 1), (9, 10), (-0.5, 2.5)],
    ids=str,
)
def test_a_prediction_is_the_chance_of_the_positive_class(workspace, classes):
    rows = class_rows(classes=classes)
    found = predicted(fit_rows(workspace, rows, ["ridge"], "select"), rows)
    assert roc_auc_score(rows.y == classes[1], found.prediction) > 0.8
    assert found.stack().between(0, 1).all()


def test_probabilities_are_calibrated_and_their_metrics_match_scikit_learn(workspace):
    rows = class_rows(5000).assign(w=[1, 3] * 2500, site=list("pqrst") * 1000)
    sections = {"data": {"weight": "w"}, "evaluate": {"by": "site"}}
    run = fit_rows(workspace, rows, ["additive"], "report", **sections)
    assert np.abs(predicted(run, rows).prediction - expit(2 * rows.a - 1)).mean() < 0.03

    test, metrics = predictions_of(run).query("split == 'test'"), metrics_of(run)
    peers = {"auc": roc_auc_score, "average_precision": average_precision_score}
    for name, peer in (peers | {"log_loss": log_loss}).items():
        expected = peer(test.y == "lost", test.prediction, sample_weight=test.w)
        assert metrics["test"][name] == pytest.approx(expected, abs=1e-3)
    assert not {"coverage", "width"} & {name for part in metrics.values() for name in part}
    assert "the chance that y is lost" in run.report.read_text()


def test_a_test_file_may_spell_a_class_otherwise_but_have_no_other(workspace):
    def tested_on(classes):
        data = {"test": saved(workspace, class_rows(seed=2, classes=classes))}
        return fit_rows(workspace, class_rows(classes=("Kept", "Lost")), ["ridge"], data=data)

    assert metrics_of(tested_on(("kept", "LOST")))["test"]["auc"] > 0.8
    with pytest.raises(DataError, match=r"has the value 'Gone', but .* always 'Kept' or 'Lost'"):
        tested_on(("Kept", "Gone"))


def test_the_absolute_loss_finds_the_median(workspace):
    rows = linear_rows(3000).assign(y=lambda rows: rows.a + RANDOM.exponential(3, 3000))
    for family in ("additive", "lightgbm"):
        run = fit_rows(workspace, rows, [family], loss="absolute")
        offset = (predicted(run, rows).prediction - rows.a).mean()
        assert offset == pytest.approx(3 * np.log(2), abs=0.2), "the mean's is 3"
    seen = predictions_of(run).query("split != 'test'")
    assert result_of(run, "rank")["baseline"] == pytest.approx(seen.y.median(), abs=0.01)


@pytest.mark.parametrize("high", [None, 1], ids=["sizes", "shares"])
def test_a_line_stops_at_the_ends_of_the_targets_range(workspace, high):
    rows = linear_rows().assign(y=lambda rows: (rows.y / 8 + 0.5).clip(0, high))
    found = predicted(fit_rows(workspace, rows, ["ridge"], "select"), rows * 10).stack()
    assert found.min() == 0
    assert (found.max() == 1) if high else (found.max() > 2)


def test_intervals_of_small_counts_hold_their_zeros(workspace):
    rows, random = linear_rows(2000), np.random.default_rng(1)
    rows["y"] = random.poisson(0.3 + 1.3 * rows.a.rank(pct=True))
    found = predicted(fit_rows(workspace, rows[:1000], ["additive"], "select"), rows[1000:])
    assert rows.y[1000:].between(found.lower, found.upper).mean() > 0.88
    assert not found.lower.between(1e-9, 0.15 * found.prediction).any()
