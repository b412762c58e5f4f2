"""Where a run stands. Takes the same time however long the run is."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evolve.figures import Table
from evolve.store.database import fact, reading
from evolve.store.history import Layout
from evolve.store.liveness import is_alive, latest_session
from evolve.store.records import Tally


@dataclass(frozen=True)
class Status:
    state: str  # running, finished, interrupted or failed
    message: str | None  # why it stopped
    tally: Tally
    metrics: dict[str, float]
    table: Table
    has_product: bool  # the model, the table and most metrics are those of the present best
    layout: Layout
    usage: str | None  # how busy the workers were, and what would help
    platforms: list[str]  # more than one means that the history may differ from a rerun's

    @property
    def front(self) -> list[tuple[list[float], dict[str, Any]]]:
        if not self.tally.front:
            return []
        from evolve.ga.space import named_values  # slow to import, and seldom needed

        return [(values, named_values(self.layout["genes"], r)) for values, r in self.tally.front]

    def as_json(self) -> dict[str, Any]:
        best = self.tally.best
        return {
            "state": self.state,
            "message": self.message,
            "generations": self.tally.generations,
            "evaluations": self.tally.evaluations,
            "failures": self.tally.failures,
            "causes": self.tally.causes,
            "seconds": round(self.tally.seconds, 3),
            "best": best
            and {
                "value": best["values"][0],
                "values": best["values"],
                "violation": best["violation"],
                "genes": best["genes"],
                "generation": best["generation"],
                "index": best["index"],
            },
            "front": [{"values": values, "genes": genes} for values, genes in self.front],
            "metrics": self.metrics,
            "usage": self.usage,
            "platforms": self.platforms,
        }


def continuation(directory: Path) -> str:
    """The command that goes on with a run."""
    return f"evolve resume {shlex.quote(str(directory))}"


def read_status(directory: Path) -> Status:
    with reading(directory) as database:
        session = latest_session(database)
        is_dead = session.state == "running" and not is_alive(directory, session)
        database.execute("BEGIN")
        latest = latest_session(database)  # it may have ended cleanly a moment ago
        tally = Tally(**fact(database, "tally") or {})
        product, layout, usage = (fact(database, name) for name in ("product", "layout", "usage"))
        query = "SELECT platform FROM workers GROUP BY platform ORDER BY min(id)"
        platforms = [platform for (platform,) in database.execute(query)]
    state, message = latest.state, latest.message
    if is_dead and latest == session:
        state, message = "interrupted", "Its driver was killed."
    metrics = dict(tally.best["metrics"]) if tally.best else {}
    table: Table = []
    if has_product := bool(product and tally.best and product["row"] == tally.best["row"]):
        metrics, table = metrics | product["metrics"], product["table"]
    return Status(state, message, tally, metrics, table, has_product, layout, usage, platforms)
