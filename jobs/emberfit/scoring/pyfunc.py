"""The model in MLflow's own format: JSON files and this package's code, with no pickle."""

import json
import warnings
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import yaml
from upath import UPath

from emberfit.errors import DataError
from emberfit.execution.local import LocalExecutor
from emberfit.execution.spark import code
from emberfit.ingest.cells.decide import Decision
from emberfit.ingest.changes import Watch
from emberfit.ingest.in_memory import read_frame
from emberfit.ingest.lives.failures import read_events
from emberfit.ingest.lives.life import in_order
from emberfit.ingest.rules import Rules
from emberfit.ingest.side_tables.tables import SideFiles, SideTables
from emberfit.ingest.sources import Opener
from emberfit.scoring.model import FOLDER, LACKS_HISTORY, Model
from emberfit.spec.data import Data
from emberfit.spec.scoring import ScoringSpec
from emberfit.workspace import Workspace

LIBRARIES = (
    *("charset-normalizer", "fsspec", "natsort", "numpy", "pandas", "pyarrow", "pydantic"),
    *("python-calamine", "python-dateutil", "pyyaml", "threadpoolctl", "universal-pathlib"),
)
"""What reading rows and scoring them imports, whatever the model."""


def save_model(model: Model, folder: Path) -> None:
    """Without importing MLflow, whose `save_model` is slow and packs any uv.lock that it finds."""
    python, pins = python_version(), _requirements(model)
    model.pipeline.save(folder / FOLDER)
    model.signature.save(folder / FOLDER)
    flavor = {
        "loader_module": __name__,
        "code": code.write_fallback(folder).name,
        "data": FOLDER,
        "env": {"conda": "conda.yaml", "virtualenv": "python_env.yaml"},
        "python_version": python,
    }
    described = {
        "flavors": {"python_function": flavor},
        "signature": _mlflow_signature(model),
        "mlflow_version": version("mlflow-skinny"),
        "model_uuid": uuid4().hex,
    }
    conda = [f"python={python}", "pip", {"pip": pins}]
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)  # a wide signature is slow in Python
    for name, values in (
        ("MLmodel", described),
        ("conda.yaml", {"name": "mlflow-env", "channels": ["conda-forge"], "dependencies": conda}),
        ("python_env.yaml", {"python": python, "dependencies": ["-r requirements.txt"]}),
    ):
        (folder / name).write_text(yaml.dump(values, Dumper=dumper))
    (folder / "requirements.txt").write_text("\n".join(pins) + "\n")


def _requirements(model: Model) -> list[str]:
    parts = model.pipeline.blend.models.values()
    is_boosted = any(part.kind == "boosted" for part in parts)
    is_probit = any(part.kind == "linear" and part.link == "probit" for part in parts)
    own = ["lightgbm"] * is_boosted + ["scipy"] * (is_boosted or is_probit)
    return [f"{n}=={version(n)}" for n in ("mlflow-skinny", "fastapi", "uvicorn", *LIBRARIES, *own)]


def _mlflow_signature(model: Model) -> dict[str, str]:
    # MLflow enforces this first, and passes on only the columns that it names exactly. So each
    # comes in the usual letter cases, of any type, and the model itself says what is missing.
    needed = filter(None, [*model.inputs, model.failure])
    names = (spelt for name in needed for spelt in (name, name.lower(), name.upper(), name.title()))
    columns = {
        "inputs": [{"type": "any", "name": n, "required": False} for n in dict.fromkeys(names)],
        "outputs": [
            {"type": str(f.type), "name": f.name, "required": False} for f in model.estimates
        ],
        "params": [{"type": "boolean", "name": "new_units", "default": False, "shape": None}],
    }
    return {key: json.dumps(value) for key, value in columns.items()}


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
        events, side_tables = self._other_tables(decision)
        scored = model.score(side_tables.add_to(table), events, new_units)
        if len(lacking := table.filter(pc.equal(scored["problem"], LACKS_HISTORY))):
            units = lacking[model.pipeline.unit].unique()
            raise model.missing_history(len(units), units[0])
        return scored

    @cached_property
    def _rules(self) -> Rules:
        spec = ScoringSpec(name="input", model="model", data=Data(train="memory:"))
        return Rules(self.model.complete(spec), self.model.trained)

    def _other_tables(self, decision: Decision) -> tuple[pa.Table | None, SideTables]:
        """Read for each call, since failures and alarms go on happening."""
        rules = self._rules
        if not (keys := rules.data.locations.keys() - {"train"}):
            return None, SideTables()
        workspace = Workspace.locate()
        with TemporaryDirectory() as scratch, Watch() as watch:
            opener = Opener(workspace, LocalExecutor(workspace), UPath(scratch), watch)
            try:
                events = read_events(opener, rules.data, decision)
                return events, SideFiles(opener, rules).read(decision)
            except DataError as error:
                named = ", ".join(sorted({f"data.{key}".rstrip(".0123456789") for key in keys}))
                raise DataError(f"The model needs its tables of {named}: {error}") from None


def _load_pyfunc(path: str) -> Predictor:
    """What `mlflow.pyfunc.load_model` calls."""
    running, folder = code.PACKAGE.parent, Path(path).parents[1]
    if running.suffix == ".zip" and not (folder / running.name).exists():
        warnings.warn(f"This model runs on another model's code: {running}", stacklevel=1)
    return Predictor(Model.load(Path(path)))
