"""The worst failures, each with its clip and its saliency maps."""

from pathlib import Path
from typing import Any, NamedTuple

import imageio.v3 as iio
import numpy as np

from jaxrl.atari.lanes import AtariLanes
from jaxrl.audit.failures import has_trained_value
from jaxrl.data.result import Result
from jaxrl.diagnosis import saliency
from jaxrl.diagnosis.branches import Brancher
from jaxrl.diagnosis.clips import shoot_failure, write_clip
from jaxrl.diagnosis.findings import action_names, worst_first
from jaxrl.progress import Progress
from jaxrl.rollout.tasks import State


class Exhibit(NamedTuple):
    failure: dict[str, Any]
    clip: Path
    step: int  # Of the maps: the last chance, or the middle of the clip.
    maps: dict[str, bytes]  # PNG files, for `policy` and `value`. None for an agent that reads RAM.


def make_exhibits(result: Result, player: Brancher, count: int, *, progress: bool) -> list[Exhibit]:
    chosen = worst_first(result.summary["failures"])[:count]
    if not chosen:
        return []
    setup, agent, names = result.setup, player.agent, action_names(result.summary)
    assert agent.recipe is not None
    device = player.engine.execution.find_device(prefer_cpu=agent.on_host)
    recipe, meter, exhibits = agent.recipe, saliency.SaliencyMeter(agent, device), []
    episodes = {row["episode"]: result.episodes[row["episode"]] for row in chosen}
    player.study(episodes, [])
    with (
        AtariLanes(setup.env.id, agent.protocol, recipe, 1, keep_screens=4) as lanes,
        Progress("clips", len(chosen), show=progress) as bar,
    ):
        for row in chosen:
            footage = shoot_failure(row, episodes[row["episode"]], lanes)
            clip = result.folder / "clips" / f"episode-{row['episode']}-step-{row['step']}.mp4"
            write_clip(clip, row, footage, names)
            start, maps = footage[0].start, {}
            step = (start + row["step"]) // 2 if row["last_chance"] is None else row["last_chance"]
            if recipe.source == "screen":
                state, observation = (
                    State(row["episode"], step),
                    footage[0].observations[step - start],
                )
                carry = player.clone([state])[state].carry if agent.is_recurrent else ()
                found = meter.measure(observation, footage[0].background, carry)
                # The brightest of the stacked pictures shows each moving thing with its trail.
                picture = observation[: len(observation) - bool(recipe.time_limit)].max(axis=0)
                maps["policy"] = _png(
                    saliency.overlay(picture, found.policy, saliency.POLICY_COLOUR)
                )
                if found.value is not None and has_trained_value(setup.value_meaning):
                    maps["value"] = _png(
                        saliency.overlay(picture, found.value, saliency.VALUE_COLOUR)
                    )
            exhibits.append(Exhibit(row, clip, step, maps))
            bar.update(len(exhibits))
    return exhibits


def _png(image: np.ndarray) -> bytes:
    return iio.imwrite("<bytes>", image, extension=".png")
