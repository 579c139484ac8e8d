"""Compositions drawn from a known sparse network."""

from numbers import Integral, Real

import numpy as np
from scipy.special import softmax
from sklearn.utils import Bunch, check_scalar

from skcompo._density.maxent import CompositionalMaxEnt
from skcompo._utils.fitting import make_generator
from skcompo._utils.typing import Floats, Seed
from skcompo.datasets._graphs import choose_edges


def make_maxent(
    n_samples: int = 200,
    n_parts: int = 20,
    *,
    graph: str = "random",
    n_edges: int | None = None,
    strength: float = 0.9,
    spread: float = 0.3,
    unevenness: float = 0.5,
    power: float = 1.0,
    depth: int | None = None,
    random_state: Seed = None,
) -> Bunch:
    """Draw compositions from a max-ent density whose direct interactions are known.

    The density is a Gaussian with a sparse precision matrix, confined to the simplex.

    Parameters
    ----------
    n_samples : int, default=200
        Number of rows.
    n_parts : int, default=20
        Number of columns.
    graph : {"random", "band", "cluster", "scale_free"}, default="random"
        Which pairs interact: any pairs; neighbouring columns; pairs within blocks of about ten
        columns; or pairs chosen by preferential attachment, which makes hubs.
    n_edges : int, default=None
        Number of interacting pairs. By default as many as there are parts, where those fit.
    strength : float, default=0.9
        Strength of the interactions, from 0 (none) up to 1 (the Gaussian degenerates). Each edge
        is positive or negative with equal chance.
    spread : float, default=0.3
        Each part's standard deviation over its typical share, before confinement. It sets how
        near the boundary the data lie: at 0.2 no share comes close to 0, and at 1 many do.
    unevenness : float, default=0.5
        Standard deviation of the logarithms of the typical shares; 0 makes them equal.
    power : float, default=1.0
        The Gaussian is on the shares raised to this power and closed again. Smaller powers give
        longer tails, and a ``spread`` of 1 or 2 then resembles real counts.
    depth : int, default=None
        If given, ``data`` holds multinomial counts with this total in each row.
    random_state : int, Generator or RandomState, default=None
        Seeds the graph and the draws.

    Returns
    -------
    sklearn.utils.Bunch
        - ``data``, shape (n_samples, n_parts): proportions, or counts if ``depth`` is given.
        - ``proportions``, the same shape: the compositions before counting.
        - ``adjacency``, shape (n_parts, n_parts): True where two parts interact directly.
        - ``network``, the same shape: the partial correlations of the Gaussian. A good
          ``partial_correlations_`` has their zeros and their signs.
        - ``fields`` and ``interactions``: the true h and K.

    See Also
    --------
    make_logit_normal : The same networks, acting on logarithms.

    Examples
    --------
    >>> from skcompo.datasets import make_maxent
    >>> table = make_maxent(50, 8, graph="band", n_edges=7, depth=1000, random_state=0)
    >>> table.data.shape, int(table.data[0].sum()), int(table.adjacency.sum()) // 2
    ((50, 8), 1000, 7)
    """
    _check_table(n_samples, spread, depth)
    rng = make_generator(random_state)
    network, correlation, shares = _draw_truth(n_parts, graph, n_edges, strength, unevenness, rng)
    check_scalar(power, "power", Real, min_val=0, max_val=1, include_boundaries="right")
    if power < 1:
        shares = shares**power / np.sum(shares**power)
    scale = power * spread * shares
    precision = np.linalg.inv(correlation) / np.outer(scale, scale)
    precision = (precision + precision.T) / 2
    # On the simplex s_i² = s_i - Σ_j≠i s_i s_j, which moves the diagonal into h and K.
    own = np.diag(precision) / 2
    interactions = own + own[:, None] - precision
    fields = precision @ shares - own
    fields -= fields[-1]
    model = CompositionalMaxEnt.from_parameters(fields, interactions, power)
    table = _observe(np.asarray(model.sample(n_samples, random_state=rng)), network, depth, rng)
    table.update(fields=fields, interactions=interactions)
    return table


def make_logit_normal(
    n_samples: int = 200,
    n_parts: int = 20,
    *,
    graph: str = "random",
    n_edges: int | None = None,
    strength: float = 0.9,
    spread: float = 1.0,
    unevenness: float = 0.5,
    depth: int | None = None,
    random_state: Seed = None,
) -> Bunch:
    """Draw compositions from a logit-normal density whose direct interactions are known.

    Log abundances are Gaussian with a sparse precision matrix, and the abundances are closed.
    The parameters are those of :func:`make_maxent`, without ``power``, and one seed gives both
    the same network. Here ``spread`` is the standard deviation of each log abundance.

    Returns
    -------
    sklearn.utils.Bunch
        ``data``, ``proportions``, ``adjacency`` and ``network`` as in :func:`make_maxent`; and
        ``location`` and ``covariance``, the true moments of the centred log-ratios.

    Examples
    --------
    >>> from skcompo.datasets import make_logit_normal
    >>> make_logit_normal(50, 8, graph="scale_free", random_state=0).data.shape
    (50, 8)
    """
    _check_table(n_samples, spread, depth)
    rng = make_generator(random_state)
    network, correlation, shares = _draw_truth(n_parts, graph, n_edges, strength, unevenness, rng)
    root = spread * np.linalg.cholesky(correlation)
    root -= root.mean(axis=0)
    location = np.log(shares) - np.log(shares).mean()
    log_ratios = location + rng.standard_normal((n_samples, n_parts)) @ root.T
    table = _observe(softmax(log_ratios, axis=1), network, depth, rng)
    table.update(location=location, covariance=root @ root.T)
    return table


def _check_table(n_samples: int, spread: float, depth: int | None) -> None:
    check_scalar(n_samples, "n_samples", Integral, min_val=1)
    check_scalar(spread, "spread", Real, min_val=0, include_boundaries="neither")
    if depth is not None:
        check_scalar(depth, "depth", Integral, min_val=1)


def _draw_truth(
    n_parts: int,
    graph: str,
    n_edges: int | None,
    strength: float,
    unevenness: float,
    rng: np.random.Generator,
) -> tuple[Floats, Floats, Floats]:
    """Sparse partial correlations, the correlations that they imply, and typical shares."""
    check_scalar(n_parts, "n_parts", Integral, min_val=2)
    check_scalar(strength, "strength", Real, min_val=0, max_val=1, include_boundaries="left")
    check_scalar(unevenness, "unevenness", Real, min_val=0)
    n_pairs = n_parts * (n_parts - 1) // 2
    if n_edges is None:
        n_edges = min(n_parts, n_pairs)
    check_scalar(n_edges, "n_edges", Integral, min_val=0, max_val=n_pairs)

    network = np.zeros((n_parts, n_parts))
    if n_edges:
        ends = choose_edges(graph, n_parts, n_edges, rng)
        network[ends] = rng.uniform(2, 3, n_edges) * rng.choice([-1, 1], n_edges)
        network += network.T
        network *= strength / np.linalg.eigvalsh(network)[-1]
    covariance = np.linalg.inv(np.eye(n_parts) - network)
    sd = np.sqrt(np.diag(covariance))
    shares = softmax(unevenness * rng.standard_normal(n_parts))
    return network, covariance / np.outer(sd, sd), shares


def _observe(
    proportions: Floats, network: Floats, depth: int | None, rng: np.random.Generator
) -> Bunch:
    data = proportions.copy() if depth is None else rng.multinomial(depth, proportions)
    return Bunch(data=data, proportions=proportions, adjacency=network != 0, network=network)
