"""What the density and smooth reports share: which curves to draw, and their axes and labels."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes

from emberfit.kernels.compare import is_past
from emberfit.kernels.curve import Curve, label
from emberfit.kernels.shapes import KERNELS
from emberfit.report import plots
from emberfit.report.formats import number
from emberfit.report.page import Page
from emberfit.results.curves import CurvesResult
from emberfit.spec.data import is_simulated
from emberfit.spec.kernels import KernelSpec

MAX_DRAWN, MAX_LISTED = 12, 200
_DRAWABLE_DAYS = 500_000
"""Either side of 1970. Matplotlib's dates end at the years 1 and 9999."""

Draw = Callable[[Curve, float, Axes], None]
"""Draws a curve, with y divided by the unit."""


def render_curves(
    page: Page,
    result: CurvesResult,
    curves: list[Curve],
    draw: Draw,
    names: Callable[[Curve], tuple[str, str]],
    **values: Any,
) -> str:
    """`draw` puts one curve over its data, and `names` gives its axes' labels."""
    spec = cast(KernelSpec, page.spec)
    moved = [curve for curve in curves if is_past(curve.facts, spec.compare.threshold)]
    ranked = sorted(curves, key=lambda curve: -curve.facts["rows"])
    compared = sorted((curve for curve in curves if curve.compared), key=_distance, reverse=True)

    title = partial(_title, spec)

    def plot_each(chosen: list[Curve], draw: Draw) -> list[Any]:
        size = plots.WIDE if len(chosen) == 1 else plots.HALF
        return [plot([curve], draw, title(curve), size) for curve in chosen]

    def plot(together: list[Curve], draw: Draw, heading: str, size: Any) -> Any:
        heights = [each.points["y"] for each in together]
        heights += [each.compared["reference"] for each in together if each.compared]
        curve, (unit, suffix) = together[0], plots.axis_unit(np.concatenate(heights))

        def on(axes: Axes) -> None:
            for each in together:
                draw(each, unit, axes)
            xlabel, ylabel = map(plots.shorten, names(curve))
            axes.set(xlabel=xlabel, ylabel=ylabel + suffix)
            if len(curves) > 1:
                axes.set_title(plots.shorten(heading, round(9 * size[0])))
            if curve.facts["is_time"]:
                _show_dates(axes)

        return plots.plot(on, heading, size)

    return page.render(
        f"{spec.kind}.html",
        result=result,
        curves=curves,
        listed=(curves if len(curves) <= MAX_LISTED else ranked[:MAX_LISTED]),
        moved=moved,
        compared=compared[:MAX_LISTED],
        coarse=[curve for curve in curves if _is_coarse(curve, spec)],
        overlays=[
            plot(group, _draw_group, f"{name} by {spec.by}", plots.WIDE)
            for name, group in _by_column(ranked).items()
        ],
        plots=plot_each(ranked[:MAX_DRAWN], draw),
        comparisons=plot_each(compared[:4], _draw_comparison),
        label=partial(label, by=spec.by),
        title=title,
        position=position,
        width=width,
        **values,
    )


def _title(spec: KernelSpec, curve: Curve) -> str:
    """As short as tells the run's curves apart."""
    if not spec.by:
        return curve.column
    return _group(curve) if len(spec.measured()) == 1 else f"{_group(curve)}: {curve.column}"


def _group(curve: Curve) -> str:
    return "(missing)" if curve.group is None else str(curve.group)


def shows_truth(spec: KernelSpec) -> bool:
    """A shipped spec that is pointed at real rows no longer knows their true curve."""
    return is_simulated(spec.data.train)


def position(curve: Curve, x: float) -> str:
    """A value of x, as a date if it is one."""
    if curve.facts["is_time"]:
        day, _, time = str(np.datetime64(round(x * 86_400), "s")).partition("T")
        return day if curve.bandwidth >= 1 else f"{day} {time}"
    return to_within(x, curve.bandwidth)


def to_within(value: float, scale: float) -> str:
    """A number with enough digits to show a change of a tenth of the scale, even near 1e9."""
    needed = 1 + math.ceil(math.log10(min(abs(value) / scale, 1e15) + 1)) if scale else 0
    return number(value, min(max(needed, 4), 15))


def width(curve: Curve, distance: float) -> str:
    """A distance along x."""
    if not curve.facts["is_time"]:
        return number(distance)
    units = {"days": 1, "hours": 24, "minutes": 1440, "seconds": 86_400}
    unit = next((name for name, per_day in units.items() if distance * per_day >= 2), "seconds")
    return f"{number(distance * units[unit], 3)} {unit}"


def _show_dates(axes: Axes) -> None:
    if max(map(abs, axes.get_xlim())) < _DRAWABLE_DAYS:
        axes.xaxis_date()  # matplotlib also counts days since 1970
    else:
        axes.set_xlabel(f"{axes.get_xlabel()}, in days since 1970")


def _distance(curve: Curve) -> float:
    return math.inf if curve.facts["distance"] is None else curve.facts["distance"]


def _is_coarse(curve: Curve, spec: KernelSpec) -> bool:
    """Whether the line through the grid's points could miss a peak."""
    gaps = np.diff(curve.points["x"])
    deviation = curve.bandwidth / KERNELS[spec.kernel].per_gaussian
    return bool(len(gaps) and np.median(gaps) > 2 * deviation)


def _by_column(ranked: list[Curve]) -> dict[str, list[Curve]]:
    """The largest groups of the first few columns that have several."""
    groups: dict[str, list[Curve]] = {}
    for curve in ranked:
        groups.setdefault(curve.column, []).append(curve)
    several = [(name, each[: len(plots.PALETTE)]) for name, each in groups.items() if each[1:]]
    return dict(several[:4])


def _draw_group(curve: Curve, unit: float, axes: Axes) -> None:
    axes.plot(curve.points["x"], curve.points["y"] / unit, label=plots.shorten(_group(curve), 20))


def _draw_comparison(curve: Curve, unit: float, axes: Axes) -> None:
    x = curve.compared["x"]
    y, reference = (curve.compared[name] / unit for name in ("y", "reference"))
    axes.fill_between(x, y, reference, color=plots.GREY, alpha=0.4, linewidth=0)
    axes.plot(x, y, color=plots.EMBER, label="This run")
    axes.plot(x, reference, color=plots.BLUE, linestyle="--", label="Reference")
