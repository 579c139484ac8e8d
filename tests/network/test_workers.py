import numpy as np
import pytest
from joblib import parallel_config
from pandas.testing import assert_frame_equal

from skcompo import CompositionalMaxEnt
from skcompo.datasets import make_maxent
from skcompo.network import compare, stability

X = make_maxent(200, 6, random_state=0).data


def both(**options):
    model = CompositionalMaxEnt()
    return (
        stability(model, X, n_resamples=6, alphas=[2, 1, 0.05], **options).edges,
        compare(model, X, np.arange(200) % 2, n_permutations=19, **options),
    )


def assert_same_as_serial(results):
    for result, expected in zip(results, both(), strict=True):
        assert_frame_equal(result, expected, check_exact=True)


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_workers_do_not_change_the_result(backend):
    with parallel_config(backend=backend, n_jobs=2):
        results = both()
    assert_same_as_serial(results)


def test_dask_backend_with_progress_bars(capsys):
    distributed = pytest.importorskip("distributed")
    cluster = {"processes": False, "n_workers": 1, "threads_per_worker": 2}
    with distributed.Client(dashboard_address=None, **cluster), parallel_config(backend="dask"):
        results = both(n_jobs=2, verbose=1)
    assert_same_as_serial(results)
    assert "Pairs: 100%" in capsys.readouterr().err


def test_seed_changes_the_resamples():
    assert not both(random_state=1)[0].equals(both()[0])
