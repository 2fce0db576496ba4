"""The result of the density and smooth stages."""

from typing import Any

from upath import UPath

from emberfit.kernels.curve import with_points
from emberfit.storage.result import StageResult


class CurvesResult(StageResult):
    shown = {"rows", "reference", "skipped"}

    rows: dict[str, int]
    reference: dict[str, Any] | None
    skipped: list[dict[str, Any]]
    curves: list[dict[str, Any]]
    """Without their points, which lie in the stage's folder."""

    def output(self, folder: UPath) -> dict[str, Any]:
        return super().output(folder) | {"curves": with_points(folder, self.curves)}
