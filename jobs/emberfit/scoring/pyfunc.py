"""The model in MLflow's own format: JSON files and the name of this module, with no pickle."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from emberfit.errors import DataError
from emberfit.execution.local import LocalExecutor
from emberfit.ingest.cells.decide import Decision
from emberfit.ingest.in_memory import read_frame
from emberfit.ingest.lives.failures import read_events
from emberfit.ingest.lives.units import in_order
from emberfit.ingest.rules import Rules
from emberfit.ingest.sources import Opener
from emberfit.ingest.watch import watching
from emberfit.scoring.model import ESTIMATES, FOLDER, LACKS_HISTORY, Model
from emberfit.spec.data import Data
from emberfit.spec.scoring import ScoringSpec
from emberfit.workspace import Workspace

if TYPE_CHECKING:
    from mlflow.models import ModelSignature


def save_model(model: Model, scratch: Path) -> Path:
    """Make an MLflow model inside `scratch`, and return its path."""
    import mlflow.pyfunc

    data, folder = scratch / FOLDER, scratch / "model"
    model.pipeline.save(data)
    model.signature.save(data)
    # Stated requirements spare MLflow from loading the model in a new process to infer them.
    requirements = [f"{name}=={version(name)}" for name in ("emberfit", "mlflow")]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*input example")  # which would copy the user's rows
        mlflow.pyfunc.save_model(
            str(folder),
            loader_module=__name__,
            data_path=str(data),
            pip_requirements=requirements,
            signature=_mlflow_signature(model),
        )
    return folder


def _mlflow_signature(model: Model) -> ModelSignature:
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
    from mlflow.types.schema import AnyType

    # MLflow enforces this first, and passes on only the columns that it names exactly. So each
    # comes in the usual letter cases, of any type, and the model itself says what is missing.
    needed = filter(None, [*model.inputs, model.failure])
    names = (spelt for name in needed for spelt in (name, name.lower(), name.upper(), name.title()))
    inputs: list[Any] = [ColSpec(AnyType(), name, required=False) for name in dict.fromkeys(names)]
    outputs: list[Any] = [
        ColSpec(str(field.type), field.name, required=False) for field in ESTIMATES
    ]
    params = ParamSchema([ParamSpec("new_units", "boolean", False)])
    return ModelSignature(Schema(inputs), Schema(outputs), params)


@dataclass(frozen=True)
class Predictor:
    model: Model

    def predict(self, rows: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """The columns that `score` adds, under the rows' own index."""
        rows, new_units = pd.DataFrame(rows), (params or {}).get("new_units", False)
        return self.estimates(rows, new_units).to_pandas().set_axis(rows.index)

    def estimates(self, rows: pd.DataFrame, new_units: bool) -> pa.Table:
        model = self.model
        table, decision = read_frame(rows, self._rules)
        if model.is_fleet:
            in_order(table, self._rules.keys, "The input")
        scored = model.score(table, self._events(decision), new_units)
        if len(lacking := table.filter(pc.equal(scored["problem"], LACKS_HISTORY))):
            units = lacking[model.pipeline.unit].unique()
            raise model.missing_history(len(units), units[0])
        return scored

    @cached_property
    def _rules(self) -> Rules:
        spec = ScoringSpec(name="input", model="model", data=Data(train="memory:"))
        return Rules(self.model.complete(spec), self.model.trained)

    def _events(self, decision: Decision) -> pa.Table | None:
        """Read for each call, since failures go on happening."""
        if not (self.model.life and self.model.life.events):
            return None
        workspace = Workspace.locate()
        with TemporaryDirectory() as scratch, watching() as watch:
            opener = Opener(workspace, LocalExecutor(workspace), UPath(scratch), watch)
            try:
                return read_events(opener, self._rules.data, decision)
            except DataError as error:
                raise DataError(
                    f"The model needs its table of failures, data.life.events: {error}"
                ) from None


def _load_pyfunc(path: str) -> Predictor:
    """What `mlflow.pyfunc.load_model` calls."""
    return Predictor(Model.load(Path(path)))
