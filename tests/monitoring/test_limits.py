"""The rule for alerts, on simulated errors; and keys, in any spelling."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emberfit.features.target import Target
from emberfit.monitoring.limits import Limits
from emberfit.monitoring.measures import POOLS, Measure, sums_of
from emberfit.scoring.keys import key_hashes

MEASURE = Measure("prediction", Target(column="y"))


def sums(rng, offsets, size):
    """By period and pool, for a model whose errors in each period centre on its offset."""
    period = np.repeat(np.arange(len(offsets)), size)
    actual = np.repeat(offsets, size) + rng.standard_t(5, len(period))
    rows = pd.DataFrame({"period": period, "pool": rng.integers(POOLS, size=len(period))})
    rows = rows.assign(actual=actual, prediction=0.0, lower=-2.0, upper=2.0, weight=1.0)
    return sums_of(MEASURE.terms(rows), rows, ["period", "pool"])


def alerts(limits, live):
    return bool(limits.recent_faults(live)[1])


@pytest.mark.parametrize(("size", "swing"), [(30, 0), (2000, 0.4)])
def test_periods_like_the_held_out_ones_seldom_alert(size, swing):
    rng, past = np.random.default_rng(0), []
    for _ in range(8):
        limits = Limits.of(MEASURE, sums(rng, rng.normal(0, swing, 10), size), tolerance=0)
        periods = sums(rng, rng.normal(0, swing, 20), size).groupby("period")
        past += [any(test.is_past for test in limits.test(own).values()) for _, own in periods]
    assert np.mean(past) < 0.04


def test_the_same_bias_alerts_only_if_the_held_out_periods_were_steady():
    rng = np.random.default_rng(0)
    live = sums(rng, [0.5], 2000)
    steady, swinging = (sums(rng, rng.normal(0, swing, 10), 2000) for swing in (0, 0.4))
    assert alerts(Limits.of(MEASURE, steady, 0.1), live)
    assert not alerts(Limits.of(MEASURE, swinging, 0.1), live)


def test_a_sure_bias_must_also_be_large_enough_to_matter():
    rng = np.random.default_rng(0)
    held_out, live = sums(rng, [0], 50_000), sums(rng, [0.06], 50_000)
    assert alerts(Limits.of(MEASURE, held_out, 0), live)
    assert not alerts(Limits.of(MEASURE, held_out, 0.1), live)


def test_small_periods_alert_together_unless_the_fault_has_passed():
    rng = np.random.default_rng(0)
    limits = Limits.of(MEASURE, sums(rng, [0], 5000), 0.1)
    assert len(limits.recent_faults(sums(rng, [0.6] * 32, 5))[0]) > 1
    assert not alerts(limits, sums(rng, [3, 3, 3, 0], 500))
    assert not alerts(limits, sums(rng, [3], 5))


def hashed(*values):
    return key_hashes(pa.table({"Key": list(values)}), ["key"]).to_pylist()


@given(st.integers(0, 2**53))
def test_a_number_is_one_key_in_any_spelling(number):
    spellings = hashed(str(number), f"00{number}", f"{number:,}", f"{number}.0")
    assert {*spellings, *hashed(float(number))} == {*hashed(number)} != {*hashed(number + 1)}


def test_keys_differ_only_where_their_values_do():
    assert hashed(date(2026, 1, 5)) == hashed(datetime(2026, 1, 5))
    assert hashed("Café  A", None) == hashed("cafe\u0301 a", None)
    assert len({*hashed(str(2**70), str(2**70 + 1), "12e45678", "12e45679", "10", "100")}) == 6
    swapped = key_hashes(pa.table({"a": [1, 2], "b": [2, 1]}), ["a", "b"])
    assert swapped[0] != swapped[1]
