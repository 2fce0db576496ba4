"""Log scales, cycles, masses, quantile curves and joint densities, against direct sums."""

import numpy as np
import pytest
from scipy import stats
from tests.kernels import direct

from emberfit.errors import SpecError
from emberfit.kernels import quantiles

RNG, ROWS = np.random.default_rng(2), 600
Z, NOISE, W = RNG.normal(size=ROWS), RNG.normal(size=ROWS), RNG.lognormal(size=ROWS)
partitionings = pytest.mark.parametrize("partitions", [1, 4])


def only(folder, case, kind, partitions=1, **settings):
    return direct.curves(direct.groups(folder, {"only": case}, partitions), kind, **settings)[
        "only"
    ]


@partitionings
def test_a_log_scale_gives_curves_in_the_datas_units(tmp_path, either_way, partitions):
    x = np.exp(2 * Z)
    curve = only(tmp_path, {"x": x}, "density", partitions, above=[1, x[0]])
    at, h = curve.points["x"], curve.facts["bandwidth"]
    assert curve.facts["scale"] == "log"
    np.testing.assert_allclose(
        curve.points["y"] * at, direct.density(2 * Z, np.log(at), h), atol=1e-10
    )
    assert np.trapezoid(curve.points["y"], at) == pytest.approx(1, abs=0.01)
    shares = [each["share"] for each in curve.facts["above"]]
    assert shares == pytest.approx([np.mean(x > 1), np.mean(x > x[0])])

    fit = only(tmp_path, {"x": x, "y": Z + NOISE}, "smooth", partitions, degree=1)
    at, h = np.log(fit.points["x"]), fit.facts["bandwidth"]
    expected = direct.regression(2 * Z, Z + NOISE, at, h, degree=1)
    np.testing.assert_allclose(fit.points["y"], expected, atol=1e-8)


@pytest.mark.parametrize(
    ("x", "settings", "scale"),
    [
        (np.exp(2 * Z), {"bounds": {"lower": 0}, "grid": 64}, "log"),
        (np.exp(2 * Z), {"bandwidth": 1}, "linear"),
        (np.exp(2 * Z), {"bandwidth": "silverman"}, "linear"),
        (np.exp(2 * Z), {"grid": {"lower": 0}}, "linear"),
        (np.append(np.exp(2 * Z), 0), {}, "linear"),
        (np.append(Z + 10, 1e9), {}, "linear"),
        (RNG.random(ROWS) ** 1.2, {}, "linear"),
        (np.append(Z + 10, -1), {"scale": "log", "bandwidth": 0.1}, "log"),
    ],
)
def test_the_default_scale_is_log_only_for_wide_positive_data(tmp_path, x, settings, scale):
    assert only(tmp_path, {"x": x}, "density", **settings).facts["scale"] == scale


@partitionings
@pytest.mark.parametrize(
    ("kernel", "h"), [("epanechnikov", 3), ("triangular", 30), ("gaussian", 2)]
)
def test_a_cycle_has_no_ends(tmp_path, either_way, partitions, kernel, h):
    hour = 2 * Z + 24 * RNG.integers(-3, 3, ROWS)
    case = {"x": hour, "y": np.cos(hour * np.pi / 12) + NOISE}
    x, y = np.add.outer([-48, -24, 0, 24, 48], hour % 24).ravel(), np.tile(case["y"], 5)
    settings = {"period": 24, "kernel": kernel, "bandwidth": h, "grid": 25}
    found, grid = only(tmp_path, case, "density", partitions, **settings), np.arange(25.0)
    np.testing.assert_allclose(found.points["y"], 5 * direct.density(x, grid, h, kernel), atol=1e-8)

    settings |= {"grid": {"lower": -3, "upper": 3, "points": 7}, "quantiles": 0.3, "degree": 1}
    fit, grid = only(tmp_path, case, "smooth", partitions, **settings), np.arange(-3.0, 4)
    np.testing.assert_allclose(
        fit.points["y"], direct.regression(x, y, grid, h, kernel, 1), atol=1e-6
    )
    assert list(fit.points["quantile_0.3"]) == list(direct.quantiles(x, y, grid, h, 0.3, kernel))
    assert fit.facts["outside"] == pytest.approx(np.mean(abs(2 * Z) > 3), abs=0.02)


def test_defaults_on_a_cycle_do_not_depend_on_where_it_starts(tmp_path):
    y = np.cos(Z) + 0.2 * NOISE
    source = direct.groups(
        tmp_path, {"0": {"x": 30 * Z, "y": y}, "180": {"x": 30 * Z + 180, "y": y}}
    )
    for kind in ("smooth", "density"):
        across, within = direct.curves(source, kind, period=360).values()
        assert across.facts["bandwidth"] == pytest.approx(within.facts["bandwidth"], rel=0.05)
        assert across.points["y"][0] == pytest.approx(across.points["y"][-1])
    assert len(across.facts["modes"]) == 1


@pytest.mark.parametrize("settings", [{}, {"bandwidth": 0.4}])
def test_a_pile_at_a_cap_is_a_mass_and_no_mode(tmp_path, either_way, settings):
    x = np.minimum(Z, 1)
    curve = only(tmp_path, {"x": x}, "density", 2, **settings)
    at, h, share = curve.points["x"], curve.facts["bandwidth"], np.mean(x == 1)
    assert curve.facts["masses"] == [{"x": 1, "share": pytest.approx(share)}]
    assert curve.facts["modes"] == [pytest.approx(0, abs=0.6)]
    np.testing.assert_allclose(curve.points["y"], direct.density(x, at, h), atol=1e-10)
    rest = (1 - share) * direct.density(x[x < 1], at, h)
    np.testing.assert_allclose(curve.points["continuous"], rest, atol=1e-10)
    assert only(tmp_path, {"x": np.round(3 * Z)}, "density", **settings).facts["masses"] == []


@partitionings
@pytest.mark.parametrize(("kernel", "weight"), [("uniform", None), ("biweight", "w")])
def test_quantile_curves(tmp_path, monkeypatch, partitions, kernel, weight):
    monkeypatch.setattr(quantiles, "_BINS_IN_ALL", 1024)  # so, several batches of several passes
    cases = {
        "skewed": {"x": Z, "y": np.append(np.exp(Z + NOISE)[1:], 1e15), "w": W},
        "tied": {"x": np.append(Z[:99], 9), "y": np.round(NOISE[:100]), "w": W[:100]},
    }
    settings = {"kernel": kernel, "weight": weight, "bandwidth": 0.5, "grid": 30}
    source = direct.groups(tmp_path, cases, partitions)
    for name, curve in direct.curves(source, "smooth", quantiles=[0.5, 0.95], **settings).items():
        x, y, w = cases[name]["x"], cases[name]["y"], cases[name].get(weight, 1)
        for share in (0.5, 0.95):
            expected = direct.quantiles(x, y, curve.points["x"], 0.5, share, kernel, w)
            np.testing.assert_array_equal(curve.points[f"quantile_{share}"], expected)


@partitionings
def test_a_joint_density_is_scipys(tmp_path, partitions):
    y = np.append(Z + NOISE, np.nan)
    cases = {"a": {"x": np.append(Z, 0), "y": y, "w": np.append(W, 1)}}
    cases["b"] = {"x": NOISE[:50], "y": Z[:50], "w": W[:50]}
    settings = {"kernel": "gaussian", "bandwidth": 0.4, "weight": "w", "grid": 12}
    source = direct.groups(tmp_path, cases, partitions)
    a, b = direct.estimate(source, "density", columns=["x", "y"], joint=True, **settings).surfaces
    assert (a.group, a.rows, b.group, b.rows) == ("a", ROWS, "b", 50)
    points = np.stack(np.meshgrid(a.x, a.y, indexing="ij"), axis=-1)
    terms = stats.multivariate_normal(cov=0.16 * np.eye(2)).pdf(
        points[:, :, None] - np.c_[Z, y[:-1]]
    )
    np.testing.assert_allclose(a.density, np.average(terms, axis=2, weights=W), atol=1e-12)


def test_a_default_joint_density_takes_each_columns_scale(tmp_path):
    z, noise = RNG.normal(size=(2, 5000))
    source = direct.groups(tmp_path, {"only": {"x": np.exp(2 * z), "y": z + noise}})
    (found,) = direct.estimate(source, "density", columns=["x", "y"], joint=True).surfaces
    assert found.scales == ["log", "linear"]
    across, up = (
        direct.FORMULAS["epanechnikov"]((grid[:, None] - values) / h) / h
        for grid, values, h in zip(
            (np.log(found.x), found.y), (2 * z, z + noise), found.bandwidths, strict=True
        )
    )
    np.testing.assert_allclose(found.density * found.x[:, None], across @ up.T / 5000, atol=1e-12)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"joint": True}, "it takes two columns, not 1"),
        ({"period": 24, "scale": "log"}, "no log scale"),
        ({"period": 24, "bounds": {"lower": 0}}, "no bounds"),
        ({"scale": "log", "grid": [0, 1]}, "must be above 0"),
        ({"period": 1, "bandwidth": 99}, "far wider than the period"),
        ({"compare": {"threshold": "atuo"}}, "Did you mean 'auto'"),
    ],
)
def test_settings_that_cannot_hold_are_refused(tmp_path, settings, message):
    with pytest.raises(SpecError, match=message):
        only(tmp_path, {"x": Z}, "density", **settings)
