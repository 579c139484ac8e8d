"""Work reaches a real dask cluster, and comes back the same."""

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_allclose

from benchmarks import studies
from skcompo import (
    ChannelCapacity,
    CompositionalMaxEnt,
    LogitNormalCompositional,
    covariate_effects,
    network,
)
from skcompo.datasets import make_dose_response
from skcompo.information import capacity_curve, confidence_interval, permutation_test

SHARES = np.random.default_rng(0).dirichlet(np.full(30, 6.0), 5000)
STUDY = make_dose_response(70, family="pulse", random_state=0)
CELLS = STUDY.data[:, 2:5], STUDY.target
SOILS = studies.confounded(0, n_rows=100, n_parts=12, n_edges=6)
PUBLISHED = CompositionalMaxEnt(method="pseudolikelihood")
FLAT = np.zeros(30), np.zeros((30, 30))

JOBS = {
    "nodes": lambda: PUBLISHED.fit(SHARES).interactions_,
    "counts": lambda: CompositionalMaxEnt().fit(SOILS.table.iloc[:, :-2]).partial_correlations_,
    "effects": lambda: covariate_effects(
        LogitNormalCompositional(**SOILS.settings), SOILS.table
    ).select_dtypes("number"),
    "nodes of a small table": lambda: PUBLISHED.fit(SHARES[:200, :5]).interactions_,
    "draws": lambda: CompositionalMaxEnt.from_parameters(*FLAT).sample(500, random_state=0),
    "folds": lambda: ChannelCapacity().fit(*CELLS).pcd_,
    "curves": lambda: capacity_curve(ChannelCapacity(method="slemi"), *CELLS).series.value,
    "subsamples": lambda: confidence_interval(ChannelCapacity(), *CELLS, n_resamples=4).pcd.low,
    "shuffles": lambda: (
        permutation_test(ChannelCapacity(), *CELLS, n_permutations=4).null_distribution
    ),
    "networks": lambda: network.stability(
        LogitNormalCompositional(), SHARES[:200, :6], n_resamples=20
    ).edges.select_dtypes("number"),
}


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with (
        LocalCluster(**settings, dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("job", JOBS)
def test_a_cluster_runs_the_tasks_and_gives_the_same_result(client, job):
    expected = JOBS[job]()
    with joblib.parallel_config(backend="dask"), get_task_stream(client) as stream:
        result = JOBS[job]()
    assert any("run_task" in str(task["key"]) for task in stream.data)
    # A kernel just compiled here and the copy that a worker loads can differ in the last bit.
    assert_allclose(result, expected, rtol=1e-12, atol=1e-14)
