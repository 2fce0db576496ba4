import numpy as np
import pytest

from emberfit.models.intercept_correction import InterceptCorrection

WEEKS = np.repeat(np.arange(60.0), 50)


def correction(bias, link="identity", seed=0):
    noise = np.random.default_rng(seed).normal(size=len(WEEKS))
    residual = bias[WEEKS.astype(int)] + noise
    return InterceptCorrection.fit("week", link, WEEKS, residual, np.ones(len(WEEKS)))


def test_a_late_shift_is_carried_forward_and_never_back():
    found = correction(np.where(np.arange(60) >= 55, 3, 0))
    earlier, last, unknown, following = found.apply(np.zeros(4), np.array([10, 59, np.nan, 60]))
    assert (earlier, last, unknown) == (0, 0, 0)
    assert following == pytest.approx(3, rel=0.15)


def test_with_the_log_link_the_shift_is_a_share_of_the_prediction():
    found = correction(np.where(np.arange(60) >= 55, 3, 0), "log")
    small, large = found.apply(np.array([1, 10]), np.array([60, 60]))
    assert (small, large) == pytest.approx((4, 40), rel=0.15)


def test_good_and_bad_weeks_at_random_are_not():
    weeks = [np.random.default_rng(seed).normal(0, 3, 60) for seed in range(20)]
    assert [correction(bias - bias.mean()) for bias in weeks] == [None] * 20
