import pytest

from emberfit.registry.gate import Comparison, Errors, VersionTags, judge
from emberfit.spec.pipeline import Trigger
from emberfit.spec.registry import Registry

REAL, SIMULATED = VersionTags("y", False), VersionTags("y", True)
METRICS = {
    "test": {"rmse": 2.0, "r2": 0.8},
    "last_cycle": {"coverage": 0.85},
}
CLEAR_WIN, NARROW_WIN = Errors(100, 2.0, 5.0, 0.05), Errors(100, 2.0, 2.05, 0.05)


def objections(
    candidate=REAL, champion=REAL, baseline=CLEAR_WIN, comparison=None, trigger=None, **settings
):
    comparison = comparison or Comparison("same", Errors(100, 2.0, 2.1))
    trigger = Trigger(**trigger or {})
    registry = Registry(**settings)
    rules = judge(candidate, METRICS, baseline, registry, trigger, champion, lambda: comparison)
    return " ".join(rule.detail for rule in rules if not rule.passed)


@pytest.mark.parametrize(
    "case",
    [
        {},
        {"baseline": NARROW_WIN},
        {"comparison": Comparison("newer")},
        {"comparison": Comparison("newer", Errors(100, 2.05, 2.0, 0.05))},
        {"at_most": {"rmse": 2}, "at_least": {"r2": 0.8, "last_cycle.coverage": 0.84}},
        {"champion": None, "trigger": {"backfill": True, "overridden": ["data.train"]}},
        {"champion": VersionTags("z", True), "trigger": {"overridden": ["data.train"]}},
        {"candidate": SIMULATED, "champion": SIMULATED},
    ],
)
def test_promoted(case):
    assert objections(**case) == ""


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ({"champion": None, "baseline": Errors(100, 2.0, 2.0)}, "baseline's 2"),
        ({"champion": None, "baseline": NARROW_WIN}, "not clearly better"),
        ({"champion": SIMULATED, "baseline": NARROW_WIN}, "not clearly better"),
        ({"baseline": Errors(100, float("nan"), 2.0)}, "does not beat the baseline"),
        ({"champion": None, "at_most": {"rmse": 1.9}}, "at most 1.9"),
        ({"at_least": {"last_cycle.coverage": 0.9}}, "coverage is 0.85"),
        ({"at_most": {"last_cycle.width": 30}}, "undefined"),
        ({"comparison": Comparison("same", Errors(100, 2.0, 2.0))}, "does not beat the 2 of"),
        ({"comparison": Comparison("same", Errors(100, float("nan"), 2.0))}, "does not beat"),
        ({"min_gain": 0.1}, "by 10%"),
        ({"comparison": Comparison("same", Errors(29, 1.0, 9.0))}, "not 29"),
        ({"comparison": Comparison("same")}, "no newer data"),
        ({"comparison": Comparison("older", Errors(100, 1.0, 9.0))}, "ends before"),
        ({"comparison": Comparison("newer", Errors(100, 2.2, 2.0, 0.05))}, "clearly worse"),
        ({"comparison": Comparison("newer", None, Errors(100, 2.2, 2.0, 0.05))}, "clearly worse"),
        ({"comparison": Comparison(obstacle="It is gone.")}, "It is gone."),
        ({"trigger": {"backfill": True}}, "backfill"),
        ({"trigger": {"overridden": ["seed"]}}, "overrides seed"),
        ({"candidate": VersionTags("z", False)}, "another target needs another name"),
        ({"candidate": SIMULATED}, "simulated data"),
    ],
)
def test_not_promoted(case, reason):
    assert reason in objections(**case)
