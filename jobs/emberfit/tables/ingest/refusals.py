"""Input that ingest will not pass on, each with the setting that resolves it."""

from collections.abc import Iterator

from emberfit.errors import DataError, did_you_mean
from emberfit.tables.cells.column import Form, Tally
from emberfit.tables.cells.decide import Decision
from emberfit.tables.columns import Profile, folded
from emberfit.tables.ingest.profile import Statistics
from emberfit.tables.ingest.rules import Rules
from emberfit.tables.ingest.scan import Findings
from emberfit.tables.ingest.sources import Source
from emberfit.tables.ingest.window import Span


def check_has_rows(source: Source, found: Findings, span: Span | None) -> None:
    """An empty window is for validation to judge."""
    if not found.read and not (span and found.tallies):
        raise DataError(f"{source.location} has a header but no rows.")


def check_named_columns(rules: Rules, part: str, location: str, columns: list[str]) -> None:
    data, present = rules.data, set(map(folded, columns))
    for name, why in _wanted(rules, part):
        if folded(name) not in present:
            is_label = data.life and name == data.target
            how = " To derive it, set data.life.all_failed, failure or events." if is_label else ""
            raise DataError(
                f"{location} has no column {name!r}{why}. {did_you_mean(name, columns)}{how}"
            )


def _wanted(rules: Rules, part: str) -> Iterator[tuple[str, str]]:
    data, life = rules.data, rules.data.life
    optional = set() if part == "train" else {data.window_column} - {data.time}
    if part != "train" or not data.target:
        optional.add(rules.failure)
    if life and (part != "train" or life.all_failed or life.failure or life.events):
        optional.add(data.target)
    keys = {data.target: "target", data.unit: "unit", data.time: "time"}
    for name in rules.named:
        if name not in optional:
            yield name, f" (the {keys[name]})" if name in keys else ""
    if part == "train" and not rules.keeps_every_row:
        for key in ("types", "missing", "not_missing"):
            if isinstance(by_column := getattr(data, key), dict):
                yield from ((name, f" (named in data.{key})") for name in by_column)


def check_doubts(rules: Rules, location: str, decision: Decision) -> None:
    for name, doubt in decision.doubts.items():
        if rules.guards(name):
            raise DataError(f"{location}: {doubt}")


def check_same_meaning(rules: Rules, findings: dict[str, Findings], forms: dict[str, Form]) -> None:
    """Words in the test file must not turn the training file's numbers into categories."""
    for name, tally in findings["test"].tallies.items() if "test" in findings else ():
        train = findings["train"].tallies.get(name, Tally()).counts
        were_numbers = 0 < train["cells"] == train["number"] and not train["padded"]
        is_open = rules.guards(name) and name != rules.data.unit and not rules.role(name).declared
        if forms[name].type == "text" and were_numbers and tally.words and is_open:
            raise DataError(
                f"{rules.data.test}: column {name!r} holds text such as {tally.words[0][:40]!r}, "
                f"but numbers in {rules.data.train}. If it is a category, set "
                f"data.types.{name}=text."
            )


def check_types(rules: Rules, location: str, forms: dict[str, Form], found: Findings) -> None:
    data = rules.data
    wanted = {
        data.target: ("the target", "numbers", ("integer", "number")),
        data.time: ("the time", "numbers or dates", ("integer", "number", "date", "timestamp")),
        data.window_column: ("the window's column", "dates", ("date", "timestamp")),
    }
    for name, (role, values, kinds) in wanted.items():
        if name and name in found.tallies and forms[name].type not in kinds:
            raise DataError(
                f"{location}: {role} {name!r} must hold {values}, but its type is "
                f"{forms[name].type}{_such_as(found.tallies[name])}"
            )


def _such_as(tally: Tally) -> str:
    if not tally.words:
        return ". Choose another column."
    words = ", ".join(repr(word[:40]) for word in tally.words[:3])
    return f", with cells such as {words}. Choose another column, or list those in data.missing."


def too_many_rejected(rules: Rules, location: str, found: Findings) -> str | None:
    limit = rules.data.max_rejected
    if found.rejected <= limit * found.read:
        return None
    worst = max(found.faults, key=found.faults.__getitem__, default=None)
    fix = "Check data.delimiter and data.quote" if found.faults else "Fill in the missing cells"
    if worst:
        fix = f"List words for a missing value in data.missing, or set data.types.{worst}=text"
    examples = "".join(f"\n  {describe_reject(row)}" for _, row in found.examples[:3])
    return (
        f"{location}: {found.rejected:,} of {found.read:,} rows do not parse, more than "
        f"data.max_rejected ({limit:g}) allows. {fix}.{examples}"
    )


def describe_reject(row: dict[str, object]) -> str:
    return f"{str(row['file']).rpartition('/')[2]}, line {row['line']}: {row['reason']}"


def undeclared_codes(rules: Rules, location: str, columns: dict[str, Statistics]) -> list[str]:
    """A sentence for each number that seems to stand for a missing value."""
    places: dict[float, dict[str, int]] = {}
    for name, statistics in columns.items():
        if rules.guards(name) and name not in rules.keys:
            for code, count in statistics.suspect_codes().items():
                if not {_written(code), str(code)} & set(rules.not_missing(name)):
                    places.setdefault(code, {})[name] = count
    return [
        f"{location}: {_written(code)} appears {sum(counts.values()):,} times, far from the other "
        f"values of {', '.join(list(counts)[:5])}{' and more' * (len(counts) > 5)}. If it marks a "
        f"missing value, add it to data.missing (--set data.missing={_written(code)}); if it is a "
        "real value, to data.not_missing."
        for code, counts in places.items()
    ]


def _written(code: float) -> str:
    return str(code).removesuffix(".0")


def check_target(rules: Rules, location: str, target: Profile, rows: int) -> None:
    life = rules.data.life
    if life and rows and (target.min is None or target.min == life.cap):
        raise DataError(
            f"{location}: no row is near a known failure, so there is no remaining life to learn. "
            "Check data.life."
        )
    if rows and target.min is None:
        raise DataError(f"{location}: the target {target.name!r} is missing in every row.")
    if rows and target.min == target.max:
        raise DataError(
            f"{location}: the target {target.name!r} is constant: it is {target.min:g} in all "
            f"{rows - target.nulls:,} row(s), so there is nothing to learn."
        )
