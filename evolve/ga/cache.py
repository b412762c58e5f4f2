"""Every individual ever evaluated, so that none is evaluated twice.

Each evaluation has a serial number: its place among all of the run's evaluations, in history
order. An entry takes 40 bytes for one objective, however many genes there are.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evolve.arrays import Flags, Floats
from evolve.ga.results import Outcomes

Keys = NDArray[np.uint64]  # individuals, 2
Serials = NDArray[np.int64]

RECENT_LIMIT = 1 << 16
UNKNOWN = -1.0  # the violation of an individual that has no result yet


def keys_of(rows: Floats) -> Keys:
    """128 bits for each row: its scrambled numbers, in two weighted sums that wrap around."""
    return _scrambled(rows.view(np.uint64)) @ _weights(rows.shape[1])


@cache
def _weights(width: int) -> Keys:
    return _scrambled(np.arange(1, 2 * width + 1, dtype=np.uint64)).reshape(width, 2) | np.uint64(1)


def _scrambled(words: Any) -> Keys:
    """The last step of SplitMix64: one to one, and each bit changes about half the others."""
    words = (words ^ words >> 30) * 0xBF58476D1CE4E5B9
    words = (words ^ words >> 27) * 0x94D049BB133111EB
    return words ^ words >> 31


class Cache:
    """Recent keys are in a dict, which is merged now and then into compact sorted arrays."""

    def __init__(self, objectives: int, is_enabled: bool = True) -> None:
        """One that is not enabled finds nothing, and only numbers the evaluations."""
        self.objectives, self._is_enabled, self.size = objectives, is_enabled, 0
        self._recent: dict[bytes, int] = {}
        self._first_words = np.zeros(1, np.uint64)  # with a dummy entry, so never empty
        self._second_words = np.zeros(1, np.uint64)
        self._serials = np.full(1, -1)
        self._scores = np.empty((0, objectives + 1))

    def restore(self, evaluated: Outcomes, forgotten: NDArray[np.bool_]) -> None:
        """Fill an empty cache. Forgotten individuals keep their serials, but are never found."""
        self.size = len(evaluated)
        serials = np.arange(self.size)
        self.remember(serials, evaluated)
        self._index(evaluated["key"][~forgotten], serials[~forgotten])

    def is_new(self, keys: Keys) -> Flags:
        """Which have not been seen, here or earlier among these. It remembers nothing."""
        if not self._is_enabled:
            return np.ones(len(keys), bool)
        texts, firsts = keys.view("V16")[:, 0].tolist(), dict[bytes, int]()
        is_new = [
            firsts.setdefault(key, i) == i and key not in self._recent
            for i, key in enumerate(texts)
        ]
        return (
            np.array(is_new, bool) & (self._indexed(keys) < 0)
            if len(self._serials) > 1
            else np.array(is_new, bool)
        )

    def look_up(self, keys: Keys) -> tuple[Serials, NDArray[np.intp]]:
        """Each individual's serial, and the positions of the new ones, which need evaluating."""
        if not self._is_enabled:
            self.size += len(keys)
            return np.arange(self.size - len(keys), self.size), np.arange(len(keys))
        serials = self._indexed(keys).tolist()
        fresh, size, remember = [], self.size, self._recent.setdefault
        for position, key in enumerate(keys.view("V16")[:, 0].tolist()):
            if serials[position] < 0:
                serials[position] = serial = remember(key, size)
                if serial == size:
                    fresh.append(position)
                    size += 1
        self.size = size
        if len(self._recent) > RECENT_LIMIT:
            recent = np.frombuffer(b"".join(self._recent), "<u8").reshape(-1, 2)
            self._index(recent, np.fromiter(self._recent.values(), np.int64))
            self._recent = {}
        return np.array(serials, np.int64), np.array(fresh, np.intp)

    def remember(self, serials: Serials, outcomes: Outcomes) -> None:
        if self.size > len(self._scores):
            grown = np.full((self.size * 3 // 2, self._scores.shape[1]), UNKNOWN)
            grown[: len(self._scores)] = self._scores
            self._scores = grown
        self._scores[serials, :-1] = outcomes["values"]
        self._scores[serials, -1] = outcomes["violation"]

    def recall(self, serials: Serials) -> tuple[Floats, Floats]:
        """Values and violations."""
        scores = self._scores[serials]
        return scores[:, :-1], scores[:, -1]

    def _indexed(self, keys: Keys) -> Serials:
        """Their serials in the sorted arrays, or -1."""
        places = np.searchsorted(self._first_words, keys[:, 0], side="right") - 1
        is_known = (self._first_words[places] == keys[:, 0]) & (
            self._second_words[places] == keys[:, 1]
        )
        return np.where(is_known, self._serials[places], -1)

    def _index(self, keys: Keys, serials: Serials) -> None:
        order = np.argsort(keys[:, 0])
        first_words = keys[order, 0]
        places = np.searchsorted(self._first_words, first_words, side="right")
        self._first_words = np.insert(self._first_words, places, first_words)
        self._second_words = np.insert(self._second_words, places, keys[order, 1])
        self._serials = np.insert(self._serials, places, serials[order])
