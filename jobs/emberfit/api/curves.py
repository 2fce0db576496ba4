"""`emberfit.density` and `emberfit.smooth`."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic_core import from_json

from emberfit.api.outcome import Outcome, Settings, run_on
from emberfit.api.tables import Rows
from emberfit.dataset.partitions import read_partition
from emberfit.stages.runner import result
from emberfit.storage.files import as_json
from emberfit.workspace import Workspace


class Curves(Outcome):
    @cached_property
    def output(self) -> dict[str, Any]:
        """What the command prints with `--json`."""
        return from_json(as_json(result(self.run)))

    @cached_property
    def curves(self) -> pd.DataFrame:
        """One row for each point of each curve."""
        points = read_partition(self.run.folder / self.run.spec.kind / "curves.parquet")
        return points.drop_columns("curve").to_pandas()


def density(rows: Rows, column: str | Sequence[str], **options: Any) -> Curves:
    """Estimate a column's density.

    Options are keys of the spec, such as `by`, `grid` and `bandwidth`; or `settings`, `home` and
    `spark`, as for `fit`.
    """
    return _estimate("density", rows, columns=column, **options)


def smooth(rows: Rows, x: str, y: str | Sequence[str], **options: Any) -> Curves:
    """Estimate the mean of `y` as a smooth function of `x`. Options are as for `density`."""
    return _estimate("smooth", rows, x=x, y=y, **options)


def _estimate(
    kind: str,
    rows: Rows,
    settings: Settings = None,
    home: str | Path | None = None,
    spark: str | None = None,
    **keys: Any,
) -> Curves:
    given = {key: value for key, value in keys.items() if value is not None}
    values = {"name": f"quick-{kind}", "kind": kind, **given}
    return Curves(run_on(Workspace.locate(home, spark), rows, values, kind, settings))
