"""Operations on all curves at once, against the same on each curve alone."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from emberfit.kernels.ragged import by_curve


@given(st.lists(st.lists(st.integers(-5, 5), max_size=40), min_size=2), st.integers(-6, 6))
def test_sorting_summing_and_searching(curves, target):
    values, every = np.array(sum(curves, [0]), float), np.arange(len(curves))
    curves[0].insert(0, 0)
    curve = np.repeat(every, list(map(len, curves)))
    layout, order = by_curve(curve[::-1], values[::-1], len(curves))
    values = values[::-1][order]
    assert layout.split(values.tolist()) == list(map(sorted, curves))
    assert layout.sum(values).tolist() == list(map(sum, curves))
    for side in ("left", "right"):
        found = layout.search(values, target, every, side) - layout.first
        assert found.tolist() == [np.searchsorted(sorted(own), target, side) for own in curves]
