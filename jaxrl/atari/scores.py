"""What goes wrong at the top of a game's score counter, as measured on ale-py 0.12.1."""

import types

_WRAPPING_GAMES = {
    10_000: "frogger keystone_kapers king_kong tutankham",
    100_000: "carnival mr_do turmoil",
    200_000: "wizard_of_wor",
    1_000_000: (
        "air_raid alien amidar asterix atlantis2 bank_heist battle_zone berzerk crossbow defender "
        "demon_attack donkey_kong elevator_action frostbite gopher gravitar jamesbond "
        "journey_escape kangaroo koolaid krull lost_luggage mario_bros montezuma_revenge ms_pacman "
        "name_this_game pacman phoenix pitfall2 pooyan private_eye qbert riverraid road_runner "
        "sir_lancelot star_gunner time_pilot trondead up_n_down venture video_pinball yars_revenge "
        "zaxxon"
    ),
    10_000_000: "solaris",
    100_000_000: "atlantis",
}
# The score at which a game's counter returns to zero, so that ALE pays about minus that much.
# ALE itself corrects Asteroids, Galaxian and Space Invaders.
SCORE_WRAPS = types.MappingProxyType(
    {game: size for size, games in _WRAPPING_GAMES.items() for game in games.split()}
)

_FIRST_SCORES = {"journey_escape": 50_000, "pitfall2": 4_000, "private_eye": 1_000}  # Unpaid.

# The highest score that ALE counts rightly, and what it does beyond.
OVERPAYING = types.MappingProxyType(
    {
        "enduro": (2_600, "pays an extra 1,800 on reaching day 10"),
        "hero": (1_000_000, "reads a score of 1,000,000 as 1,222,221"),
        "kung_fu_master": (1_000_000, "reads a score of 1,000,000 as 1,666,665"),
    }
)


def is_wrap(reward: float, wrap_size: int) -> bool:
    """Whether a reward is a counter's return to zero. A size of 0 means that it never wraps."""
    return 2 * reward < -wrap_size < 0


def counter_score(score: float, game: str) -> float:
    """What ALE's own rewards add up to, where they would be `score` with every wrap undone."""
    size, first = SCORE_WRAPS.get(game, 0), _FIRST_SCORES.get(game, 0)
    return (first + score) % size - first if first + score >= size > 0 else score
