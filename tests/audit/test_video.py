import dataclasses

import imageio.v3 as iio
import numpy as np
import pytest
from PIL import Image

import jaxrl
from jaxrl.atari import RECIPES
from jaxrl.atari.palette import NTSC
from jaxrl.atari.replay import _steady
from jaxrl.audit.video import canvas, film
from tests import toys

STEPS = 30


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    meaning = jaxrl.ValueMeaning(gamma=0.9, horizons=(0, 1, 5, 20), tvf_gamma=0.99)
    recipe = dataclasses.replace(RECIPES["tvf"], time_limit=STEPS)
    folder = tmp_path_factory.mktemp("film")
    agent = toys.small_agent("Seaquest", recipe=recipe, value_meaning=meaning)
    jaxrl.save_agent(agent, folder / "agent.safetensors")
    settings = {"samples": 1, "max_steps": STEPS, "mv_samples": 1, "mv_return_samples": 2}
    return jaxrl.audit_values(agent, output=folder / "result", workers=0, envs=1, **settings)


def test_frames_show_the_game_and_every_curve(audit):
    screens = [moment.screen for moment in audit.result.episodes[0].moments(screens=True)]
    noted = []
    for step, frame in enumerate(film.frames(audit.result, 0)):
        np.testing.assert_array_equal(frame[70:700:3, 20:500:3], screens[step])
        noted.append(bool(frame[82:102, 1000:1244].max() > 200))
        if step == 0:
            for colour in (canvas.PREDICTED, canvas.TRUE, canvas.PREDICTED_OTHER):
                assert (frame[136:396, 578:1234] == colour).all(axis=2).sum() > 100
    assert len(noted) == STEPS and noted.index(True) == audit.states[0].step


@pytest.mark.filterwarnings("ignore:os.fork")  # The reader of the video forks.
def test_a_stored_result_is_filmed_as_h264_or_gif(cli, audit, tmp_path):
    assert cli("evaluate", "video", audit.result.folder, tmp_path / "a").code == 0
    about, video = iio.immeta(tmp_path / "a [0].mp4"), iio.imiter(tmp_path / "a [0].mp4")
    assert (about["codec"], about["size"], about["fps"]) == ("h264", (1280, 720), 30)
    assert about["pix_fmt"].startswith("yuv420p") and len(list(video)) == STEPS
    assert cli("evaluate", "video", audit.result.folder, tmp_path / "a.gif").code == 0
    assert Image.open(tmp_path / "a [0].gif").n_frames == STEPS
    cli("evaluate", "video", audit.result.folder, tmp_path / "a.avi").refused(".mp4")
    cli("evaluate", "video", audit.result.folder, tmp_path / "b", "--episode", 3).refused("episode")
    cli("evaluate", "video_nt", audit.result.folder, tmp_path / "b").refused("needs the checkpoint")


def test_video_nt_zeroes_the_time_channel(cli, audit, tmp_path):
    checkpoint = audit.result.folder.parent / "agent.safetensors"
    flags = ("--max_frames", 6, "--mv_samples", 1, "--mv_return_samples", 1, "--envs", 1)
    assert cli("evaluate", "video_nt", checkpoint, tmp_path / "nt.mp4", *flags).code == 0
    assert (tmp_path / "nt [0].mp4").exists()
    assert (
        not jaxrl.replay(jaxrl.load_result(tmp_path / "nt").episodes[0]).observations[:, -1].any()
    )
    assert jaxrl.replay(audit.result.episodes[0]).observations[5, -1].all()


def test_an_agent_without_values_is_filmed_too():
    agent = jaxrl.load_agent("random", "AirRaid")
    result = jaxrl.evaluate_agent(agent, samples=1, max_steps=3, workers=0, envs=1)
    assert [frame.shape for frame in film.frames(result, 0)] == [(720, 1280, 3)] * 3


def test_an_interrupted_video_leaves_nothing(audit, tmp_path, monkeypatch):
    def interrupted(*_):
        yield np.zeros((720, 1280, 3), np.uint8)
        raise KeyboardInterrupt

    monkeypatch.setattr(film, "frames", interrupted)
    with pytest.raises(KeyboardInterrupt):
        film.write_video(audit.result, 0, tmp_path / "a.mp4")
    assert not list(tmp_path.iterdir())


def test_sprites_drawn_on_only_some_frames_are_all_shown():
    white, black, red = 14, 0, 66
    screens = np.full((4, 8, 8), white, np.uint8)
    screens[3, 0, 0] = screens[2, 1, 1] = black
    screens[0, 2, 2] = red
    np.testing.assert_array_equal(
        _steady(screens, NTSC).diagonal().T[:4], NTSC[[black, black, red, white]]
    )
