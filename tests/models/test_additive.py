import numpy as np
import pandas as pd
import pytest
from tests.regression import fit_rows, linear_rows, predicted, result_of


def error_of(workspace, rows, truth, **options):
    noise = np.random.default_rng(1).normal(0, 0.5, len(rows))
    run = fit_rows(workspace, rows.assign(y=truth + noise), ["additive"], "select", **options)
    return np.sqrt(np.mean((predicted(run, rows).prediction - truth) ** 2))


def test_it_recovers_curves(workspace):
    rows = pd.DataFrame(np.random.default_rng(0).uniform(-2, 2, (3000, 4)), columns=list("abcd"))
    assert error_of(workspace, rows, np.sin(2 * rows.a) + rows.b**2 - rows.c) < 0.1


@pytest.mark.parametrize(("name", "kind"), [("shop", str), ("shop_id", int), ("shop", int)])
def test_it_recovers_the_effects_of_more_ids_than_get_indicators(workspace, name, kind):
    random = np.random.default_rng(0)
    shop, effects = random.integers(300, size=4500), random.normal(0, 2, 300)
    ids = [f"S{own}" for own in shop] if kind is str else 1000 + 7 * shop
    rows = linear_rows(4500).assign(**{name: ids})
    assert error_of(workspace, rows, rows.a + effects[shop]) < 0.2, "an id's own mean gives 0.14"


def test_ids_that_mean_nothing_cost_little(workspace):
    rows = linear_rows(3000).assign(shop_id=np.random.default_rng(2).integers(500, size=3000))
    assert error_of(workspace, rows, rows.a) < 0.08, "an id's own mean gives 0.2"


def test_effects_on_counts_multiply_and_an_unseen_category_lies_between(workspace):
    rows = linear_rows(3000).assign(size=["small", "large"] * 1500)
    rate = np.exp(rows.a / 2) * np.where(rows["size"] == "large", 9, 1)
    rows["y"] = np.random.default_rng(1).poisson(rate)
    run = fit_rows(workspace, rows, ["additive"], "select")
    small, unseen, large = (
        predicted(run, rows.assign(size=size)).prediction for size in ("small", "odd", "large")
    )
    assert np.median(large / small) == pytest.approx(9, rel=0.1)
    assert 2 < np.median(unseen / small) < 4.5


@pytest.mark.parametrize(("by", "is_feature"), [("time", True), ("unit", False)])
def test_the_units_id_is_a_feature_only_in_a_split_by_time(workspace, by, is_feature):
    shop, week = np.repeat(np.arange(30), 20), np.tile(np.arange(20), 30)
    effects = np.random.default_rng(1).normal(0, 10, 30)
    rows = linear_rows().assign(shop=shop, week=week, y=lambda rows: rows.y + effects[shop])
    sections = {"data": {"unit": "shop", "time": "week"}, "split": {"by": by, "folds": 0}}
    run = fit_rows(workspace, rows, ["additive"], **sections)
    assert ("shop" in result_of(run, "split")["inputs"]) == is_feature
    assert (result_of(run, "evaluate")["metrics"]["test"]["rmse"] < 2) == is_feature
