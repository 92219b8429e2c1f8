"""Numbers that cannot be a game's scores, and columns that cannot be agents."""

import pytest

from jaxrl.report import make_report


@pytest.fixture
def report(tmp_path):
    def report(text, **settings):
        (tmp_path / "scores.csv").write_text(text)
        return make_report(tmp_path / "scores.csv", resamples=100, **settings).summary

    return report


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("pong,115", "115 cannot be a score of pong"),
        ("qbert,120190180", "cannot be a score of qbert"),
        ("qbert,-3", "cannot be a score of qbert"),
        ("skiing,0.4", "cannot be a score of skiing"),
        ("pong,1.1\nbreakout,13.2\nqbert,0.7\nalien,0.2", "far below random play's"),
        ("qbert,38\nalien,42\nseaquest,14\nhero,76\ngopher,400", "far below random play's"),
    ],
)
def test_they_are_refused_unless_the_user_vouches_for_them(report, rows, cause):
    with pytest.raises(ValueError, match=cause):
        report(f"game,DQN\n{rows}")
    for settings in ({"normalise": "none"}, {"check_scores": False}):
        assert len(report(f"game,DQN\n{rows}", **settings)["scores"]) == rows.count("\n") + 1


def test_a_very_poor_agent_is_believed(report):
    rows = "pong,-21\nqbert,0\nalien,0\nseaquest,20.5\nhero,950\ngopher,180"
    assert len(report(f"game,DQN\n{rows}")["scores"]) == 6


@pytest.mark.parametrize(
    "cells", ["0 0 1 0 1", "5 5 5 5 5", "1 2 3 4 5", "1978 1982 1980 1980 1983"]
)
def test_a_column_that_is_plainly_no_agent_is_refused(report, cells):
    games = "boxing,70", "breakout,400", "venture,10", "enduro,900", "freeway,30"
    rows = "".join(f"{game},{cell}\n" for game, cell in zip(games, cells.split(), strict=True))
    with pytest.raises(ValueError, match="'x' does not vary"):
        report(f"game,DQN,x\n{rows}")
    assert len(report(f"game,DQN,x\n{rows}", columns={"ignore": "x"})["agents"]) == 1
