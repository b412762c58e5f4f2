"""Keeping 16 workers busy when evaluations differ in length, and what the driver can feed.

The objectives sleep for a log-normal time with a median of 0.5 s. Population 64.
"""

import tempfile
import time

import numpy as np

import evolve
from benchmarks.common import print_table
from evolve.executors.ray.session import ray_session
from evolve.store.directory import DirectoryStore
from evolve.store.run import StoredRun

WORKERS, POPULATION, GENERATIONS = 16, 64, 7
GENES = {f"x{i}": evolve.Float(-5, 5) for i in range(10)}
CASES = [(0.5, (0, 1)), (1.0, (0, 1, 2, 4))]  # sigma, overlaps


def sleeper(sigma):
    """Returns when it worked. Every optimiser's durations come from the same distribution."""

    def sleep(x):
        started = time.time()
        time.sleep(0.5 * np.random.default_rng(abs(hash(tuple(x)))).lognormal(0, sigma))
        return {"value": float(np.square(x).sum()), "from": started, "to": time.time()}

    return sleep


def busy_share(spans, first, last):
    """Between the starts of two generations, which leaves out starting up and running dry."""
    return np.diff(np.clip(spans, first, last)).sum() / (WORKERS * (last - first))


def evolve_share(sigma, overlap):
    sleep, total = sleeper(sigma), GENERATIONS + overlap
    with tempfile.TemporaryDirectory() as out:
        settings = {"population": POPULATION, "overlap": overlap, "generations": total}
        evolve.minimize(
            lambda g: sleep(list(g.values())), GENES, workers=WORKERS, out=out, **settings
        )
        spans = [
            [(note["metrics"]["from"], note["metrics"]["to"]) for note in generation.notes.values()]
            for generation in StoredRun(DirectoryStore(out)).generations()
        ]
    return busy_share(np.concatenate(spans), np.min(spans[1]), np.min(spans[-1]))


def pymoo_share(sigma):
    from pymoo.algorithms.soo.nonconvex.ga import GA
    from pymoo.core.problem import ElementwiseProblem
    from pymoo.optimize import minimize
    from pymoo.parallelization import RayParallelization

    sleep, spans = sleeper(sigma), []

    class Sleeping(ElementwiseProblem):
        def _evaluate(self, x, out):
            answer = sleep(x)
            out["F"], out["span"] = answer["value"], np.array([answer["from"], answer["to"]])

    runner = RayParallelization(job_resources={"num_cpus": 1})
    minimize(
        Sleeping(n_var=len(GENES), xl=-5, xu=5, elementwise_runner=runner),
        GA(pop_size=POPULATION),
        ("n_gen", GENERATIONS),
        callback=lambda ga: spans.append(ga.off.get("span")),
        seed=0,
    )
    return busy_share(np.concatenate(spans), np.min(spans[1]), np.min(spans[-1]))


def driver_cost(workers):
    """The driver's CPU time, Ray's threads included, with one individual in each task."""
    marks = []
    evolve.minimize(
        lambda genes: time.sleep(0.13) or sum(genes.values()),
        GENES,
        workers=workers,
        population=4 * WORKERS,
        overlap=1,
        generations=14,
        callback=lambda result: marks.append((time.process_time(), result.evaluations)),
    )
    seconds, tasks = np.subtract(marks[-3], marks[1])
    return seconds / tasks


def bare_ray_cost():
    """The same for a loop that only submits tasks and collects them."""
    import ray

    task, marks = ray.remote(max_retries=0)(lambda: time.sleep(0.13)), []
    running = [task.remote() for _ in range(2 * WORKERS)]
    while len(marks) < 800:
        done, running = ray.wait(running, num_returns=WORKERS // 2)
        marks += [time.process_time() for _ in ray.get(done)]
        running += [task.remote() for _ in done]
    ray.get(running)
    return (marks[-1] - marks[99]) / (len(marks) - 100)


def main():
    rows = []
    with ray_session(None, WORKERS):
        for sigma, overlaps in CASES:
            shares = {f"evolve, overlap {k}": evolve_share(sigma, k) for k in overlaps}
            shares["pymoo"] = pymoo_share(sigma)
            rows += [[sigma, n, f"{s:.0%}", s / shares["pymoo"]] for n, s in shares.items()]
        print_table("Workers busy", ["sigma", "optimiser", "busy", "throughput over pymoo's"], rows)
        # A cap that the cluster reaches would keep tasks from queuing.
        costs = {"evolve on Ray": driver_cost(2 * WORKERS), "Ray alone": bare_ray_cost()}
    costs["evolve, local workers"] = driver_cost(WORKERS)
    rows = [[name, 1000 * seconds, 1 / seconds] for name, seconds in costs.items()]
    print_table("The driver", ["", "CPU ms for each task", "tasks/s on one core"], rows)


if __name__ == "__main__":
    main()
