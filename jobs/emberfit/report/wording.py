"""Curves and their changes in words, for a command's lines, an alert and the report."""

import math

import numpy as np

from emberfit.kernels.change import Change
from emberfit.kernels.compare import is_past
from emberfit.kernels.curve import Facts, label
from emberfit.report.formats import number, percent
from emberfit.spec.kernels import KernelSpec, SmoothSpec


def by_interest(curves: list[Facts], threshold: float | str | None) -> list[int]:
    """Positions: alerts, then other moves, the furthest first; then the rest, the largest first."""

    def key(at: int) -> tuple[bool, bool, float]:
        facts = curves[at]
        alerts, moved = is_past(facts, threshold), facts["moved"]
        size = (facts["distance"] or math.inf) if alerts or moved else facts["rows"]
        return not alerts, not moved, -size

    return sorted(range(len(curves)), key=key)


def curve_line(spec: KernelSpec, facts: Facts) -> str:
    parts = [f"{facts['rows']:,} rows"]
    parts += [f"{count:,} {reason}" for reason, count in facts["left_out"].items() if count]
    parts.append(f"bandwidth {width(facts, facts['bandwidth'])}")
    if facts["outside"]:
        parts.append(f"{percent(facts['outside'])} outside the grid")
    parts += [share_at(facts, mass, "at") for mass in facts.get("masses", ())[:3]]
    parts += [share_at(facts, each, "above") for each in facts.get("above", ())]
    if facts["moved"]:
        parts.append(f"moved: {curve_change(spec, facts)}")
    elif "distance" in facts:
        parts.append(f"steady, {facts['distance']:.3f} from the reference")
    return f"{label(facts, spec.by)}: {', '.join(parts)}"


def share_at(facts: Facts, found: dict[str, float], relation: str) -> str:
    value = exactly(facts, found["x"])
    return f"{percent(found['share'], 1 if found['share'] > 0.01 else 3)} {relation} {value}"


def movement(spec: KernelSpec, facts: Facts) -> str:
    """What follows a curve's name, if it has moved or is past the threshold."""
    words, threshold = "has moved", spec.compare.threshold
    if isinstance(threshold, float) and is_past(facts, threshold):
        words += f" past the threshold of {threshold:g}"
    if facts["moved"]:
        return f"{words}: {curve_change(spec, facts)}"
    if facts["distance"] in (None, math.inf):
        return f"{words}: its x lies outside the reference's"
    return f"{words}, by {facts['distance']:.3g}"


def curve_change(spec: KernelSpec, facts: Facts) -> str:
    change = facts["change"]
    if isinstance(spec, SmoothSpec):
        return f"its mean at {spec.x} = {position(facts, change['at'])} {_went(change)}"
    return distribution_change(change, facts["is_time"])


def distribution_change(change: Change, is_time: bool = False) -> str:
    """Such as "p99 rose from 600 to 11,000"."""
    if "quantile" in change:
        return f"{quantile_name(change['quantile'])} {_went(change, is_time)}"
    value = _date(change["up_to"], 0) if is_time else number(change["up_to"], 6)
    verb = "rose" if change["to"] > change["from"] else "fell"
    return (
        f"the share up to {value} {verb} from {percent(change['from'])} to {percent(change['to'])}"
    )


def quantile_name(share: float) -> str:
    return "the median" if share == 0.5 else f"p{100 * share:g}"


def position(facts: Facts, x: float) -> str:
    """A value of x, as a date if it is one."""
    if facts["is_time"]:
        return _date(x, facts["bandwidth"])
    if facts["is_clock"]:
        return clock(x, is_long=x > 1)
    return number(x) if facts["scale"] == "log" else to_within(x, facts["bandwidth"])


def clock(days: float, is_long: bool) -> str:
    """A time within a cycle, which may be longer than a day."""
    day, minutes = divmod(round(days * 1440), 1440)
    time = f"{minutes // 60:02}:{minutes % 60:02}"
    return f"day {day + 1}, {time}" if is_long else time


def exactly(facts: Facts, x: float) -> str:
    """A value that the user gave, or that many rows share."""
    return _date(x, x % 1 == 0) if facts["is_time"] else f"{x:,.12g}"


def to_within(value: float, scale: float, digits: int = 4) -> str:
    """A number with enough digits to show a change of a tenth of the scale, even near 1e9."""
    needed = 1 + math.ceil(math.log10(min(abs(value) / scale, 1e15) + 1)) if scale else 0
    return number(value, min(max(needed, digits), 15))


def width(facts: Facts, distance: float) -> str:
    """A distance along the axis."""
    if facts["scale"] == "log":
        return f"{number(distance, 3)} on a log scale"
    if not (facts["is_time"] or facts["is_clock"]):
        return number(distance)
    units = {"days": 1, "hours": 24, "minutes": 1440, "seconds": 86_400}
    unit = next((name for name, per_day in units.items() if distance * per_day >= 2), "seconds")
    return f"{number(distance * units[unit], 3)} {unit}"


def _went(change: Change, is_time: bool = False) -> str:
    ends, gap = (change["from"], change["to"]), abs(change["to"] - change["from"])
    old, new = (_date(x, gap) if is_time else to_within(x, gap, 3) for x in ends)
    return f"{'rose' if ends[1] > ends[0] else 'fell'} from {old} to {new}"


def _date(days: float, detail: float) -> str:
    day, _, time = str(np.datetime64(round(days * 86_400), "s")).partition("T")
    return day if detail >= 1 else f"{day} {time}"
