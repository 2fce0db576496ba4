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

WIDE, HALF, SMALL = (9.6, 3.8), (4.8, 3.3), (3.2, 2.2)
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
    """
    import matplotlib.style  # here, since a kernel job's report needs only this module's colours
    from matplotlib.figure import Figure

    with _DRAWING, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # fonts only measure the text
        figure = Figure(figsize=size, layout="constrained")
        axes = figure.add_subplot()
        draw(axes)
        _add_legend(axes, columns=round(size[0] / 2))
        text = io.StringIO()
        figure.savefig(text, format="svg", dpi=150, metadata=_NO_METADATA)
    svg = Markup("<svg" + text.getvalue().partition("<svg")[2])
    return Markup('<div class="plot" role="img" aria-label="{}">{}</div>').format(alt, svg)


def axis_unit(values: ArrayLike) -> tuple[float, str]:
    """What to divide values by, and a suffix that says so. Axes fail near a double's limits."""
    size = np.fmax.reduce(np.abs(np.asarray(values, float)), axis=None, initial=0)
    power = max(int(np.floor(np.log10(size))), -307) if 0 < size < np.inf else 0
    return (10.0**power, f" (×1e{power})") if abs(power) > 18 else (1, "")


def shorten(label: object, length: int = 32) -> str:
    """A user's name or value, cut to fit an axis or a legend."""
    text = " ".join(str(label).split())
    if text.startswith("_"):  # which would keep it out of a legend
        text = "\N{ZERO WIDTH SPACE}" + text
    return text if len(text) <= length else text[: length - 1] + "…"


def _add_legend(axes: Axes, columns: int) -> None:
    """Below the axes, where it hides no data."""
    handles, labels = axes.get_legend_handles_labels()
    if handles and not axes.get_legend():
        axes.figure.legend(handles, labels, loc="outside lower center", ncols=columns)
