"""Passes that sketch each curve's rows, at any scale and however far its outliers lie."""

from collections.abc import Iterator
from dataclasses import replace
from operator import add
from typing import Any

import numpy as np
import pyarrow as pa

from emberfit.errors import InputChangedError
from emberfit.kernels.axis import Axis
from emberfit.kernels.observations import CurveStatistics, Fields
from emberfit.kernels.ragged import Ragged
from emberfit.kernels.reduce import check_rows, sum_moments, usable_rows
from emberfit.kernels.sketch import Sketch
from emberfit.kernels.table import InputTable

_MOST_BINS, _FEWEST_BINS, _BINS_IN_ALL = 8192, 256, 4_000_000
_MAX_PASSES = 6
_OCTAVE = 2.0**52
"""What doubling a double adds to its bits."""


def bins_for(curves: int) -> int:
    return min(max(_BINS_IN_ALL // curves, _FEWEST_BINS), _MOST_BINS)


def rough_sketch(table: InputTable, curves: CurveStatistics) -> Sketch:
    """Exact for each curve with no more rows than bins. The others get one bin for now."""
    (low, high), layout = curves.ranges["x"], Ragged(np.arange(len(curves) + 1))
    own = {"rows": curves.rows, "low": low, "high": high, "x": low, "y": curves.y_origin}
    sketch = Sketch.of(layout, curves.y_unit, **own)
    small = np.flatnonzero(curves.rows <= bins_for(len(curves)))
    return sketch.replacing(small, _by_value(table, curves.take(small))) if len(small) else sketch


def refined(table: InputTable, curves: CurveStatistics, sketch: Sketch, todo: np.ndarray) -> Sketch:
    """One pass for most data. Where outliers squeeze the rest into a few bins, zoom in."""
    bins, view, y_origin = bins_for(len(curves)), _whole(curves)[:, todo], curves.y_origin[todo]
    in_core = max(bins / 64, 12)
    for attempt in range(_MAX_PASSES):
        if not len(todo):
            break
        found = _binned(table, curves.take(todo), view, y_origin, bins)
        sketch = sketch.replacing(todo, found)
        in_log = found.along(Axis(found.ends[0] > 0))
        is_fine = found.resolves(in_core) | in_log.resolves(in_core)
        again = ~is_fine | (is_far(y_origin, found) & (attempt == 0))
        view, y_origin = np.where(is_fine, view, _zoom(found))[:, again], found.y_median[again]
        todo = todo[again]
    return sketch


def is_far(y_origin: np.ndarray, sketch: Sketch) -> np.ndarray:
    """An outlier can drag the origin so far from most y that their squares lose them."""
    return np.abs(y_origin - sketch.y_median) > 1e3 * sketch.y_spread


def _by_value(table: InputTable, curves: CurveStatistics) -> Sketch:
    spec = table.spec

    def work(blocks: Iterator[pa.Table]) -> Iterator[list[Fields]]:
        for fields, curve in usable_rows(blocks, spec, curves):
            yield [fields | {"curve": np.full(len(fields["x"]), curve, np.int32)}]

    if not (parts := table.reduce(work, add)):
        raise InputChangedError.of(spec.data.train)
    fields = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    if not np.bincount(fields["curve"], minlength=len(curves)).all():
        raise InputChangedError.of(spec.data.train)
    sketch = Sketch.of_rows(fields.pop("curve"), len(curves), fields)
    check_rows(table, curves, sketch.layout, sketch.rows, sketch.low, sketch.high)
    return replace(sketch, y_unit=curves.y_unit)


def _binned(
    table: InputTable, curves: CurveStatistics, view: np.ndarray, y_origin: np.ndarray, bins: int
) -> Sketch:
    """Bins are even within `scale` of the centre, and widen in proportion beyond.

    The centre and both ends have bins of their own, since that is where values pile up.
    """
    (centre, scale, extent), (low, high) = np.ascontiguousarray(view), curves.ranges["x"]
    starts = (2 * bins + 5) * np.arange(len(curves) + 1)
    middle, bits, per_bit = starts + bins + 2, scale.view(np.int64), bins / extent

    def locate(x: np.ndarray, curve: Any) -> tuple[np.ndarray, np.ndarray]:
        offset = x - centre[curve]
        # A double's bits are a cheap logarithm of it.
        steps = ((np.abs(offset) + scale[curve]).view(np.int64) - bits[curve]) * per_bit[curve]
        at = ((np.minimum(steps, bins) + 1) * np.sign(offset)).astype(np.intp)
        at += x >= high[curve]
        at -= x <= low[curve]
        return at + middle[curve], offset

    degrees = {"w": 1, "ww": 0} | ({"wy": 0, "wyy": 0} if "y" in curves.ranges else {})
    found = sum_moments(table, curves, y_origin, lambda: (starts, locate), degrees)
    return found.as_sketch(found.layout.repeat(centre))


def _whole(curves: CurveStatistics) -> np.ndarray:
    """A view: the centre, the scale and the extent in bits. It is logarithmic for positive data."""
    low, high = curves.ranges["x"]
    width = np.where(high > low, high - low, 1)
    scale = np.where(low > 0, np.minimum(low, width), width)
    return np.array([low, scale, (width + scale).view(np.int64) - scale.view(np.int64)])


def _zoom(sketch: Sketch) -> np.ndarray:
    (low, high, _), curve = sketch.core, np.arange(len(sketch))
    start, median, stop = np.minimum(
        sketch.layout.search(sketch.high, np.array([low, sketch.quantile(0.5), high]), curve),
        sketch.layout.last,
    )
    width = sketch.high[stop] - sketch.low[start]
    scale = np.where(width > 0, width / 4, 1)
    return np.array([sketch.low[median], scale, np.full(len(sketch), 16 * _OCTAVE)])
