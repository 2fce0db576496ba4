"""Plots as inline SVG. Nothing here touches pyplot, so no window or global figure is made."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable
from threading import RLock
from typing import TYPE_CHECKING, Any

import numpy as np
from markupsafe import Markup

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

EMBER, BLUE, GREEN, INK, GREY = "#d9480f", "#1c6fb8", "#2b8a5e", "#22262b", "#c5cad1"
PALETTE = (EMBER, BLUE, GREEN, "#8a4fbf", "#c99700", "#0c99a8", "#c2377c", "#6b7280")

WIDE, HALF, SMALL = (9.6, 3.8), (4.5, 3.1), (3.2, 2.2)
"""Sizes in inches that fill the page's width, a half and a third of it."""

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a column may be called $x$
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "emberfit",
    "font.size": 9,
    "text.color": INK,
    "axes.prop_cycle": f"cycler(color={list(PALETTE)})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "axes.titley": 1.0,
    "axes.titlepad": 13,  # clear of an axis's multiplier
    "axes.titlelocation": "left",
    "axes.formatter.limits": (-4, 7),
    "grid.color": "#eef0f2",
    "xtick.color": "#5b636d",
    "ytick.color": "#5b636d",
    "lines.linewidth": 1.8,
    "legend.frameon": False,
    "date.converter": "concise",
}
_DRAWING = RLock()
"""Matplotlib's style is global, and a web server draws in several threads."""
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


def plot(draw: Callable[[Axes], object], alt: str, size: tuple[float, float] = WIDE) -> Markup:
    """What `draw` puts on fresh axes, with a legend of whatever it labelled.

    `alt` describes the plot to a screen reader. Pass `rasterized=True` for thousands of points,
    and give a log axis a plain formatter: the default one writes mathtext, which is off.
    A wide plot is drawn twice.
    """
    narrow = _svg(draw, (HALF[0], max(size[1], HALF[1]))) if size[0] > HALF[0] else None
    return framed(alt, _svg(draw, size), narrow)


def framed(alt: str, svg: Markup, narrow: Markup | None = None) -> Markup:
    """A phone shows `narrow` instead, since a wide drawing's text would shrink with it."""
    if narrow:
        svg = Markup('<div class="wide">{}</div><div class="narrow">{}</div>').format(svg, narrow)
    return Markup('<div class="plot" role="img" aria-label="{}">{}</div>').format(alt, svg)


def share_tick(share: float, _position: float) -> str:
    return f"{100 * share:z.3g}%"


def axis_unit(values: ArrayLike) -> tuple[float, str]:
    """What to divide values by, and a suffix that says so. Axes fail near a double's limits."""
    size = np.fmax.reduce(np.abs(np.asarray(values, float)), axis=None, initial=0)
    power = max(int(np.floor(np.log10(size))), -307) if 0 < size < np.inf else 0
    return (10.0**power, f" (×1e{power})") if abs(power) > 18 else (1, "")


def shorten(label: object, length: int = 32) -> str:
    """A user's name or value, cut to fit. Names that start alike keep their ends."""
    text = " ".join(str(label).split())
    if text.startswith("_"):  # which would keep it out of a legend
        text = "\N{ZERO WIDTH SPACE}" + text
    start = length // 3
    return text if len(text) <= length else f"{text[:start]}…{text[start + 1 - length :]}"


def _svg(draw: Callable[[Axes], object], size: tuple[float, float]) -> Markup:
    import matplotlib.style  # here, since a kernel job's report needs only this module's colours
    from matplotlib.figure import Figure

    with _DRAWING, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # fonts only measure the text
        figure = Figure(figsize=size, layout="constrained")
        axes = figure.add_subplot()
        axes.locator_params(axis="x", nbins=round(size[0]) + 1)  # room for seven digits each
        draw(axes)
        _add_legend(axes, columns=round(size[0] / 1.6))
        text = io.StringIO()
        figure.savefig(text, format="svg", dpi=150, metadata=_NO_METADATA)
    return Markup("<svg" + text.getvalue().partition("<svg")[2])


def _add_legend(axes: Axes, columns: int) -> None:
    """Below the axes, where it hides no data."""
    handles, labels = axes.get_legend_handles_labels()
    if handles and not axes.get_legend():
        axes.figure.legend(handles, labels, loc="outside lower center", ncols=columns)
