"""Reading a report as a person does: its sentence, its key figures and its tables."""

import json
import re
from decimal import Decimal
from html import unescape
from pathlib import Path

NUMBER = re.compile(r"(?<![\w.])([<+-]?)(\d[\d,]*(?:\.\d+)?(?:e[+-]\d+)?)(%?)")


def text_of(markup):
    return " ".join(unescape(re.sub("<.*?>", " ", markup, flags=re.S)).split())


def assert_shows(text, *values):
    """The text's numbers are these, each to the digits that it has. None is not shown."""
    found, values = NUMBER.findall(text), [value for value in values if value is not None]
    assert len(found) == len(values), (text, values)
    for (sign, digits, percent), value in zip(found, values, strict=True):
        shown, value = Decimal(digits.replace(",", "")), value * (100 if percent else 1)
        if sign == "<":
            assert 0 < value < shown, (text, values)
        else:
            rounding = 0.5001 * 10.0 ** shown.as_tuple().exponent
            assert abs(float(sign + str(shown)) - value) <= rounding, (text, values)


class Report:
    """Each figure and table is checked once, and `assert_all_checked` says that none was missed."""

    def __init__(self, path):
        self.folder, self.html = Path(path).parent, Path(path).read_text()
        self.text = text_of(re.sub(r"<(svg|style).*?</\1>", "", self.html, flags=re.S))
        self.sentence = text_of(_inside(self.html, 'p class="sentence"', "p")[0])
        self.headings = list(map(text_of, _inside(self.html, "h2")))
        self._figures = [
            (text_of(label), text_of(rest))
            for label, rest in re.findall("<dt>(.*?)</dt>(.*?)</div>", self.html, re.S)
        ]
        self._tables = {}
        for table in _inside(self.html, "table"):
            head, *rows = (_cells(row) for row in _inside(table, "tr[^>]*", "tr"))
            self._tables.setdefault(tuple(head), []).extend(rows)

    def result(self, task):
        return json.loads((self.folder / task / "manifest.json").read_text())["summary"]

    def check_figure(self, label, *values):
        """A key figure, with the numbers in its note. Returns its text."""
        (text,) = {text for own, text in self._figures if own == label}  # one name, one value
        self._figures = [figure for figure in self._figures if figure[0] != label]
        assert_shows(text, *values)
        return text

    def table(self, header):
        """The rows, folded or not, of the tables that have this column."""
        (head,) = (head for head in self._tables if header in head)
        return self._tables.pop(head)

    def check_table(self, header, expected):
        """Text is compared as it is. A cell may have a number or a list, or be left: `...`."""
        for row, values in zip(self.table(header), expected, strict=True):
            for cell, value in zip(row, values, strict=True):
                if isinstance(value, str):
                    assert cell == value
                elif value is not ...:
                    assert_shows(cell, *value if isinstance(value, list) else [value])

    def check_data(self):
        sources = self.result("ingest")["sources"].values()
        read, kept, unlabelled, rejected = (
            sum(source["rows"][count] for source in sources)
            for count in ("read", "kept", "unlabelled", "rejected")
        )
        self.check_figure("Rows read", read)
        self.check_figure("Kept", kept, unlabelled or None)
        self.check_figure("Set aside", rejected)
        if (self.folder / "validate").exists():
            checks = sorted(self.result("validate")["checks"], key=lambda own: own["passed"])
            rows = [(..., own["name"], own["column"] or "", own["detail"]) for own in checks]
            self.check_table("What should hold", rows)

    def assert_all_checked(self):
        assert not self._figures
        assert not self._tables


def _inside(markup, opening, closing=None):
    return re.findall(f"<{opening}>(.*?)</{closing or opening}>", markup, re.S)


def _cells(row):
    return list(map(text_of, _inside(row, "t[hd](?: [^>]*)?", "t[hd]")))
