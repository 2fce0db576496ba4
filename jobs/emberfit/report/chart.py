"""Charts of lines and areas, written straight as SVG.

A kernel job can finish in less time than Matplotlib takes to load and lay out its plots.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from markupsafe import Markup, escape

from emberfit.report.plots import GREY, INK, framed, shorten
from emberfit.report.wording import clock

WIDE, HALF = (900, 330), (450, 270)
"""Sizes in pixels that fill the page's width, and half of it."""

_NARROW = (400, 280)
_MUTED, _GRID = "#5b636d", "#eef0f2"
_FONT, _LETTER, _LINE = 12, 6.6, 18
_SECONDS = (1, 5, 15, 60, 300, 900, 3600, 10_800, 21_600, 43_200)
_DATE_STEPS = [("s", step, step / 86_400) for step in _SECONDS]
_DATE_STEPS += [("D", step, step) for step in (1, 2, 7, 14)]
_DATE_STEPS += [("M", step, step * 30.4) for step in (1, 3, 6)]
_DATE_STEPS += [("Y", step, step * 365.2) for step in (1, 2, 5, 10, 20, 50, 100, 500, 1000)]
"""A unit, a number of them, and that in days."""
_DRAWABLE_DAYS = 700_000

Size = tuple[int, int]
Ticks = list[tuple[float, str]]


@dataclass(frozen=True)
class ChartAxis:
    """One axis of a chart. Charts that share it share their range, ticks and multiplier."""

    name: str
    low: float
    high: float
    kind: Literal["linear", "log", "date", "clock", "percent"] = "linear"

    @classmethod
    def around(cls, name: str, values: list[Any], kind: Any = "linear", margin: float = 0) -> Self:
        every = np.concatenate([np.ravel(np.asarray(each, float)) for each in values])
        every = every[np.isfinite(every) & ((every > 0) | (kind != "log"))]
        low, high = (float(every.min()), float(every.max())) if len(every) else (1.0, 1.0)
        if kind == "log":
            factor = math.exp(margin * (math.log(high) - math.log(low))) if high > low else 2
            return cls(name, low / factor, high * factor, kind)
        extra = margin * high - margin * low if high > low else max(abs(low) / 100, 1e-9)
        is_dated = kind != "date" or max(-low, high) < _DRAWABLE_DAYS
        return cls(name, low - extra * (low != 0), high + extra, kind if is_dated else "linear")

    def share(self, values: Any) -> np.ndarray:
        """From 0 at the low end to 1 at the high one."""
        every = np.append(np.asarray(values, float), [self.low, self.high])
        with np.errstate(all="ignore"):
            every = np.log(every) if self.kind == "log" else every / 2  # halves cannot overflow
            return np.clip((every[:-2] - every[-2]) / (every[-1] - every[-2]), -9, 10)

    @property
    def title(self) -> str:
        notes = {"log": " (log scale)", "linear": f" (×1e{self._power})" * bool(self._power)}
        return shorten(self.name, 40) + notes.get(self.kind, "")

    def ticks(self, most: int) -> Ticks:
        if self.kind == "date":
            return self._dates(most)
        if self.kind == "clock" and self.high <= 1:
            return [(day, clock(day, False)) for day, _ in self._dates(most + 1)]
        if self.kind == "log" and self.high > 5 * self.low:
            return self._powers(most)
        unit = 10.0**self._power / (100 if self.kind == "percent" else 1)
        low, high = self.low / unit, self.high / unit
        size = 10.0 ** math.floor(math.log10((high - low) / most))
        step = next(size * k for k in (1, 2, 5, 10, 20) if size * k * most >= high - low)
        decimals, sign = max(-math.floor(math.log10(step)), 0), "%" * (self.kind == "percent")
        values = (k * step for k in range(math.ceil(low / step), math.floor(high / step) + 1))
        return [(value * unit, f"{value:,.{decimals}f}{sign}") for value in values]

    @property
    def _power(self) -> int:
        power = max(math.floor(math.log10(max(-self.low, self.high, 1e-307))), -307)
        return power if self.kind == "linear" and not -5 < power < 12 else 0

    def _powers(self, most: int) -> Ticks:
        first, last = math.floor(math.log10(self.low)), math.floor(math.log10(self.high))
        decades = math.log10(self.high) - math.log10(self.low)
        digits = (1, 2, 5) if 3 * decades <= most + 1 or decades < 1.5 else (1,)
        powers = range(first, last + 1, max(math.ceil(decades / (most + 2)), 1))
        values = (float(f"{digit}e{power}") for power in powers for digit in digits)
        inside = (value for value in values if self.low <= value <= self.high)
        return [(value, f"{value:,.0f}" if 1 <= value < 1e7 else f"{value:g}") for value in inside]

    def _dates(self, most: int) -> Ticks:
        fitting = (each for each in _DATE_STEPS if each[2] * most >= self.high - self.low)
        unit, step, _ = next(fitting, _DATE_STEPS[-1])
        ends = np.array([self.low * 86_400, self.high * 86_400]).astype("M8[s]")
        first, last = ends.astype(f"M8[{unit}]").astype(int)
        times = np.arange(first // step * step, last + 1, step).astype(f"M8[{unit}]")
        days = times.astype("M8[s]").astype(float) / 86_400
        shown = slice(11, 19) if step < 60 else slice(5, 16)
        return [
            (day, str(time)[shown].replace("T", " ") if unit == "s" else str(time))
            for day, time in zip(days, times, strict=True)
            if self.low <= day <= self.high
        ]


@dataclass
class Chart:
    x: ChartAxis
    y: ChartAxis
    size: Size = WIDE
    title: str = ""
    _marks: list[Callable[[Size], Markup]] = field(default_factory=list)
    """Each draws itself within a size, since a wide chart is drawn again for phones."""
    _legend: dict[str, Markup] = field(default_factory=dict)

    def line(self, x: Any, y: Any, colour: str, label: str = "", **style: Any) -> None:
        """With gaps where y is NaN. `style` holds SVG attributes, with _ for -."""

        def path(inner: Size) -> str:
            return "".join(f"M{_joined(*run)}h0" for run in self._runs(inner, x, y))

        style = {"fill": "none", "stroke": colour, "stroke_width": 2} | style
        self._add(path, "M0,0h18", label, stroke_linejoin="round", **style)

    def dots(self, x: Any, y: Any, colour: str, label: str = "", size: float = 4) -> None:
        def path(inner: Size) -> str:
            runs = self._runs(inner, x, y)
            return "".join(f"M{a:.1f},{b:.1f}h0" for run in runs for a, b in run.T)

        self._add(path, "M9,0h0", label, stroke=colour, stroke_width=size)

    def area(self, x: Any, low: Any, high: Any, colour: str, label: str, opacity: float) -> None:
        def path(inner: Size) -> str:
            runs = self._runs(inner, x, *np.broadcast_arrays(low, high))
            return "".join(f"M{_joined(at, a)} {_joined(at[::-1], b[::-1])}z" for at, a, b in runs)

        self._add(path, "M0,-5h18v10h-18z", label, fill=colour, fill_opacity=opacity)

    def flag(self, x: float, text: str, colour: str, row: int = 0) -> None:
        """An upright line with words at its top."""
        share, top = self.x.share(x)[0], 8 + row * _LINE

        def draw(inner: Size) -> Markup:
            at, (gap, anchor) = share * inner[0], (-9, "end") if share > 0.5 else (9, "start")
            pole = _tag("path", d=f"M{at:.1f},{top}V{inner[1]}", stroke=colour, stroke_width=2)
            knob = _tag("path", d=f"M{at:.1f},{top}h0", stroke=colour, stroke_width=9)
            return pole + knob + _text(text, at + gap, top + 4, anchor, fill=colour)

        if self.x.low <= x <= self.x.high:
            self._marks.append(draw)

    def svg(self, alt: str) -> Markup:
        """`alt` describes the chart to a screen reader."""
        narrow = replace(self, size=_NARROW)._drawing() if self.size[0] > HALF[0] else None
        return framed(alt, self._drawing(), narrow)

    def _drawing(self) -> Markup:
        (width, height), (left, top), (across, up) = self.size, self._corner, self._inner
        parts = [_text(shorten(self.title, width // 8), 0, -12, "start", fill=INK, font_size=14)]
        most = max(2, int(across / (_widest(self.x.ticks(4)) + 30)))
        for value, words in self.x.ticks(most):
            at = self.x.share(value)[0] * across
            parts += [_tag("path", d=f"M{at:.1f},0v{up}", stroke=_GRID), _text(words, at, up + 16)]
        for value, words in self.y.ticks(6):
            at = up - self.y.share(value)[0] * up
            parts.append(_tag("path", d=f"M0,{at:.1f}h{across}", stroke=_GRID))
            parts.append(_text(words, -7, at + 4, "end"))
        parts.append(_tag("path", d=f"M0,0v{up}h{across}", stroke=GREY, fill="none"))
        clip = f"path('M-5,0h{across + 10}v{up + 2}h-{across + 10}z') view-box"
        parts.append(
            _tag("g", *(mark(self._inner) for mark in self._marks), style=f"clip-path: {clip}")
        )
        parts.append(_text(self.x.title, across / 2, up + 34, fill=INK))
        parts.append(_text(self.y.title, -up / 2, 13 - left, fill=INK, transform="rotate(-90)"))
        legend, rows = self._legend_rows(up + 56)
        body = _tag("g", *parts, *legend, transform=f"translate({left},{top})", fill=_MUTED)
        box = f"0 0 {width} {height + rows * _LINE}"
        return _tag("svg", body, viewBox=box, font_size=_FONT, stroke_linecap="round")

    @cached_property
    def _corner(self) -> tuple[int, int]:
        return round(30 + _widest(self.y.ticks(6))), 30 if self.title else 10

    @property
    def _inner(self) -> Size:
        return self.size[0] - self._corner[0] - 24, self.size[1] - self._corner[1] - 48

    def _runs(self, inner: Size, x: Any, *ys: Any) -> list[np.ndarray]:
        """Pixels, in stretches with no NaN."""
        across, up = inner
        pixels = np.array([self.x.share(x) * across, *(up - self.y.share(y) * up for y in ys)])
        at = np.flatnonzero(np.isfinite(pixels).all(axis=0))
        return [
            pixels[:, run] for run in np.split(at, np.flatnonzero(np.diff(at) > 1) + 1) if len(run)
        ]

    def _add(self, path: Callable[[Size], str], sample: str, label: str, **style: Any) -> None:
        self._marks.append(lambda inner: _tag("path", d=path(inner), **style))
        if label:
            self._legend[shorten(label, 24)] = _tag("path", d=sample, **style)

    def _legend_rows(self, top: int) -> tuple[list[Markup], int]:
        entries, at, row = [], 0.0, 0
        for label, sample in self._legend.items():
            length = 38 + _LETTER * len(label)
            if at and at + length > self._inner[0] + 30:
                at, row = 0, row + 1
            place = f"translate({at:.0f},{top + row * _LINE})"
            entries.append(_tag("g", sample, _text(label, 24, 4, "start"), transform=place))
            at += length
        return entries, row + bool(entries)


def _joined(x: np.ndarray, y: np.ndarray) -> str:
    return " ".join(map("{:.1f},{:.1f}".format, x.tolist(), y.tolist()))


def _widest(ticks: Ticks) -> float:
    return _LETTER * max((len(words) for _, words in ticks), default=0)


def _text(words: str, x: float, y: float, anchor: str = "middle", **style: Any) -> Markup:
    return _tag("text", words, x=round(x, 1), y=round(y, 1), text_anchor=anchor, **style)


def _tag(name: str, *content: str, **attributes: Any) -> Markup:
    """Whatever is not yet markup is escaped."""
    pairs = "".join(f' {k.replace("_", "-")}="{escape(v)}"' for k, v in attributes.items())
    return Markup(f"<{name}{pairs}>{''.join(map(escape, content))}</{name}>")
