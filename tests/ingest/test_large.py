"""Inputs that are cut into fragments give what one fragment gives."""

import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tests.ingest.ingesting import ingest, use_small_fragments, write

from emberfit.errors import DataError
from emberfit.ingest.formats import parquet
from emberfit.ingest.formats.request import ReadRequest
from emberfit.ingest.locations import list_files
from emberfit.ingest.profile import Statistics


@pytest.fixture
def in_fragments(monkeypatch):
    use_small_fragments(monkeypatch, 8000)
    monkeypatch.setattr("emberfit.ingest.lives.labels.PARTITION_VALUES", 2000)


def test_types_hold_for_the_whole_file(tmp_path, in_fragments):
    rows = [[i, i, i, "", "01/02/2024", i % 7] for i in range(2000)]
    rows[1900] = [1.5, "007", 1900, "late", "13/02/2024", 1]
    rows[1800][2] = "oops"
    content = "Title\n\ndecimal,code,a.b`c,sparse,day,y\n"
    done = ingest(tmp_path, content + "".join(",".join(map(str, row)) + "\r\n" for row in rows))
    assert list(done.types.values()) == ["number", "text", "integer", "text", "date", "integer"]
    assert done.column("decimal") == [row[0] for row in rows if row[2] != "oops"]
    assert {day.month for day in done.column("day")} == {2}
    assert done.column("line", "rejected") == [1804]
    assert done.summary["sources"]["train"]["examples"][0]["line"] == 1804
    assert len(list((done.run.folder / "ingest/train").iterdir())) > 3
    assert done.summary["columns"][0]["mean"] == pytest.approx(np.mean(done.column("decimal")))


def test_a_cut_inside_quotes_loses_nothing(tmp_path, in_fragments):
    frame = pd.DataFrame({"note": ["a,1\n" * 20 + "b"] * 300, "y": range(300)})
    assert ingest(tmp_path, frame.to_csv(index=False)).table().to_pandas().equals(frame)


def test_units_that_span_fragments_are_labelled_whole(tmp_path, in_fragments):
    content = "u,t\n" + "".join(f"{u},{t}\n" for t in range(300) for u in range(12))
    files = {"test": write(tmp_path / "test.csv", content)}
    files["truth"] = write(tmp_path / "truth.txt", "".join(f"{50 - u}\n" for u in range(12)))
    keys = {"unit": "u", "time": "t"}
    done = ingest(tmp_path, content, life={"all_failed": True}, **keys, **files)
    train, test = done.table().to_pandas(), done.table("test").to_pandas()
    assert (train.y == 299 - train.t).all()
    assert (test.y == 299 - test.t + 50 - test.u).all()
    with pytest.raises(DataError, match="u 3 has more than one row at t 0"):
        ingest(tmp_path, (content + "3,0\n").replace("\n", ",1\n").replace("1", "y", 1), **keys)


def test_statistics_add_up_across_fragments():
    random = np.random.default_rng(0)
    values = random.integers(0, 200_000, 100_000)
    total = Statistics()
    for part in np.array_split(values, 7):
        total.add(Statistics.of(pa.array([*part, None])))
    found = total.profile("x", "integer")
    assert (found.nulls, found.min, found.max) == (7, values.min(), values.max())
    assert found.mean == pytest.approx(values.mean())
    assert found.distinct == pytest.approx(len(set(values)), rel=0.05)
    words = Statistics.of(pa.array(["a b c", "a", "a", None])).profile("w", "text")
    assert (words.distinct, words.words) == (2, pytest.approx(5 / 3))


def test_one_huge_row_group_is_not_held_in_memory(tmp_path):
    path, rows = tmp_path / "rows.parquet", 2_000_000
    values = np.random.default_rng(0).random(rows)
    pq.write_table(pa.table({"x": values, "y": values}), path, row_group_size=rows)
    (fragment,) = parquet.fragments(ReadRequest(list_files(str(path))[0], None, (), None))
    tracemalloc.start()  # Arrow holds what it reads from a Python file as Python's bytes
    try:
        before = pa.total_allocated_bytes()
        held = [pa.total_allocated_bytes() - before for _ in fragment.blocks(1 << 20)]
        peak = max(held) + tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < path.stat().st_size / 2
