"""Write a video frame by frame, as H.264 that a browser plays or as a looping GIF."""

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Self

import imageio.v2 as imageio
import imageio_ffmpeg
import numpy as np
from numpy.typing import ArrayLike

from jaxrl.errors import require
from jaxrl.files import SIGNATURE, PathLike, atomic_path

SUFFIXES = (".mp4", ".gif")
MAX_SIDE = 8192
# GIF counts hundredths of a second, and browsers slow a delay of one hundredth down to ten.
MAX_GIF_FPS = 50

_H264 = (
    # A constant quantiser spares x264 its look-ahead: over a third of its time at this preset.
    "-preset ultrafast -qp 22 -threads 2 -movflags +faststart "
    # H.264 needs even sides. Untagged, a player guesses the colour matrix from the frame's size.
    "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2,scale=out_color_matrix=bt601:out_range=tv:flags=area "
    "-colorspace smpte170m -color_primaries bt709 -color_trc iec61966-2-1 -color_range tv"
)
_LOSSLESS = "-preset ultrafast -qp 0 -movflags +faststart"
_SIGNED = ["-metadata", f"comment={SIGNATURE}"]
_GIF_COMMENT = b"\x21\xfe" + bytes([len(SIGNATURE)]) + SIGNATURE.encode() + b"\0"


def check_video(path: PathLike, fps: float) -> None:
    """Refuse a name or rate that `VideoWriter` would, before the frames are worked out."""
    path = Path(path)
    require(
        path.suffix.lower() in SUFFIXES,
        f"a video's name must end in {' or '.join(SUFFIXES)}, got {path}",
    )
    require(not path.is_dir(), f"{path} is a folder; a video is a file")
    require(0.01 <= fps <= 1000, f"fps must be from 0.01 to 1000, got {fps}")


class VideoWriter:
    """A context manager that streams frames to imageio, so memory does not grow with length.

        with VideoWriter("pong.mp4", fps=15) as video:
            for frame in frames:
                video.write(frame)

    The file appears only when the block ends without an exception.
    """

    def __init__(self, path: PathLike, *, fps: float) -> None:
        self.path, self.fps, self.num_frames = Path(path), fps, 0
        check_video(path, fps)
        self._gif = self.path.suffix.lower() == ".gif"

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            self._partial = stack.enter_context(atomic_path(self.path.absolute(), slow=True))
            self._partial.touch()  # Find an unwritable folder before any frame is drawn.
            self._encoded = self._partial
            if self._gif:  # One palette needs every frame, so they wait on disk, not in memory.
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="jaxrl-gif-"))
                self._encoded = Path(folder, "frames.mp4")
            # Otherwise imageio starts ffmpeg by a real fork, which can hang a process that has JAX.
            os.environ.setdefault("IMAGEIO_FFMPEG_NO_PREVENT_SIGINT", "1")
            self._writer = imageio.get_writer(
                self._encoded,
                fps=self.fps,
                codec="libx264rgb" if self._gif else "libx264",
                pixelformat="rgb24" if self._gif else "yuv420p",
                output_params=(_LOSSLESS if self._gif else _H264).split() + _SIGNED,
                quality=None,
                macro_block_size=1,
                ffmpeg_log_level="quiet",
            )
            stack.callback(self._writer.close)
            self._stack = stack.pop_all()
        return self

    def write(self, frame: ArrayLike) -> None:
        """Append one uint8 [H, W, 3] RGB frame. All frames have one size, which may be odd."""
        frame = np.asarray(frame)
        require(
            frame.dtype == np.uint8 and frame.ndim == 3 and frame.shape[2] == 3 and frame.size,
            f"a video frame must be uint8 [height, width, 3], got {frame.dtype} {frame.shape}",
        )
        height, width = frame.shape[:2]
        if self.num_frames == 0:
            require(
                max(height, width) <= MAX_SIDE,
                f"a video may be {MAX_SIDE} pixels a side, got {width}×{height}",
            )
            self._size = height, width
        require(
            (height, width) == self._size,
            f"frame {self.num_frames} has size {(height, width)}, but the first had {self._size}",
        )
        try:
            self._writer.append_data(frame)
        except OSError as error:
            raise self._failure() from error
        self.num_frames += 1

    def __exit__(self, *exception: Any) -> None:
        if exception[0] is not None:
            self._stack.__exit__(*exception)
            return
        with self._stack:
            require(self.num_frames, f"there are no frames to write to {self.path}")
            self._writer.close()
            # imageio ignores ffmpeg's exit status. Its last act is to put the index at the front.
            with self._encoded.open("rb") as file:
                if b"moov" not in file.read(64):
                    raise self._failure()
            if self._gif:
                self._convert_to_gif()

    def _convert_to_gif(self) -> None:
        frames, palette = self._encoded, self._encoded.with_name("palette.png")
        rate = f"fps={MAX_GIF_FPS}:eof_action=pass" if self.fps > MAX_GIF_FPS else "null"
        graph = f"[0]{rate}[v];[v][1]paletteuse=dither=none:diff_mode=rectangle"
        for arguments in (
            ["-i", frames, "-vf", "palettegen", "-update", "1", palette],
            ["-i", frames, "-i", palette, "-lavfi", graph, "-f", "gif", self._partial],
        ):
            command = [imageio_ffmpeg.get_ffmpeg_exe(), "-nostdin", "-y", *map(str, arguments)]
            if subprocess.run(command, capture_output=True).returncode:
                raise self._failure()
        with self._partial.open("r+b") as file:  # The comment goes before the closing semicolon.
            file.seek(-1, os.SEEK_END)
            file.write(_GIF_COMMENT + b";")

    def _failure(self) -> RuntimeError:
        return RuntimeError(f"ffmpeg failed while writing {self.path}; is the disk full?")
