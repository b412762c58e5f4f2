import os
import random
import sys
import time


def bowl(genes):
    time.sleep(float(os.environ.get("DELAY", 0)))
    if genes["x"] < -4:
        raise ValueError("too far to the left")
    value = (genes["x"] - 1) * (genes["x"] - 1) + genes["n"] + (genes["k"] != "b")
    return {"value": value, "constraints": [2 - genes["n"]], "twice": 2 * value}


def noisy(genes, seed):
    return bowl(genes)["value"] + random.Random(seed).random()


def both(genes):
    return [bowl(genes)["value"], genes["x"]]


if __name__ == "__main__":
    import evolve

    genes = {"x": evolve.Float(-5, 5), "n": evolve.Int(1, 9), "k": evolve.Choice(list("abc"))}
    evolve.minimize(bowl, genes, out=sys.argv[1], generations=int(sys.argv[2]))
