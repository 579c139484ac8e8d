"""The max-ent density of the closed powers of the shares, as a density of the shares.

With ``u = closure(s ** power)``, the density is ``p(s) = p(u) power^(N - 1) Π u / Π s``. At power 1
that is ``p(u)`` itself, and towards 0 it becomes the logit-normal.

The ratio between two blocks that were measured separately is never observed. The density holds
each block's total of u all but fixed, so it is in effect a density of each block's own shares.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skcompo._density.family.density import Density
from skcompo._density.family.structured import StructuredMatrix
from skcompo._utils.storage import stored_record
from skcompo._utils.typing import Floats


@stored_record("powered density")
@dataclass(frozen=True)
class PoweredDensity:
    """A density of u, with what is needed to read it as one of the shares.

    Attributes
    ----------
    density : Density
        Of u.
    power : float
    membership : ndarray of shape (n_parts, n_blocks)
    block_sd : float
        The relative SD of each block's total of u, if there are several blocks.
    """

    density: Density
    power: float
    membership: Floats
    block_sd: float = 1.0

    @cached_property
    def block_totals(self) -> Floats:
        return self.density.exponent.centre @ self.membership

    @cached_property
    def level_weights(self) -> Floats:
        return self.density.exponent.centre[:, None] * self.membership / self.block_totals

    @cached_property
    def units(self) -> Floats:
        """The change in u for a unit change in a deviation, which is ``(u - centre) / units``."""
        return self.power * self.density.exponent.centre

    def log_constant(self) -> float:
        """log Z, and the parts of the Jacobian that are the same for every row."""
        n_parts, n_blocks = self.membership.shape
        constant = self.density.integral.log_partition - (n_parts - 1) * np.log(self.power)
        if n_blocks > 1:  # Divide by the density of the blocks' totals at their fixed values.
            constant -= (n_blocks - 1) * np.log(np.sqrt(2 * np.pi) * self.block_sd / self.power)
            constant += np.log(np.linalg.norm(self.block_totals))
        return float(constant)

    def log_density(self, shares: Floats, effects: Floats | None) -> Floats:
        """The log density of ``shares`` (n_rows, n_parts), which are closed within each block.

        ``effects`` are the covariates' additive effects on the log shares, to be subtracted first.
        """
        if self.power == 1 and effects is None and len(self.block_totals) == 1:
            return self.density.exponent(shares) - self.log_constant()
        logs = np.log(shares)
        log_powers = self.power * (logs if effects is None else logs - effects)
        log_powers -= log_powers.max(axis=1, keepdims=True)
        u = np.exp(log_powers)
        scales = self.block_totals / (u @ self.membership)
        u *= scales @ self.membership.T
        jacobian = np.einsum("ij->i", log_powers - logs) + np.log(scales) @ self.membership.sum(0)
        return self.density.exponent(u) + jacobian - self.log_constant()

    def to_shares(self, u: Floats) -> Floats:
        if self.power == 1:
            return u
        # Within each block first, so that no block underflows beside another.
        largest = np.column_stack([u[:, parts].max(axis=1) for parts in self.membership.T > 0])
        shares = np.maximum((u / (largest @ self.membership.T)) ** (1 / self.power), 1e-300)
        return shares / shares.sum(axis=1, keepdims=True)

    def mean_shares(self) -> Floats:
        if self.power == 1:
            return self.density.integral.mean
        u, weights, _ = self.density.weighted_draws(4000)
        return weights @ self.to_shares(u)

    def quadratic_form(self) -> tuple[StructuredMatrix, Floats, Floats | None]:
        """The exponent as a function of the deviations, in the form that a ``Prior`` takes.

        It does not change along the level of any block. Returns ``precision``, ``slope`` and
        ``convex``, for ``slope · x - x' (precision - convex convex') x / 2``. ``convex`` has shape
        (n_parts, n_convex_directions), and is None if the exponent is concave.
        """
        exponent, weights, membership = self.density.exponent, self.level_weights, self.membership
        stiffness = exponent.stiffness * np.outer(self.units, self.units)
        precision = StructuredMatrix.of(stiffness).projected(weights, membership)
        slope = exponent.slope * self.units
        slope -= weights @ (slope @ membership)
        if self.density.concave:
            return precision, slope, None
        values, vectors = np.linalg.eigh(precision.dense)
        convex = vectors[:, values < 0] * np.sqrt(-values[values < 0])
        return precision.plus(convex, convex), slope, convex

    def deviation_moments(self) -> tuple[Floats, Floats]:
        mean, covariance = self.density.mean_and_covariance()
        mean = (mean - self.density.exponent.centre) / self.units
        return mean, covariance / np.outer(self.units, self.units)
