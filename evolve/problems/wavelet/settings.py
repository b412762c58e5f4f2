"""The settings of the default wavelet search."""

from collections.abc import Mapping
from typing import Literal, Self

from pydantic import Field, model_validator

from evolve.data.selection import Selection
from evolve.data.table import Table
from evolve.ga.genes import Gene
from evolve.problems.base import Problem
from evolve.problems.learning import DataSettings


class WaveletSettings(DataSettings):
    kind: Literal["wavelet"] = "wavelet"
    trainer: Literal["gauss-newton"] = "gauss-newton"
    signal: Literal["piecewise"] | None = "piecewise"
    """The paper's signal, used unless there is `data`."""
    max_parameters: int | None = Field(None, ge=2, le=20_000)
    """The model's size, at most. By default 2,000, and on the signal 60, as the paper's network."""
    parsimony: float = Field(0.004, ge=0, le=1)
    """The share of the error that doubling the parameters must save."""
    epochs: int = Field(24, ge=1, le=100_000)
    """Gauss-Newton steps in the brief training that scores a design."""
    series: bool = False
    """The rows are steps in time, and the model reads earlier rows, of the targets too."""
    max_lag: int | None = Field(None, ge=1, le=10_000)
    """How many rows back a series' model may read. By default 48, or a tenth of the rows."""
    horizon: int | None = Field(None, ge=1, le=10_000)
    """Rows in each free run that scores a series' model. By default 1,000, or 10 with no input."""

    @model_validator(mode="after")
    def _have_a_series_for_lags(self) -> Self:
        if self.series and not self.data:
            raise ValueError("a series comes from a table, so set `data`")
        if (self.max_lag or self.horizon) and not self.series:
            raise ValueError("`max_lag` and `horizon` need `series = true`")
        return self

    def selection(self, table: Table) -> Selection:
        return Selection(table, self.series, takes_categories=True, genuine=self.genuine)

    def build(self, seed: int, genes: Mapping[str, Gene]) -> Problem:
        from evolve.problems.wavelet.problem import WaveletProblem  # SciPy is slow to import

        return WaveletProblem(self, self.dataset(seed), genes, seed)
