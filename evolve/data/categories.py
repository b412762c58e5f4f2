"""The categories in a column of text, however each was typed."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from evolve.arrays import Floats
from evolve.data.cells import is_missing_text, parse_number
from evolve.data.table import Column

_SHORT_WORDS = {"no", "on", "ok", "up", "ja", "si"}


def categories_of(column: Column) -> tuple[str, ...]:
    """Each in its commonest spelling. An empty cell is a category too.

    Letter case does not count, except in symbols and formulas, such as Co and CO.
    """
    texts, codes = column.distinct
    spellings: dict[str, list[str]] = {}
    for code in np.argsort(-np.bincount(codes, minlength=len(texts)), kind="stable"):
        text = _normal(texts[code])
        spellings.setdefault(text.casefold(), []).append(text)
    found = [
        sorted(set(own)) if any(map(is_symbol, own)) else own[:1]
        for _, own in sorted(spellings.items())
    ]
    return tuple(text for own in found for text in own)


def is_symbol(text: str) -> bool:
    """Whether its letter case may carry meaning."""
    letters = re.sub(r"[\W\d_]", "", text)
    is_short = 0 < len(letters) <= 2 and text.lower() not in _SHORT_WORDS
    is_formula = len(text) <= 8 and bool(re.search("[a-z][A-Z]|[A-Z]{2}[a-z]", text))
    return is_short or is_formula


def encode(column: Column, categories: Sequence[str]) -> Floats:
    """Each row's place among the categories, or NaN if it is none of them."""
    texts, codes = column.distinct
    exact = {_normal(category): place for place, category in enumerate(categories)}
    loose: dict[object, float] = {}
    for category, place in exact.items():
        loose[_key(category)] = np.nan if _key(category) in loose else place
    places = [exact.get(text, loose.get(_key(text), np.nan)) for text in map(_normal, texts)]
    return np.array(places, np.float64)[codes]


def _normal(text: str) -> str:
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    return "" if is_missing_text(text) else text


def _key(text: str) -> object:
    """A file that has only the grades 01 and 304 is read as numbers."""
    number = parse_number(text)
    return number.read(".") if number and not number.unit else text.casefold()
