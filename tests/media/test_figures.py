import matplotlib
import pytest

from jaxrl.media import figures


def test_names_stay_text_and_the_callers_settings_stay_theirs(tmp_path):
    paths = [tmp_path / name for name in ("a.png", "a.pdf", "a.svg")]
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        before = dict(matplotlib.rcParams)
        with figures.saved(*paths, size=(2, 2)) as figure:
            figure.subplots().set_title(r"$\nonsense_$")
        assert dict(matplotlib.rcParams) == before

    assert [path.read_bytes()[:4] for path in paths] == [b"\x89PNG", b"%PDF", b"<?xm"]


def test_logarithmic_ticks_are_plain_numbers():
    with figures.style():
        figure = figures.new((3, 2))
        axes = figure.subplots()
        axes.loglog([0.1, 1e4], [2, 7])

    assert figures.pixels(figure).shape == (200, 300, 3)
    assert {"0.1", "10", "1k"} <= {label.get_text() for label in axes.get_xticklabels()}
    assert {"2", "3"} <= {label.get_text() for label in axes.get_yticklabels(minor=True)}


def test_a_failed_figure_is_not_written(tmp_path):
    with pytest.raises(ZeroDivisionError), figures.saved(tmp_path / "a.png"):
        raise ZeroDivisionError
    with pytest.raises(ValueError, match="must end in"), figures.saved(tmp_path / "a.doc"):
        pass
    assert not list(tmp_path.iterdir())
