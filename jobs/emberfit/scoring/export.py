"""Predictions as the one file that the user asked for, in the input's order."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from shutil import copyfileobj

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
from upath import UPath

from emberfit.dataset.partitions import list_partitions, partition_writer, read_row_groups
from emberfit.errors import DataError, UserError
from emberfit.ingest.cells.masks import matches
from emberfit.ingest.locations import list_files, needs_spark
from emberfit.spec.data import is_simulated
from emberfit.spec.scoring import ScoringSpec
from emberfit.storage.files import as_path, whole_file
from emberfit.storage.objects import reaching, require_bucket

_FORMULA = r"^([=@\t\r]|[+-].)"
"""Text that a spreadsheet would run, unless it is a signed number."""
_SIGNED_NUMBER = r"^[+-][$€£]?[\d.,]+([eE][+-]?\d+)? ?[%$€£]?$"


def destination(spec: ScoringSpec, run_id: str) -> UPath | None:
    """Where the predictions go, once it is clear that they would harm no input there."""
    if not spec.out:
        return None
    path = _real(spec.out.replace("{run}", run_id))
    require_bucket(path)
    with reaching(path):
        is_folder = path.is_dir()
    if is_folder:
        raise UserError(f"{path} is a folder. Name a file for the predictions, such as out.csv.")
    for source in filter(None, (*spec.data.locations.values(), spec.history)):
        if not (is_simulated(source) or needs_spark(source)) and _belongs_to(path, source):
            raise UserError(f"{path} would be part of the input, {source}. Write it elsewhere.")
    return path


def is_csv(path: UPath) -> bool:
    return path.suffix.lower() == ".csv"


def csv_rows(columns: Sequence[pa.ChunkedArray], schema: pa.Schema) -> pa.Buffer:
    """The cells as they are. `schema` tells which of them hold text, and not numbers or dates."""
    cells = [
        _kept_as_text(column) if field.type == pa.string() else column
        for field, column in zip(schema, columns, strict=True)
        if _fits_csv(field)
    ]
    table = pa.table(cells, [str(at) for at in range(len(cells))])
    try:  # Arrow quotes all cells of text or none, and numbers pass through here as text
        return _as_csv(table, "none")
    except pa.ArrowInvalid:
        return _as_csv(table, "needed")


def export(path: UPath, schema: pa.Schema, predictions: UPath, as_csv: UPath | None) -> None:
    """Streamed through this process, from the partitions or from their rows as CSV."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if as_csv:
            _join_csv(path, schema, sorted(as_csv.glob("[0-9]*.csv")))
        else:
            _join_parquet(path, schema, list_partitions(predictions))
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}") from None


def _real(location: str) -> UPath:
    """One name for a file, whether it is given as `file://` or through a link."""
    path = as_path(location)
    return UPath(Path(path.path).resolve()) if path.protocol in ("", "file", "local") else path


def _belongs_to(path: UPath, source: str) -> bool:
    """Whether the source reads this file now, or would once it is written."""
    root = _real(source)
    folders = [path, *path.parents]
    if root in folders or any(folder.match(str(root)) for folder in folders):
        return True
    with suppress(DataError, FileNotFoundError):  # ingest says what is wrong with a source
        size = path.stat().st_size  # which spares resolving each of a folder's many files
        return any(own.size == size and _real(str(own.path)) == path for own in list_files(source))
    return False


def _join_parquet(path: UPath, schema: pa.Schema, partitions: list[str]) -> None:
    with partition_writer(path, schema) as writer:
        for partition in partitions:
            for table in read_row_groups(partition):
                writer.write_table(table.cast(schema))


def _join_csv(path: UPath, schema: pa.Schema, partitions: list[UPath]) -> None:
    names = [field.name for field in schema if _fits_csv(field)]
    header = pa.schema(dict.fromkeys(names, pa.string()))
    with whole_file(path) as file:
        file.write(csv_rows([pa.chunked_array([[name]]) for name in names], header))
        for partition in partitions:
            with partition.open("rb") as rows:
                copyfileobj(rows, file)


def _as_csv(table: pa.Table, quoting: str) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    csv.write_csv(table, sink, csv.WriteOptions(include_header=False, quoting_style=quoting))
    return sink.getvalue()


def _fits_csv(field: pa.Field) -> bool:
    kind = field.type
    return not (pa.types.is_nested(kind) or "binary" in str(kind) or "extension" in str(kind))


def _kept_as_text(column: pa.ChunkedArray) -> pa.Array:
    cells = column.combine_chunks()
    is_formula = matches(cells, _FORMULA)
    if not is_formula.any():
        return cells
    marked = pc.binary_join_element_wise("'", cells, "")
    return pc.if_else(is_formula & ~matches(cells, _SIGNED_NUMBER), marked, cells)
