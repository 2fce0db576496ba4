"""Faults that the user can mend: they end in a message and exit status 2, and most in no retry."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Self


class UserError(Exception):
    """Bad usage or set-up. The message names the place, the cause and the way out."""


class SpecError(UserError):
    """A spec that cannot be read, or that asks for something impossible."""


class DataError(UserError):
    """Input that cannot be read or trusted."""


class InputChangedError(DataError):
    """Its writer will finish, so Airflow retries the task."""

    @classmethod
    def of(cls, name: str) -> Self:
        return cls(f"{name} changed while it was being read. Run again once it is complete.")


class EngineError(UserError):
    """Spark or the registry cannot be reached. That may pass, so Airflow retries the task."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or lists the choices if none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if nearest := get_close_matches(word.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    shown = list(by_folded.values())[:20]
    return f"Choose from: {', '.join(shown)}{', …' if len(by_folded) > len(shown) else ''}."
