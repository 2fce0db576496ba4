"""The parts that every report shares."""

import re

import pytest

from emberfit.report import formats, plots


def test_users_text_stays_text_in_a_plot():
    name = "_$\\oops$ <b>日本"
    svg = plots.plot(lambda axes: axes.plot([1, 2], label=plots.shorten(name)), alt=f'"{name}')
    assert "_$\\oops$ &lt;b&gt;日本</text>" in svg
    assert "<b>" not in svg
    assert not re.search(r'href="[^#]', svg)


@pytest.mark.parametrize(
    ("value", "text"),
    [(1234567, "1,234,567"), (1234.56, "1,235"), (0.012345678, "0.01235"), (float("nan"), "–")],
)
def test_numbers(value, text):
    assert formats.number(value) == text


def test_long_names_that_start_alike_stay_apart():
    names = [plots.shorten(f"plant_alarms_of_the_north: surge in {n}d", 24) for n in (7, 30)]
    assert names == ["plant_al…th: surge in 7d", "plant_al…h: surge in 30d"]


def test_a_small_share_does_not_read_as_none():
    assert [formats.percent(share) for share in (0, 1e-6, 0.25)] == ["0.0%", "<0.1%", "25.0%"]
