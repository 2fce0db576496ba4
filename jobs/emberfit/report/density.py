"""The report of a density run."""

import math
from functools import partial
from typing import cast

import numpy as np
from matplotlib.axes import Axes

from emberfit.kernels.curve import Curve
from emberfit.report import plots
from emberfit.report.curves import render_curves, shows_truth
from emberfit.report.page import Page
from emberfit.results.curves import CurvesResult
from emberfit.spec.kernels import DensitySpec


def render(page: Page, result: CurvesResult, curves: list[Curve]) -> str:
    draw = partial(_draw, cast(DensitySpec, page.spec))
    return render_curves(page, result, curves, draw, lambda curve: (curve.column, "Density"))


def _draw(spec: DensitySpec, curve: Curve, unit: float, axes: Axes) -> None:
    x, y = curve.points["x"], curve.points["y"] / unit
    if x[-1] > x[0]:
        edges = _edges(curve)
        heights = np.diff(curve.sketch.share_below(edges)) / np.diff(edges) / unit
        axes.stairs(heights, edges, fill=True, color="#dde1e6", label="Histogram")
    axes.plot(x, y, color=plots.EMBER, marker="o" if len(x) < 20 else "", label="Estimate")
    if spec.truth and shows_truth(spec):
        z = (x - spec.truth.mean) / spec.truth.deviation
        true = np.exp(-z * z / 2) / (spec.truth.deviation * math.sqrt(2 * math.pi))
        axes.plot(
            x, true / unit, color=plots.INK, linestyle="--", linewidth=1.1, label="True density"
        )
    axes.set_ylim(bottom=0)


def _edges(curve: Curve) -> np.ndarray:
    """Bars over the grid. For rounded data each holds equally many possible values."""
    sketch, (start, stop) = curve.sketch, curve.points["x"][[0, -1]]
    bar = (stop - start) / np.clip(3 * sketch.size ** (1 / 3), 8, 80)
    if sketch.step:
        bar = sketch.step * math.ceil(bar / sketch.step)
        anchor = sketch.low[np.argmax(sketch.rows)] - sketch.step / 2
        start = anchor + bar * math.floor((start - anchor) / bar)
    edges = start + bar * np.arange(math.ceil((stop - start) / bar - 1e-9) + 1)
    edges[-1] = np.nextafter(max(edges[-1], stop), np.inf)
    return np.unique(edges)
