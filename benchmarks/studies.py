"""Simulated studies with a known network, for the benchmarks and the tests."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.metrics import average_precision_score

from skcompo.datasets import make_logit_normal

# Each kind's typical depth. The first three have log-normal amounts.
COUNT_KINDS = {"deep": 20_000, "shallow": 400, "sparse": 1000, "gamma": 3000, "absent": 5000}
UNLINKED_KINDS = "plain", "steady", "counts", "per length", "thresholded", "rare"


class Simulation(NamedTuple):
    table: Any
    network: np.ndarray  # The true partial correlations.
    settings: dict = {}  # What a density must be told about the table.  # noqa: RUF012
    effects: np.ndarray | None = None  # The true log fold changes: terms x parts.
    groups: np.ndarray | None = None


def pairs_of(matrix):
    return matrix[np.triu_indices(len(matrix), 1)]


def average_precision(estimate, truth):
    """Of the pairs, ranked by the size of their estimates."""
    return average_precision_score(pairs_of(truth) != 0, np.abs(pairs_of(estimate)))


def random_network(rng, n_parts, n_edges, strength=0.85):
    return make_logit_normal(
        1, n_parts, n_edges=n_edges, strength=strength, random_state=rng
    ).network


def normal_scores(rng, network, n_rows):
    """Standard normal columns with these partial correlations."""
    root = np.linalg.cholesky(np.linalg.inv(np.eye(len(network)) - network))
    return rng.standard_normal((n_rows, len(network))) @ (root.T / np.linalg.norm(root, axis=1))


def count(rng, amounts, depth):
    """Multinomial counts at this depth: one number, or one a row."""
    return rng.multinomial(depth, amounts / amounts.sum(axis=1, keepdims=True))


def uneven_depths(rng, typical, n_rows, log_sd=1.0):
    return np.ceil(30 + typical * np.exp(rng.normal(0, log_sd, n_rows))).astype(int)


def log_normal(rng, scores, unevenness=1.5, spreads=(1, 2)):
    n_parts = scores.shape[1]
    return np.exp(rng.normal(0, unevenness, n_parts) + rng.uniform(*spreads, n_parts) * scores)


def linked_counts(kind, seed, n_rows=200, n_parts=60, n_edges=60):
    """Counts of one of the ``COUNT_KINDS``, at uneven depths."""
    rng = np.random.default_rng(seed)
    network = random_network(rng, n_parts, n_edges)
    scores, sizes = normal_scores(rng, network, n_rows), rng.lognormal(0, 1.5, n_parts)
    if kind == "gamma":
        amounts = sizes * stats.gamma.ppf(stats.norm.cdf(scores), rng.uniform(0.2, 1, n_parts))
    elif kind == "absent":  # Each part is missing from 10% to 60% of the samples.
        exponential = -stats.norm.logsf(scores) + np.log(rng.uniform(0.4, 0.9, n_parts))
        amounts = sizes * exponential.clip(0)
    elif kind == "sparse":
        amounts = log_normal(rng, scores, unevenness=2, spreads=(1.5, 3))
    else:
        amounts = log_normal(rng, scores)
    return Simulation(count(rng, amounts, uneven_depths(rng, COUNT_KINDS[kind], n_rows)), network)


def uneven_spreads(seed):
    """Measurements in which some parts are far steadier than others."""
    rng = np.random.default_rng(seed)
    network = random_network(rng, 30, 30)
    spreads = np.geomspace(0.15, 2, 30)
    return Simulation(np.exp(spreads * normal_scores(rng, network, 300)), network)


def unlinked(kind, seed):
    """A table of one of the ``UNLINKED_KINDS``, whose amounts are all independent."""
    rng = np.random.default_rng(seed)
    if kind == "plain":
        return np.exp(rng.standard_normal((300, 50)))
    if kind == "steady":  # Two parts hardly vary.
        return np.exp(rng.standard_normal((5000, 20)) * np.where(np.arange(20) < 2, 0.1, 1))
    if kind == "rare":  # Half the parts are seen in three samples each.
        seen = rng.permuted(np.tile(np.arange(100)[:, None] < 3, 20), axis=0)
        common = rng.poisson(rng.lognormal(5, 0.7, (100, 20)))
        return np.hstack([common, seen * rng.integers(1, 10, seen.shape)])
    amounts = log_normal(rng, rng.standard_normal((1000, 70)), unevenness=2)
    table = count(rng, amounts, uneven_depths(rng, 7000, 1000, log_sd=1.4))
    if kind == "thresholded":  # As a denoiser leaves it.
        table = np.where(table < 10, 0, table)[table.max(axis=1) >= 10]
    table = table[:, np.mean(table > 0, axis=0) > 0.1]
    return table / rng.uniform(1, 8, table.shape[1]) if kind == "per length" else table


def two_libraries(seed, n_edges=60):
    """Counts of 48 bacteria and of 12 fungi, each kingdom at depths of its own."""
    rng = np.random.default_rng(seed)
    network, is_fungus = random_network(rng, 60, n_edges), np.arange(60) >= 48
    amounts = log_normal(rng, normal_scores(rng, network, 200), 1.2, (1, 1.6))
    libraries = [
        count(rng, amounts[:, parts], uneven_depths(rng, depth, 200))
        for parts, depth in [(~is_fungus, 5000), (is_fungus, 1000)]
    ]
    return Simulation(np.hstack(libraries), network, {"blocks": is_fungus.tolist()})


def confounded(
    seed, n_rows=200, n_parts=60, n_edges=60, affected=0.4, unevenness=1.2, depth=5000, visits=1
):
    """Counts with the covariates pH and site, each of which moves a share of the parts.

    ``depth`` may be a pair, one for each site. With ``visits``, each subject gives that many rows,
    from one site and with a correlation of a half.
    """
    rng = np.random.default_rng(seed)
    network, subjects = random_network(rng, n_parts, n_edges), np.arange(n_rows) // visits
    scores = normal_scores(rng, network, n_rows)
    if visits > 1:
        scores = (scores + normal_scores(rng, network, n_rows)[subjects]) / np.sqrt(2)
    ph, site = rng.normal(6.5, 1, n_rows), subjects % 2
    effects = rng.normal(0, 1.5, (2, n_parts)) * (rng.random((2, n_parts)) < affected)
    amounts = log_normal(rng, scores, unevenness, (1, 1.6))
    amounts *= np.exp(np.column_stack([ph - 6.5, site]) @ effects)
    depths = uneven_depths(rng, np.broadcast_to(depth, 2)[site], n_rows)
    table = pd.DataFrame(count(rng, amounts, depths)).add_prefix("x")
    table = table.assign(pH=ph, site=np.array(["hill", "valley"])[site])
    groups = subjects if visits > 1 else None
    return Simulation(table, network, {"covariates": ["pH", "site"]}, effects, groups)
