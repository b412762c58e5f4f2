import json
import runpy

import pytest

import evolve
from tests.support import CONFIGS

torch = pytest.importorskip("torch", reason='needs the extra "torch"')

GENES = {"schedule": "dynamic", "beta": 0.9, "P": 2, "Q": 3, "K": 0.5, "momentum": 0.7}
LOSSES = [5, 4, 3.5, 3.6, 3, 2, 2.5, 2.7, 2.9, 1]


def optimizer():
    groups = [{"params": [torch.zeros(1, requires_grad=True)], "lr": rate} for rate in (0.1, 0.01)]
    return torch.optim.SGD(groups, lr=1)


def test_it_follows_the_dynamic_rate_in_every_group_and_through_a_checkpoint():
    reference, own = evolve.DynamicRate(**GENES, first_error=2), optimizer()
    scheduler = evolve.torch.DynamicLR(own, **GENES, first_error=2)
    for loss in LOSSES:
        saved, own = json.dumps(scheduler.state_dict()), optimizer()
        scheduler = evolve.torch.DynamicLR(own, **GENES, first_error=2)
        scheduler.load_state_dict(json.loads(saved))
        scheduler.step(torch.tensor(float(loss), dtype=torch.float64, requires_grad=True))
        rate = reference.step(loss)
        assert [group["lr"] for group in own.param_groups] == pytest.approx([rate, rate / 10])
    assert scheduler.last_epoch == len(LOSSES) and own.param_groups[0]["momentum"] == 0.7


def test_without_beta_it_starts_at_the_optimizers_rates():
    scheduler = evolve.torch.DynamicLR(optimizer(), P=2, Q=3, K=0.5)
    assert scheduler.get_last_lr() == pytest.approx([0.1, 0.01])


def test_the_example_tunes_the_constants():
    example = runpy.run_path(str(CONFIGS / "dynamic_lr.py"))
    result = evolve.minimize(example["train"], example["GENES"], evaluations=15)
    assert result.value < example["y"].var() / 10
