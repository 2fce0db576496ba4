"""Numbers as a report writes them."""

import math
import re
from numbers import Integral, Real
from typing import Any

from markupsafe import Markup, escape

UNDEFINED = "–"


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def number(value: float | None, digits: int = 4) -> str:
    """Integers in full, and the rest to `digits` significant digits or to the unit."""
    if value is None or not math.isfinite(value):
        return UNDEFINED
    if isinstance(value, Integral) or 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{round(value):,}"
    return f"{value:.{digits}g}"


def signed(value: float | None, digits: int = 3) -> str:
    text = number(value, digits)
    return f"+{text}" if value and value > 0 else text


def fixed(value: float | None) -> str:
    """A correlation or an R², so that a column of them lines up."""
    return UNDEFINED if value is None or not math.isfinite(value) else f"{value:z,.3f}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def setting(value: Any) -> str:
    if value is None:
        return "auto"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def settings(params: dict[str, Any]) -> str:
    return ", ".join(f"{name}\N{NO-BREAK SPACE}{setting(value)}" for name, value in params.items())


def percent(share: float | None, decimals: int = 1) -> str:
    """A share as a percentage. A small share never reads as none."""
    if share is None or not math.isfinite(share):
        return UNDEFINED
    least = 10 ** -(decimals + 2)
    return f"<{least:.{decimals}%}" if 0 < share < least else f"{share:.{decimals}%}"


def with_code(message: str) -> Markup:
    """A message as HTML, with what it has in backticks set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(message))))


def cell(value: Any) -> Any:
    """Any value of a table, ready to show."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return number(value) if value is None or is_number(value) else value


FILTERS = (number, signed, fixed, counted, settings, percent, with_code, cell)
"""What templates may use."""
