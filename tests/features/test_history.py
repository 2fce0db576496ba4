from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.regression import frame_of

from emberfit.features.history import Rolling, Trends, last_readings

seeds = st.integers(0, 2**32 - 1)
lives = st.lists(st.integers(1, 40), min_size=1, max_size=4)
TRENDS = Trends(sensors=["x0", "x1"], windows=[3, 10], baseline=5)


@given(seeds, lives, st.integers(2, 50))
def test_rolling_means_match_pandas(seed, lengths, window):
    values = np.random.default_rng(seed).normal(size=(sum(lengths), 1))
    found = Rolling(sensors=["x0"], windows=[window]).apply(frame_of(values, lengths))
    by_life = pd.Series(values[:, 0]).groupby(np.repeat(range(len(lengths)), lengths))
    np.testing.assert_allclose(found.values[:, 1], by_life.rolling(window, 1).mean(), atol=1e-12)


@given(seeds, lives, st.integers(1, 40))
def test_later_rows_and_other_units_change_no_bit_of_a_row(seed, lengths, kept):
    values = np.random.default_rng(seed).normal(size=(sum(lengths), 2))
    start, kept = sum(lengths[:-1]), min(kept, lengths[-1])
    whole = TRENDS.apply(frame_of(values, lengths)).values
    alone = TRENDS.apply(frame_of(values[start : start + kept])).values
    np.testing.assert_array_equal(whole[start : start + kept], alone)


def test_the_trend_is_a_line_in_time_however_uneven():
    random = np.random.default_rng(0)
    age, values = np.cumsum(random.exponential(size=30)), random.normal(size=(30, 2))
    frame = TRENDS.apply(frame_of(values, age=age))
    last = dict(zip(frame.names, frame.values[-1], strict=True))
    line = np.polyfit(age[-10:], values[-10:, 0], 1)
    assert last["x0: slope 10"] == pytest.approx(line[0])
    assert last["x0: level 10"] == pytest.approx(np.polyval(line, age[-1]))
    assert last["x0: drift 10"] == pytest.approx(last["x0: level 10"] - values[:5, 0].mean())


def test_a_gap_takes_the_last_reading_of_its_own_life():
    frame = frame_of(np.array([[5.0], [0], [0], [7], [0]]), [2, 3])
    frame = replace(frame, blanks={"x0": np.array([False, True, True, False, True])})
    assert last_readings(frame, ["x0"])[:, 0].tolist() == [5, 5, 0, 7, 7]
