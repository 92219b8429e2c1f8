"""What an agent sees: how screens become observations."""

import dataclasses
import re
import types
from collections.abc import Callable
from typing import Any, Literal

from jaxrl.atari.digits import digits_named
from jaxrl.atari.preprocess import with_fingerprint
from jaxrl.errors import InputError, require, unknown
from jaxrl.settings import check_settings

RAM_BYTES = 128
ENVPOOL_ROWS = (0, 210)  # All that EnvPool keeps, though 13 games have taller screens.
MAX_OBSERVATION_BYTES = 2**22

Colour = Literal[
    "ale_grey",  # .2989 R + .587 G + .114 B, rounded.
    "opencv_grey",
    "truncated_grey",  # .299 R + .587 G + .114 B, rounded down.
    "stretched_mean",  # The channels' mean, stretched so that each picture spans 0 to 255.
    "rgb",
    "yuv",
    "hsv",
]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe:
    """Observations are uint8 [C, H, W]. The defaults are EnvPool's pixels, of the whole screen.

    A picture is made in this order: crop, pool, resize, with the colour step where `colour_at`
    puts it. With `source="ram"` it is the console's 128 bytes, shaped [1, 1, 128].

    Example:
        >>> Recipe(colour="rgb", height=96, width=96, stack=2).observation_shape
        (6, 96, 96)
    """

    source: Literal["screen", "ram"] = "screen"  # What a picture is made from.
    rows: tuple[int, int] | None = None  # Keep screen rows from the first up to the second.
    pool: bool = True  # Take the maximum of a step's last two screens.
    colour: Colour = "ale_grey"  # A kind of grey, which is one channel, or rgb, yuv or hsv.
    # When RGB becomes that colour.
    colour_at: Literal["before_pool", "before_resize", "after_resize"] = "before_pool"
    # With ALE's grey before pooling: give odd palette indices the greys that ALE does, and not the
    # greys of their colours. They fill the screens of some PAL cartridges, such as Air Raid.
    odd_greys: bool = False
    resize: Literal["area", "bilinear"] = "area"  # OpenCV's INTER_AREA, or Pillow's bilinear.
    height: int = 84  # Of a picture.
    width: int = 84  # Of a picture.

    stack: int = 4  # How many of the latest pictures an observation holds.
    newest_first: bool = False  # Their order along the channels.
    # What joins the first picture in a new stack. `zeros_after` puts it in the oldest place.
    padding: Literal["repeat", "zeros", "zeros_after"] = "repeat"
    restack_each_life: bool = False  # Begin a new stack after a lost life.

    mark_action: bool = False  # Whiten rows 4a to 4a+3, columns 0 to 3, after action a.
    # Confound: write the latest action's number on every picture of the stack; 0 in a new stack.
    # "bitmap" is our own digits, and `digits.table_as_text` gives a value for any others.
    action_digits: str | None = None
    time_limit: int | None = None  # Append a channel that holds 255 × steps / time_limit.
    hide_time: bool = False  # Keep that channel, but at zero.
    black_game_over: bool = False  # The final picture of a finished game is black.
    # The fingerprint of a function that makes each picture in place of the steps above.
    preprocess: str | None = None

    def __post_init__(self) -> None:
        check_settings(self)
        for name in ("height", "width", "stack", "time_limit"):
            value = getattr(self, name)
            require(value is None or value >= 1, f"{name} must be at least 1, got {value}")
        require(
            self.rows is None or 0 <= self.rows[0] < self.rows[1] <= 210,
            f"rows must be a range within 0 to 210, got {self.rows}",
        )
        channels, height, width = self.observation_shape
        require(
            channels * height * width <= MAX_OBSERVATION_BYTES,
            f"an observation of shape {self.observation_shape} is past the limit of 4 MiB",
        )
        if self.action_digits is not None:
            _, rows, columns = digits_named(self.action_digits).coverage.shape
            require(
                (rows, columns) == (height, width),
                f"action_digits are for {rows}×{columns} pictures, not {height}×{width}",
            )

    @classmethod
    def from_function(cls, preprocess: Callable[[Any], Any], **settings: Any) -> "Recipe":
        """A recipe whose pictures your own code makes. Results store the code's fingerprint.

        Args:
            preprocess: It takes a step's last two RGB screens, uint8 [2, H, W, 3] with the newest
                last. It returns a picture, [h, w] or [h, w, 3], of whole numbers from 0 to 255.
                Several threads may call it at once, and it must keep no state.
            **settings: How pictures are stacked, such as `stack`, `padding` and `newest_first`.

        Returns:
            The recipe.

        Example:
            >>> recipe = Recipe.from_function(lambda screens: screens[-1, 35:195:2, ::2, 0])
            >>> recipe.observation_shape
            (4, 80, 80)
        """
        made_by_it = {"source", "rows", "pool", "colour", "colour_at", "resize", "height", "width"}
        for name in sorted(made_by_it & settings.keys()):
            raise InputError(f"{name} does not apply, since the function makes the pictures")
        fingerprint = with_fingerprint(preprocess)
        channels, height, width = fingerprint.shape
        colour: Colour = "rgb" if channels == 3 else "ale_grey"
        return cls(preprocess=fingerprint, colour=colour, height=height, width=width, **settings)

    @property
    def picture_shape(self) -> tuple[int, int, int]:
        """The channels, height and width of one picture."""
        if self.source == "ram":
            return 1, 1, RAM_BYTES
        return (3 if self.colour in ("rgb", "yuv", "hsv") else 1), self.height, self.width

    @property
    def observation_shape(self) -> tuple[int, int, int]:
        """The channels, height and width of the stack, with any time channel."""
        channels, height, width = self.picture_shape
        return channels * self.stack + (self.time_limit is not None), height, width

    @property
    def uses_grey_screens(self) -> bool:
        """Whether pictures are made from ALE's grey screens, which its RGB ones do not give."""
        return self.odd_greys and (self.colour, self.colour_at) == ("ale_grey", "before_pool")

    @property
    def screens_per_step(self) -> int:
        """How many screens a picture is made from."""
        return 0 if self.source == "ram" else 1 + self.pool


# The preprocessing of well-known libraries, by name.
RECIPES = types.MappingProxyType(
    {
        "envpool": Recipe(rows=ENVPOOL_ROWS, odd_greys=True),
        "dopamine": Recipe(padding="zeros", odd_greys=True),
        "dqn_zoo": Recipe(
            colour="truncated_grey",
            colour_at="before_resize",
            resize="bilinear",
            padding="zeros_after",
        ),
        "sb3": Recipe(
            colour="opencv_grey", colour_at="before_resize", padding="zeros", restack_each_life=True
        ),
        "gymnasium": Recipe(odd_greys=True),  # AtariPreprocessing and FrameStackObservation.
        # OpenAI Baselines' wrap_deepmind, which many tutorials copy.
        "baselines": Recipe(
            colour="opencv_grey", colour_at="before_resize", restack_each_life=True
        ),
        "cleanrl": Recipe(colour="opencv_grey", colour_at="after_resize", restack_each_life=True),
        "tvf": Recipe(
            colour="opencv_grey",
            colour_at="after_resize",
            newest_first=True,
            mark_action=True,
            time_limit=27_000,
            black_game_over=True,
        ),
        "conscious-planning": Recipe(
            colour="opencv_grey", colour_at="before_resize", restack_each_life=True
        ),
        "conscious-planning-ram": Recipe(source="ram", restack_each_life=True),
        "ram": Recipe(source="ram", stack=1),
        "rgb": Recipe(colour="rgb", pool=False, height=210, width=160, stack=1),
    }
)
_OTHER_NAMES = dict.fromkeys(("openai", "openaibaselines", "wrapdeepmind"), "baselines")


def named_recipe(name: str) -> Recipe:
    """One of `RECIPES`, from its name in any letter case and with any separators."""
    typed = re.sub(r"[\W_]", "", name.lower())
    for known, recipe in RECIPES.items():
        if _OTHER_NAMES.get(typed, typed) == re.sub(r"[\W_]", "", known):
            return recipe
    raise unknown("recipe", name, RECIPES)
