"""What the words of a column's heading say that it holds."""

import functools
import re
from collections.abc import Collection

# Within a role, an earlier name wins over a later one.
_NAMES = {
    "game": "game gamename atarigame rom env envid envname environment environmentname task",
    "agent": "agent agentname algorithm algo alg method model expname name",
    "run": "run runid seed trial runname repeat replicate",
    "episode": "episode episodeindex episodeid ep",
    "step": "globalstep totaltimestep envstep trainingstep trainstep totalstep step timestep "
    "timestepstotal totalframe envframe frame iteration epoch checkpoint ckpt",
    "protocol": "protocol",
}
_ROLES = {
    spelling: (role, rank)
    for role, names in _NAMES.items()
    for rank, name in enumerate(names.split())
    for spelling in (name, name + "s")
}


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


NOUNS = _set("score scores return returns reward rewards rew ret")
MEANS = _set("mean avg average")
EVALUATED = _set("eval evaluation test")
TRAINED = _set("train training rollout")
SCORE_WORDS = NOUNS | MEANS | EVALUATED | TRAINED | _set("episode episodic ep final raw total")
# Figures that stand beside a score, by the check that their values must pass.
_SURE_SPREADS = _set("std stds stdev stddev sd sem stderr ci ± deviation")
_BESIDE = {
    "low": _set("min minimum lower low lo"),
    "high": _set("max maximum upper high hi"),
    "other": _set("median iqm percentile quantile quartile hns chns"),
    "spread": _SURE_SPREADS | _set("se err error variance var dev spread iqr sigma σ margin range"),
    "length": _set("length lengths len duration time runtime seconds minutes hours fps sps steps")
    | _set("frames timesteps lives wallclock walltime params parameters"),
    "count": _set("n # count num number size runs seeds episodes eps trials samples games evals"),
}
SIZES = _set("size params parameters")  # Of a network or a batch, as likely as of a sample.
_LOGGED_UNDER = _set("charts losses train rollout time eval test debug metrics perf")
_QUANTITIES = _set("tag metric key variable statistic stat measure split phase")
_FILLERS = SCORE_WORDS | _set("of per standard bound half width confidence interval run seed")
_FILLERS |= _set(
    "sample game wall clock gpu cpu s h m human normalised normalized played seen cost"
)
_ALONE = re.compile(
    r"no\.?|id|index|rank|year|date|unnamed: \d+|best|worst|peak"
    r"|(best|peak)[ _]\w*(score|return|reward)"
    r"|((human|capped)[ _-])?normali[sz]ed([ _]score|[ _]return)?|(.*[\W_])?(notes?|comments?)"
    r"|(abs(olute)?|rel(ative)?|%)?[. _]*(diff(erence)?|delta|Δ|improvement|gain|ratio|speed-?up)"
    r"([ _]?\(?%\)?| (over|vs\.?|to) .*)?|p[-_ ]?value|(#|n|num)?[ _]?actions"
    r"|(win|success)[ _]rate",
    re.I,
)
_SETTING = re.compile(
    r"((eval|test) )?(lr|learning rate|gamma|discount|epsilon|temperature|mode|difficulty"
    r"|sticky( actions| prob(ability)?)?|repeat action probability|frame ?skip|batch( size)?"
    r"|n ?step|layers|depth|width|alpha|beta|lambda|level|stage|version)"
)
_NORMALISED = re.compile(
    r"(?<![a-z])c?hns(?![a-z])|human[-_ ]norm|normali[sz]ed([_ ](score|return)|\))|\(%\)"
    r"|% ?(of )?human",
    re.I,
)
_SCALED = re.compile(r"[x×] ?(1,?000|1e\d|10[\^²³⁶])|thousands|millions|\(k\)", re.I)
# `Mean HNS` is a summary, but `Mean Actor-Critic` is an agent.
_SUMMARY = re.compile(
    r"((human[- ])?normali[sz]ed |hns )?"
    r"(mean|median|average|avg|iqm|(grand |sub)?total|sum|overall|optimality gap|#? ?superhuman)"
    r"([.:]|[ _]?\(.*|[ _](hns|score|human|norm|of |over |across ).*)?",
    re.I,
)
_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+|\d+|[±%#]|[^\W\d_a-zA-Z]+")


@functools.lru_cache(maxsize=4096)
def words(heading: str) -> tuple[str, ...]:
    """The words of `meanReturn` or `DQN (std)`, in lower case."""
    return tuple(word.lower() for word in _WORD.findall(re.sub(r"\+/?-", "±", heading[:200])))


def bare(heading: str) -> str:
    """The heading without a tool's prefix, as in `time/`, or a remark in brackets."""
    return re.sub(r"^(\w+/)+|^config\.|[(\[][^()\[\]]*[)\]]$", "", heading[:200])


def role(heading: str) -> tuple[str, int] | None:
    """Whether it heads games, agents, runs, episodes, steps or protocols, and the name's rank."""
    return _ROLES.get("".join(word for word in words(bare(heading)) if word != "#"))


def is_plural(heading: str) -> bool:
    """Whether it is like `episodes` or `# runs`, which may be a count."""
    return bare(heading).strip().lower().endswith("s")


def names_quantities(heading: str) -> bool:
    """Whether it is like `metric`, whose cells say what each row's value is."""
    return heading.lower() in _QUANTITIES


def is_summary(name: str) -> bool:
    """Whether this heads a row or column such as `Median`, which we work out ourselves."""
    return bool(_SUMMARY.fullmatch(name[:100]))


def is_normalised(heading: str) -> bool:
    """Whether it is like `DQN HNS` or `DQN (%)`, and so holds no game points."""
    return bool(_NORMALISED.search(heading[:200]))


def is_scaled(heading: str) -> bool:
    """Whether it is like `score (x1000)`."""
    return bool(_SCALED.search(heading[:200]))


def is_setting(heading: str) -> bool:
    """Whether it is like `lr` or `batch size`."""
    return bool(_SETTING.fullmatch(" ".join(words(heading))))


def is_measured(heading: str) -> bool:
    """Whether it is like `loss` or `charts/SPS`, which a run gives and nobody sets."""
    own = words(bare(heading))
    if is_setting(bare(heading)) or not SIZES.isdisjoint(own):
        return False
    is_logged = heading.partition("/")[0].lower() in _LOGGED_UNDER and "/" in heading
    return is_logged or own[-1:] == ("loss",) or heading.startswith("_") or bool(_kind(own))


def stem(heading: str) -> str:
    """The agent or game in a heading such as `DQN mean` or `score_Pong`."""
    word = "(mean|avg|average|mu|score|return|reward)s?"
    name = re.sub(
        rf"([ _/.-]+{word}| ?\({word}\))+$|^({word}[ _/]+)+", "", heading[:200], flags=re.I
    )
    return name or heading


def beside(heading: str, stems: Collection[tuple[str, ...]]) -> tuple[str, tuple[str, ...]] | None:
    """Whether a column is a spread, bound, count, length or remark, and so holds no scores.

    Args:
        heading: Such as `std`, `n_seeds` or `DQN (std)`.
        stems: The `words` of the other columns' stems. `Max` is a bound in `DQN max` only if there
            is a `DQN`, since it may as well be part of an agent's name.

    Returns:
        `setting` or a key of `_BESIDE`, and the stem that it describes, if any; or None.
    """
    own = words(re.sub(r"\.\d+$", "", heading))  # pandas numbers repeated headings.
    if _ALONE.fullmatch(heading[:200]):
        return "other", ()
    if kind := "setting" if is_setting(" ".join(own)) else _kind(own):
        return kind, ()
    for size in reversed(range(1, len(own))):
        for base, rest in ((own[:size], own[size:]), (own[-size:], own[:-size])):
            if base in stems and (kind := _kind(rest)):
                return kind, base
    sides = re.split(r" [-−] |/| vs\.? ", heading[:200])
    if len(sides) == 2 and all(words(side) in stems for side in sides):  # As in `PPO - DQN`.
        return "other", ()
    last = [word for word in own if not word.isdigit() and word != "%"][-1:]
    return ("spread", ()) if last and last[0] in _SURE_SPREADS else None


def _kind(own: tuple[str, ...]) -> str | None:
    text = " ".join(own)
    if re.fullmatch(r"n[or] of \w+s", text):
        return "count"
    if re.fullmatch(r"[pq] \d+|(\d+ )?%|\d+ th percentile|human normali[sz]ed", text):
        return "other"
    kinds = [kind for kind, known in _BESIDE.items() if not known.isdisjoint(own)]
    rest = set(own).difference(_FILLERS, *_BESIDE.values())
    if "spread" in kinds:  # `95% CI` is a spread, but `n=3` and `10M steps` are parts of names.
        rest = {word for word in rest if not word.isdigit() and word != "%"}
    elif "confidence interval" in text:
        return "other"
    if rest or not kinds:
        return None
    return "length" if "length" in kinds else kinds[0]
