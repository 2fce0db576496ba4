"""Reports in Chromium, on a phone and on paper."""

import pytest
from tests.regression import NO_FOLDS, linear_rows, run_rows, saved

from emberfit.report import plots

pytestmark = pytest.mark.server

SMALLEST_PLOT_TEXT = """() => Math.min(...[...document.querySelectorAll("svg text")]
  .filter(text => text.getBoundingClientRect().width)
  .map(text => parseFloat(getComputedStyle(text).fontSize)
    * Math.hypot(text.getScreenCTM().a, text.getScreenCTM().b)))"""
TICKS_THAT_TOUCH = """() => [...document.querySelectorAll("[id^=xtick] + [id^=xtick]")]
  .map(tick => [tick.previousElementSibling, tick].map(own => own.querySelector("text")))
  .filter(([left, right]) => left && right
    && left.getBoundingClientRect().right > right.getBoundingClientRect().left).length"""
CELLS_OUT_OF_SIGHT = """() => [...document.querySelectorAll("td")]
  .filter(cell => !cell.checkVisibility() || cell.getBoundingClientRect().right > innerWidth)
  .length"""
PHONE, A4 = 390, 688
"""Widths in pixels; the paper's is between its margins."""


def test_a_phone_can_read_the_plots_and_paper_has_every_cell(browser, cli, workspace):
    rows = linear_rows().rename(columns={"b": "a_name_with_no_place_to_break" * 4})
    rows["y"] = 300_000 + 20_000 * rows.y
    run = run_rows(workspace, rows, "report", split=NO_FOLDS, registry={"enabled": False})
    wide = plots.plot(lambda axes: axes.plot([1, 2]), "A wide plot")
    density = cli("density", saved(workspace, rows), "--column", "a")["report"]
    run.report.write_text(run.report.read_text().replace("</section>", f"{wide}</section>", 1))

    for report in (density, run.report):
        page = browser.new_page(viewport={"width": PHONE, "height": 800})
        page.goto(f"file://{report}")
        assert 9 <= page.evaluate(SMALLEST_PLOT_TEXT) < 14
        assert not page.evaluate(TICKS_THAT_TOUCH)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE
        assert page.evaluate(CELLS_OUT_OF_SIGHT)

        page.set_viewport_size({"width": A4, "height": 1000})
        page.emulate_media(media="print")
        assert not page.evaluate(CELLS_OUT_OF_SIGHT)
