import numpy as np
import pytest

from jaxrl import stats


def test_random_play_is_zero_and_the_reference_is_one():
    np.testing.assert_allclose(stats.human_normalised("pong", [-20.7, 14.6]), [0, 1])
    np.testing.assert_allclose(stats.record_normalised("pong", [-20.7, 21]), [0, 1])
    assert type(stats.human_normalised("pong", 3)) is float


def test_a_game_without_a_reference_gives_none():
    assert stats.human_normalised("tetris", 1) is None
    assert stats.record_normalised("defender", 1) is None


def test_suites():
    games = {suite: set(stats.suite_games(suite)) for suite in stats.SUITES}
    assert [len(games[suite]) for suite in stats.SUITES] == [57, 26, 5]
    assert games["atari-100k"] | games["atari-5"] < games["atari-57"]
    with pytest.raises(ValueError, match="did you mean 'atari-57'"):
        stats.suite_games("atari57")


def test_atari5_estimate_of_rainbow():
    rainbow = dict(
        zip(stats.suite_games("atari-5"), [62010, -0.3, 13136, 108528.6, 33817.5], strict=True)
    )
    assert stats.atari5_estimate(rainbow) == pytest.approx(2.24794, abs=1e-5)
    both = stats.atari5_estimate({game: [score, -1e6] for game, score in rainbow.items()})
    np.testing.assert_allclose(both, [2.24794, 0], atol=1e-5)


def test_video_pinball_is_scaled_as_it_was_in_the_fit():
    scores = dict.fromkeys(["bank_heist", "assault", "ms_pacman", "yars_revenge"], 0)
    scores["video_pinball"] = 17667.9 / 2  # Half the human score, and below our random score.
    want = (51**0.09591728001257466 - 1) / 100
    assert stats.atari5_estimate(scores, subset="atari-5-val") == pytest.approx(want)


def test_atari5_names_the_missing_games():
    with pytest.raises(ValueError, match="double_dunk, name_this_game, phoenix, qbert"):
        stats.atari5_estimate({"battle_zone": 1})
