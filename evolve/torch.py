"""The dynamic learning rate as a PyTorch scheduler. Needs the extra: evolve-ga[torch]."""

from typing import Any, SupportsFloat

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from evolve.networks.mlp.schedules import DynamicRate


class DynamicLR(LRScheduler):
    """Raises the rate while the loss keeps falling, and lowers it while it keeps rising.

        scheduler = evolve.torch.DynamicLR(optimizer, P=5, Q=10, K=1.0)
        for epoch in range(100):
            scheduler.step(train_one_epoch())

    Every parameter group's rate is scaled alike.

    Args:
        optimizer: Its rates are where the schedule starts, unless `beta` is given.
        P, Q, K: As for `evolve.DynamicRate`.
        beta, first_error: With both, the first group starts at the paper's first rate.
        seed: Of the random choice to ignore an epoch whose loss went against the trend.
        schedule, momentum: Taken so that a schedule run's genes can be passed as they are. A
            momentum above 0 is set in each group that has one.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        P: int,
        Q: int,
        K: float,
        beta: float | None = None,
        first_error: float | None = None,
        seed: int = 0,
        schedule: str = "dynamic",
        momentum: float = 0.0,
    ) -> None:
        if (beta is None) != (first_error is None):
            raise ValueError(
                "beta sets the first rate together with first_error: give both, or neither."
            )
        # Like ReduceLROnPlateau, it skips the base's __init__, which would step without a loss.
        self.optimizer, self.last_epoch = optimizer, 0
        self.base_lrs = [float(group["lr"]) for group in optimizer.param_groups]
        if beta is None or first_error is None:
            beta, first_error = 0.1, self.base_lrs[0]  # with which eq. 1 gives that rate
        self._schedule = DynamicRate(beta, P, Q, K, first_error, seed, schedule, momentum)
        for group in optimizer.param_groups:
            if momentum and "momentum" in group:
                group["momentum"] = momentum
        self._apply()

    def step(self, loss: SupportsFloat) -> None:
        """After each epoch, with its loss."""
        self._schedule.step(float(loss.detach() if hasattr(loss, "detach") else loss))
        self.last_epoch += 1
        self._apply()

    def get_lr(self) -> list[Any]:
        return [self._schedule.rate * base / self.base_lrs[0] for base in self.base_lrs]

    def state_dict(self) -> dict[str, Any]:
        return {"base_lrs": self.base_lrs, "schedule": self._schedule.state_dict()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.base_lrs, self.last_epoch = (
            list(state_dict["base_lrs"]),
            state_dict["schedule"]["epochs"],
        )
        self._schedule.load_state_dict(state_dict["schedule"])
        self._apply()

    def _apply(self) -> None:
        self._last_lr = self.get_lr()
        for group, rate in zip(self.optimizer.param_groups, self._last_lr, strict=True):
            group["lr"] = rate
