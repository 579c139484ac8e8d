import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skcompo._density.observation.poisson import poisson_moments

# count, offset, origin, slope, precision
ENTRIES = np.array([
    [0, 0, 0, 0, 1],
    [0, 6, 0.5, 1, 0.2],
    [0, -8, 0, 0, 0.05],
    [1, -3, -0.5, -2, 0.1],
    [3, 2, 2, 0.5, 400],
    [40, 0, 0, 0, 0.5],
    [10**6, 13, 0, 3, 2],
    [5, -4, 1200, -2.4, 0.002],
], dtype=float)  # fmt: skip


def by_mpmath(count, offset, origin, slope, precision, power, centre, sd):
    def log_integrand(x):
        log_rate = offset + (mpmath.log1p(power * x) / power if power else x)
        prior = (x - origin) * (slope - precision * (x - origin) / 2)
        return prior + count * log_rate - mpmath.exp(log_rate)

    lowest = (1e-12 - 1) / power if power else -np.inf
    knots = np.unique(np.maximum(centre + sd * np.array([-30, -5, -1, 0, 1, 2, 5, 30]), lowest))
    peak = log_integrand(centre)
    mass, first, second = (
        mpmath.quad(lambda x, k=k: (x - centre) ** k * mpmath.exp(log_integrand(x) - peak), knots)
        for k in range(3)
    )
    moments = peak + mpmath.log(mass), centre + first / mass, second / mass - (first / mass) ** 2
    return np.array(moments, dtype=float)


@pytest.mark.parametrize("power", [0.0, 1 / 32, 0.5, 1.0])
def test_moments_match_mpmath(power):
    for entry, found in zip(ENTRIES, poisson_moments(*ENTRIES.T.copy(), power).T, strict=True):
        sd = np.sqrt(found[2])
        expected = by_mpmath(*entry, power, found[1], sd)
        assert_allclose((found - expected) / [1, sd, sd**2], 0, atol=5e-3, err_msg=str(entry))


def test_an_entry_does_not_depend_on_its_neighbours():
    alone = np.hstack([poisson_moments(*entry[:, None], 0.25) for entry in ENTRIES])
    together = poisson_moments(*np.tile(ENTRIES.T, 40), 0.25)
    assert_array_equal(together[:, :8], together[:, -8:])
    assert_allclose(together[:, :8], alone, rtol=1e-8)
