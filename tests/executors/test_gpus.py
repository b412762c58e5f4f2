"""A worker keeps its GPU and its child. Ray's GPUs are logical, but for the tests that need one."""

import json
import os
import signal
import time
from pathlib import Path

import psutil
import pytest

import evolve
from tests.support import are_gone, wait_for

GENES = {"x": evolve.Float(0, 1)}


def test_each_worker_keeps_its_device_and_its_child_and_a_killed_one_costs_nothing(monkeypatch):
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", json.dumps({"GPU": 3}))

    def objective(genes):
        time.sleep(0.15)
        devices = os.environ["CUDA_VISIBLE_DEVICES"]
        with Path("seen").open("a") as log:
            log.write(f"{os.getpid()} {os.getppid()} {devices}\n")
        return genes["x"]

    def seen():
        return {tuple(map(int, line.split())) for line in Path("seen").read_text().splitlines()}

    before = []

    def kill_them_once_all_have_worked(result):
        if not before and result.generations >= 12 and len(seen()) >= 3:
            before.extend(seen())
            for _, worker, _ in before:
                os.kill(worker, signal.SIGKILL)
        return bool(before) and len(seen()) > 3

    options = {"population": 6, "recheck": False, "evaluations": 2000}
    result = evolve.minimize(
        objective, GENES, workers=3, gpus=1, callback=kill_them_once_all_have_worked, **options
    )
    assert sorted(device for *_, device in before) == [0, 1, 2]
    options["evaluations"] = result.evaluations
    assert result.history == evolve.minimize(lambda genes: genes["x"], GENES, **options).history


def test_a_broken_gpu_context_fails_no_later_trial():
    broken = []

    def objective(genes):
        if broken or genes["n"] == 1:
            broken.append(True)
            raise RuntimeError("CUDA error: device-side assert triggered")
        return genes["n"]

    starts = [{"n": n} for n in range(4)]
    options = {"start": starts, "population": 4, "workers": 1, "recheck": False, "retries": 0}
    assert evolve.minimize(objective, {"n": evolve.Int(0, 3)}, **options).failures == 1


@pytest.fixture
def real_gpu():
    if not pytest.importorskip("torch", reason="needs PyTorch").cuda.is_available():
        pytest.skip("needs a GPU")


def test_workers_that_share_a_real_gpu_load_once_and_return_tensors(real_gpu):
    loaded = {}

    def objective(genes):
        import torch

        if not loaded:
            loaded["weights"] = torch.arange(1000.0, device="cuda", requires_grad=True)
            Path(f"loaded-{os.getpid()}").touch()
        time.sleep(0.1)
        return (loaded["weights"][3] - 10 * genes["x"]) ** 2

    result = evolve.minimize(objective, GENES, workers=4, gpus=0.25, population=8, generations=12)
    pids = [int(path.name.split("-")[1]) for path in Path().glob("loaded-*")]
    assert 2 <= len(pids) <= 4 and result.failures == 0
    assert result.value == pytest.approx((3 - 10 * result.genes["x"]) ** 2, abs=1e-5)
    wait_for(lambda: are_gone(psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)), 10)


@pytest.mark.parametrize("is_noticed", [True, False])
def test_a_real_device_side_assert_fails_no_other_trial(real_gpu, is_noticed):
    def objective(genes):
        import torch

        values = torch.arange(8.0, device="cuda")
        score = values[genes["n"]].item()
        if genes["n"] == 1:
            outside = values[torch.tensor([99], device="cuda")]
            return outside.item() if is_noticed else score
        return score

    starts = [{"n": n} for n in range(4)]
    options = {"start": starts, "population": 4, "workers": 1, "gpus": 1, "recheck": False}
    history = evolve.minimize(objective, {"n": evolve.Int(0, 3)}, **options).history
    assert history["status"][:4] == ["ok", "failed" if is_noticed else "ok", "ok", "ok"]
