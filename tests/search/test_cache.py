import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from evolve.ga import cache


@given(st.lists(st.lists(st.integers(0, 60), min_size=1, max_size=15), max_size=12))
def test_the_cache_agrees_with_a_dict(generations):
    ours, plain = cache.Cache(objectives=1), {}
    for genes in generations:
        new = [i for i, gene in enumerate(genes) if gene not in plain and gene not in genes[:i]]
        expected = [plain.setdefault(gene, len(plain)) for gene in genes]
        keys = cache.keys_of(np.array(genes, float)[:, None])
        assert np.flatnonzero(ours.is_new(keys)).tolist() == new
        serials, fresh = ours.look_up(keys)
        assert (serials.tolist(), fresh.tolist()) == (expected, new)
