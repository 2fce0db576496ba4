import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from emberfit.scoring.changes import changed
from emberfit.scoring.distributions import Distribution, distance


def moved(training, now, kind="double"):
    return distance(
        *(Distribution.of(pa.chunked_array([cells], kind)) for cells in (training, now))
    )


@pytest.mark.parametrize("shift", [0.25, 1, 2])
def test_a_shifted_normal_is_as_far_as_theory_says(shift):
    training, now = np.random.default_rng(0).normal(size=(2, 20_000))
    assert moved(training, now + shift)[0] == pytest.approx(2 * norm.cdf(shift / 2) - 1, abs=0.02)


@pytest.mark.parametrize("rows", [5, 30, 300])
def test_chance_seldom_passes_for_drift(rows):
    random = np.random.default_rng(rows)
    training = random.normal(size=5000)
    alarms = [np.greater(*moved(training, random.normal(size=rows))) for _ in range(100)]
    assert np.mean(alarms) <= 0.02


@pytest.mark.parametrize("rows", [1000, 20_000])
def test_a_stretched_tail_is_a_change_though_its_distance_is_small(rows):
    def columns(size, stretch):
        x = random.lognormal(size=(40, size))
        x[0] *= np.where(x[0] > np.quantile(x[0], 0.97), stretch, 1)
        return {str(at): Distribution.of(pa.chunked_array([own])) for at, own in enumerate(x)}

    random = np.random.default_rng(0)
    training, now = columns(20_000, 1), columns(rows, 20)
    assert distance(training["0"], now["0"])[0] < 0.1
    found = changed(training, now, 0.2)
    assert list(found) == ["0"]
    assert found["0"]["to"] > 10 * found["0"]["from"]
    assert changed(training, now, 0.2, units=20) == {}  # one odd unit may be all of that tail


def test_constants_empty_cells_and_new_categories_count():
    assert moved([5.0] * 100, [5.1] * 100)[0] == 1
    assert moved([5.0] * 100, [5.0] * 60 + [None] * 40)[0] == pytest.approx(0.4)
    assert moved([1.0, 2.0], [np.nan] * 3)[0] == 1
    assert moved(list("aabb"), list("abcc"), "string")[0] == 0.5


@given(st.lists(st.floats(-1e9, 1e9) | st.none(), min_size=1), st.randoms())
def test_the_same_rows_in_any_order_have_not_moved(cells, random):
    assert moved(cells, random.sample(cells, len(cells)))[0] == 0
