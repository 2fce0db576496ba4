"""The outcome of a data check, and the checks that ingest's profile answers with no scan."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from emberfit.dataset.columns import Profile, moment_of
from emberfit.spec.data import ColumnType
from emberfit.spec.pipeline import Checks
from emberfit.storage.result import StageResult

_MOSTLY_EMPTY = 0.5


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    column: str | None = None
    detail: str = ""
    """What was found."""
    advice: str = ""
    """The way out, if the check failed."""
    warning: bool = False
    """Whether the run goes on although the check failed."""
    count: int | None = None
    """How many rows broke it."""
    examples: list[dict[str, Any]] = field(default_factory=list)

    @property
    def stops_run(self) -> bool:
        return not (self.passed or self.warning)

    def __str__(self) -> str:
        """A name states what should hold, so alone it would read as if it did."""
        outcome = ("Met" if self.passed else "Not met") + f" by {self.column}" * bool(self.column)
        return " ".join(filter(None, (f"{outcome}: {self.name}.", self.detail, self.advice)))


class ValidateResult(StageResult):
    stage = "validate"

    checks: list[Check]


def enough_rows(settings: Checks, rows: int, usual: int | None) -> Iterator[tuple[Check, int]]:
    """Each check on the table's size, with the fewest rows that pass it."""
    fewest, share, found = settings.min_rows, settings.min_share, f"Found {rows:,}."
    name = "There are rows" if fewest == 1 else f"There are at least {fewest:,} rows"
    advice = "Check the source, the data window and validate.min_rows."
    yield Check(name, rows >= fewest, detail=found, advice=advice), fewest
    if usual is not None and share:
        fewest = round(share * usual)
        name = f"There are at least {100 * share:g}% of the usual {usual:,} rows"
        advice = "If the input has really shrunk, lower validate.min_share."
        yield Check(name, rows >= fewest, detail=found, advice=advice), fewest


def filled(profiles: Sequence[Profile], rows: int, max_missing: float | None) -> list[Check]:
    """One check for each column with too many empty cells, or one for all if there is none."""
    limit = _MOSTLY_EMPTY if max_missing is None else max_missing
    name = f"At most {100 * limit:g}% of a column's cells are empty"
    failures = [
        Check(
            name,
            passed=False,
            column=profile.name,
            detail=f"{profile.nulls:,} of {rows:,} are empty.",
            advice="Mend the source, or change validate.max_missing.",
            warning=max_missing is None,
            count=profile.nulls,
        )
        for profile in profiles
        if profile.nulls > limit * rows
    ]
    return failures or [Check(name, passed=True, detail=f"Columns checked: {len(profiles):,}.")]


def same_columns(now: Mapping[str, Profile], before: Mapping[str, Profile]) -> Check:
    """A warning, since a source may well change; but its owner should hear of it."""
    changes = [f"{name} is gone" for name in before if name not in now]
    for name, profile in now.items():
        if name not in before:
            changes.append(f"{name} is new")
        elif not alike(profile.type, before[name].type):
            changes.append(f"{name} was {before[name].type} and is {profile.type}")
    detail = "; ".join(changes[:10]) + "; …" * (len(changes) > 10)
    name = "The columns and their types are those of the preceding run"
    return Check(name, passed=not changes, detail=detail and f"{detail}.", warning=True)


def alike(first: ColumnType, second: ColumnType) -> bool:
    """Whether the same source could give either type, depending on its values."""
    return first == second or {first, second} in ({"integer", "number"}, {"date", "timestamp"})


def fresh(time: Profile, now: datetime, max_age_days: float) -> Check:
    """Whether the newest row is recent. A date counts until the end of its day."""
    assert time.max is not None
    newest = moment_of(time.max).replace(tzinfo=UTC)
    age = (now - newest) / timedelta(days=1) - (time.type == "date")
    shown = f"{newest:%Y-%m-%d}" if time.type == "date" else f"{newest:%Y-%m-%d %H:%M} UTC"
    return Check(
        f"The newest row is at most {max_age_days:.3g} days old",
        passed=age <= max_age_days,
        column=time.name,
        detail=f"It is from {shown}, {max(age, 0):,.1f} days before {now:%Y-%m-%d %H:%M %Z}.",
        advice="The input is stale: mend its feed, or raise validate.max_age_days.",
    )
