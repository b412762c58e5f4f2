"""Finding the score in what a program printed.

Without `problem.pattern`, the score is on the last line: JSON, or numbers that may follow a label.
Programs also print times, counts and warnings in that form, so a run settles on one label in its
first generation, and only if the output leaves no doubt.
"""

import json
import math
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from evolve.errors import RunFailed
from evolve.evaluation import Failure
from evolve.problems.trial import Curve

NUMBER = re.compile(r"(?<![a-z_])[-+]?(?:\d+\.?\d*|\.\d+)(?:[ed][-+]?\d+)?", re.IGNORECASE)
LABELLED = re.compile(r"([^:=]*)[:=](.*)")
# Labels that say that a number is the score, and labels that say that it is about the run.
SCORE_WORDS = re.compile(r"\b(cost|score|objective|fitness|loss|result|value)\b", re.IGNORECASE)
REMARK_WORDS = re.compile(
    r"\b(elapsed|time|took|seconds|duration|runtime|warnings?|errors|iterations|steps|exit|status"
    r"|memory|return|done|finished|pid)\b",
    re.IGNORECASE,
)
LONGEST_LINE_BYTES = 1 << 20
JSON_LABEL = "value"
ASK_FOR_PATTERN = (
    "Say which number is the score with problem.pattern, as in pattern = 'cost = (\\S+)'. "
    "A run can be resumed with it."
)


class Score(NamedTuple):
    answer: Any
    label: str | None  # empty for bare numbers, and None if a pattern found it


def score_by_pattern(output: str, pattern: str) -> Score:
    matches = list(re.finditer(pattern, output, re.MULTILINE))
    numbers = _numbers(matches[-1].groups() or [matches[-1][0]]) if matches else None
    if numbers is None:
        raise Failure("The command printed no score for problem.pattern.")
    if _has_diverged(output[matches[-1].end() :], pattern):
        raise Failure("The command's last score was no finite number.")
    return Score(numbers, None)


def named_outputs(output: str, names: Iterable[str]) -> dict[str, float]:
    """The number after the last `name =` or `name:`, in any letter case."""
    found = {}
    for name in names:
        pattern = rf"(?<![\w.-]){re.escape(name)}[ \t]*[=:][ \t]*(\S*)"
        if not (words := re.findall(pattern, output, re.IGNORECASE)):
            raise Failure(f"The command printed no `{name} = NUMBER`.")
        if not (numbers := _numbers([words[-1].rstrip(",;")])):
            raise Failure(f"The command's {name} is no plain number.\n{words[-1][:100]}")
        found[name] = numbers[0]
    return found


def json_answer(output: str) -> dict[str, Any] | None:
    """The object that is the whole output, or its last line."""
    for text in (output, output.strip().rpartition("\n")[2]):
        with suppress(ValueError, RecursionError):
            if isinstance(answer := json.loads(text), dict):
                return answer
    return None


class StepReader:
    """Adds steps to a curve as they are printed. What follows the one that stops it is ignored."""

    def __init__(self, pattern: str, curve: Curve, kill: Callable[[], object]) -> None:
        self._pattern, self._curve, self._kill = re.compile(pattern), curve, kill
        self._unfinished = b""
        self._failure: Failure | None = None

    def add(self, chunk: bytes) -> None:
        if self._curve.is_stopped or self._failure:
            return
        *lines, rest = re.split(rb"[\r\n]", self._unfinished + chunk)
        self._unfinished = rest[-LONGEST_LINE_BYTES:]
        try:
            for line in lines:
                for value in self._steps_in(line.decode(errors="replace")):
                    if not self._curve.is_stopped:
                        self._curve.add(value)
        except Failure as failure:
            self._failure = failure
        if self._curve.is_stopped or self._failure:
            self._kill()

    def finish(self) -> None:
        self.add(b"\n")
        if self._failure:
            raise self._failure

    def _steps_in(self, line: str) -> list[float]:
        """A step whose number cannot be read is NaN, as is one that the pattern would pass over."""
        found = [match.groups()[:1] or [match[0]] for match in self._pattern.finditer(line)]
        if not found and _has_diverged(line, self._pattern.pattern):
            return [math.nan]
        return [(_numbers(words) or [math.nan])[0] for words in found]


def _has_diverged(output: str, pattern: str) -> bool:
    """A solver that diverges prints NaN or stars, which a pattern for digits would pass over."""
    label = re.match(r"\^?([\w =:]*)", pattern)[1]  # type: ignore[index]
    return len(label) > 2 and bool(re.search(rf"{label}\s*[-+]?(?i:nan|inf|\*\*)", output))


def score_by_label(output: str, label: str | None, gene_texts: Iterable[str]) -> Score:
    """`label` is the run's, or None while it has none. `gene_texts` may be part of a label."""
    texts = sorted(filter(None, gene_texts), key=len, reverse=True)
    lines = [line.strip() for line in output.strip().splitlines()] or [""]
    last = _read_line(lines[-1], texts)
    if last and last.label == label:
        return last
    if label:
        # A remark may follow the score. Several such lines would be progress that was cut off.
        own = [line for line in lines if _label_of(line, texts) == label]
        if len(own) == 1 and (score := _read_line(own[0], texts)):
            return score
        raise Failure(f"The command's output did not end with its {label!r}.")
    if last is None or label is not None:
        raise Failure(
            "The command printed no score on its last line; problem.pattern finds others."
        )
    if rival := _rival_line(lines, texts):
        raise RunFailed(
            f"The command printed {rival[:100]!r} and then {lines[-1][:100]!r}, and either could "
            f"be its score. {ASK_FOR_PATTERN}"
        )
    return last


def _read_line(line: str, gene_texts: list[str]) -> Score | None:
    with suppress(ValueError, RecursionError):
        return Score(json.loads(line), _label_of(line, gene_texts))
    label, rest = _split(line, gene_texts)
    numbers = _numbers(re.findall(r"[^\s,;]+", rest))
    return None if numbers is None else Score(numbers, label)


def _label_of(line: str, gene_texts: list[str]) -> str:
    return JSON_LABEL if line.startswith("{") else _split(line, gene_texts)[0]


def _split(line: str, gene_texts: list[str]) -> tuple[str, str]:
    """Parts of a label that change with the individual are replaced, so that labels compare."""
    if not (match := LABELLED.fullmatch(line)):
        return "", line
    label = " ".join(match[1].split())
    for text in gene_texts:
        label = re.sub(rf"(?<!\w){re.escape(text)}(?!\w)", "#", label)
    return NUMBER.sub("#", label)[:100], match[2]


def _rival_line(lines: list[str], gene_texts: list[str]) -> str | None:
    """The latest line before the last that might just as well hold the score."""
    *earlier, last = lines
    label, number = _split(last, gene_texts)
    if last.startswith("{") or not earlier:
        return None
    if not label:  # a bare number is meant as the score, unless it could be an exit status
        has_score = SCORE_WORDS.search(earlier[-1]) and NUMBER.search(earlier[-1])
        return earlier[-1] if last == "0" and has_score else None
    is_remark = REMARK_WORDS.search(label.replace("_", " "))
    is_named_score = SCORE_WORDS.search(label.replace("_", " ")) and not is_remark
    is_count = number.strip().isdigit() and not is_named_score
    follows_decimal = re.search(r"\d\.\d", earlier[-1])
    if is_count and follows_decimal and _label_of(earlier[-1], gene_texts) != label:
        return earlier[-1]
    for line in reversed(earlier):
        other, rest = _split(line, gene_texts)
        if other == label or not NUMBER.search(rest):
            continue
        if is_remark or SCORE_WORDS.search(line.replace("_", " ")):
            return line
        looks_like_score = _read_line(line, gene_texts) or (other and NUMBER.match(rest.strip()))
        if looks_like_score and not is_named_score and not REMARK_WORDS.search(other):
            return line
    return None


def _numbers(words: Iterable[str]) -> list[float] | None:
    with suppress(ValueError, TypeError):
        return [float(re.sub("[dD]", "e", word)) for word in words] or None  # Fortran has 1.5D-3
    return None
