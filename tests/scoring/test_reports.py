"""Reports of the runs that the tests of scoring share, and of scoring with their models."""

import re
from statistics import median

from tests.regression import saved
from tests.report.pages import Report, assert_shows
from tests.scoring.ways import run_tasks


def test_the_page_opens_with_the_verdict_and_needs_no_other_file(run_of, houses):
    report = Report(run_of("houses").report)
    assert report.sentence.startswith("The model predicts price with a test RMSE of")
    assert report.headings == [
        "Registry",
        "Errors and intervals",
        "Features",
        "Leaderboard",
        "Data",
    ]
    assert report.table("Reason") == [["an id", "ref id"]]
    assert not re.search(r'<script|(src|href)="(?!#|data:)', report.html)


def test_a_fleet_is_judged_in_service_and_has_its_life_curves(run_of, pumps):
    report = Report(run_of("pumps").report)
    assert re.search(r"units in service with a held-out RMSE of [\d.]+ days", report.sentence)
    assert "Life curves" in report.headings
    assert "Actual and predicted values of unit P" in report.html


def scored(workspace, model, rows, **values):
    spec = {"kind": "scoring", "name": "reported", "model": model, "only_new": False}
    run = run_tasks(workspace, spec | {"data": {"train": saved(workspace, rows)}} | values, but=())
    return Report(run.report)


def check_scoring(report):
    score, drift = report.result("score"), report.result("drift")
    report.check_figure("Rows scored", score["rows"] - score["unscored"])
    report.check_figure("Without a prediction", score["unscored"])
    report.check_figure("With a warning", score["warnings"])
    report.check_figure("Mean prediction", score["mean"])
    report.check_figure("Mean interval width", score["width"])
    rows = []
    for own in drift["drift"]:
        sides = [drift[side][own["feature"]] for side in ("training", "now")]
        medians = [median(side["quantiles"]) if side["quantiles"] else None for side in sides]
        missing = [side["missing"] for side in sides]
        outcome = "drifted" if own["drifted"] else "steady" if own["distance"] <= 0.2 else ...
        rows.append(
            (own["feature"], outcome, own["change"] or "", own["distance"], *medians, *missing)
        )
    report.check_table("Distance", rows)
    report.check_data()
    report.assert_all_checked()


def test_scorings_verdict_names_the_columns_that_drifted(workspace, houses):
    report = scored(workspace, "houses", houses.assign(rooms=houses.rooms + 3, town="Aix"))

    assert set(report.sentence.rpartition(": ")[2].rstrip(".").split(", ")) == {"rooms", "town"}
    assert_shows(report.sentence, 1, len(houses), 2, 3)
    check_scoring(report)


def test_a_service_list_opens_with_its_most_urgent_unit(workspace, pumps):
    report = scored(workspace, "pumps", pumps.groupby("pump").head(25), latest=True)

    units = report.result("score")["soonest"]
    assert report.sentence.startswith(f"Of 20 units in service, {units[0]['unit']} is the most")
    rows = [
        (own["unit"], own["time"], own["prediction"], [own["lower"], own["upper"]], ...)
        for own in units
    ]
    report.check_table("Why", rows)
    check_scoring(report)
