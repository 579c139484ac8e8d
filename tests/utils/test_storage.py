"""Pickles name only public classes, so that no rearrangement of the code can break a file."""

import copy
import io
import pickle
from importlib import import_module

import joblib
import pytest

import skcompo
from skcompo._utils import storage
from tests.saved_models.cases import CASES, EXACT, adjusted_densities, every_view, observe

PACKAGES = ["skcompo", "skcompo.information", "skcompo.network", "skcompo.preprocessing"]
PUBLIC_CLASSES = {
    each
    for package in map(import_module, PACKAGES)
    for name in package.__all__
    if isinstance(each := getattr(package, name), type)
}

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # The studies are tiny.


def our_names_in(saved):
    """The module and name of everything of ours that a pickle refers to."""
    names = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            if module.startswith("skcompo"):
                names.add((module, name))
            return super().find_class(module, name)

    Recorder(io.BytesIO(saved)).load()
    return names


@pytest.fixture(scope="module")
def models():
    return {name: case.make() for name, case in CASES.items()}


def test_every_public_class_is_saved_under_its_public_name_and_nothing_else_is(models):
    names = our_names_in(pickle.dumps([models, every_view(), adjusted_densities()]))
    assert {module for module, _ in names} == set(PACKAGES)
    assert {getattr(import_module(module), name) for module, name in names} == PUBLIC_CLASSES
    assert all(issubclass(cls, storage.Stored) for cls in PUBLIC_CLASSES)


def test_saving_changes_no_result(models, tmp_path):
    joblib.dump(models, tmp_path / "models.joblib", compress=True)
    for name, loaded in skcompo.load(tmp_path / "models.joblib").items():
        rows = CASES[name].rows
        assert repr(observe(loaded, rows)) == repr(observe(models[name], rows)), name


def test_a_later_format_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(storage, "FORMAT", storage.FORMAT + 1)
        saved = pickle.dumps(skcompo.CompositionalMaxEnt())
    with pytest.raises(ValueError, match=r"later release.*Upgrade skcompo"):
        skcompo.load(io.BytesIO(saved))


class Subclass(skcompo.CompositionalMaxEnt):
    pass


def test_a_subclass_is_saved_and_copied_as_itself():
    model = Subclass().fit(EXACT)
    for twin in (pickle.loads(pickle.dumps(model)), copy.copy(model), copy.deepcopy(model)):
        assert type(twin) is Subclass
        assert twin.score(EXACT) == model.score(EXACT)
