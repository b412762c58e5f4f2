"""A stand-in for a solver: how far a spinning ball flies. It writes the path to flight.csv."""

import argparse
import math
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--angle", type=float)
parser.add_argument("--spin", type=int)
options = parser.parse_args()

STEP = 0.002
drag, lift = 0.01 + 0.0002 * options.spin**2, 0.002 * options.spin
position, velocity = 0j, 40 * math.e ** (1j * math.radians(options.angle))
path = ["x,y"]
while position.imag >= 0:
    velocity += STEP * ((1j * lift - drag) * abs(velocity) * velocity - 9.81j)
    position += STEP * velocity
    path.append(f"{position.real:.3f},{position.imag:.3f}")
Path("flight.csv").write_text("\n".join(path) + "\n")
print("distance =", position.real - position.imag * velocity.real / velocity.imag)
