"""The project's one plot style. It needs no display and leaves the caller's settings alone.

with figures.saved("curve.png") as figure:
    figure.subplots().plot(steps, scores, label=name)
"""

import contextlib
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, cast

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import EngFormatter, Formatter, FuncFormatter, LogFormatter

from jaxrl.errors import require
from jaxrl.files import SIGNATURE, PathLike, atomic_path

# Okabe and Ito's colours, which stay apart under the common colour-vision deficiencies. Their
# yellow, too pale on white, gives way to Paul Tol's indigo.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#332288", "#000000")
INK, MUTED, GRID = "#1F2933", "#6B7480", "#E4E7EB"
SEQUENTIAL, DIVERGING = "viridis", "RdBu"
SIZE = (6.4, 4.0)  # Inches.

# Without dates, the same figure gives the same bytes.
_METADATA: dict[str, dict[str, Any]] = {
    ".png": {"Comment": SIGNATURE},
    ".pdf": {"CreationDate": None, "Keywords": SIGNATURE},
    ".svg": {"Date": None, "Description": SIGNATURE},
}
_STYLE = {
    # A run called `a_$1_$2` is a name, not a formula.
    "text.parse_math": False,
    "text.color": INK,
    "font.size": 10,
    "figure.dpi": 100,
    "figure.titlesize": 12,
    "figure.titleweight": "bold",
    "figure.labelsize": 10,
    # Past eight series the colours come round again, in another line style.
    "axes.prop_cycle": cycler(linestyle=["-", "--", ":", "-."]) * cycler(color=COLORS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": GRID,
    "grid.linewidth": 0.8,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "lines.linewidth": 1.8,
    "lines.markersize": 5,
    "errorbar.capsize": 3,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "image.cmap": SEQUENTIAL,
    "image.interpolation": "nearest",
    "savefig.dpi": 150,
    "pdf.fonttype": 42,  # Conferences refuse Type 3 fonts.
    "svg.hashsalt": "jaxrl",
}


@contextlib.contextmanager
def style() -> Iterator[None]:
    """Draw inside this block: matplotlib reads its settings as each artist is made."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Glyph .* missing from")
        yield


def new(size: tuple[float, float] = SIZE, **options: Any) -> Figure:
    """An empty figure that pyplot does not know of, so it needs no closing. Use in `style()`."""
    figure = Figure(figsize=size, **{"layout": "constrained", **options})
    FigureCanvasAgg(figure)
    return figure


def save(figure: Figure, *paths: PathLike, dpi: float | None = None) -> None:
    """Write the figure atomically under each name, as PNG, PDF or SVG by its extension."""
    suffixes = [_suffix(path) for path in paths]
    with style():
        _finish(figure)
        for path, suffix in zip(paths, suffixes, strict=True):
            with atomic_path(path) as temporary:
                figure.savefig(temporary, dpi=dpi, metadata=_METADATA[suffix])


@contextlib.contextmanager
def saved(*paths: PathLike, size: tuple[float, float] = SIZE, **options: Any) -> Iterator[Figure]:
    """`style`, `new` and `save` in one: the figure is written if the block succeeds."""
    for path in paths:
        _suffix(path)
    with style():
        figure = new(size, **options)
        yield figure
        save(figure, *paths)


def pixels(figure: Figure) -> np.ndarray:
    """The figure as uint8 [H, W, 3] at its own dpi, for a video frame."""
    with style():
        _finish(figure)
        figure.canvas.draw()
    return np.array(cast(FigureCanvasAgg, figure.canvas).buffer_rgba())[..., :3].copy()


def counts() -> Formatter:
    """Tick labels such as 250k and 1.5M: `axes.xaxis.set_major_formatter(counts())`."""
    return EngFormatter(sep="")


def draw_estimate(axes: Axes, row: float, estimate: Mapping[str, Any], colour: str) -> None:
    """A dot at the `mean`, a line along its `ci95`, and a tick at each of its `values`."""
    if estimate["ci95"]:
        axes.plot(estimate["ci95"], [row] * 2, "-", color=colour)
    values = estimate["values"]
    axes.plot(values, [row] * len(values), "|", color=INK, markersize=11)
    axes.plot(estimate["mean"], row, "o", color=colour, markersize=6)


def _suffix(path: PathLike) -> str:
    suffix = Path(path).suffix.lower()
    require(suffix in _METADATA, f"a figure's name must end in .png, .pdf or .svg, got {path}")
    return suffix


def _finish(figure: Figure) -> None:
    for axes in figure.axes:
        if axes.images:
            axes.grid(False)
        # Logarithmic axes label their ticks in mathtext, which this style would print verbatim.
        for axis in (axes.xaxis, axes.yaxis):
            if isinstance(axis.get_major_formatter(), LogFormatter):
                axis.set_major_formatter(FuncFormatter(lambda value, _: _number(value)))
            if isinstance(minor := axis.get_minor_formatter(), LogFormatter):
                axis.set_minor_formatter(_SparseMinor(minor))


class _SparseMinor(Formatter):
    """Labels, in plain text, only those minor ticks that matplotlib would have labelled."""

    def __init__(self, chooser: Formatter) -> None:
        self._chooser = chooser

    def set_locs(self, locs: Any) -> None:
        self._chooser.set_locs(locs)

    def __call__(self, x: float, pos: int | None = None) -> str:
        return _number(x) if self._chooser(x, pos) else ""


def _number(value: float) -> str:
    if abs(value) >= 1000:
        return counts()(value)
    return f"{value:g}".replace("e-0", "e-").replace("-", "\N{MINUS SIGN}")
