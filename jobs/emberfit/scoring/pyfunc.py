"""The model in MLflow's own format: JSON files and the name of this module, with no pickle."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import is_numeric_dtype
from upath import UPath

from emberfit.errors import DataError, did_you_mean
from emberfit.models.pipeline import OUTPUTS
from emberfit.scoring.card import Card
from emberfit.scoring.model import FOLDER, Model
from emberfit.spec.data import ColumnType
from emberfit.tables.cells.column import ARROW_TYPES
from emberfit.tables.cells.dates import plain_dates
from emberfit.tables.columns import LIFE


def save_model(fitted: UPath, card: Card, scratch: Path) -> Path:
    """Make an MLflow model of a fitted pipeline's folder, and return its path inside `scratch`."""
    import mlflow.pyfunc

    data, model = scratch / FOLDER, scratch / "model"
    data.mkdir()
    for file in fitted.iterdir():
        (data / file.name).write_bytes(file.read_bytes())
    card.save(data)
    # Stated requirements spare MLflow from loading the model in a new process to infer them.
    requirements = [f"{name}=={version(name)}" for name in ("emberfit", "mlflow")]
    mlflow.pyfunc.save_model(
        str(model), loader_module=__name__, data_path=str(data), pip_requirements=requirements
    )
    return model


@dataclass(frozen=True)
class Predictor:
    model: Model

    def predict(self, rows: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """`prediction`, `lower` and `upper` for each row, under the rows' own index."""
        rows = pd.DataFrame(rows)
        table = self._typed(rows)
        scored = self.model.score(table)
        if len(lacking := table.filter(scored["problem"].is_valid())):
            units = lacking[self.model.pipeline.unit].unique()
            raise self.model.missing_history(len(units), units[0])
        return scored.select(OUTPUTS).to_pandas().set_axis(rows.index)

    def _typed(self, rows: pd.DataFrame) -> pa.Table:
        """The model's columns as ingest would have read them."""
        card, pipeline = self.model.card, self.model.pipeline
        spelt = {str(name).casefold(): name for name in rows.columns}
        marks: dict[Any, ColumnType] = {self.model.failure: "boolean", LIFE: "integer"}
        present = {name: kind for name, kind in marks.items() if name and name.casefold() in spelt}
        columns, worded = {}, card.worded
        for name, kind in (card.readable_types | present).items():
            if name.casefold() not in spelt:
                hint = did_you_mean(name, map(str, rows.columns))
                raise DataError(f"The model needs a column {name!r}. {hint}")
            cells = rows[spelt[name.casefold()]]
            if name in worded and is_numeric_dtype(cells) and cells.notna().any():
                raise DataError(card.numbers_for_words(name))
            columns[name] = _without(_cast(name, cells, kind), card.missing_codes(name))
            if name in (pipeline.unit, pipeline.time) and columns[name].null_count:
                raise DataError(f"Column {name!r} has empty cells, and every row needs it.")
        return pa.table(columns)


def _cast(name: str, cells: pd.Series, kind: ColumnType) -> pa.Array:
    try:
        found = pa.array(cells, from_pandas=True)
        if kind in ("date", "timestamp") and pa.types.is_string(found.type):
            found = plain_dates(found) or found
        return found.cast(ARROW_TYPES[kind], safe=not pa.types.is_timestamp(found.type))
    except pa.ArrowException as error:
        raise DataError(f"Column {name!r} was of type {kind} in training: {error}") from None


def _without(cells: pa.Array, codes: list[str]) -> pa.Array:
    if pa.types.is_floating(cells.type):
        values = pa.array(pd.to_numeric(pd.Series(codes), errors="coerce"), pa.float64())
    elif pa.types.is_string(cells.type):
        values = pa.array(codes, pa.string())
    else:
        return cells
    return pc.if_else(pc.is_in(cells, values), None, cells)


def _load_pyfunc(path: str) -> Predictor:
    """What `mlflow.pyfunc.load_model` calls."""
    return Predictor(Model.load(Path(path)))
