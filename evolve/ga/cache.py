"""Every individual ever evaluated, so that none is evaluated twice.

Each evaluation has a serial number: its place among all of the run's evaluations, in history
order. An entry takes 50 to 80 bytes for one objective, however many genes there are.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evolve.arrays import Flags, Floats, Indices
from evolve.ga.results import Outcomes

Keys = NDArray[np.uint64]  # individuals, 2
Serials = NDArray[np.int64]

SLOTS_PER_KEY = 4  # at least, so that nearly every key is found in a probe or two
EMPTY = -1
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
    """A hash table in arrays, with double hashing. A dict takes three times the time and room."""

    def __init__(self, objectives: int, is_enabled: bool = True) -> None:
        """One that is not enabled finds nothing, and only numbers the evaluations."""
        self._is_enabled, self.size = is_enabled, 0
        self._slots = np.full(1, EMPTY, np.int32)  # serials; its length is a power of 2
        self._keys = np.zeros((1, 2), np.uint64)  # by serial, as the scores are
        self._scores = np.full((1, objectives + 1), UNKNOWN)

    def restore(self, evaluated: Outcomes, forgotten: Flags) -> None:
        """Fill an empty cache. Forgotten individuals keep their serials, but are never found."""
        serials = self._append(evaluated["key"])
        self.remember(serials, evaluated)
        self._index(serials[~forgotten])

    def is_new(self, keys: Keys) -> Flags:
        """Which have not been seen, here or earlier among these. It remembers nothing."""
        if not self._is_enabled:
            return np.ones(len(keys), bool)
        return (self._find(keys) == EMPTY) & (_first_equals(keys) == np.arange(len(keys)))

    def look_up(self, keys: Keys) -> tuple[Serials, Indices]:
        """Each individual's serial, and the positions of the new ones, which need evaluating."""
        if not self._is_enabled:
            return self._append(keys), np.arange(len(keys))
        serials, firsts = self._find(keys), _first_equals(keys)
        new = np.flatnonzero((serials == EMPTY) & (firsts == np.arange(len(keys))))
        serials[new] = self._append(keys.take(new, axis=0))
        self._index(serials[new])
        return serials[firsts], new

    def remember(self, serials: Serials, outcomes: Outcomes) -> None:
        self._scores[serials, :-1] = outcomes["values"]
        self._scores[serials, -1] = outcomes["violation"]

    def recall(self, serials: Serials) -> tuple[Floats, Floats]:
        """Values and violations."""
        scores = self._scores.take(serials, axis=0)
        return scores[:, :-1], scores[:, -1]

    def _append(self, keys: Keys) -> Serials:
        first, self.size = self.size, self.size + len(keys)
        if self.size > len(self._keys):
            more = [(0, self.size * 5 // 4 - len(self._keys)), (0, 0)]
            self._keys = np.pad(self._keys, more)
            self._scores = np.pad(self._scores, more, constant_values=UNKNOWN)
        self._keys[first : self.size] = keys
        return np.arange(first, self.size)

    def _find(self, keys: Keys) -> Serials:
        """Their serials, or `EMPTY`."""
        found, rows = np.full(len(keys), EMPTY), np.arange(len(keys))
        places, steps = _probes(keys)
        wanted, known = _as_texts(keys), _as_texts(self._keys)
        while len(rows):
            found[rows] = serials = self._slots[places[rows] & (len(self._slots) - 1)]
            rows = rows[(serials != EMPTY) & (known[serials] != wanted[rows])]
            places += steps
        return found

    def _index(self, serials: Serials) -> None:
        if SLOTS_PER_KEY * self.size > len(self._slots):
            serials = np.append(self._slots[self._slots != EMPTY], serials)
            self._slots = np.full(2 ** (SLOTS_PER_KEY * self.size).bit_length(), EMPTY, np.int32)
        places, steps = _probes(self._keys.take(serials, axis=0))
        while len(serials):
            places &= len(self._slots) - 1
            is_free = self._slots[places] == EMPTY
            self._slots[places[is_free]] = serials[is_free]
            lost = np.flatnonzero(self._slots[places] != serials)  # also to another of these
            serials, places, steps = serials[lost], (places + steps)[lost], steps[lost]


def _probes(keys: Keys) -> tuple[Serials, Serials]:
    """Each one's first place in the table, and its step, which is odd so as to reach them all."""
    words = keys.view(np.int64) >> 32
    return words[:, 0], words[:, 1] | 1


def _as_texts(keys: Keys) -> NDArray[np.bytes_]:
    return keys.view("S16")[:, 0]


def _first_equals(keys: Keys) -> Indices:
    """For each key, the position of the first that equals it."""
    words = np.sort(keys[:, 0])
    if (words[1:] != words[:-1]).all():
        return np.arange(len(keys))
    _, firsts, labels = np.unique(_as_texts(keys), return_index=True, return_inverse=True)
    return firsts[labels]
