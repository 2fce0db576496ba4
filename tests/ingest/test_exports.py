"""Files as instruments, statistics offices and other programs write them."""

import io
from datetime import date

import numpy as np
import pandas as pd
import pytest
from tests.ingest.exports import HOURS, ITEMS, TABLE, X, Y, changed, inserted, text
from tests.ingest.ingesting import ingest, use_small_fragments, write

from emberfit.errors import DataError


@pytest.mark.parametrize("delimiter", "\t,;")
@pytest.mark.parametrize(
    "strays",
    [
        {10: '"Deluxe pump'},
        {10: '"Deluxe pump', 40: 'hose 2"'},
        {0: '"Deluxe pump', 59: 'the best"'},
        {10: '"Deluxe pump', 11: 'hose 2"'},
        {10: '"a', 20: '"b', 30: 'c"', 40: '"', 50: '"', 59: '"d'},
    ],
)
def test_stray_quotes_are_text(read, delimiter, strays):
    table = TABLE | {"item": changed(ITEMS, strays)}
    assert read(text(table, delimiter)) == table
    reordered = dict(reversed(table.items()))
    assert read(text(reordered, delimiter)) == reordered


def test_stray_quotes_beside_real_ones(read):
    cells = {3: '"a, b"', 5: '"two\n# lines, 1,2"', 10: '"Deluxe', 40: 'hose 2"'}
    items = changed(ITEMS, cells | {3: "a, b", 5: "two\n# lines, 1,2"})
    assert read(text(TABLE | {"item": changed(ITEMS, cells)})) == TABLE | {"item": items}


@pytest.mark.parametrize("note", ["a\nb", "Hello, John\nbye, now", "a\n\n#1\n", 'a,b,c\n"d",e,f'])
@pytest.mark.parametrize("order", [["item", "y"], ["x", "item"], ["x", "item", "y"]])
def test_a_quoted_cell_may_span_lines(read, note, order):
    frame = pd.DataFrame(TABLE | {"item": changed(ITEMS, {0: note, 30: note})})[order]
    expected = frame.assign(item=frame["item"].str.strip()).to_dict("list")
    assert read(frame.to_csv(index=False)) == expected


@pytest.mark.parametrize(
    "table",
    [
        {"name": ITEMS, "address": changed(ITEMS, {3: "12 Main St\nTown, ST"})},
        {"review": changed(ITEMS, {3: "Good\nreally"})},
        {"y": Y, "review": changed(ITEMS, {3: "Good\n5, at least\nthanks"})},
    ],
)
def test_a_short_cell_whose_lines_look_like_rows_by_chance(read, table):
    assert read(pd.DataFrame(table).to_csv(index=False)) == table


@pytest.mark.parametrize("cell", ["1;2;3;4;5", "1.5 2.5 3.5 4.5", "10.0.0.1", "Store 12"])
@pytest.mark.parametrize("delimiter", ",\t")
def test_other_separators_inside_cells(read, cell, delimiter):
    table = {"some name": [cell] * 60, "y": Y}
    assert read(text(table, delimiter)) == table


def test_stray_quotes_and_comments_far_into_a_file_of_many_fragments(tmp_path, monkeypatch):
    use_small_fragments(monkeypatch, 4000)
    items = changed(ITEMS * 20, {700: '"Deluxe pump', 1100: 'hose 2"'})
    table = {"item": items, "x": X * 20, "y": Y * 20}
    done = ingest(tmp_path, inserted(text(table), 900, '# a "note, of, sorts\n'))
    assert done.table().to_pydict() == table


@pytest.mark.parametrize(
    "spelling",
    [
        "%m/%d/%Y %I:%M:%S %p",
        "%Y%m%dT%H%M%S",
        "%Y%m%dT%H%MZ",
        "%Y%m%d:%H%M",
        "%Y%m%d %H%M",
        "%d %b %Y %H:%M",
        "%d/%b/%Y:%H:%M:%S +0000",
        "%a %d %B %Y %I:%M %p",
    ],
)
@pytest.mark.parametrize("names", [["Date Time"], ["pickup", "dropoff"]])
@pytest.mark.parametrize("delimiter", ",\t")
def test_times_with_spaces_or_no_marks(read, spelling, names, delimiter):
    written = {name: [hour.strftime(spelling) for hour in HOURS] for name in names}
    found = read(text(written | {"Water Level": X}, delimiter))
    assert found == dict.fromkeys(names, HOURS) | {"Water Level": X}


@pytest.mark.parametrize("spelling", ["%b-%y", "%B-%y", "%m/%Y", "%YM%m"])
def test_months(read, spelling):
    months = [date(2015 + i // 12, i % 12 + 1, 1) for i in range(60)]
    written = [month.strftime(spelling) for month in months]
    assert read(text({"month": written, "x": X})) == {"month": months, "x": X}


@pytest.mark.parametrize("word", ["Junction-{:02}", "Jan-{:02}"])
def test_what_only_looks_like_a_month_is_text(read, word):
    table = {"name": [word.format(i % 31 + 1) for i in range(60)], "x": X}
    assert read(text(table)) == table


@pytest.mark.parametrize("values", [np.c_[X, Y, X], np.c_[X], np.c_[X, Y].astype(int)])
def test_an_array_saved_by_pandas(read, values):
    columns = {str(i): column for i, column in enumerate(values.T.tolist())}
    assert read(pd.DataFrame(values).to_csv()) == {"c0": list(range(60))} | columns


@pytest.mark.parametrize("delimiter", " ,\t")
@pytest.mark.parametrize("above", ["", "made by hand\n", "Run 7, of 9\n\n"])
def test_an_array_saved_by_numpy(read, delimiter, above):
    content = io.StringIO()
    np.savetxt(content, np.c_[X, X, Y], delimiter=delimiter, header=above + delimiter.join("xzy"))
    assert read(content.getvalue()) == {"x": X, "z": X, "y": Y}


@pytest.mark.parametrize(("delimiter", "q"), [(" ", '"'), (",", '"'), ("\t", ""), (" ", "")])
@pytest.mark.parametrize("names", [list(range(1, 61)), [f"g{i}" for i in range(60)]])
def test_row_names_from_r(read, delimiter, q, names):
    rows = text({"": [f"{q}{name}{q}" for name in names], "x": X, "y": Y}, delimiter, header=False)
    assert read(f"{q}x{q}{delimiter}{q}y{q}\n{rows}") == {"c0": names, "x": X, "y": Y}


@pytest.mark.parametrize(
    ("heading", "delimiter"),
    [
        ("item,x,y\n,m/s,degC\n", ","),
        ("item;x;y\n-;[kg];1\n", ";"),
        ("item,x,y\nname,furlongs,stones\n,Avg,Smp\n", ","),
        ("Station 4\nitem,x,y\n\n,%,\n", ","),
        ("#item x y\n#name m/s degC\n", " "),
        ("#item x y\n- m/s degC\n", " "),
    ],
)
def test_units_under_the_header(read, heading, delimiter):
    assert read(heading + text(TABLE, delimiter, header=False)) == TABLE


@pytest.mark.parametrize("row", ["seal,oops,oops\n", "seal,N,\n", "seal,oops,5\n"])
def test_a_bad_first_row_is_not_taken_for_units(tmp_path, row):
    done = ingest(tmp_path, inserted(text(TABLE), 1, row))
    assert done.column("line", "rejected") == [2]


def test_a_buoys_file(tmp_path):
    waves = changed([round(x / 10, 2) for x in X], {0: "99.00", 9: "99.00"})
    table = {"YY": [2024] * 60, "MM": ["03"] * 60, "mm": ["00"] * 60, "WDIR": range(70, 130)}
    content = "#YY  MM mm WDIR  WVHT ATMP\n#yr  mo mn degT     m degC\n"
    content += text(table | {"WVHT": waves, "ATMP": X}, "  ", header=False)
    with pytest.raises(DataError, match=r"99 appears 2 times.* --set data.missing.WVHT=99;"):
        ingest(tmp_path, content, target="ATMP")
    done = ingest(tmp_path, content, target="ATMP", missing={"WVHT": 99})
    assert list(done.types) == ["YY", "MM", "mm_2", "WDIR", "WVHT", "ATMP"]
    assert (done.column("ATMP"), done.column("WVHT").count(None)) == (X, 2)
    with pytest.raises(DataError, match="'mm_2'"):
        ingest(tmp_path, content, target="mm")


@pytest.mark.parametrize("others", [range(18, 76), Y[:58], [9, 19] * 29, [0] * 58])
def test_an_ordinary_99_is_a_value(tmp_path, others):
    assert ingest(tmp_path, text({"x": [*others, 99, 99], "y": Y})).column("x")[-1] == 99


def test_flags_after_numbers(read):
    flagged = [f"{x} {flag}" for x, flag in zip(X, ["p", "", "be"] * 20, strict=True)]
    gaps = [": ", ": c"] * 20 + Y[40:]
    keys = [f"A,PC,R{i}" for i in range(60)]
    content = text({"freq,unit,geo\\TIME": keys, "2021 ": flagged, "2020 ": gaps}, "\t")
    assert read(content) == {"freq,unit,geo\\TIME": keys, "2021": X, "2020": [None] * 40 + Y[40:]}


COMMENTS = [
    "# a note\n",
    "#note\n#\n#####\n",
    "# made by hand, in 2024, with care\n#site,Oslo\n# x; y; z\n",
    '# a "stray quote, 5\n# note,,\n',
    "".join(f"# line {i}: a, b, {i}\n" for i in range(20_000)),
]


@pytest.mark.parametrize("comments", COMMENTS, ids=lambda comments: comments[:12])
@pytest.mark.parametrize("line", [0, 1, 30, 61])
@pytest.mark.parametrize("delimiter", ", ")
def test_comments_anywhere(read, comments, line, delimiter):
    assert read(inserted(text(TABLE, delimiter), line, comments)) == TABLE


@pytest.mark.parametrize("header", ["#", "#id", "# of items", "id"])
@pytest.mark.parametrize(
    "cells",
    [list(range(60)), [f"#{i}" for i in range(60)], ["#ff0000", "red", "#7 Main St"] * 20],
)
def test_a_hash_may_start_a_header_or_a_row(read, header, cells):
    table = {header: cells, "name": ITEMS, "y": Y}
    assert read("# A note\n" + text(table)) == table


def test_a_hashed_cell_among_numbers_is_no_comment(tmp_path):
    done = ingest(tmp_path, text({"x": changed(X, {5: "#N/A", 6: "#12", 7: "#DIV/0!"}), "y": Y}))
    assert (done.column("line", "rejected"), done.column("x")[5]) == ([8, 9], None)


@pytest.mark.parametrize(
    "content",
    [
        text(TABLE) + f",{sum(X):.2f},{sum(Y):.2f}\n",
        text(TABLE) + f"\n,,{sum(Y):.0f}\n\n",
        text(TABLE) + f",{np.mean(X):.2f},{sum(Y):.2f}",
        (text(TABLE, ";") + f";{sum(X):.2f};{sum(Y):.2f}\n").replace(".", ","),
        text({"x": X, "y": Y}) + f"{sum(X)},{sum(Y)}\n",
    ],
    ids=["sums", "one sum", "a mean", "decimal commas", "no label column"],
)
def test_totals_with_no_label_are_set_aside(tmp_path, content):
    done = ingest(tmp_path, content)
    assert (done.column("y"), done.column("reason", "rejected")) == (Y, ["a row of totals"])


@pytest.mark.parametrize("last", [",20,50", ",5000,9000", f",20000,{sum(Y)}", f"a,1,{sum(Y)}"])
def test_a_real_last_row_stays(read, last):
    assert len(read(f"{text(TABLE)}{last}\n")["y"]) == 61


def test_totals_of_many_fragments(tmp_path, monkeypatch):
    use_small_fragments(monkeypatch, 4000)
    content = text({name: cells * 20 for name, cells in TABLE.items()})
    assert ingest(tmp_path, content + f",{20 * sum(X)},{20 * sum(Y)}\n").column("y") == Y * 20


def test_files_may_add_and_drop_columns(tmp_path):
    write(tmp_path / "in/1.csv", "day,unit,old,y\n1,a,7,1\n")
    write(tmp_path / "in/2.csv", "day,unit,old,y,new\n2,a,8,2,0.5\n")
    write(tmp_path / "in/3.csv", "day,unit,y,NEW\n3,a,3,1.5\n")
    done = ingest(tmp_path, train=str(tmp_path / "in"), types={"new": "number"})
    assert (done.column("old"), done.column("new")) == ([7, 8, None], [None, 0.5, 1.5])
    assert "lacks them: new, old" in done.summary["sources"]["train"]["reading"]


@pytest.mark.parametrize(
    "contents",
    [
        ("day,unit,error,y\n1,2,3,4\n", "day,unit,volts,y\n1,2,3,5\n"),
        ("a,b,c,y\n1,2,3,4\n", "a,b,c\n1,2,3\n"),
        ("1,2,3,4\n", "1,2,3,4,5\n"),
    ],
)
def test_unrelated_tables_are_refused(tmp_path, contents):
    for number, content in enumerate(contents):
        write(tmp_path / f"in/{number}.csv", content)
    with pytest.raises(DataError, match="different columns"):
        ingest(tmp_path, train=str(tmp_path / "in"))
