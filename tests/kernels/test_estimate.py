"""Defaults on hard data, bounds, and rows that cannot be used."""

from datetime import datetime

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats
from tests.kernels import direct

from emberfit.errors import DataError
from emberfit.kernels import observations
from emberfit.kernels.bandwidth import sheather_jones
from emberfit.kernels.shapes import KERNELS
from emberfit.kernels.sketch import Sketch

RNG, ROWS = np.random.default_rng(1), 9000
Z, NOISE, U = RNG.normal(size=ROWS), RNG.normal(0, 0.3, ROWS), RNG.random(ROWS)
LIKE_NORMAL = {
    "near 1e9": (Z + 1e9, 1),
    "near 1e-9": (Z * 1e-9, 1e-9),
    "outlier": (np.append(Z[:-1], 1e12), 1),
    "outliers at the limit": (np.append(Z[:-2], [1e300, -1e250]), 1),
    "sentinel": (np.where(U < 0.02, -9999, Z), 1),
}
HARD = {name: x for name, (x, _) in LIKE_NORMAL.items()} | {
    "normal": Z,
    "two peaks": Z + 5 * (U < 0.4),
    "cauchy": RNG.standard_cauchy(ROWS),
    "lognormal": np.exp(2 * Z),
    "mostly zero": np.where(U < 0.9, 0, Z),
    "counts": RNG.poisson(12, ROWS).astype(float),
    "two rows": np.array([1.0, 2.0]),
    "five rows": np.array([1, 2, 2.5, 4, 1e9]),
    "one row": np.array([3.0]),
    "constant": np.full(9, 3.0),
    "empty": np.array([np.nan, np.inf]),
}


@pytest.fixture(scope="module")
def hard(tmp_path_factory):
    y = 1e9 + np.sin(2 * Z) + NOISE
    cases = {name: {"x": x, "y": y[: len(x)]} for name, x in HARD.items()}
    return direct.groups(tmp_path_factory.mktemp("hard"), cases, 3)


@pytest.fixture(scope="module")
def found(hard):
    return direct.estimate(hard, "density")


@pytest.fixture(scope="module")
def curves(found):
    return {curve.facts["group"]: curve for curve in direct.each(found)}


def test_default_grid_resolves_the_bulk_and_reports_the_rest(curves):
    for name, curve in curves.items():
        x, y, values = curve.points["x"], curve.points["y"], HARD[name]
        outside = np.mean((values < x[0]) | (values > x[-1]))
        assert curve.facts["outside"] == pytest.approx(outside, abs=1e-3), name
        assert np.trapezoid(y, x) == pytest.approx(1 - outside, abs=0.01), name
        assert outside < 0.03 or name == "five rows"


def test_sketches_give_the_bandwidth_and_quantiles_of_the_rows_themselves(curves):
    for name, curve in curves.items():
        exact = (
            sheather_jones(Sketch.of_values(HARD[name]))[0] * KERNELS["epanechnikov"].per_gaussian
        )
        assert curve.facts["bandwidth"] == pytest.approx(exact, rel=0.02), name
        quartile = np.quantile(HARD[name], 0.75)
        assert curve.facts["quantiles"]["0.75"] == pytest.approx(quartile, abs=0.02 * exact), name


def test_scale_and_outliers_change_nothing_else(hard, curves):
    fits = direct.curves(hard, "smooth")
    for name, (_, scale) in LIKE_NORMAL.items():
        assert curves[name].facts["bandwidth"] / scale == pytest.approx(
            curves["normal"].facts["bandwidth"], rel=0.05
        )
        assert fits[name].facts["bandwidth"] / scale == pytest.approx(
            fits["normal"].facts["bandwidth"], rel=0.25
        )
        z = (fits[name].points["x"] - (1e9 if name == "near 1e9" else 0)) / scale
        error = fits[name].points["y"] - 1e9 - np.sin(2 * z)
        assert np.abs(error[np.abs(z) < 2]).max() < 0.12, name
    assert np.isfinite(fits["counts"].points["y"][40:180]).all()  # no gaps between integers


def test_an_outlier_in_y_stays_where_it_is(tmp_path):
    y = np.sin(2 * Z) + NOISE
    wild = np.where(Z[Z < 1].max() == Z, 1e14, y)
    source = direct.groups(tmp_path, {"clean": {"x": Z, "y": y}, "wild": {"x": Z, "y": wild}})
    fits = direct.curves(source, "smooth", grid=[-1, 0])
    assert fits["wild"].facts["bandwidth"] == pytest.approx(
        fits["clean"].facts["bandwidth"], rel=0.1
    )
    np.testing.assert_allclose(fits["wild"].points["y"], np.sin([-2, 0]), atol=0.07)


def test_the_scale_of_y_and_of_the_weights_changes_nothing_else(tmp_path):
    x, y, w = Z[:600], (np.sin(2 * Z) + NOISE)[:600], U[:600]
    scales = [(1, 1), (1e-300, 1e300), (1e303, 1e-300), (1e120, 1e307)]
    cases = {str(at): {"x": x, "y": y * a, "w": w * b} for at, (a, b) in enumerate(scales)}
    cases["far"] = {"x": np.append(x, 0), "y": np.append(y, 1e308), "w": np.append(w, 1)}
    fits = direct.curves(direct.groups(tmp_path, cases, 2), "smooth", weight="w", leave_out=0.01)
    assert fits["far"].facts["left_out"]["infinite"] == 1
    for fit, (scale, _) in zip(fits.values(), [*scales, (1, 1)], strict=True):
        assert fit.facts["bandwidth"] == pytest.approx(fits["0"].facts["bandwidth"])
        assert fit.facts["widening"] == pytest.approx(fits["0"].facts["widening"])
        for name in ("y", "lower", "upper", "degree_1"):
            np.testing.assert_allclose(fit.points[name] / scale, fits["0"].points[name], atol=1e-6)


def test_a_vanishing_weight_spoils_no_fit(tmp_path):
    case = {"x": Z[:200], "y": NOISE[:200], "w": np.append(np.full(199, 50.0), 5e-324)}
    fits = direct.curves(direct.groups(tmp_path, {"only": case}), "smooth", weight="w", grid=[0])
    assert np.isfinite(fits["only"].points["upper"]).all()


def test_ties_do_not_shrink_the_bandwidth_to_spikes(curves):
    assert curves["counts"].facts["bandwidth"] > 1
    assert curves["mostly zero"].facts["bandwidth"] > 0.3
    peaks = {name: len(curves[name].facts["modes"]) for name in ("counts", "normal", "two peaks")}
    assert peaks == {"counts": 1, "normal": 1, "two peaks": 2}


def test_a_curve_that_cannot_be_estimated_sinks_no_other(found):
    reasons = {each["group"]: each["reason"] for each in found.skipped}
    assert len(found.curves) == len(HARD) - 3
    assert "constant" in reasons["constant"]
    assert "only one row" in reasons["one row"]
    assert "1 infinite, 1 missing" in reasons["empty"]


def test_weighted_gaussian_density_agrees_with_scipy(tmp_path):
    w = np.append(RNG.lognormal(size=497), [0, -1, np.nan])
    source = direct.groups(tmp_path, {"only": {"x": Z[:500], "w": w}})
    (curve,) = direct.each(
        direct.estimate(source, "density", by=None, weight="w", kernel="gaussian")
    )
    theirs = stats.gaussian_kde(Z[:497], bw_method=1, weights=w[:497])
    theirs.set_bandwidth(curve.facts["bandwidth"] / np.sqrt(theirs.covariance.item()))
    np.testing.assert_allclose(curve.points["y"], theirs(curve.points["x"]), atol=1e-8)
    assert curve.sketch.size[0] == pytest.approx(theirs.neff)
    assert curve.facts["left_out"] == {"infinite": 0, "weight not above 0": 2, "missing": 1}


@pytest.mark.parametrize(
    ("kernel", "h", "bounds"),
    [("epanechnikov", 0.2, {"lower": 0}), ("gaussian", 0.7, {"lower": 0, "upper": 1})],
)
def test_no_mass_leaks_past_bounds(tmp_path, either_way, kernel, h, bounds):
    x = U[:500] ** 2
    source = direct.groups(tmp_path, {"only": {"x": np.append(x, -1)}})
    grid = {"lower": -0.5, "upper": 1.5, "points": 2049}
    settings = {"by": None, "kernel": kernel, "bandwidth": h, "bounds": bounds, "grid": grid}
    (curve,) = direct.each(direct.estimate(source, "density", **settings))
    at, y = curve.points["x"], curve.points["y"]
    inside = (at >= 0) & (at <= bounds.get("upper", np.inf))
    shifts = range(-10, 11, 2) if "upper" in bounds else [0]
    mirrored = np.concatenate([sign * x + shift for sign in (1, -1) for shift in shifts])
    expected = direct.density(mirrored, at[inside][::16], h, kernel) * len(mirrored) / len(x)
    np.testing.assert_allclose(y[inside][::16], expected, atol=1e-7)
    assert np.trapezoid(y[inside], at[inside]) == pytest.approx(1, abs=1e-4)
    assert not y[~inside].any()
    assert curve.facts["left_out"]["out of bounds"] == 1


@pytest.mark.parametrize(
    ("keys", "groups"),
    [
        (pa.array([0.0, -0.0, np.nan, np.inf]), [0, None]),
        (pa.array([2**64 - 1, 1, 1, None], pa.uint64()), [1, 2**64 - 1, None]),
        (pa.array([True, False, None, None]), [False, True, None]),
        (pa.array([1, 2, 999, None], pa.timestamp("ns")), [datetime(1970, 1, 1), None]),
    ],
)
def test_groups_of_any_type(tmp_path, keys, groups):
    source = direct.groups(tmp_path, {"only": {"x": Z[:4], "key": keys}}, 3)
    found = direct.curves(source, "density", by="key", bandwidth=1)
    assert list(found) == groups


def test_too_many_groups_are_refused(hard, monkeypatch):
    monkeypatch.setattr(observations, "MAX_CURVES", 5)
    with pytest.raises(DataError, match="more than 5 curves"):
        direct.estimate(hard, "density")
