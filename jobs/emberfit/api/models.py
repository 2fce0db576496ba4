"""`emberfit.fit`, `emberfit.load`, `emberfit.score` and `emberfit.monitor`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

import pyarrow as pa
import yaml

from emberfit.api.outcome import Outcome, Settings, framed, run_on
from emberfit.api.tables import Rows, kind_of, to_pandas, with_columns
from emberfit.dataset.partitions import read_partition
from emberfit.devstack.stack import announce_champion
from emberfit.errors import UserError
from emberfit.execution.local import LocalExecutor
from emberfit.registry.models import ModelRegistry, Version
from emberfit.results.regression import RegisterResult
from emberfit.scoring.binding import load_model
from emberfit.scoring.pyfunc import Predictor
from emberfit.spec.data import Data
from emberfit.spec.registry import RegistryAddress
from emberfit.spec.regression import RegressionSpec
from emberfit.spec.scoring import ScoringSpec
from emberfit.storage.files import as_path
from emberfit.workspace import Workspace

Home = str | Path | None
SPEC_FILE = "spec.yaml"


@dataclass(repr=False)
class RegisteredModel:
    """One version of a model. In a notebook it shows as its report."""

    workspace: Workspace
    registry: str | None
    version: Version

    def predict(
        self, rows: Rows, new_units: bool = False, explain: bool = False, latest: bool = False
    ) -> Rows:
        """The rows and then `prediction`, `lower`, `upper`, `problem` and `warning`.

        A table comes back in its own kind, and a location as a pandas table. Pass a fleet's whole
        histories, or `new_units` if each unit's life starts at its first row here. `explain` adds
        `effect_base` and an `effect_<column>` for each input, which sum to the prediction.
        `latest` gives in their place a row for each unit in service, the most urgent first.
        """
        kind = kind_of(rows)
        if kind not in ("location", "pyspark") and not latest:
            predictor = self._explaining_predictor if explain else self._predictor
            return with_columns(rows, predictor.estimates(to_pandas(rows), new_units))
        run = score(
            self.version.name,
            rows,
            version=self.version.number,
            new_units=new_units,
            explain=explain,
            latest=latest,
            registry=self.registry,
            home=self.workspace.home,
            spark=self.workspace.spark,
        ).run
        table = "latest" if latest else "predictions"
        if kind == "pyspark":
            from emberfit.execution.spark.storage import read_parquet

            return read_parquet(rows.sparkSession, run.folder / "score" / table)
        found = pa.concat_tables(map(read_partition, run.partitions("score", table)))
        if kind == "polars":
            import polars

            return polars.DataFrame(found)
        return found if kind == "pyarrow" else found.to_pandas()

    @cached_property
    def _predictor(self) -> Predictor:
        spec = ScoringSpec(
            name=f"{self.version.name[:90]}_scored",
            model=self.version.name,
            version=self.version.number,
            registry=RegistryAddress(uri=self.registry),
            data=Data(train="memory:"),
        )
        _, model = load_model(self.workspace, spec)
        return Predictor(replace(model, threads=LocalExecutor(self.workspace).threads(1)))

    @cached_property
    def _explaining_predictor(self) -> Predictor:
        return Predictor(self._predictor.model.explaining())

    def __repr__(self) -> str:
        return f"Version {self.version.number} of {self.version.name}"

    def _repr_html_(self) -> str | None:
        return framed(as_path(self.version.run_dir) / "report.html")


class Fitted(Outcome):
    """A training run, with the model that it made, whether or not that became the champion."""

    @property
    def metrics(self) -> dict[str, dict[str, Any]]:
        return self.output["metrics"]

    @cached_property
    def model(self) -> RegisteredModel:
        spec, workspace = self.run.spec_as(RegressionSpec), self.run.workspace
        if not (promotion := self.run.read(RegisterResult).registry):
            raise UserError("This model was not registered, since registry.enabled is false.")
        version = ModelRegistry(workspace, spec.registry.uri).version(spec.name, promotion.version)
        return RegisteredModel(workspace, spec.registry.uri, version)

    def predict(
        self, rows: Rows, new_units: bool = False, explain: bool = False, latest: bool = False
    ) -> Rows:
        return self.model.predict(rows, new_units, explain, latest)


def fit(
    rows: Rows,
    target: str,
    *,
    name: str | None = None,
    unit: str | None = None,
    time: str | None = None,
    drop: str | Sequence[str] = (),
    keep: str | Sequence[str] = (),
    seed: int = 0,
    settings: Settings = None,
    home: Home = None,
    spark: str | None = None,
) -> Fitted:
    """Fit a regression and register it under `name`: by default the file's, or the target's."""
    stem = PurePath(str(rows)).name.partition(".")[0] if kind_of(rows) == "location" else target
    words = "_".join(re.findall(r"[A-Za-z0-9-]+", str(stem))).strip("-_")
    values = {
        "name": name or words[:100] or "model",
        "seed": seed,
        "data": {"target": target, "unit": unit, "time": time},
        "features": {"drop": drop, "keep": keep, "fleet": {} if unit and time else None},
    }
    run = run_on(Workspace.locate(home, spark), rows, values, "emberfit fit", settings)
    spec = run.spec.model_dump(mode="json", exclude_none=True)
    text = yaml.safe_dump(spec, sort_keys=False, allow_unicode=True)
    (run.folder / SPEC_FILE).write_bytes(text.encode())
    if run.read(RegisterResult).promoted:
        announce_champion(run.workspace, run.spec.name)
    return Fitted(run)


def load(
    name: str,
    version: int | None = None,
    *,
    registry: str | None = None,
    home: Home = None,
    spark: str | None = None,
) -> RegisteredModel:
    """The champion of `name` as it is now, or the given version."""
    workspace = Workspace.locate(home, spark)
    models = ModelRegistry(workspace, registry)
    found = models.version(name, version) if version else models.require_champion(name)
    if found.simulated and not version:
        raise UserError(
            f"The champion of {name} was trained on simulated data. To try it all the same, "
            f"ask for version={found.number}."
        )
    return RegisteredModel(workspace, registry, found)


def score(
    name: str,
    rows: Rows,
    *,
    out: str | Path | None = None,
    history: str | Path | None = None,
    new_units: bool = False,
    explain: bool = False,
    latest: bool = False,
    version: int | None = None,
    registry: str | None = None,
    settings: Settings = None,
    home: Home = None,
    spark: str | None = None,
) -> Outcome:
    """Score rows as a run, with a report on their drift. `out` is a CSV or Parquet file."""
    values = {
        "kind": "scoring",
        "model": name,
        "name": f"{name[:90]}_scored",
        "out": out and str(out),
        "history": history and str(history),
        "new_units": new_units,
        "explain": explain,
        "latest": latest,
        "version": version,
        "registry": {"uri": registry},
        "only_new": False,
    }
    return Outcome(run_on(Workspace.locate(home, spark), rows, values, "score", settings))


def monitor(
    name: str,
    rows: Rows,
    *,
    by: str | None = None,
    version: int | None = None,
    registry: str | None = None,
    settings: Settings = None,
    home: Home = None,
    spark: str | None = None,
) -> Outcome:
    """Judge logged predictions against the true values in `rows`. See `output["alerts"]`."""
    values = {
        "kind": "monitor",
        "model": name,
        "name": f"{name[:90]}_monitored",
        "by": by,
        "version": version,
        "registry": {"uri": registry},
    }
    return Outcome(run_on(Workspace.locate(home, spark), rows, values, "monitor", settings))
