"""Two Ray workers beside one, and beside no Ray, on generations of about a second."""

from benchmarks.common import CONFIGS, print_table, steady_rate, temporary_run

CASES = [(30, 50_000), (100, 20_000), (256, 8_000), (2048, 1_000)]  # population, epochs
PLACES = [{"executor": "inline"}, *({"executor": "ray", "workers": n} for n in (1, 2))]


def rate(population, epochs, place):
    overrides = {"ga.population": population, "problem.epochs": epochs, "stop.generations": 5}
    with temporary_run(CONFIGS / "wavelet-paper.toml", overrides=overrides, **place) as result:
        return steady_rate(result.directory)


def main():
    rows = []
    for population, epochs in CASES:
        inline, one, two = (rate(population, epochs, place) for place in PLACES)
        rows.append([population, epochs, population / one, inline, one, two, two / one])
    header = ["population", "epochs", "s a generation", "inline", "1 worker", "2 workers", "ratio"]
    print_table("Wavelet search, evaluations/s", header, rows)


if __name__ == "__main__":
    main()
