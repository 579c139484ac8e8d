import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.text import Text


@pytest.fixture(autouse=True)
def headless():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture
def odd_labels():
    """Broken as formulas, valid as a formula, and hidden from legends."""
    return [r"$\oops$", "$a^2$", "_hidden", "$1 or $2"]


@pytest.fixture
def drawn_texts(monkeypatch):
    """Draw a display's figure, and return the strings that reached the page as plain text."""

    def draw(display):
        renderer, texts = display.figure_.canvas.get_renderer(), []

        def record(gc, x, y, text, prop, angle, ismath=False, mtext=None):
            texts.extend([] if ismath else [text])

        monkeypatch.setattr(renderer, "draw_text", record)
        display.figure_.draw(renderer)
        return texts

    return draw


@pytest.fixture
def assert_readable():
    """Each label is drawn at 4 points or more, inside the figure and clear of the others."""

    def check(figure, texts, labels):
        figure.draw_without_rendering()
        assert sorted(map(Text.get_text, texts)) == sorted(labels)
        assert min(map(Text.get_fontsize, texts)) >= 4
        boxes = [text.get_window_extent() for text in texts]
        assert all(figure.bbox.padded(1).contains(*corner) for b in boxes for corner in b.corners())
        if all(text.get_rotation() % 90 == 0 for text in texts):
            left, bottom, right, top = np.array([box.padded(-1).extents for box in boxes]).T
            across, up = left < right[:, None], bottom < top[:, None]
            assert np.sum(across & across.T & up & up.T) == len(boxes)

    return check


@pytest.fixture(scope="session")
def cells():
    """A column that tells the dose and one of noise, under labels that sort wrongly as text."""
    rank = np.repeat([0, 1, 2], 100)
    X = np.random.default_rng(0).normal(size=(300, 2))
    X[:, 0] += 2 * rank**1.5
    return X, np.array(["0.5ng", "2ng", "10ng"])[rank]
