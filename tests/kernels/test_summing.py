"""Every kernel on every kind of grid, against the direct sum."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.kernels import direct

from emberfit.kernels import reduce, sketching, table
from emberfit.kernels.shapes import KERNELS

GRIDS = {
    "even": {"points": 101},
    "random": {"points": 40, "spacing": "random"},
    "given": {"at": [-40, -3, -0.5, 0, 0, 1e-9, 0.1, 0.3, 0.5, 2.5, 7, 9.9, 1e9, 1e9 + 0.7]},
}


def hard_cases(seed):
    """With h = 0.5 these put rows on the edges of kernels and bins, and make h tiny or huge."""
    rng = np.random.default_rng(seed)
    xs = {
        "normal": rng.normal(2, 3, 400),
        "tenths": np.append(rng.integers(0, 100, 60) / 10, [0, 10]),
        "binary fractions": rng.integers(0, 512, 200) / 512,
        "near 1e9": 1e9 + rng.normal(size=400),
        "outlier": np.append(rng.normal(size=300), 1e12),
        "cauchy": rng.standard_cauchy(300),
        "narrow": 1e-4 * rng.normal(size=200),
        "sparse": rng.uniform(-20, 20, 30),
        "two rows": np.array([0.0, 0.3]),
    }
    return {
        name: {"x": x, "y": np.sin(x) + rng.normal(size=len(x)), "w": rng.lognormal(size=len(x))}
        for name, x in xs.items()
    }


def assert_close(found, expected, kernel, what):
    found, expected = found[~np.isinf(expected)], expected[~np.isinf(expected)]
    peak = np.nanmax(np.abs(expected), initial=0)
    atol = max(direct.tolerance(kernel) * peak, 1e-20)
    np.testing.assert_allclose(found, expected, rtol=0, atol=atol, err_msg=str(what))


def assert_densities(source, cases, kernel, h, weight=None, **settings):
    curves = direct.curves(source, "density", kernel=kernel, bandwidth=h, weight=weight, **settings)
    assert curves.keys() == cases.keys()
    for name, case in cases.items():
        found = curves[name].points
        expected = direct.density(case["x"], found["x"], h, kernel, case.get(weight))
        assert_close(found["y"], expected, kernel, name)
        shares = np.average(case["x"] <= found["x"][:, None], axis=1, weights=case.get(weight))
        np.testing.assert_allclose(found["cumulative"], shares, atol=1e-12, err_msg=name)


def assert_fits(source, cases, kernel, h, weight=None, **settings):
    curves = direct.curves(source, "smooth", kernel=kernel, bandwidth=h, weight=weight, **settings)
    for name, case in cases.items():
        found, w = curves[name].points, case.get(weight, 1)
        for degree in (0, 1):
            expected = direct.regression(case["x"], case["y"], found["x"], h, kernel, degree, w)
            assert_close(found[f"degree_{degree}"], expected, kernel, (name, degree))


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("kernel", KERNELS)
def test_estimates_equal_the_direct_sums(tmp_path, either_way, kernel, grid):
    seed = list(GRIDS).index(grid) + list(KERNELS).index(kernel)
    cases = hard_cases(seed)
    source = direct.groups(tmp_path, cases, partitions=1 + seed % 3)
    weights = ("w", None) if seed % 2 else (None, "w")
    assert_densities(source, cases, kernel, 0.5, weights[0], grid=GRIDS[grid])
    assert_fits(source, cases, kernel, 0.5, weights[1], grid=GRIDS[grid])


def test_many_blocks_and_slices_add_up(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "_BLOCK_ROWS", 900)
    monkeypatch.setattr(reduce, "IN_CACHE", 100)
    monkeypatch.setattr(sketching, "_MOST_BINS", 64)
    cases = {"only": {"x": np.random.default_rng(0).normal(size=5000)}}
    assert_densities(direct.groups(tmp_path, cases, 3), cases, "triangular", 0.5, grid=20)


@settings(max_examples=4)
@given(
    seed=st.integers(0, 999),
    kernel=st.sampled_from(list(KERNELS)),
    h=st.floats(0.01, 50),
    points=st.integers(2, 300),
    spacing=st.sampled_from(["even", "random"]),
    partitions=st.integers(1, 5),
)
def test_any_bandwidth_grid_and_partitioning(
    tmp_path, either_way, seed, kernel, h, points, spacing, partitions
):
    cases = hard_cases(seed)
    source = direct.groups(tmp_path, cases, partitions)
    assert_densities(source, cases, kernel, h, grid={"points": points, "spacing": spacing})
