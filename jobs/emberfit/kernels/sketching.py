"""Passes that sketch each curve's rows, at any scale and however far its outliers lie."""

from collections.abc import Sequence

import numpy as np
from pyspark.sql import functions as F

from emberfit.kernels.cells import Cells
from emberfit.kernels.observations import Census, Observations
from emberfit.kernels.reduce import power_sums
from emberfit.kernels.sketch import Sketch

_MOST_BINS, _FEWEST_BINS, _BINS_IN_ALL = 8192, 256, 2_000_000
_MAX_PASSES = 6


def sketch_curves(observations: Observations, curves: Sequence[Census]) -> list[Sketch]:
    """One pass for most data. Where outliers squeeze the rest into a few bins, zoom in."""
    bins = min(max(_BINS_IN_ALL // max(len(curves), 1), _FEWEST_BINS), _MOST_BINS)
    views = {
        at: {"centre": curve.low, "scale": curve.high - curve.low or 1, "y_origin": curve.y_mean}
        for at, curve in enumerate(curves)
    }
    sketches: dict[int, Sketch] = {}
    for attempt in range(_MAX_PASSES):
        if not views:
            break
        found = _sketch(observations, [curves[at] for at in views], list(views.values()), bins)
        sketches.update(zip(views, found, strict=True))
        views = {
            at: _zoom(sketches[at])
            for at, view in views.items()
            if not sketches[at].resolves(bins / 32)
            or (attempt == 0 and _lost_digits(sketches[at], view["y_origin"]))
        }
    return list(sketches.values())


def _sketch(
    observations: Observations, curves: list[Census], views: list[dict[str, float]], bins: int
) -> list[Sketch]:
    """Bins are even near the centre and widen away from it, so their number is bounded."""
    offset = F.col("x") - F.col("centre")
    place = offset / (F.abs(offset) + F.col("scale")) * bins
    cell = F.floor(place) + (offset > 0).cast("long")  # a spike at the centre gets its own bin
    degrees = {"w": 1, "ww": 0} | ({"wy": 0, "wyy": 0} if "y" in observations.fields else {})
    rows = observations.with_settings(curves, views)
    found = power_sums(rows, cell, offset, degrees, "w" in observations.fields, len(curves))
    return [
        Sketch.of_cells(
            Cells(
                **extents,
                origin=np.array(view["centre"]),
                unit=1,
                sums=sums,
                y_origin=view["y_origin"],
            )
        )
        for view, (extents, sums) in zip(views, found, strict=True)
    ]


def _lost_digits(sketch: Sketch, y_origin: float) -> bool:
    """Whether an outlier dragged the mean so far from most y that their squares lost them."""
    return abs(y_origin - sketch.y_median) > 1e4 * sketch.y_spread


def _zoom(sketch: Sketch) -> dict[str, float]:
    low, high, _ = sketch.core
    core = (sketch.high >= low) & (sketch.low <= high)
    middle = np.searchsorted(np.cumsum(sketch.weight), sketch.total / 2)
    scale = sketch.high[core][-1] - sketch.low[core][0]
    return {"centre": sketch.low[middle], "scale": scale or 1, "y_origin": sketch.y_median}
