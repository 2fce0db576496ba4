"""Where emberfit keeps its state, and which Spark it talks to."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from emberfit.errors import UserError

GLOB = re.compile(r"[][{}*?\\]")
"""What makes Spark take a path that it reads for a pattern."""


@dataclass(frozen=True)
class Workspace:
    home: Path
    runs: str
    """The folder or URI that holds every run folder."""
    spark: str | None
    """A Connect URL, a master URL or `sail`. None takes the local stack's engine, or starts one."""

    @classmethod
    def locate(cls, home: str | Path | None = None, spark: str | None = None) -> Self:
        """Take what is given, and the rest from EMBERFIT_HOME, EMBERFIT_RUNS and EMBERFIT_SPARK."""
        folder = Path(home or os.environ.get("EMBERFIT_HOME") or ".emberfit").expanduser().resolve()
        runs = os.environ.get("EMBERFIT_RUNS") or str(folder / "runs")
        if "://" not in runs and ":" in runs and (found := GLOB.search(runs)):
            raise UserError(
                f"Spark cannot read {runs}, whose path has both ':' and {found[0]!r}. "
                "Name another folder in --home or EMBERFIT_RUNS."
            )
        return cls(home=folder, runs=runs, spark=spark or os.environ.get("EMBERFIT_SPARK"))

    @property
    def logs(self) -> Path:
        return self.home / "logs"
