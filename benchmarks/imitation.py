"""Peak memory of training on 50,000 demonstration frames: `python -m benchmarks.imitation`.

The frames are made up, and read from DQN Replay files. `--updates` ends each stage early, which
the paper preset needs on a CPU; every frame is still held.
"""

import argparse
import dataclasses
import gzip
import tempfile
import time
from pathlib import Path

import numpy as np

from jaxrl.studies.imitation import PRESETS, load_dataset, train
from jaxrl.studies.imitation.dataset import Dataset
from jaxrl.timing import peak_memory_bytes

FRAMES, EPISODE = 50_000, 2000


def write_replay(folder: Path) -> None:
    rng = np.random.default_rng(0)
    actions = rng.integers(6, size=FRAMES, dtype=np.int32)
    terminals = (np.arange(FRAMES) % EPISODE == EPISODE - 1).astype(np.uint8)
    for field, array in (("action", actions), ("terminal", terminals)):
        with gzip.open(folder / f"$store$_{field}_ckpt.50.gz", "wb") as file:
            np.save(file, array)
    with gzip.open(folder / "$store$_observation_ckpt.50.gz", "wb", 1) as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (FRAMES, 84, 84)}
        np.lib.format.write_array_header_1_0(file, header)
        for action in actions:
            frame = np.full((84, 84), 87, np.uint8)
            frame[20:28, 12 * action : 12 * action + 8] = 236
            file.write(frame.tobytes())


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Shortened(Dataset):
    rows: int

    def split(self, held_out: float) -> tuple[np.ndarray, np.ndarray]:
        trained, kept = super().split(held_out)
        return trained[: self.rows], kept[:128]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", choices=PRESETS, default="cpu")
    parser.add_argument("--methods", default="oreo")
    parser.add_argument("--updates", type=int)
    args = parser.parse_args()
    config = dataclasses.replace(PRESETS[args.preset], epochs=1, pretrain_epochs=1)
    with tempfile.TemporaryDirectory() as name:
        write_replay(Path(name))
        dataset = load_dataset(name, game="pong")
        if args.updates:
            dataset = Shortened(**vars(dataset), rows=args.updates * config.batch_size)
        for method in args.methods.split(","):
            started = time.process_time()
            train(dataset, Path(name, method), method=method, config=config, samples=1, workers=0)
            peak, seconds = peak_memory_bytes() / 1e9, time.process_time() - started
            print(f"{method}: peak so far {peak:.2f} GB, {seconds:.0f} CPU-seconds", flush=True)


if __name__ == "__main__":
    main()
