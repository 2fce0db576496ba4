"""Ingest: clean text and Parquet to typed Parquet."""

from dataclasses import asdict
from typing import Any

import pandas as pd
from upath import UPath

from emberfit.runs.folder import Run, Summary
from emberfit.spec.data import is_simulated
from emberfit.tables.columns import LIFE, UNCAPPED, Profile
from emberfit.tables.simulated import simulated_file


def run(run: Run, out: UPath) -> Summary:
    data = run.spec.data
    sources: dict[str, Any] = {}
    for part, location in (("test", data.test), ("train", data.train)):
        if not location:
            continue
        rows = _read(run, location, data.columns)
        if data.life and data.target:
            left = rows.groupby(data.unit)[data.time].transform("max") - rows[data.time]
            if part == "test" and data.truth:
                truth = _read(run, data.truth, None).iloc[:, 0]
                left += rows[data.unit].map(dict(zip(sorted(set(rows[data.unit])), truth)))
            elif part == "test":
                left = rows.get(data.target, left * float("nan"))
            rows[data.target] = left.clip(upper=data.life.cap).astype(float)
            rows[UNCAPPED] = left.astype(float)
        if data.life:
            rows[LIFE] = 0
        (out / part).mkdir()
        rows.to_parquet(str(out / part / "part-00000.parquet"), coerce_timestamps="us")
        unlabelled = int(rows[data.target].isna().sum()) if data.target in rows else 0
        counts = {"read": len(rows), "kept": len(rows), "rejected": 0, "unlabelled": unlabelled}
        sources[part] = {"location": location, "simulated": is_simulated(location), "rows": counts}
    columns = [asdict(_profile(rows[name])) for name in rows if name not in (LIFE, UNCAPPED)]
    return {"rows": counts, "columns": columns, "sources": sources, "notes": [], "window": None}


def _read(run: Run, location: str, names: list[str] | None) -> pd.DataFrame:
    path = simulated_file(run.workspace, location) if is_simulated(location) else UPath(location)
    if path.suffix == ".parquet" or path.is_dir():
        return pd.read_parquet(str(path))
    first = path.read_text().partition("\n")[0]
    header = 0 if first.strip('"')[0].isalpha() else None
    rows = pd.read_csv(str(path), sep="," if "," in first else r"\s+", header=header)
    if header is None:
        rows.columns = names or [f"c{index}" for index in range(rows.shape[1])]
    for name in rows.select_dtypes(object):
        if rows[name].str.fullmatch(r"\d{4}-\d\d-\d\d").all():
            rows[name] = pd.to_datetime(rows[name], utc=True)
    return rows


def _profile(cells: pd.Series) -> Profile:
    kinds: Any = {"i": "integer", "f": "number", "b": "boolean", "M": "timestamp"}
    kind, nulls = kinds.get(cells.dtype.kind, "text"), int(cells.isna().sum())
    if kind == "text":
        words = cells.str.split().str.len().mean()
        return Profile(cells.name, kind, nulls, distinct=cells.nunique(), words=words)
    values = cells.astype("int64") / 864e11 if kind == "timestamp" else cells.astype(float)
    distinct = cells.nunique() if kind == "integer" else None
    return Profile(cells.name, kind, nulls, values.mean(), values.min(), values.max(), distinct)
