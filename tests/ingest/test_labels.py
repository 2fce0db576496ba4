"""Remaining-life labels from each source of failures."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.ingest.ingesting import ingest, write

from emberfit.errors import DataError

KEYS = {"unit": "u", "time": "t"}
COLUMNS = ["id", "cycle", "setting1", "setting2", "setting3", *(f"s{i}" for i in range(1, 22))]
TURBOFAN = {"columns": COLUMNS, "unit": "id", "time": "cycle", "target": "rul"} | {
    "life": {"cap": 125, "all_failed": True}
}


def fleet(**flags):
    """`a="001"` is a unit with three rows that fails at its last."""
    rows = [f"{u},{t + 1},{flag}\n" for u, text in flags.items() for t, flag in enumerate(text)]
    return "u,t,broke\n" + "".join(reversed(rows))


def test_a_repair_starts_a_life_and_a_running_unit_gives_only_certain_labels(tmp_path):
    done = ingest(
        tmp_path, fleet(a="0001010", b="0000"), life={"failure": "Broke", "cap": 2}, **KEYS
    )
    assert done.column("y") == [2, 2, 1, 0, 1, 0, None, 2, 2, None, None]
    assert done.column("__uncapped") == [3, 2, 1, 0, 1, 0, *[None] * 5]
    assert done.column("__life") == [0, 0, 0, 0, 1, 1, 2, 0, 0, 0, 0]
    assert done.summary["rows"]["unlabelled"] == 3
    assert list(done.types) == ["u", "t", "y"]


@given(st.lists(st.text("01", min_size=1, max_size=8), min_size=1, max_size=4), st.integers(1, 5))
def test_labels_match_a_row_by_row_reading(tmp_path, histories, cap):
    flags = {f"u{index}": text for index, text in enumerate(["01", *histories])}
    life = {"failure": "broke", "failure_marks": "row", "cap": cap}
    expected = [
        min(text[at:].index("1"), cap)
        if "1" in text[at:]
        else cap
        if len(text) - 1 - at >= cap
        else None
        for text in flags.values()
        for at in range(len(text))
    ]
    assert ingest(tmp_path, fleet(**flags), life=life, **KEYS).column("y") == expected


def test_a_flag_that_describes_whole_units_is_refused_until_the_spec_says_so(tmp_path):
    content = fleet(a="111", b="00")
    with pytest.raises(DataError, match="failure_marks=unit"):
        ingest(tmp_path, content, life={"failure": "broke"}, **KEYS)
    life = {"failure": "broke", "failure_marks": "unit"}
    assert ingest(tmp_path, content, life=life, **KEYS).column("y") == [2, 1, 0, None, None]
    with pytest.raises(DataError, match="changes within unit 'a'"):
        ingest(tmp_path, fleet(a="011"), life=life, **KEYS)
    with pytest.raises(DataError, match="true or false"):
        ingest(tmp_path, fleet(a="0" * 30 + "2"), life={"failure": "broke"}, **KEYS)
    with pytest.raises(DataError, match="no row is near a known failure"):
        ingest(tmp_path, fleet(a="0000"), life={"failure": "broke", "cap": 2}, **KEYS)


def test_a_bad_cell_in_the_failing_row_moves_no_label(tmp_path):
    content = "u,t,x\n" + "".join(f"a,{t},{t}\n" for t in range(30)) + "a,30,oops\n"
    assert ingest(tmp_path, content, life={"all_failed": True}, **KEYS).column("y")[-1] == 1


def test_events_count_in_days(tmp_path):
    content = "u,t\n" + "".join(f"{u},2024-01-0{day}\n" for u in ("007", "8") for day in (1, 2, 3))
    events = write(tmp_path / "events.csv", "T;U;why\n2024-01-02 12:00;007;belt\n2024-01-09;007;\n")
    done = ingest(tmp_path, content, life={"events": events}, **KEYS)
    assert done.column("y") == [1.5, 0.5, 6, None, None, None]
    assert done.column("__life") == [0, 0, 1, 0, 0, 0]


@pytest.fixture
def with_test(tmp_path):
    def run(test, truth=None):
        files = {"test": write(tmp_path / "test.csv", test)}
        files |= {"truth": write(tmp_path / "truth.txt", truth)} if truth else {}
        life = {"all_failed": True, "cap": 50}
        return ingest(tmp_path, "u,t\ne1,1\ne1,2\n", life=life, **KEYS, **files)

    return run


def test_truth_goes_by_line_to_units_in_natural_order(with_test):
    test = "u,t\ne10,1\ne2,1\ne2,2\ne1,1\n"
    for truth in ("70\n5\n30\n", "rul\n70\n5\n30\n", "u,left\ne10,30\ne1,70\ne2,5\n"):
        done = with_test(test, truth)
        assert done.column("u", "test") == ["e1", "e10", "e2", "e2"]
        assert done.column("y", "test") == [50, 30, 6, 5]
        assert done.column("__uncapped", "test") == [70, 30, 6, 5]
    for truth, message in (("1\n2\n", "2 values.* 3 units"), ("1\nNA\n3\n", "row 2")):
        with pytest.raises(DataError, match=message):
            with_test(test, truth)


def test_all_failed_says_nothing_of_test_units(with_test):
    done = with_test("u,t\na,1\na,99\n")
    assert done.column("y", "test") == [None, None]
    assert not done.summary["sources"]["test"]["labelled"]
    assert with_test("u,t,y\na,1,51\na,3,49\n").column("y", "test") == [50, 49]


@pytest.mark.parametrize("row", ["a,soon,1,2", ",31,1,2", "a,31,maybe,2"])
def test_a_failure_that_cannot_be_placed_stops_the_run(tmp_path, row):
    content = "u,t,broke,x\n" + "".join(f"a,{t},{int(t == 9)},1\n" for t in range(30)) + row + "\n"
    with pytest.raises(DataError, match=r"rows.csv, line 32: .*a failure needs its unit and time"):
        ingest(tmp_path, content, life={"failure": "broke"}, **KEYS)


def test_a_day_and_its_time_in_separate_columns_are_one_time(tmp_path):
    rows = "u,t,clock\na,13/03/2024,06.00.00\na,13/03/2024,6:00 PM\na,14/03/2024,00:00\n"
    events = write(tmp_path / "events.csv", "u,t,clock\nA,14/03/2024,06:00\n")
    done = ingest(tmp_path, rows, life={"events": events}, **KEYS)
    assert done.types["t"] == "timestamp"
    assert done.column("y") == [1, 0.5, 0.25]


def test_simulated_files_say_so_and_never_mix_with_real_ones(tmp_path):
    files = {part: f"simulated:turbofan_{part}.txt" for part in ("train", "test", "truth")}
    done = ingest(tmp_path, **files, **TURBOFAN)
    assert "simulated" in done.summary["headline"][0]
    assert [len(set(done.column("id", part))) for part in ("train", "test")] == [60, 40]
    real = write(tmp_path / "real.csv", "id,cycle\n1,1\n1,2\n")
    data = ingest(tmp_path, **files | {"train": real}, **TURBOFAN).run.spec.data
    assert (data.test, data.truth) == (None, None)
    assert (
        ingest(tmp_path, **files | {"train": real, "test": real}, **TURBOFAN).run.spec.data.truth
        is None
    )


def test_cmapss_text_and_parquet_agree(tmp_path, real_data):
    folder = real_data / "cmapss"
    truth = str(folder / "RUL_FD001.txt")
    text, parquet = (
        ingest(
            tmp_path,
            **{part: str(folder / name.format(part)) for part in ("train", "test")},
            truth=truth,
            **TURBOFAN,
        )
        for name in ("{}_FD001.txt", "{}_FD001_preprocessed.parquet")
    )
    for part in ("train", "test"):
        reference = pd.read_parquet(folder / f"{part}_FD001_preprocessed.parquet").sort_values(
            ["id", "cycle"]
        )
        assert text.column("__uncapped", part) == reference["rul"].tolist()
        assert text.column("rul", part) == parquet.column("rul", part)
    last_rows = text.table("test").to_pandas().groupby("id")["__uncapped"].last()
    assert last_rows.tolist() == np.loadtxt(truth).tolist()
