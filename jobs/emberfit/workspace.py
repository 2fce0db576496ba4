"""Where emberfit keeps its state, and which Spark it talks to."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from emberfit.errors import UserError

ANY_SPARK = "auto"
"""The local stack's engine if that is up, or else a new one."""
GLOB = re.compile(r"[][{}*?\\]")
"""What makes Spark take a path that it reads for a pattern."""


@dataclass(frozen=True)
class Workspace:
    home: Path
    runs: str
    """The folder or URI that holds every run folder."""
    spark: str | None
    """A Connect URL, a master URL or ANY_SPARK. None leaves Spark to what needs it."""
    cores: int | None = None
    """How many tasks run at once without Spark. By default, one for each core."""

    @classmethod
    def locate(cls, home: str | Path | None = None, spark: str | None = None) -> Self:
        """Take what is given, and the rest from EMBERFIT_HOME, EMBERFIT_RUNS and EMBERFIT_SPARK."""
        if "://" in (home := str(home or os.environ.get("EMBERFIT_HOME") or ".emberfit")):
            raise UserError(
                f"The home cannot be {home}: its registry and locks need a local folder. Name one "
                "in --home or EMBERFIT_HOME, and put the run folders' URI in EMBERFIT_RUNS."
            )
        folder = Path(home).expanduser().resolve()
        runs = os.environ.get("EMBERFIT_RUNS") or str(folder / "runs")
        if ":" in runs.removeprefix("file://") and (found := GLOB.search(runs)):
            raise UserError(
                f"Runs cannot be kept in {runs}, whose path has both ':' and {found[0]!r}. "
                "Name another folder in --home or EMBERFIT_RUNS."
            )
        if not (cores := os.environ.get("EMBERFIT_CORES") or "0").isdecimal():
            raise UserError(f"EMBERFIT_CORES is {cores!r}, which is not a number of cores.")
        return cls(folder, runs, spark or os.environ.get("EMBERFIT_SPARK"), int(cores) or None)

    @property
    def named_spark(self) -> str | None:
        return None if self.spark == ANY_SPARK else self.spark

    def with_spark(self) -> Self:
        """As a DAG's tasks have it."""
        return replace(self, spark=self.spark or ANY_SPARK)

    @property
    def logs(self) -> Path:
        return self.home / "logs"

    @property
    def spark_log(self) -> Path:
        return self.logs / "spark.log"
