"""What a wavelet model is made of: its networks, what they read, and their experts."""

from itertools import groupby

import numpy as np

from evolve.arrays import Floats
from evolve.figures import Panel, Table, series
from evolve.networks.ensemble import Tap, held, read_taps
from evolve.networks.model import Model

SAMPLE_ROWS, SCATTERED_ROWS = 2000, 300
MOST_EXPERTS_DRAWN, MOST_LISTED = 10, 12


def members_table(model: Model) -> Table:
    rows = [["network", "experts x wavelets", "parameters", "reads"]]
    for number, member in enumerate(model.members, 1):
        modules, units, _ = member.network.weights.shape
        size, reads = str(member.network.parameters), _reads(model, member.taps)
        rows.append([str(number), f"{modules} x {units}", size, reads])
    return rows


def expert_panels(model: Model, rows: Floats) -> list[Panel]:
    """`rows` has the model's columns. It draws the gates of the network with most experts."""
    rows, members = held(rows[:SAMPLE_ROWS]), model.members
    x, d = np.hsplit(rows, [len(model.inputs.names)])
    scaled = np.hstack([model.inputs.apply(x), model.targets.apply(d) if model.memory else d])
    traces = [member.network.trace(read_taps(member.taps, scaled)) for member in members]
    shown = int(np.argmax([len(trace.gates) for trace in traces]))
    taps, trace = members[shown].taps, traces[shown]
    if len(trace.gates) == 1:  # no network has a gate
        return []
    if model.memory:
        label, along = "row", np.arange(1.0, len(rows) + 1)
    else:
        label, along = model.columns[taps[0].column], rows[:, taps[0].column]
    is_curve = model.memory or len(taps) == 1
    order = np.argsort(along) if is_curve else np.arange(len(along))[:SCATTERED_ROWS]

    def by_expert(title: str, y_label: str, values: Floats) -> Panel:
        drawn = [
            series(f"expert {i}", "line" if is_curve else "points", along[order], y[order])
            for i, y in enumerate(values[:MOST_EXPERTS_DRAWN], 1)
        ]
        title += f", network {shown + 1}" * (len(members) > 1)
        return Panel(title=title, x_label=label, y_label=y_label, series=drawn, is_detail=True)

    shares = np.concatenate([trace.gates.mean(axis=1) for trace in traces]) / len(members)
    names = [f"{m}.{i + 1}" for m, t in enumerate(traces, 1) for i in range(len(t.gates))]
    share_panel = Panel(
        title="Each expert's share",
        x_label="network.expert",
        y_label="share of the output's weight",
        series=[series("", "bars", np.arange(len(shares)), shares)],
        x_ticks=names,
        is_detail=True,
    )
    parts = trace.gates * (trace.experts[:, 0] * model.targets.scale[0] + model.targets.offset[0])
    return [
        by_expert("Gates", "gate", trace.gates),
        by_expert("Gated outputs", model.targets.names[0], parts),
        share_panel,
    ]


def _reads(model: Model, taps: tuple[Tap, ...]) -> str:
    listed = []
    for column, group in groupby(sorted(taps, key=lambda tap: tap.column), lambda tap: tap.column):
        own = list(group)
        lags = " ".join(map(str, sorted({tap.lag for tap in own})))
        detail = f" (lags {lags})" if model.memory else " (compressed)" if own[0].knee else ""
        listed.append(model.columns[column] + detail)
    return ", ".join(listed[:MOST_LISTED]) + f" ... ({len(listed)})" * (len(listed) > MOST_LISTED)
