"""A model's page: its champion, its live error, and its versions with their error over time.

Each section is a template `model_<section>.html`, which `model.html` includes and `render` feeds.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath
from typing import Any, Self

import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes

from emberfit.models.objectives import OBJECTIVES
from emberfit.registry.history import History
from emberfit.registry.models import Record, Version
from emberfit.report import monitor, page, plots
from emberfit.report.notices import Notice
from emberfit.results.monitor import LatestCheck

_MAX_LABELS = 20


@dataclass(frozen=True)
class VersionRow:
    version: Version
    record: Record
    metric: str
    """The title of its loss's metric."""
    error: float | None
    baseline: float | None

    @classmethod
    def of(cls, version: Version, record: Record) -> Self:
        loss: Any = record.params.get("loss", "squared")
        objective = OBJECTIVES[loss]
        errors = (record.metrics.get(f"{own}.{objective.metric}") for own in ("test", "baseline"))
        return cls(version, record, objective.title, *errors)

    @property
    def folder(self) -> str:
        return PurePosixPath(self.version.run_dir).name

    def is_like(self, other: Self) -> bool:
        """Whether the two errors belong on one axis."""
        return (self.metric, self.version.tags) == (other.metric, other.version.tags)


def render(
    history: History,
    token: str | None,
    notices: Sequence[Notice] = (),
    check: LatestCheck | None = None,
) -> str:
    """The page has buttons only with a token, which its forms send back."""
    rows = [VersionRow.of(*pair) for pair in history.records.items()]
    champion = next((row for row in rows if row.version == history.champion), None)
    return page.render(
        "model.html",
        history=history,
        token=token,
        notices=notices,
        rows=rows,
        champion=champion,
        trend=_trend(rows, champion),
        check=check,
        **(monitor.values(check.result) if check else {}),
    )


def _trend(rows: list[VersionRow], champion: VersionRow | None) -> Markup | None:
    measured = [row for row in rows if row.error is not None]
    leader = champion if champion in measured else next(iter(measured), None)
    alike = [row for row in reversed(measured) if leader and row.is_like(leader)]
    if len(alike) < 2:
        return None
    alt = f"Test {alike[0].metric} of each version, by the time that it was trained"
    return plots.plot(partial(_draw_trend, alike, champion), alt, (plots.WIDE[0], 2.8))


def _draw_trend(rows: list[VersionRow], champion: VersionRow | None, axes: Axes) -> None:
    times = pd.DatetimeIndex([row.version.created for row in rows])
    errors = pd.Series([row.error for row in rows], dtype=float)
    baselines = pd.Series([row.baseline for row in rows], dtype=float)
    axes.plot(times, errors, "o-", color=plots.BLUE, markersize=4, label="Version")
    axes.plot(times, baselines, "--", color=plots.INK, linewidth=1, label="Baseline")
    for row, point in zip(rows, zip(times, errors, strict=True), strict=True):
        if row == champion:
            axes.plot(*point, "o", color=plots.EMBER, markersize=9, label="Champion")
        if row == champion or len(rows) <= _MAX_LABELS:
            label = str(row.version.number)
            axes.annotate(label, point, (0, 7), textcoords="offset points", ha="center")
    axes.margins(y=0.2)
    axes.set(xlabel="Trained (UTC)", ylabel=f"Test {rows[0].metric}", ylim=(0, None))
