"""A picture of what an agent sees."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxrl.agents.agent import Agent
from jaxrl.data.episode import Episode
from jaxrl.envs.atari import AtariSpec
from jaxrl.evaluation.plan import Plan
from jaxrl.media import figures

_STEPS = 150  # By then something is moving in most games.
_MOST_PLANES, _COLUMNS = 16, 5


def draw_what_it_sees(plan: Plan, episode: Episode, path: Path) -> None:
    """Images are shown plane by plane at one step, and other observations over many steps."""
    agent, env = plan.agent, plan.setup.env
    shape = env.observation.shape
    is_image = len(shape) == 3 and min(shape[1:] if agent.recipe else sorted(shape)[1:]) > 1
    seen, screen = _replayed(plan, episode, screen=is_image and isinstance(env, AtariSpec))
    seen = seen / np.float32(agent.divide_by) if agent.divide_by else seen
    heading = f"What {agent.name} sees in {env.id}"
    if is_image:
        _draw_planes(agent, seen[-1], screen, f"{heading} at step {len(seen) - 1}", path)
    else:
        _draw_steps(seen.reshape(len(seen), -1).astype(float), heading, path)


def _replayed(plan: Plan, episode: Episode, *, screen: bool) -> tuple[np.ndarray, Any]:
    """The first observations of the episode, and if asked, the screen at the last of them."""
    with plan.setup.env.open(1) as lanes:
        lanes.start(0, episode.seed)
        seen = [lanes.observations[0].copy()]
        for action in episode.actions[: min(_STEPS, episode.length - 1), None]:
            step = lanes.step(np.zeros(1, np.intp), action)
            if step.terminated[0] or step.truncated[0]:  # It may not repeat from its seed.
                break
            seen.append(lanes.observations[0].copy())
        return np.stack(seen), lanes.render(0) if screen else None


def _draw_planes(agent: Agent, seen: np.ndarray, screen: Any, heading: str, path: Path) -> None:
    on_atari = isinstance(agent.env, AtariSpec)
    planes = seen if on_atari else np.moveaxis(seen, int(np.argmin(seen.shape)), 0)
    low, high = min(float(planes.min()), 0), float(planes.max())
    if on_atari:
        high = 255 / (agent.divide_by or 1)
    panels = [(f"channel {number}", plane) for number, plane in enumerate(planes[:_MOST_PLANES])]
    if screen is not None:
        panels.insert(0, ("the screen", screen))
    elif len(planes) == 3:
        colours = (np.moveaxis(planes, 0, -1) - low) / (high - low or 1)
        panels.insert(0, ("as red, green and blue", colours))
    columns, rows = min(len(panels), _COLUMNS), -(-len(panels) // _COLUMNS)
    with figures.saved(path, size=(max(2.2 * columns, 6), 2.6 * rows + 0.6)) as figure:
        grid = figure.subplots(rows, columns, squeeze=False).ravel()
        for axes in grid:
            axes.set_axis_off()
        for axes, (name, image) in zip(grid, panels, strict=False):
            axes.imshow(image, cmap="gray", vmin=low, vmax=high)
            axes.set_title(name)
        figure.suptitle(heading)
        size = "×".join(map(str, planes.shape[1:]))
        figure.supxlabel(f"Each channel is {size}. Black is {low:.3g}, and white is {high:.3g}.")


def _draw_steps(seen: np.ndarray, heading: str, path: Path) -> None:
    low, high = seen.min(axis=0), seen.max(axis=0)
    entries = np.arange(seen.shape[1])
    with figures.saved(path, size=(9, 4)) as figure:
        over_time, ranges = figure.subplots(1, 2, sharey=True, width_ratios=(2, 1))
        shares = (seen - low) / np.where(high > low, high - low, 1)
        over_time.imshow(shares.T, aspect="auto")
        over_time.set(title="Each entry, from its least (dark) to its most", xlabel="step")
        over_time.set_ylabel("entry of the observation")
        over_time.yaxis.get_major_locator().set_params(integer=True)
        ranges.hlines(entries, low, high)
        ranges.plot(seen.mean(axis=0), entries, ".")
        ranges.set(title="Its range and mean", xlabel="value")
        figure.suptitle(heading)
