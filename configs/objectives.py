"""A toy model of a finned heat sink on a 60 mm square base, for the example configs."""

import math

SIDE, POWER = 0.06, 20  # m, W
ALLOYS = {"aluminium": (200, 2700), "copper": (390, 8900), "steel": (50, 7850)}  # W/mK, kg/m^3


def heat_and_mass(genes):
    """The temperature rise in K, and the mass in g. The fins must fit on the base."""
    fins, thickness, height = genes["fins"], genes["thickness"], genes["height"]
    conductivity, density = ALLOYS[genes["alloy"]]
    gap = (SIDE - fins * thickness) / (fins - 1)
    convection = 30 * math.tanh(max(gap, 1e-5) / 0.004)  # narrow gaps choke the air
    decay = height * math.sqrt(2 * convection / (conductivity * thickness))
    area = 2 * fins * height * SIDE * math.tanh(decay) / decay
    grams = 1000 * density * fins * thickness * height * SIDE
    return {"value": [POWER / (convection * area), grams], "constraints": [0.001 - gap]}


def heat_sink(genes):
    """The coolest sink of at most 50 g. `grams` is recorded as a metric."""
    both = heat_and_mass(genes)
    rise, grams = both["value"]
    return {"value": rise, "constraints": [grams - 50, *both["constraints"]], "grams": grams}
