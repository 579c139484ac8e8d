"""Files that release 0.1.0 wrote open with the results and predictions that it recorded."""

import io
import json
import pickle
import sys
from importlib.metadata import version

import numpy as np
import pytest
from numpy.testing import assert_allclose
from packaging.version import Version

import skcompo
from tests.saved_models.cases import CASES, COUNTS, FOLDER, observe

EXPECTED = json.loads((FOLDER / "expected.json").read_text())

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def open_saved(name):
    for package in CASES[name].needs:
        if Version(version(package)) < Version(EXPECTED["versions"][package]):
            pytest.skip(f"the file holds objects of a later {package}")
    saved_by = Version(EXPECTED["versions"]["scikit-learn"]).release[:2]
    if "forest" in name and Version(version("scikit-learn")).release[:2] != saved_by:
        pytest.skip("scikit-learn cannot open the trees of its other releases")
    return skcompo.load(FOLDER / f"{name}.pkl")


def assert_holds(seen, expected, where):
    """Everything expected is there. Later releases may add to it."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert_holds(seen[name], value, f"{where}.{name}")
    elif np.asarray(expected).dtype.kind == "f":
        assert_allclose(seen, expected, rtol=1e-7, atol=1e-9, err_msg=where)
    else:
        assert seen == expected, where


@pytest.mark.parametrize("name", CASES)
def test_format_1_gives_what_it_gave_and_can_be_saved_again(name):
    model = open_saved(name)
    saved_again = pickle.loads(pickle.dumps(model))
    for each in (model, saved_again):
        assert_holds(observe(each, CASES[name].rows), EXPECTED[name], name)


@pytest.mark.parametrize("name", ["maxent-auto-counts", "maxent-one-peak", "logit-normal-exact"])
def test_an_old_density_draws_samples(name):
    model = open_saved(name)
    assert_allclose(model.sample(4000, random_state=0).mean(axis=0), model.mean_, atol=0.02)


@pytest.mark.parametrize("name", ["maxent-unfitted", "logit-normal-unfitted", "pipeline"])
def test_an_old_model_is_fitted_again_with_the_settings_of_its_release(name):
    model = CASES[name].make()
    density = model[-1] if name == "pipeline" else model
    density.set_params(counts=False, **{} if "logit" in name else {"power": 1})
    expected = model.fit(COUNTS).score(COUNTS)
    assert open_saved(name).fit(COUNTS).score(COUNTS) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["closure", "logit-normal-given-share"])
def test_an_old_model_still_checks_the_order_of_numbered_columns(name):
    with pytest.raises(ValueError, match="same order"):
        observe(open_saved(name), CASES[name].rows.iloc[:, ::-1])


def test_paths_and_open_files_work_and_leave_no_module_behind():
    path = FOLDER / "capacity.pkl"
    skcompo.load(path)
    before = dict(sys.modules)
    with path.open("rb") as file:
        for source in (str(path), file, io.BytesIO(path.read_bytes())):
            assert skcompo.load(source).capacity_ == EXPECTED["capacity"]["capacity_"]
    assert sys.modules == before


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", pickle.dumps(list(range(99)))[:50]])
def test_what_is_not_a_whole_pickle_is_named(content, tmp_path):
    (tmp_path / "model.pkl").write_bytes(content)
    with pytest.raises(ValueError, match=r"model\.pkl could not be read"):
        skcompo.load(tmp_path / "model.pkl")
