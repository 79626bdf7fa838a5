"""Names in tables: of columns, of totals and of states."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from sparsepe._core.arrays import Integers

ROLES = {
    "from": "from source src state fromstate origin current currentstate sourcestate",
    "to": "to target next nextstate tostate destination dst dest successor targetstate",
    "probability": "probability probabilities prob p chance transitionprobability count counts "
    "weight frequency",
    "action": "action choice decision",
    "cost": "cost costs reward rewards",
}
ROLE_OF = {word: role for role, words in ROLES.items() for word in words.split()}
TOTALS = re.compile(r"(grand|row|column|col)?(totals?|sums?|all|margin|summe|gesamt|σ)")
# Text that a spreadsheet would take for a formula, after any apostrophes that already guard it.
FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")


def folded(title: Any) -> str:
    """A title without its case, spacing, punctuation, or unit in brackets."""
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", str(title).casefold())


def is_total(name: Any) -> bool:
    return isinstance(name, str) and bool(TOTALS.fullmatch(folded(name)))


def guarded(name: Hashable) -> Any:
    """A name as a cell that stays text in a spreadsheet. ``tidy`` undoes it."""
    if isinstance(name, int | float | np.number):
        return name
    return f"'{name}" if FORMULA.match(str(name)) else str(name)


def tidy(name: Any) -> Any:
    if not isinstance(name, str):
        return int(name) if isinstance(name, float) and name.is_integer() else name
    name = unicodedata.normalize("NFC", name)
    return name[1:] if name.startswith("'") and FORMULA.match(name) else name


def in_case_of(known: Iterable[Any], names: list[Any]) -> list[Any]:
    """Names in the letter case of the known ones, unless case tells two of those apart."""
    known = set(known)
    spelling = {str(name).casefold(): name for name in known}
    if len(spelling) < len(known):
        return names
    return [spelling.get(str(name).casefold(), name) for name in names]


def respelled(names: list[Any], known: Iterable[Any]) -> list[Any]:
    """As ``in_case_of``, for names that may be new, so that case may tell them apart too."""
    distinct = len({str(name).casefold() for name in names}) == len(set(names))
    return in_case_of(known, names) if distinct else names


def lookalikes(names: Iterable[Any] | None, what: str) -> str:
    """A hint for an error, if two names may be one, mistyped."""
    seen: dict[str, Any] = {}
    for name in names or ():
        key = folded(unicodedata.normalize("NFKC", name)) if isinstance(name, str) else ""
        if key and seen.setdefault(key, name) != name:
            return f"\nAre {seen[key]!r} and {name!r} meant to be one {what}?"
    return ""


def numbered(first: pd.Series, *more: pd.Series) -> tuple[list[Any], list[Integers]]:
    """The distinct names of some columns, and each column as positions among them.

    Plainly written whole numbers become integers and ascend. Other names keep their first order.
    """
    position: dict[Any, int] = {}
    columns = []
    for column in (first, *more):
        codes, found = pd.factorize(column)
        names = respelled([tidy(name) for name in found.tolist()], position)
        columns.append(np.array([position.setdefault(n, len(position)) for n in names], int)[codes])
    names = list(position)
    if not all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", str(name)) for name in names):
        return names, columns
    numbers, rank = np.unique([int(name) for name in names], return_inverse=True)
    return numbers.tolist(), [rank[column] for column in columns]
