"""Published baselines beside a user's agents, and the scales of control and Procgen."""

import csv
import json
import re

import pytest

import jaxrl
from jaxrl.report import make_report
from jaxrl.report.plots import make_plots
from jaxrl.report.tables import make_tables
from jaxrl.stats.baselines import baselines
from tests.report.sources import write_result, write_zoo_run

DOPAMINE = ["dqn-dopamine", "c51-dopamine", "rainbow-dopamine", "iqn-dopamine"]


def summarise(*paths, **settings):
    return make_report(paths, resamples=100, **settings).summary


def differences(summary):
    return {each["name"]: each["differs_in"] for each in summary["baselines"]}


def normalised(summary):
    return {(row["agent"], row["game"]): row["normalised"] for row in summary["scores"]}


@pytest.fixture
def table(tmp_path):
    def table(text):
        (tmp_path / "scores.csv").write_text(text)
        return tmp_path / "scores.csv"

    return table


@pytest.mark.parametrize(
    ("protocol", "rules", "want"),
    [
        ("dopamine", {}, DOPAMINE),
        ("dopamine", {"step_cap": 27_000, "frame_cap": 10**6}, DOPAMINE),
        ("dopamine", {"step_cap": 1000}, []),
        ("dqn_zoo", {}, ["dqn", "c51", "rainbow", "iqn", "diamond"]),
        ("sb3", {}, ["ppo-sb3", "a2c-sb3", "dqn-sb3", "dqn-cleanrl"]),
        ("atari-100k", {}, ["drq-eps"]),
        ("envpool", {}, []),
    ],
)
def test_comparable_baselines_have_the_same_rules(tmp_path, protocol, rules, want):
    summary = summarise(
        write_result(tmp_path, [1, 2], protocol=protocol, rules=rules), baselines="comparable"
    )
    assert differences(summary) == {name: [] for name in want}
    assert any("No built-in baseline" in text for text in summary["warnings"]) == (not want)
    assert {row["game"] for row in summary["scores"]} == {"pong"}


def test_logs_are_comparable_only_where_their_rules_are_known(tmp_path, table):
    run = write_zoo_run(tmp_path / "zoo", [[20, 21]])
    assert "ppo-sb3" in differences(summarise(run, baselines="comparable"))
    with pytest.raises(ValueError, match="--protocol"):
        summarise(table("game,A\npong,3"), baselines="comparable")
    told = summarise(table("game,A\npong,3"), baselines="comparable", protocol="Dopamine")
    assert list(differences(told)) == DOPAMINE


def test_a_baseline_with_few_of_the_games_does_not_shrink_the_aggregates(table):
    games = list(baselines()["ppo-sb3"].scores)
    rows = "".join(f"{game},{baselines()['a2c-sb3'].scores[game][0]}\n" for game in games)
    summary = summarise(table(f"game,A\n{rows}"), baselines="comparable", protocol="sb3")
    assert list(differences(summary)) == ["ppo-sb3", "a2c-sb3", "dqn-sb3"]
    assert summary["agents"][0]["games"] == games


def test_other_rules_are_marked_in_every_table_and_figure(tmp_path):
    for game in ("pong", "breakout"):
        for step in (10_000, 20_000):
            path = f"/ours/{game}/model_{step}_steps.zip"
            write_result(
                tmp_path / f"{game}{step}", [1, 2], checkpoint=path, game=game, protocol="dopamine"
            )
    report = make_report(tmp_path, baselines="rainbow,iqn-dopamine,muzero", resamples=100)

    assert differences(report.summary) == {
        "rainbow": ["sticky_probability", "min_noops", "max_noops"],
        "iqn-dopamine": [],
        "muzero": ["not recorded"],
    }
    tables = make_tables(report.summary)
    for key in ("aggregates", "scores", "baselines", "comparisons", "protocols"):
        for name, marked in (("rainbow", True), ("muzero", True), ("iqn-dopamine", False)):
            (line,) = (
                text for row in tables[key].rows if name in (text := " ".join(map(str, row)))
            )
            assert ("‡" in line) == marked, (key, line)
    plots = {plot.key: plot.figure for plot in make_plots(report.summary, report._agents)}
    for key in ("intervals", "profiles", "curves"):
        texts = [each.get_text() for each in plots[key].findobj(lambda o: hasattr(o, "get_text"))]
        assert (
            "rainbow (‡ other rules)" in texts
            and "iqn-dopamine" in texts
            and "rainbow" not in texts
        )
    report.write(tmp_path / "out")
    for name in ("scores.csv", "aggregates.csv"):
        rows = csv.DictReader((tmp_path / "out" / name).read_text().splitlines())
        assert {row["agent"] for row in rows if row["other_rules"] == "True"} == {
            "rainbow",
            "muzero",
        }


def test_the_bibliography_has_only_entries_that_we_can_vouch_for(tmp_path):
    make_report(baselines="rainbow,iris,dqn-dopamine,c51-dopamine", resamples=100).write(tmp_path)
    text = (tmp_path / "baselines.bib").read_text("utf-8")
    assert re.findall(r"@\w+\{(\w+)", text) == ["hessel2018", "castro2018"]
    assert "eprint = {1710.02298}" in text and "% Add Micheli et al. 2023 yourself" in text


def test_a_users_agent_keeps_its_name(table):
    summary = summarise(table("game,dqn\npong,3"), baselines="dqn,human,random")
    assert normalised(summary) == {
        ("dqn", "pong"): pytest.approx(23.7 / 35.3),
        ("dqn (published)", "pong"): pytest.approx(40.2 / 35.3),
        ("human", "pong"): 1,
        ("random", "pong"): 0,
    }


def test_a_baseline_is_one_and_random_play_zero_even_where_returns_are_negative(table):
    sac = baselines()["sac-sb3-control"].scores["Pendulum-v1"][0]
    text = f"env,same,worse\nPendulum-v1,{sac},{(sac - 1230.9) / 2}\n"
    found = normalised(summarise(table(text), normalise="sac-sb3-control"))
    assert list(found.values()) == pytest.approx([1, 0.5])


def test_versions_are_merged_only_when_asked_and_never_pooled(table):
    path, sac = (
        table("agent,env,seed,score\nA,Hopper-v5,1,1000\nA,Hopper-v3,1,3000"),
        "sac-cleanrl-control",
    )
    apart = summarise(path, baselines=sac)
    assert list(normalised(apart)) == [("A", "Hopper-v3"), ("A", "Hopper-v5"), (sac, "Hopper-v4")]
    assert any("Hopper-v3 and Hopper-v4 and Hopper-v5" in text for text in apart["warnings"])
    with pytest.raises(
        ValueError, match="It has Hopper-v4; to use another version, say --merge-versions"
    ):
        summarise(path, normalise=sac)

    merged = summarise(path, baselines=sac, normalise=sac, merge_versions=True)

    top = baselines()[sac].scores["Hopper-v4"][0] - 21.7
    want = {"A [v5]": 978.3 / top, "A [v3]": 2978.3 / top, sac: 1}
    assert normalised(merged) == {(name, "Hopper"): pytest.approx(z) for name, z in want.items()}
    assert differences(merged) == {sac: ["version"]}


@pytest.mark.parametrize(("options", "want"), [({}, 2), ({"max_steps": 20}, 0)])
def test_our_own_control_result_is_comparable_unless_its_rules_were_changed(
    tmp_path, options, want
):
    agent = jaxrl.load_agent("random", env="CartPole-v1")
    jaxrl.evaluate_agent(agent, output=tmp_path, samples=2, workers=1, **options)
    assert len(summarise(tmp_path, baselines="comparable")["baselines"]) == want


def test_given_bounds_give_aggregates_and_curves(table):
    rows = "".join(
        f"{env},{seed},{step},{score * step / 20_000}\n"
        for env, score in (("Hopper-v5", 1500), ("Mine-v0", 4))
        for seed in (1, 2)
        for step in (10_000, 20_000)
    )
    bounds = {"hopper-v5": (0, 3000), "Mine-v0": (2, 4)}
    (agent,) = summarise(table(f"env,seed,step,score\n{rows}"), bounds=bounds)["agents"]
    assert agent["aggregates"]["mean"]["value"] == 0.75
    assert [point["mean"] for point in agent["curve"]["scores"]] == [0.125, 0.75]


def test_procgen_has_its_papers_bounds(table):
    path = table("game,A\nCoinRun,7.5\nprocgen-starpilot-v0,35")
    found = normalised(summarise(path, normalise="procgen-hard"))
    assert found == {("A", "procgen:coinrun"): 0.5, ("A", "procgen:starpilot"): 1}


def test_our_own_procgen_result_is_normalised_for_its_difficulty(tmp_path):
    agent = jaxrl.load_agent("random", env="procgen:maze", env_options={"difficulty": "easy"})
    result = jaxrl.evaluate_agent(agent, output=tmp_path, samples=2, max_steps=5, workers=1)
    assert list(normalised(summarise(tmp_path)).values()) == [(result.mean - 5) / 5]
    with pytest.raises(ValueError, match="was played at easy"):
        summarise(tmp_path, normalise="procgen-hard")


def test_they_can_be_listed(cli):
    listed = json.loads(cli("report", "--list-baselines", "--json").out)
    assert len(listed) == 32 and listed[2]["citation"] == "Hessel et al. 2018 (arXiv:1710.02298)"
    assert re.search(
        r"\nrainbow +Rainbow +57 +200M frames +best +dqn_zoo", cli("report", "--list-baselines").out
    )


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--baselines rainbw", "did you mean 'rainbow'"),
        ("--baselines sac-sb3-control", "has no score on pong"),
        ("--baselines dqn --normalise none", "baselines have raw scores"),
        ("--normalise humn", "did you mean 'human'"),
        ("--bounds pong=3", "GAME=LOW:HIGH"),
        ("--bounds pong=3:1", "do not rise"),
        ("--bounds boxing=0:1", "the scores are of pong"),
        ("--protocol dopamin", "did you mean 'dopamine'"),
    ],
)
def test_bad_input(cli, table, tmp_path, flags, cause):
    cli("report", table("game,A\npong,3"), "--output", tmp_path / "out", *flags.split()).refused(
        cause
    )
