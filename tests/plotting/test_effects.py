import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks import studies
from skcompo import LogitNormalCompositional, covariate_effects
from skcompo.plotting import EffectsDisplay

STUDY = studies.confounded(0, n_rows=60, n_parts=30, n_edges=0)
MODEL = LogitNormalCompositional(**STUDY.settings)


def test_each_label_is_beside_its_own_effect():
    effects = covariate_effects(MODEL, STUDY.table).query("term == 'pH'").set_index("part")
    display = EffectsDisplay.from_estimator(MODEL, STUDY.table, terms="pH", max_parts=8)
    (ax,) = display.figure_.axes
    labels = dict(zip(ax.get_yticks(), ax.get_yticklabels(), strict=True))
    dots = np.vstack([each.get_offsets() for each in ax.collections if hasattr(each, "get_sizes")])
    parts = [labels[height].get_text() for height in dots[:, 1]]
    assert set(parts) == set(effects.p_value.nsmallest(8).index)
    assert_allclose(dots[:, 0], effects.log_fold_change[parts])


def test_labels_stay_text(odd_labels, drawn_texts):
    table = STUDY.table.rename(columns=dict(zip(STUDY.table, odd_labels, strict=False)))
    display = EffectsDisplay.from_estimator(MODEL, table, max_parts=None)
    assert set(odd_labels) <= set(drawn_texts(display))


def test_an_unknown_term_is_named():
    with pytest.raises(ValueError, match="salinity"):
        EffectsDisplay.from_estimator(MODEL, STUDY.table, terms="salinity")
