"""A model's effects, for the terminal and as JSON."""

from typing import Any

from evolve.errors import InputError
from evolve.figures import Effect
from evolve.report.summary import aligned, printable
from evolve.store.run import StoredRun, continuation

LISTED_POINTS = 5


def effects_of(run: StoredRun) -> list[Effect]:
    if run.artifacts and not run.artifacts["model"]:
        raise InputError(
            f"{run.store.name} made no model. `evolve report` shows the importance of its genes."
        )
    if (effects := run.artifacts.get("effects")) is None:
        raise InputError(
            f"{run.store.name} has nothing to explain yet: {continuation(run.store)} --finish"
        )
    return effects


def as_json(effects: list[Effect]) -> dict[str, Any]:
    """The importances are shares, averaged over the targets."""
    targets, shares = len({effect["target"] for effect in effects}), dict[str, float]()
    for effect in effects:
        shares[effect["input"]] = shares.get(effect["input"], 0) + effect["share"] / targets
    return {
        "importances": dict(sorted(shares.items(), key=lambda item: -item[1])),
        "effects": effects,
    }


def as_text(effects: list[Effect]) -> str:
    parts = []
    for target in dict.fromkeys(effect["target"] for effect in effects):
        rows = [["input", "importance", "share", f"input -> {target}"]]
        for effect in (effect for effect in effects if effect["target"] == target):
            sizes = f"{effect['importance']:.3g}", f"{effect['share']:.0%}"
            rows.append([effect["input"], *sizes, _curve(effect)])
        parts.append("\n".join(aligned(rows)))
    advice = "Importance is the typical change in the target that is due to the input."
    parts.append(advice if parts else "The model has no inputs: it reads only the series' past.")
    return printable("\n\n".join(parts))


def _curve(effect: Effect) -> str:
    x, y = effect["x"], effect["y"]
    if not x:
        return "not read"
    if isinstance(x[0], str):
        return ", ".join(
            f"{own or 'missing'} -> {height:.4g}" for own, height in zip(x, y, strict=True)
        )
    places = sorted({round(i * (len(x) - 1) / (LISTED_POINTS - 1)) for i in range(LISTED_POINTS)})
    return ", ".join(f"{x[i]:.4g} -> {y[i]:.4g}" for i in places)
