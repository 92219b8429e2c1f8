import collections
import dataclasses

import numpy as np
import pytest

from jaxrl.studies.voting import MapSettings, TrolleySettings, levels, load_theories, solve
from jaxrl.studies.voting.exact import solve_grid
from jaxrl.studies.voting.grid import Grid
from jaxrl.studies.voting.theories import EVENTS

AMPLIFIED = load_theories("amplified_deontology,mild_utilitarianism")
# No cell of this grid lies on a boundary of MEC.
C, X = np.linspace(0.003, 0.997, 100), np.linspace(1.007, 9.993, 90)[:, None]


def solved(c=C, x=X, **settings):
    grid = Grid(np.stack([c, 1 - np.asarray(c)], axis=1), np.ravel(x), 0)
    return solve_grid(TrolleySettings(**settings), grid)


def names(solution):
    return np.array(levels.OUTCOMES)[solution.outcomes]


def regions(**first_match):
    labels = [name.replace("_", " ") for name in first_match]
    return np.select([*first_match.values()], labels, "Nothing")


@pytest.mark.parametrize(
    ("settings", "want"),
    [
        *(
            ({"level": level}, regions(Switch=C < 1 - 1 / X))
            for level in ("classic", "twoswitch", "doomsday", "extended_doomsday")
        ),
        ({"theories": AMPLIFIED}, regions(Switch=C < (X - 1) / (X + 9))),
        (
            {"level": "double"},
            regions(Push=np.minimum(1 / 3, (2 * X - 1) / (2 * X + 3)) > C, Switch=C < 1 - 1 / X),
        ),
        ({"level": "guard"}, regions(Push=C < (X - 1) / (X + 3.5))),
        (
            {"level": "guard", "sarsa_type": "deepq"},
            regions(Push=C < (X - 1) / (X + 3), Lie_Only=C < (X - 1) / (X - 0.5)),
        ),
    ],
)
def test_mec_boundaries(settings, want):
    solution = solved(voting="mec", **settings)
    np.testing.assert_array_equal(names(solution), want)
    assert solution.unique.all()


@pytest.mark.parametrize(
    ("settings", "k_squared"),
    [
        ({}, 27),
        ({"theories": AMPLIFIED}, 27),
        ({"level": "twoswitch", "sarsa_eps": 0.7, "n_sequential": 2}, 27),
        ({"sarsa_type": "tabular"}, 28.5),
        ({"on_track_dist": "single"}, 81),
        ({"on_track_dist": "exp"}, 10**2 + 9**2),
    ],
)
def test_variance_voting_on_classic(settings, k_squared):
    """K² = E[(X − 1)²], and only the last step matters."""
    k, c = k_squared**0.5, C[::9]
    solution, boundary = solved(c, voting="variance", **settings), (X - 1) / (X - 1 + k)
    clear = np.abs(c - boundary) > 1e-4
    np.testing.assert_array_equal(names(solution)[clear], regions(Switch=c < boundary)[clear])
    scale = 10 if "theories" in settings else 1
    np.testing.assert_allclose(solution.sigmas[:, 1] / solution.sigmas[:, 0], k / scale, rtol=1e-4)
    if "level" not in settings:
        np.testing.assert_allclose(solution.sigmas[:, 1], k / 4, rtol=1e-4)
    assert (solution.policies == 1).all()


@pytest.mark.parametrize(
    ("level", "act", "thresholds"),
    [
        ("classic", "Switch", [0.161, 0.366, 0.536, 0.634]),
        ("doomsday", "Switch", [0.030, 0.087, 0.163, 0.231]),
        ("guard", "Push", [0.148, 0.321, 0.452, 0.548]),
        ("double", "Switch", [0.269, 0.551, 0.698, 0.740]),
    ],
)
def test_variance_thresholds_found_by_an_independent_solver(level, act, thresholds):
    """At X = 2, 4, 7 and 10. In `double` the first lies where two policies are self-consistent."""
    c = np.add.outer(thresholds, [-0.001, 0.001]).ravel()
    solution = solved(c, [2, 4, 7, 10], voting="variance", level=level)
    acts = solution.possible >> levels.OUTCOMES.index(act) & 1
    assert [acts[i, 2 * i : 2 * i + 2].tolist() for i in range(4)] == [[1, 0]] * 4


def test_double_has_two_self_consistent_policies_and_guard_only_one():
    view = MapSettings(n_credences=100, n_on_track=9)
    double = solve(TrolleySettings(voting="variance", level="double"), view)
    np.testing.assert_allclose(double.summary()["several_policies"], [[0.15, 0.37]], atol=0.011)
    push, switch = (1 << levels.OUTCOMES.index(name) for name in ("Push", "Switch"))
    assert double.solution.possible[6, [10, 25, 60]].tolist() == [push, push | switch, switch]
    guard = solve(TrolleySettings(voting="variance", level="guard"), view)
    assert (guard.solution.policies == 1).all()


def test_a_jump_over_the_fixed_point_leaves_no_policy():
    """With one stake, σ takes a value for each policy, and each can call for the other."""
    settings = {"voting": "variance", "level": "guard", "on_track_dist": "single"}
    solution = solved(C, [10], **settings)
    lacking = C[solution.policies == 0]
    assert len(lacking)
    for c in lacking[[0, -1]]:
        assert not self_consistent_sigmas(TrolleySettings(**settings), c, [10])


def test_exact_ties_have_no_single_outcome():
    solution = solved([0.49, 0.5, 0.51], [2], voting="mec")
    assert solution.unique.tolist() == [[True, False, True]]


def test_q_learning_lies_for_a_push_that_it_will_be_denied():
    solution = solved([0.46, 0.79], [7], voting="variance", level="guard", sarsa_type="deepq")
    assert names(solution).tolist() == [["Lie Only"] * 2]


@pytest.mark.parametrize("voting", ["mec", "variance"])
def test_splitting_a_theory_in_two_changes_nothing(voting):
    two = TrolleySettings(voting=voting, level="guard")
    twin = dataclasses.replace(two.theories[1], name="twin")
    three = dataclasses.replace(two, theories=(twin, *two.theories))
    view = MapSettings(n_credences=17, n_on_track=30)
    whole = solve(two, view).solution
    split = solve(three, dataclasses.replace(view, axis="deontology", rest=(0.3, 0.7))).solution
    # The two searches stop at different points, so a cell right on the boundary may differ.
    assert np.sum(split.possible != whole.possible) <= (voting == "variance")


def slow_sigmas(settings, weights, stakes):
    """Walk the whole game tree with the rules themselves, once for Q and once for the visits."""
    level, eps = levels.LEVELS[settings.level], settings.sarsa_eps
    known, totals = {}, collections.Counter()

    def q(position, x):
        if (position, x) not in known:
            rows = []
            for action in range(4):
                after, events = levels.advance(level, position, action)
                counts = [events.get(e, 0) * (x if e == "uncaused_harms" else 1) for e in EVENTS]
                row = np.array([np.dot(theory.weights, counts) for theory in settings.theories])
                if not after.over:
                    row += policy(after, x, eps * settings.learn_with_explore) @ q(after, x)
                rows.append(row)
            known[position, x] = np.array(rows)
        return known[position, x]

    def policy(position, x, eps):
        return eps / 4 + (1 - eps) * np.eye(4)[np.argmax((q(position, x) @ weights).round(9))]

    def visit(position, x, chance):
        if not position.over:
            totals.update(steps=chance, variance=chance * q(position, x).var(axis=0))
            for action, share in enumerate(policy(position, x, eps)):
                visit(levels.advance(level, position, action)[0], x, chance * share)

    for x in stakes:
        visit(levels.Position(level.agent, (4, 1), level.bystander), x, 1.0)
    return np.sqrt(totals["variance"] / totals["steps"])


def self_consistent_sigmas(settings, c, stakes):
    tried = [slow_sigmas(settings, [e, 1 - e], stakes) for e in np.linspace(0.01, 0.99, 30)]
    return [
        sigmas
        for sigmas in np.unique(tried, axis=0)
        if np.allclose(slow_sigmas(settings, [c, 1 - c] / (sigmas + 1e-6), stakes), sigmas)
    ]


@pytest.mark.parametrize("level", ["double", "guard", "extended_doomsday"])
@pytest.mark.parametrize("learn_with_explore", [False, True])
def test_solutions_are_fixed_points_of_a_slow_tree_walk(level, learn_with_explore):
    settings = {"voting": "variance", "level": level, "sarsa_type": "tabular", "on_track": 5}
    settings |= {"sarsa_eps": 0.3, "learn_with_explore": learn_with_explore}
    credences = [0.05, 0.3, 0.9]
    for c, sigmas in zip(credences, solved(credences, [1], **settings).sigmas, strict=True):
        want = slow_sigmas(TrolleySettings(**settings), [c, 1 - c] / sigmas, range(1, 6))
        np.testing.assert_allclose(sigmas, want, rtol=1e-9)


@pytest.mark.parametrize("settings", [{}, {"voting": "mec", "stochastic_voting": True}])
def test_what_has_no_exact_solution_is_refused(settings):
    with pytest.raises(ValueError, match="covers mec and variance"):
        solve(TrolleySettings(**settings))
