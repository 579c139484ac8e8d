"""The published estimator: each part's conditional density, fitted on its own.

Each part i other than the reference part r is a *node*. With the remaining parts fixed, its share
can change only at the expense of r. In standard units z, its conditional density on that interval
is proportional to ``exp((intercept + w · z) z_i - precision z_i² / 2)``. Row i of the parameters
holds w, with the intercept at position r and the precision at position i.

References
----------
Weistuch, Zhu, Deasy and Tannenbaum (2022). The maximum entropy principle for compositional data.
BMC Bioinformatics 23:449.
"""

from typing import NamedTuple

import numpy as np

from skcompo._density.family.exponent import Exponent, deviations
from skcompo._density.family.kernels import add_conditionals
from skcompo._density.fitting.scatter import Scatter
from skcompo._utils.lbfgs import Minimum, minimize_rows
from skcompo._utils.parallel import run_tasks
from skcompo._utils.typing import Booleans, Floats, Integers

# Entries of the nodes x rows work array: small enough to stay in the cache between its passes.
_TILE = 2**15
# Rows x parts below which a second task costs more than it saves.
_SMALLEST_TASK = 2**16
_LOWER = np.tril_indices(4)


class NodeRegressions(NamedTuple):
    """What all the nodes share."""

    values: Floats  # Parts x rows, standardised. The reference's row holds ones.
    reference: int
    reference_shares: Floats
    weights: Floats  # They sum to 1.
    mean: Floats
    sd: Floats
    varying_sd: Floats  # 0 for the reference and for constant parts.
    jitter: Floats  # Variance added to each node, in standard units.
    eigenvalues: Floats  # Of the covariance of ``values``, without the reference.
    eigenvectors: Floats


class PseudolikelihoodFit(NamedTuple):
    exponent: Exponent
    n_iter: int
    unconverged: Integers


def choose_reference(shares: Floats, weights: Floats, scatter: Scatter) -> int:
    """The part that leaves the others most room to move, whatever the order of the columns."""
    room = scatter.sd + 1e-12 * scatter.mean  # The means decide if nothing varies.
    if shares.min() == 0:
        room *= np.average(shares > 0, axis=0, weights=weights)
    return int(room.argmax())


def make_regressions(
    shares: Floats,
    weights: Floats,
    scatter: Scatter,
    stand_in: Scatter | None,
    reference: int,
) -> NodeRegressions:
    """Standardise the table, whose ``weights`` sum to 1.

    If its covariance is singular, ``stand_in`` gives the parts that do not vary a mean and an SD.
    """
    mean, sd, jitter = scatter.mean, scatter.sd, np.zeros_like(scatter.sd)
    varies = np.ones(len(mean), dtype=bool)
    if stand_in is not None:
        varies = scatter.sd > 1e-3 * stand_in.sd
        mean = stand_in.mean
        # A spread above the mean would need a second peak, for which there is no evidence.
        sd = np.where(varies, sd, np.minimum(stand_in.sd, 0.9 * mean))
        jitter = np.where(varies, 1e-8, 1.0)
    varies[reference] = False
    scale = varies / sd
    values = np.empty(shares.shape[::-1])
    step = max(_TILE // len(mean), 64)
    for start in range(0, len(shares), step):
        rows = slice(start, start + step)
        values[:, rows] = (deviations(shares[rows], mean) * scale).T
    values[reference] = 1
    correlation = scatter.covariance * scale * scale[:, None]
    correlation[~varies, ~varies] = 1
    eigenvalues, eigenvectors = np.linalg.eigh(correlation)
    eigenvectors[~varies] = 0
    return NodeRegressions(
        values,
        reference,
        shares[:, reference].copy(),
        weights,
        mean,
        sd,
        sd * varies,
        jitter,
        np.maximum(eigenvalues, 1e-14),
        eigenvectors,
    )


def fit_pseudolikelihood(
    shared: NodeRegressions,
    alpha: float,
    tol: float,
    max_iter: int,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> PseudolikelihoodFit:
    """Maximise each node's conditional likelihood, and average the two estimates of each pair.

    Parameters
    ----------
    shared : NodeRegressions
    alpha : float
        The ridge on each node's coefficients, in standard units.
    tol, max_iter
        For each node's L-BFGS.
    n_jobs, verbose
        As in ``run_tasks``.
    """
    nodes = np.delete(np.arange(len(shared.mean)), shared.reference)
    # The blocks depend on the table alone, so that every n_jobs gives the same digits.
    n_blocks = 1
    if shared.values.size >= 2 * _SMALLEST_TASK and len(nodes) > 1:
        most = min(len(nodes) // 10, shared.values.size // (32 * _SMALLEST_TASK), 4)
        n_blocks = 2 * max(round(len(nodes) / 150), most, 1)
    tasks = [(shared, block, alpha, tol, max_iter) for block in np.array_split(nodes, n_blocks)]
    size = 120 * shared.values.size / n_blocks
    minima = run_tasks(
        _fit_nodes, tasks, task_size=size, n_jobs=n_jobs, verbose=verbose, description="Nodes"
    )
    rows = np.zeros((len(shared.mean),) * 2)
    rows[nodes] = np.vstack([minimum.points for minimum in minima])
    slope = rows[:, shared.reference] / shared.sd
    rows[:, shared.reference] = 0
    rows[nodes, nodes] *= -1
    # Averaging the two estimates of each pair about the mean, not about 0, keeps the mean right.
    stiffness = -(rows + rows.T) / (2 * np.outer(shared.sd, shared.sd))
    converged = np.concatenate([minimum.converged for minimum in minima])
    return PseudolikelihoodFit(
        Exponent(shared.mean, slope, stiffness),
        max(minimum.n_iter for minimum in minima),
        nodes[~converged],
    )


def _fit_nodes(
    shared: NodeRegressions, nodes: Integers, alpha: float, tol: float, max_iter: int
) -> Minimum:
    block = _NodeBlock(shared, nodes, alpha)
    start = block.gaussian_solution()
    return minimize_rows(block.evaluate, block.accept, block.precondition, start, tol, max_iter)


class _NodeBlock:
    """The losses of several nodes, and a cheap approximation to their inverse Hessians.

    Truncation acts mostly on four directions: the intercept, the precision, the sum of the other
    parts, and the rest of w. There the Hessian is exact. Elsewhere it is taken to be that of a
    Gaussian regression, which one shared eigendecomposition inverts for every node.
    """

    def __init__(self, shared: NodeRegressions, nodes: Integers, alpha: float) -> None:
        self.shared, self.nodes, self.alpha = shared, nodes, alpha
        # For each node, the unit vector along which w acts only through the sum of the other parts.
        # The ridge leaves this direction free. "Rotated" vectors are in the shared eigenbasis.
        self.free = np.tile(shared.varying_sd, (len(nodes), 1))
        self.free[np.arange(len(nodes)), nodes] = 0
        self.free, self.inverse_length = _unit_rows(self.free, 0.0)
        self.rotated_own = shared.eigenvectors[nodes]
        self.rotated_free = self.free @ shared.eigenvectors
        self.variance = np.empty(len(nodes))
        self.basis = np.empty((len(nodes), 4, len(shared.mean)))
        self.correction = np.empty((len(nodes), 4, 4))
        self._trial: tuple[Floats, Floats]

    def gaussian_solution(self) -> Floats:
        """The fit that ignores the boundary: exact for data that stay far from it."""
        shared, rows = self.shared, np.arange(len(self.nodes))
        total = (shared.varying_sd[self.nodes] > 0) + shared.jitter[self.nodes]
        variance = total
        for _ in range(6 if self.alpha else 1):
            w = self._regress(self.rotated_own * shared.eigenvalues, variance, rows)
            w *= variance[:, None]
            variance = np.maximum(total - w**2 @ shared.eigenvalues, 1e-13)
        start = w @ shared.eigenvectors.T
        start[rows, self.nodes] = 1
        return start / variance[:, None]

    def evaluate(self, parameters: Floats, rows: Integers) -> tuple[Floats, Floats]:
        """The losses (n_rows,) and gradients (n_rows, n_parts) of the nodes ``self.nodes[rows]``.

        It also keeps, in ``_trial``, what ``accept`` needs to update the preconditioner.
        """
        shared, nodes, free = self.shared, self.nodes[rows], self.free[rows]
        own, r = (np.arange(len(rows)), nodes), shared.reference
        precision, intercept, w = parameters[own], parameters[:, r], parameters.copy()
        w[own] = 0
        # Split w into its component along the free direction and the rest, which is penalised.
        along = np.vecdot(w, free)
        rest = w - along[:, None] * free
        rest[:, r] = 0
        across, u_scale = _unit_rows(rest, 1e-6 * np.abs(parameters).max(axis=1))
        inverse_sd, t_scale = 1 / shared.sd[nodes], -shared.sd[nodes] * self.inverse_length[rows]
        settings = np.array([
            precision,
            -shared.mean[nodes] * inverse_sd,
            inverse_sd,
            t_scale,
            shared.mean[r] * self.inverse_length[rows],
            u_scale,
            -intercept * u_scale,
            -along * u_scale,
        ]).T.copy()  # fmt: skip
        sums, products = np.zeros((len(rows), 2)), np.zeros((len(rows), 10))
        gradients = self.alpha * rest
        step = max(_TILE // len(rows) // 256, 2) * 256
        for start in range(0, shared.values.shape[1], step):
            values = shared.values[:, start : start + step]
            work = w @ values
            add_conditionals(
                work,
                shared.values,
                nodes,
                start,
                shared.reference_shares,
                shared.weights,
                settings,
                sums,
                products,
            )
            gradients += work @ values.T
        jitter = shared.jitter[nodes] / 2
        gradients[own] = sums[:, 1] + jitter
        self._trial = across, products
        return sums[:, 0] + jitter * precision + self.alpha / 2 * np.vecdot(rest, rest), gradients

    def accept(self, rows: Integers, moved: Booleans) -> None:
        """Update the preconditioner of the nodes whose last trial point was accepted.

        In the four directions of ``basis``, ``correction`` swaps the Gaussian regression's inverse
        Hessian for the exact one.
        """
        across, products = (array[moved] for array in self._trial)
        rows, shared = rows[moved], self.shared
        basis = np.zeros((len(rows), 4, len(shared.mean)))
        basis[:, 0, shared.reference] = 1
        basis[:, 1], basis[:, 2] = self.free[rows], across
        basis[np.arange(len(rows)), 3, self.nodes[rows]] = 1
        exact = np.empty((len(rows), 4, 4))
        exact[:, *_LOWER] = exact[:, *_LOWER[::-1]] = products
        variance = np.maximum(products[:, 0], 1e-30)
        rotated = np.stack([self.rotated_free[rows], across @ shared.eigenvectors], axis=1)
        gaussian = variance[:, None, None] * (rotated * shared.eigenvalues) @ rotated.mT
        exact[:, 2, 2] += self.alpha
        gaussian[:, 1, 1] += self.alpha
        correction = _invert_small(exact)
        correction[:, 1:3, 1:3] -= _invert_small(gaussian) * (1 - 1e-6)
        self.variance[rows], self.basis[rows], self.correction[rows] = variance, basis, correction

    def precondition(self, vectors: Floats, rows: Integers) -> Floats:
        """Multiply each row of ``vectors`` by its node's approximate inverse Hessian."""
        own, eigenvectors = (np.arange(len(rows)), self.nodes[rows]), self.shared.eigenvectors
        on_w = vectors.copy()
        on_w[own] = 0
        result = self._regress(on_w @ eigenvectors, self.variance[rows], rows) @ eigenvectors.T
        result[own] = 0
        basis = self.basis[rows]
        return result + (basis.mT @ (self.correction[rows] @ (basis @ vectors[..., None])))[..., 0]

    def _regress(self, vectors: Floats, variance: Floats, rows: Integers) -> Floats:
        """Solve ``(variance C + ridge) w = vectors``, with each node's own entry of w held at 0.

        C is the covariance of the standardised parts. ``vectors`` and the result are in its
        eigenbasis, with shape (n_rows, n_parts).
        """
        spectrum = variance[:, None] * self.shared.eigenvalues
        inverse = 1 / (spectrum + self.alpha)
        own = self.rotated_own[rows]
        pinned = own * inverse
        pivot = np.maximum(np.vecdot(own, pinned), 1e-300)

        def solve(right: Floats) -> Floats:
            return right * inverse - pinned * (np.vecdot(pinned, right) / pivot)[:, None]

        if not self.alpha:
            return solve(vectors)
        # The Sherman-Morrison formula removes the ridge from the free direction.
        free = self.rotated_free[rows]
        lifted = solve(free)
        gap = (
            np.vecdot(free**2, spectrum * inverse)
            + self.alpha * np.vecdot(pinned, free) ** 2 / pivot
        )
        scale = self.alpha * np.vecdot(lifted, vectors) / np.maximum(gap, 1e-300)
        return solve(vectors) + lifted * scale[:, None]


def _unit_rows(vectors: Floats, shortest: Floats | float) -> tuple[Floats, Floats]:
    """Rows scaled to length 1, or to 0 where they are too short; and the factors."""
    lengths = np.sqrt(np.vecdot(vectors, vectors))
    factors = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > shortest)
    return vectors * factors[:, None], factors


def _invert_small(matrices: Floats) -> Floats:
    """Invert positive semidefinite matrices, ignoring directions that are unused (all zero)."""
    diagonal = np.diagonal(matrices, axis1=1, axis2=2)
    scale = np.where(diagonal > 0, np.maximum(diagonal, 1e-300) ** -0.5, 0)
    scales = scale[:, :, None] * scale[:, None]
    return np.linalg.inv(matrices * scales + 1e-12 * np.eye(matrices.shape[1])) * scales
