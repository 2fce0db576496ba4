"""Passes that sketch each curve's rows, at any scale and however far its outliers lie."""

from typing import Any

import numpy as np

from emberfit.kernels.moments import BinMoments
from emberfit.kernels.observations import CurveStatistics
from emberfit.kernels.reduce import sum_moments
from emberfit.kernels.sketch import Sketch
from emberfit.kernels.table import InputTable

_MOST_BINS, _FEWEST_BINS, _BINS_IN_ALL = 8192, 256, 2_000_000
_MAX_PASSES = 6


def sketch_curves(table: InputTable, curves: list[CurveStatistics]) -> list[Sketch]:
    """One pass for most data. Where outliers squeeze the rest into a few bins, zoom in."""
    bins = min(max(_BINS_IN_ALL // max(len(curves), 1), _FEWEST_BINS), _MOST_BINS)
    views = np.array([_whole(curve) for curve in curves])
    sketches: dict[int, Sketch] = {}
    todo = list(range(len(curves)))
    for attempt in range(_MAX_PASSES):
        found = _sketch(table, [curves[at] for at in todo], views[todo], bins) if todo else []
        sketches.update(zip(todo, found, strict=True))
        todo = [
            at
            for at, sketch in zip(todo, found, strict=True)
            if not sketch.resolves(bins / 32)
            # An outlier can drag the origin so far from most y that their squares lose them.
            or (attempt == 0 and abs(views[at, 2] - sketch.y_median) > 1e4 * sketch.y_spread)
        ]
        for at in todo:
            views[at] = _zoom(sketches[at])
    return list(sketches.values())


def _sketch(
    table: InputTable, curves: list[CurveStatistics], views: Any, bins: int
) -> list[Sketch]:
    """Bins are even near the centre and widen away from it, so their number is bounded."""
    centre, scale, y_origin = views.T
    starts = 1 + (2 * bins + 2) * np.arange(len(curves) + 1)

    def locate(x: np.ndarray, curve: Any) -> tuple[np.ndarray, np.ndarray]:
        offset = x - centre[curve]
        at = np.floor(offset / (np.abs(offset) + scale[curve]) * bins).astype(np.intp)
        at += offset > 0  # a spike at the centre gets its own bin
        return at + (starts[curve] + bins), offset

    degrees = {"w": 1, "ww": 0} | ({"wy": 0, "wyy": 0} if "y" in curves[0].ranges else {})
    found = sum_moments(table, curves, y_origin, lambda: (starts, locate), degrees)
    return [
        Sketch.of_moments(BinMoments(**each, origin=origin, unit=1))
        for origin, each in zip(centre, found, strict=True)
    ]


def _whole(curve: CurveStatistics) -> tuple[float, float, float]:
    """A view: the centre and the scale of x, and what to take from y."""
    (low, high), (y_low, y_high) = curve.ranges["x"], curve.ranges.get("y", (0, 0))
    return low, high - low or 1, min(max(y_low, 0), y_high) / curve.y_unit


def _zoom(sketch: Sketch) -> tuple[float, float, float]:
    core = sketch.overlaps(*sketch.core[:2])
    middle = np.searchsorted(np.cumsum(sketch.weight), sketch.total / 2)
    scale = sketch.high[core][-1] - sketch.low[core][0]
    return sketch.low[middle], scale or 1, sketch.y_median
