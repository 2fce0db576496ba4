"""Input that ingest will not pass on, each with the setting that resolves it."""

import re
from collections.abc import Collection, Iterator

from emberfit.dataset.columns import Profile, folded
from emberfit.errors import DataError, did_you_mean
from emberfit.ingest.cells.column import ColumnFormat, Tally
from emberfit.ingest.cells.decide import Decision
from emberfit.ingest.profile import EVERYDAY_CODES, Statistics
from emberfit.ingest.rules import Rules, codes_of
from emberfit.ingest.scan import ScanResult
from emberfit.spec.load import as_option


def check_columns(rules: Rules, origin: str, location: str, columns: Collection[str]) -> None:
    """The source has every column that the spec names."""
    data, present = rules.data, set(map(folded, columns))
    needed_to_scan = filter(None, (*rules.keys, rules.failure, data.window_column))
    present |= rules.attributes - set(map(folded, needed_to_scan))
    for name, why in _wanted(rules, origin):
        if folded(name) not in present:
            is_label = data.life and name == data.target
            how = " To derive it, set data.life.all_failed, failure or events." if is_label else ""
            raise DataError(
                f"{location} has no column {name!r}{why}. {did_you_mean(name, columns)}{how}"
            )


def _wanted(rules: Rules, origin: str) -> Iterator[tuple[str, str]]:
    data = rules.data
    optional = set() if origin == "train" else {data.window_column} - {data.time}
    if origin != "train" or not data.target:
        optional.add(rules.failure)
    if data.life and (origin != "train" or rules.derives_target):
        optional.add(data.target)
    keys = {data.target: "target", data.unit: "unit", data.time: "time"}
    for name in rules.named:
        if name not in optional:
            yield name, f" (the {keys[name]})" if name in keys else ""
    if origin == "train" and not rules.keeps_every_row:
        for key in ("types", "missing", "not_missing"):
            if isinstance(by_column := getattr(data, key), dict):
                yield from ((name, f" (named in data.{key})") for name in by_column)


def check_doubts(rules: Rules, location: str, decision: Decision) -> None:
    for name, doubt in decision.doubts.items():
        if rules.guards(name):
            raise DataError(f"{location}: {doubt}")


def check_same_meaning(
    rules: Rules, scanned: dict[str, ScanResult], formats: dict[str, ColumnFormat]
) -> None:
    """Words in the test file must not turn the training file's numbers into categories."""
    for name, tally in scanned["test"].tallies.items() if "test" in scanned else ():
        train = scanned["train"].tallies.get(name, Tally()).counts
        were_numbers = 0 < train["cells"] == train["number"] and not train["padded"]
        if formats[name].type == "text" and were_numbers and tally.words and _is_open(rules, name):
            raise DataError(
                f"{rules.data.test}: column {name!r} holds text such as {tally.words[0][:40]!r}, "
                f"but numbers in {rules.data.train}. If it is a category, use "
                f"{as_option(f'data.types.{name}', 'text')}."
            )


def check_types(
    rules: Rules, location: str, formats: dict[str, ColumnFormat], found: ScanResult
) -> None:
    data = rules.data
    _check_bounds(rules, location, found.tallies)
    quantities, target = ("integer", "number"), found.tallies.get(data.target or "", Tally())
    classes = () if data.life or target.counts["number"] else ("boolean", "text")
    wanted = {
        data.target: ("the target", "numbers or two classes", (*quantities, *classes)),
        data.weight: ("the weight", "numbers", quantities),
        data.exposure: ("the exposure", "numbers", quantities),
        data.time: ("the time", "numbers or dates", ("integer", "number", "date", "timestamp")),
        data.window_column: ("the window's column", "dates", ("date", "timestamp")),
    }
    for name, (role, values, kinds) in wanted.items():
        if name and name in found.tallies and formats[name].type not in kinds:
            raise DataError(
                f"{location}: {role} {name!r} must hold {values}, but its type is "
                f"{formats[name].type}{_such_as(rules, name, found.tallies)}"
            )


def _check_bounds(rules: Rules, location: str, tallies: dict[str, Tally]) -> None:
    """<2 among numbers is neither a category nor a bad row, and only the user knows its worth."""
    for name, tally in tallies.items() if not rules.keeps_every_row else ():
        bounds, numbers = tally.counts["bound"], tally.counts["number"]
        are_many = bounds + numbers > tally.counts["cells"] / 4
        if bounds and numbers and are_many and _is_open(rules, name):
            example, key = tally.examples["bound"], f"data.types.{name}"
            fixes = [f"as missing, use {_adding(rules, 'missing', [example], [name], tallies)}"]
            if re.search(r"\d", example):
                fixes.insert(0, f"as their limits, use {as_option(key, 'number')}")
            if not rules.role(name).measure:
                fixes.append(f"as categories, use {as_option(key, 'text')}")
            raise DataError(
                f"{location}: column {name!r} has {bounds:,} bound(s) such as {example!r} among "
                f"its numbers. To read them {'; '.join(fixes)}."
            )


def _is_open(rules: Rules, name: str) -> bool:
    """Whether the column is in use, and its cells decide its type."""
    return rules.guards(name) and name != rules.data.unit and not rules.role(name).declared


def _adding(
    rules: Rules, key: str, codes: list[str], names: Collection[str], columns: Collection[str]
) -> str:
    """The option that adds codes for the named columns. It keeps what the setting already has."""
    present = getattr(rules.data, key)
    if isinstance(present, list) and set(columns) - set(rules.keys) == set(names):
        values = [*present, *codes]
        return as_option(f"data.{key}", values if present or codes[1:] else codes[0])
    by_column = {name: [*codes_of(present, name), *codes] for name in names}
    if (isinstance(present, dict) or not present) and "=" not in "".join(names):
        return " ".join(
            as_option(f"data.{key}.{name}", values if values[1:] else values[0])
            for name, values in by_column.items()
        )
    if isinstance(present, list):
        present = {name: present for name in columns if present and name not in rules.keys}
    return as_option(f"data.{key}", present | by_column)


def _such_as(rules: Rules, name: str, tallies: dict[str, Tally]) -> str:
    tally = tallies[name]
    if not tally.words:
        return ". Choose another column."
    words = ", ".join(repr(word[:40]) for word in tally.words[:3])
    advice = _adding(rules, "missing", tally.words[:3], [name], tallies)
    return f", with cells such as {words}. If they mean missing, use {advice}."


def too_many_rejected(rules: Rules, location: str, found: ScanResult) -> str | None:
    limit = rules.data.max_rejected
    if found.rejected <= limit * found.read:
        return None
    fix = "Check data.delimiter and data.quote" if found.faults else "Fill in the missing cells"
    if worst := max(found.faults, key=found.faults.__getitem__, default=None):
        fixes = []
        if words := found.tallies[worst].words[:3]:
            missing = _adding(rules, "missing", words, [worst], found.tallies)
            fixes.append(f"if those cells mean missing, use {missing}")
        if not rules.role(worst).measure:
            text = as_option(f"data.types.{worst}", "text")
            fixes.append(f"if the column is a category, use {text}")
        fix = f"Correct {worst!r}" + "".join(f"; or {each}" for each in fixes)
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
                if not (rules.is_real(name, code) or rules.was_trained_on(name, code)):
                    places.setdefault(code, {})[name] = count
    return [
        f"{location}: {_written(code)} appears {sum(counts.values()):,} times, far from the other "
        f"values of {', '.join(list(counts)[:5])}{' and more' * (len(counts) > 5)}. "
        + _code_advice(rules, code, list(counts), columns)
        for code, counts in places.items()
    ]


def _code_advice(
    rules: Rules, code: float, names: list[str], columns: dict[str, Statistics]
) -> str:
    """A code is declared for all columns unless it could be a real value in one of them."""
    others = {name: each for name, each in columns.items() if name not in rules.keys}
    may_be_real = code in EVERYDAY_CODES or any(s.low <= code <= s.high for s in others.values())
    missing, real = (
        _adding(rules, key, [_written(code)], names, columns)
        if may_be_real or isinstance(getattr(rules.data, key), dict)
        else _adding(rules, key, [_written(code)], others, others)
        for key in ("missing", "not_missing")
    )
    return f"If it marks a missing value, use {missing}; if it is a real value, {real}."


def far_outliers(
    rules: Rules, location: str, profile: Profile, columns: dict[str, Statistics]
) -> str | None:
    """A sentence on the column's far outliers, with the settings that say what they are."""
    name, found = profile.name, columns.get(profile.name, Statistics())
    if not (count := found.count_from(profile.limit)):
        return None
    values = [_written(end) for end in found.ends if abs(end) >= profile.limit]
    missing, real = (_adding(rules, k, values, [name], columns) for k in ("missing", "not_missing"))
    opening = (
        f"{name!r} has {count:,} value(s), such as {values[0]}, over a million times the size of "
        "its others"
    )
    if name == rules.data.target:
        return (
            f"{location}: the target {opening}. If they mark a missing value, use {missing}; "
            f"if they are real, {real}."
        )
    return f"{location}: column {opening}. They count as missing; if they are real, use {real}."


def _written(code: float) -> str:
    return str(code).removesuffix(".0")


def check_target(rules: Rules, location: str, target: Profile, rows: int) -> None:
    life = rules.data.life
    if life and rows and (target.min is None or target.min == life.cap):
        raise DataError(
            f"{location}: no row is near a known failure, so there is no remaining life to learn. "
            "Check data.life."
        )
    if rows and target.nulls == rows:
        raise DataError(f"{location}: the target {target.name!r} is missing in every row.")
    if rows and target.min is not None and target.min == target.max:
        raise DataError(
            f"{location}: the target {target.name!r} is constant: it is {target.min:g} in all "
            f"{rows - target.nulls:,} row(s), so there is nothing to learn."
        )
