"""Files that a release wrote must open, whole, in every later one. Never regenerate them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xxhash

import jaxrl

each_format = pytest.mark.parametrize(
    "folder", sorted((Path(__file__).parent / "fixtures").glob("format-*")), ids=lambda p: p.name
)


@each_format
def test_the_checkpoint_still_predicts_what_the_result_stored(folder):
    agent = jaxrl.load_agent(folder / "agent.safetensors")
    result = jaxrl.load_result(folder / "result")
    assert agent.sha256 == result.setup.agent_sha256 and result.scores.any()
    for episode, score in zip(result.episodes, result.scores, strict=True):
        replayed = jaxrl.replay(episode, agent)
        assert replayed.rewards.sum() == score
        hashes = [xxhash.xxh3_64_intdigest(row.tobytes()) for row in replayed.observations]
        assert hashes == episode.state_hashes.tolist()
        heads = replayed.predictions.horizon_values
        np.testing.assert_allclose(heads, episode.head_values, atol=1e-4)


@each_format
def test_the_audit_resumes_with_nothing_to_play(folder, tmp_path):
    stored = json.loads((folder / "result" / "summary.json").read_text())
    audit = jaxrl.audit_values(
        jaxrl.load_agent(folder / "agent.safetensors"),
        output=shutil.copytree(folder / "result", tmp_path / "result"),
        samples=len(stored["episodes"]),
        max_steps=stored["protocol"]["step_cap"],
        eval_horizons=stored["eval_horizons"],
        mv_samples=stored["audit"]["states"],
        mv_return_samples=stored["audit"]["branches"],
    )
    assert audit.result.summary["steps_played"] == audit.summary["steps_played"] == 0
    assert audit.result.summary["episodes"] == stored["episodes"]
    for row, want in zip(audit.summary["rows"], stored["audit"]["rows"], strict=True):
        assert (row["predicted"], row["true"]) == pytest.approx((want["predicted"], want["true"]))


@each_format
def test_the_native_console_extends_and_audits_it_as_ale_py_does(folder, tmp_path):
    stored = jaxrl.load_result(folder / "result")
    audits = {
        backend: jaxrl.audit_values(
            jaxrl.load_agent(folder / "agent.safetensors"),
            output=shutil.copytree(folder / "result", tmp_path / backend),
            backend=backend,
            samples=3,
            max_steps=stored.setup.env.protocol.step_cap,
            eval_horizons="1,20",
            mv_samples=4,
            mv_return_samples=3,
        )
        for backend in ("native", "ale")
    }
    ours, theirs = audits["native"], audits["ale"]
    assert ours.result.summary["backend"] == "native"
    assert ours.result.summary["steps_played"] == 100 and ours.summary["steps_played"] > 0
    assert ours.result.summary["episodes"][:2] == stored.summary["episodes"]
    assert ours.result.summary["episodes"] == theirs.result.summary["episodes"]
    np.testing.assert_equal(*(each.result.episodes[2].state_hashes for each in (ours, theirs)))
    assert ours.summary["rows"] == theirs.summary["rows"]
