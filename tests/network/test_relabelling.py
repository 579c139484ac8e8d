from collections import Counter
from itertools import product

import numpy as np
from scipy.stats import chisquare

from skcompo.network._relabelling import Design


def test_draws_are_uniform_over_exactly_the_valid_assignments():
    # Groups a to c share a stratum, and d and e another; p was measured under both conditions.
    groups, strata = list("abacdeeppp"), [0, 0, 0, 0, 1, 1, 1, 1, 1, 1]
    observed = np.array([1, 0, 1, 0, 1, 0, 0, 1, 1, 0], dtype=bool)
    valid = {
        (one == "a", one == "b", one == "a", one == "c", d, not d, not d, p, p, not p)
        for one, d, p in product("abc", [True, False], [True, False])
    }
    design = Design.read(observed, groups, strata)
    draws = Counter(tuple(design.draw(seed).tolist()) for seed in range(1200))
    assert set(draws) == valid
    assert design.count_arrangements() == len(valid)
    assert chisquare(list(draws.values())).pvalue > 0.01
    assert (design.draw(None) == observed).all()
