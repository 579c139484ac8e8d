import pandas as pd
import pytest

from skcompo import ChannelCapacity
from skcompo.datasets import make_tracks


def test_the_table_is_long_and_loses_frames():
    table = make_tracks(2, 30, lost_frames=0.1, random_state=0).data
    assert table.groupby("well")["dose"].nunique().tolist() == [1] * 8
    assert len(table) == pytest.approx(0.9 * 240 * table["time"].nunique(), rel=0.02)
    pd.testing.assert_frame_equal(table, make_tracks(2, 30, lost_frames=0.1, random_state=0).data)
    with pytest.raises(ValueError, match="lost_frames"):
        make_tracks(lost_frames=1)


def test_a_large_study_comes_close_to_the_stated_capacity():
    study = make_tracks(20, 75, lost_frames=0, random_state=0)
    X = study.data.pivot(index=["dose", "well", "cell"], columns="time", values="value")
    model = ChannelCapacity().fit(X, X.index.get_level_values("dose"))
    assert model.capacity_ == pytest.approx(study.capacity, rel=0.05)
