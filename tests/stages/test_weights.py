"""`data.weight` and `data.exposure`."""

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_poisson_deviance, root_mean_squared_error
from tests.regression import (
    claim_rows,
    class_rows,
    fit_rows,
    linear_rows,
    metrics_of,
    predicted,
    result_of,
    split_rows,
)
from tests.scoring.ways import pyfunc, scored_by_dag, train

from emberfit.errors import DataError

WEIGHT, EXPOSURE, INPUTS = {"weight": "w"}, {"exposure": "years"}, ["a", "b", "c"]


def weighted_rows():
    return linear_rows().assign(w=np.random.default_rng(1).exponential(size=600))


@pytest.mark.parametrize("unit", [1, 1e200, 1e-200])
def test_weighted_ridge_matches_scikit_learn_in_any_unit_of_weight(workspace, unit):
    rows = weighted_rows().assign(w=lambda rows: rows.w * unit)
    run = fit_rows(workspace, rows, {"ridge": {"regParam": 2}}, data=WEIGHT)
    assert result_of(run, "features")["left_out"] == {"w": "the weight"}

    found = split_rows(run).assign(w=lambda rows: rows.w / unit)
    seen, test = found.query("subset != 'test'"), found.query("subset == 'test'")
    *spread, label = np.cov(seen[[*INPUTS, "y"]].T, aweights=seen.w, ddof=0).diagonal() ** 0.5
    peer = Ridge(seen.w.sum() * 2 / label).fit(seen[INPUTS] / spread, seen.y, seen.w)
    expected = peer.predict(test[INPUTS] / spread)
    np.testing.assert_allclose(predicted(run, test).prediction, expected)
    error = root_mean_squared_error(test.y, expected, sample_weight=test.w)
    assert metrics_of(run)["test"]["rmse"] == pytest.approx(error)


@pytest.mark.parametrize("family", ["additive", "lightgbm", "kernel_ridge"])
def test_heavy_rows_count_for_more(workspace, family):
    is_heavy = np.arange(400) % 2
    rows = linear_rows(400).assign(w=1 + 8 * is_heavy, y=lambda rows: rows.c / 10 + is_heavy)
    run = fit_rows(workspace, rows, [family], "select", data=WEIGHT, features={"drop": "c"})
    assert predicted(run, rows).prediction.mean() == pytest.approx(0.9, abs=0.08)


def test_rows_with_no_weight_are_left_out_whatever_their_label(workspace):
    rows = claim_rows().assign(w=[0, 1, 1, 1] * 250)
    spoilt = rows.assign(y=rows.y.where(rows.w > 0, -1))
    runs = [fit_rows(workspace, own, ["additive"], data=WEIGHT) for own in (rows, spoilt)]
    assert metrics_of(runs[1])["test"] == pytest.approx(metrics_of(runs[0])["test"])
    assert len(split_rows(runs[1])) == 750
    assert "an exposure of 0: 250" in " ".join(result_of(runs[1], "split")["headline"])


@pytest.mark.parametrize("role", ["weight", "exposure"])
@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, 2, -3], "the {} 'w' must be 0 or more, but a row with a label has -3"),
        ([1, 2, None], "the {} 'w' must be 0 or more, but a row with a label has no value"),
        (["few", "some", "many"], "the {} 'w' must hold numbers"),
        ([0, 0, 0], "A weight or an exposure of 0 leaves out 60 rows"),
    ],
)
def test_bad_values_are_named(workspace, role, values, message):
    with pytest.raises(DataError, match=message.format(role)):
        fit_rows(workspace, claim_rows(60).assign(w=values * 20), ["ridge"], data={role: "w"})


def test_two_classes_have_no_exposure(workspace):
    with pytest.raises(DataError, match="exposure needs a target of counts or amounts"):
        fit_rows(workspace, class_rows().assign(years=2), ["ridge"], data=EXPOSURE)


def test_an_exposure_is_the_offset_of_a_poisson_regression(workspace):
    run = fit_rows(workspace, claim_rows(5000), ["additive"], data=EXPOSURE)
    found = split_rows(run).assign(one=1)
    seen, test = found.query("subset != 'test'"), found.query("subset == 'test'")
    peer = sm.GLM(seen.y, seen[["one", *INPUTS]], sm.families.Poisson(), exposure=seen.years).fit()
    ours = predicted(run, test).prediction
    expected = peer.predict(test[["one", *INPUTS]], exposure=test.years)
    assert np.abs(ours / expected - 1).mean() < 0.03

    metrics, usual = metrics_of(run), test.years * seen.y.sum() / seen.years.sum()
    for part, guess in (("test", ours), ("baseline", usual)):
        deviance = mean_poisson_deviance(test.y, guess)
        assert metrics[part]["poisson_deviance"] == pytest.approx(deviance)


def test_scores_are_proportional_to_the_exposure_and_a_bad_one_is_named(workspace, tmp_path):
    rows, path = claim_rows(), tmp_path / "rows.csv"
    rows.to_csv(path, index=False)
    train(workspace, "claims", {"train": path, "target": "y"} | EXPOSURE)
    new = rows.loc[[0] * 5].assign(years=[1, 2.5, 0, None, -1]).reset_index(drop=True)
    new.to_csv(path, index=False)
    served = pyfunc(workspace, "claims", version=1).predict(new)
    for found in scored_by_dag(workspace, "claims", path, version=1), served:
        np.testing.assert_allclose(
            found.prediction / found.prediction[0], [1, 2.5, 0, np.nan, np.nan]
        )
        assert found.problem.dropna().to_dict() == {
            3: "years: the exposure is missing",
            4: "years: the exposure is negative",
        }
