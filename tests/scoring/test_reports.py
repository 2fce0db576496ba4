"""The regression report, on the runs that the tests of scoring share."""

import re

from tests.regression import result_of

from emberfit.report.formats import number


def report_of(run):
    return run.report.read_text(), result_of(run, "evaluate")["metrics"]


def test_the_page_opens_with_the_verdict_and_needs_no_other_file(run_of, houses):
    page, metrics = report_of(run_of("houses"))
    assert f"test RMSE of {number(metrics['test']['rmse'])}" in page.partition("<h2>")[0]
    sections = ["Registry", "Data", "Features", "Leaderboard", "Errors and intervals"]
    assert re.findall("<h2>(.*?)</h2>", page) == sections
    assert "<td>an id</td><td>ref id</td>" in page
    assert not re.search(r'<script|(src|href)="(?!#|data:)', page)


def test_a_fleet_is_judged_in_service_and_has_its_life_curves(run_of, pumps):
    page, metrics = report_of(run_of("pumps"))
    assert f"RMSE of {number(metrics['last_cycle']['rmse'], 3)}," in page.partition("<h2>")[0]
    assert "<h2>Life curves</h2>" in page
    assert "Actual and predicted values of unit P" in page
