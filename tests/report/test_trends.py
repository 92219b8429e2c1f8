"""Checkpoints as curves, and scores against a rule."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.stats

from jaxrl import files, stats
from jaxrl.atari import PROTOCOLS
from jaxrl.report import make_report
from jaxrl.report.plots import make_plots
from tests.report.sources import write_result

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"


def summarise(*paths, **settings):
    return make_report(paths, resamples=200, **settings).summary


def points(curve, key="scores"):
    return [(point["step"], point["mean"]) for point in curve[key]]


@pytest.mark.parametrize("label", ["", "X="])
@pytest.mark.parametrize(
    "name",
    [
        "milestones/step-{:010d}.safetensors",
        "rl_model_{}_steps.zip",
        "checkpoint-{}.pt",
        "ckpt/{}.pth",
        "checkpoint_{}/agent.pt",
        "dqn_{}.pth",
    ],
)
def test_checkpoints_of_one_run_are_a_curve_and_not_seeds(tmp_path, name, label):
    for i, step in enumerate([20_000, 100_000, 500_000]):
        write_result(tmp_path / str(i), [i, i + 2, i + 4], checkpoint=f"/ppo/{name.format(step)}")

    summary = summarise(f"{label}{tmp_path}")

    (score,), (curve,) = summary["scores"], summary["curves"]
    assert (score["mean"], score["runs"], score["resampled"]) == (4, 1, "episodes")
    assert points(curve) == [(20_000, 2), (100_000, 3), (500_000, 4)]
    want = scipy.stats.ttest_1samp([0, 2, 4], 0).confidence_interval()
    assert curve["scores"][0]["ci95"] == pytest.approx(list(want))


def test_small_bare_numbers_under_one_label_are_not_guessed(tmp_path):
    for number in (10, 20, 50):
        write_result(tmp_path / str(number), [number], checkpoint=f"/ppo/net{number}.pt")
    with pytest.raises(ValueError, match="--numbered runs or --numbered steps"):
        summarise(f"X={tmp_path}")
    for numbered, runs in (("runs", 3), ("steps", 1)):
        assert summarise(f"X={tmp_path}", numbered=numbered)["scores"][0]["runs"] == runs


def test_the_aggregate_curve_is_the_iqm_at_each_step_and_ends_at_the_tables(tmp_path):
    games, steps = ["pong", "boxing"], [10_000, 20_000, 30_000]
    scores = np.random.default_rng(0).integers(-20, 20, (3, 4, 2))  # [step, seed, game]
    for (i, seed, j), score in np.ndenumerate(scores):
        path = f"/ppo/{games[j]}_seed{seed}/model_{steps[i]}_steps.zip"
        write_result(tmp_path / f"{i}{seed}{j}", [int(score)], checkpoint=path, game=games[j])

    (agent,) = summarise(tmp_path)["agents"]

    human = np.stack([stats.human_normalised(g, scores[..., j]) for j, g in enumerate(games)], -1)
    want = scipy.stats.trim_mean(human.reshape(3, -1), 0.25, axis=1)
    assert points(agent["curve"]) == list(zip(steps, map(pytest.approx, want), strict=True))
    assert agent["curve"]["resampled"] == "runs"
    assert agent["curve"]["scores"][-1]["ci95"] == agent["aggregates"]["iqm"]["ci95"]


def test_a_curve_does_not_jump_where_whole_runs_end_a_few_steps_apart(tmp_path):
    rows = "1,1000000,0\n1,9900000,10\n2,1000000,0\n2,10000000,20"
    (tmp_path / "pong.csv").write_text(f"seed,step,score\n{rows}")
    report = make_report(tmp_path / "pong.csv", resamples=100)

    (plot,) = (plot for plot in make_plots(report.summary, report._agents) if plot.key == "curves")

    assert plot.figure.axes[0].lines[0].get_ydata()[-1] == 15


def test_checkpoints_with_values_give_their_bias(tmp_path):
    for step in (1, 2):
        folder = shutil.copytree(FIXTURES / "result", tmp_path / "results" / str(step))
        for name, change in (
            ("summary.json", {"agent": {"source": f"/run/step-{step}.safetensors"}}),
            ("settings.json", {}),
        ):
            files.write_json(folder / name, files.read_json(folder / name) | change)

    (curve,) = summarise(tmp_path)["curves"]

    assert [step for step, _ in points(curve, "value_bias")] == [1, 2]


def write_training_run(folder, milestones):
    settings = {"format": 1, "game": "pong", "protocol": PROTOCOLS["envpool"]}
    settings |= {"recipe": {}, "seed": int(folder.name[-1]), "rollout_steps": 128, "tvf": True}
    files.write_json(folder / "settings.json", settings)
    files.write_text(folder / "log.jsonl", '{"format": 1}\n{"step": 5, "Performance/train": -21}\n')
    files.write_json(folder / "summary.json", {"milestones": milestones})


def test_a_training_run_gives_score_and_value_bias_against_steps(tmp_path):
    for seed in (1, 2):
        rows = [
            {"step": step, "samples": 2, "mean": step + seed, "scores": [step, step + 2 * seed]}
            | {"value_bias": {"bias": seed / step, "ci95": None}}
            for step in (10, 20)
        ]
        write_training_run(tmp_path / f"tvf_seed{seed}", rows)

    report = make_report(tmp_path, resamples=100)

    (curve,) = report.summary["curves"]
    assert (curve["agent"], curve["resampled"]) == ("tvf", "runs")
    assert points(curve) == [(10, 11.5), (20, 21.5)]
    assert points(curve, "value_bias") == [(10, pytest.approx(0.15)), (20, pytest.approx(0.075))]
    report.write(tmp_path / "out")
    drawn = {path.stem for path in tmp_path.glob("out/*.pdf")}
    assert drawn == {"intervals", "aggregate-curve", "curves", "value-bias", "histograms"}


def test_a_training_run_that_kept_only_means_keeps_their_intervals(tmp_path):
    write_training_run(
        tmp_path, [{"step": s, "samples": 4, "mean": s, "stderr": 1} for s in (1, 2)]
    )

    summary = summarise(tmp_path)

    half = scipy.stats.t.ppf(0.975, 3)
    assert summary["scores"][0]["ci95"] == pytest.approx([2 - half, 2 + half])
    assert summary["curves"][0]["scores"][0]["ci95"] == pytest.approx([1 - half, 1 + half])


def test_scores_are_set_against_each_rule_that_varies_alone(tmp_path):
    for sticky in (0.25, 0.0, 0.1):
        for mode in (None, 1):
            rules, score = {"sticky_probability": sticky, "mode": mode}, 100 * sticky + (mode or 0)
            write_result(tmp_path / f"{sticky}{mode}", [score], checkpoint="/a.zip", rules=rules)

    report = make_report(tmp_path, resamples=100)

    found = {
        (each["name"], each["rule"]): [(p["value"], p["mean"]) for p in each["scores"]]
        for each in report.summary["robustness"]
    }
    assert len(found) == 5
    assert found["a [mode 1]", "sticky_probability"] == [(0, 1), (0.1, 11), (0.25, 26)]
    assert found["a [sticky_probability 0.1]", "mode"] == [(None, 10), (1, 11)]
    assert 'id="robustness"' in report.write(tmp_path / "out").read_text("utf-8")


def test_protocols_that_differ_in_several_rules_show_no_one_rule(tmp_path):
    for protocol in ("dqn_zoo", "dopamine"):
        write_result(tmp_path / protocol, [1], checkpoint="/a.zip", protocol=protocol)
    assert summarise(tmp_path)["robustness"] == []


def test_figures_keep_intervals_within_the_game_and_histograms_apart(tmp_path):
    for name in "ab":
        for step in (10_000, 20_000):
            write_result(tmp_path / f"{name}{step}", [21, 21, 5], checkpoint=f"/{name}/{step}.zip")
    report = make_report(tmp_path, resamples=100)

    plots = {plot.key: plot.figure.axes[0] for plot in make_plots(report.summary, report._agents)}

    assert report.summary["scores"][0]["ci95"][1] > 30
    assert plots["curves"].dataLim.ymax == 21
    upper, _, lower, _ = (patch.get_data() for patch in plots["histograms"].patches)
    assert lower.values.max() < upper.baseline
