"""A sweep as a TOML file, read as people really save and type it."""

import difflib
import re
import tomllib
import typing
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jaxrl import files, own_code
from jaxrl.envs.atari import AtariSpec
from jaxrl.errors import InputError, require, unknown
from jaxrl.evaluation.sweep.settings import FORMAT, Sweep, parse_values
from jaxrl.settings import BOOLEANS, from_plain, parse_text

MAX_BYTES, MAX_DOTS = 2**20, 200

_TYPES = {name: kind for name, kind in typing.get_type_hints(Sweep).items() if name != "folder"}
_RULES = AtariSpec.rule_types
_ALIASES = {name.removesuffix("s"): name for name in _TYPES}
_ALIASES |= {"max_frames": "max_steps", "epsilons": "epsilon", "env": "environments"}
_CAPTIONS = ("title", "note", "notes", "comment", "author", "date", "description", "source")
_TYPOGRAPHY = str.maketrans("“”„‘’\u00a0\u202f\u2212", '"""\'\'  -')
_STRING_OR_COMMENT = re.compile(r""""(?:[^"\\\n]|\\.)*+"?|'[^'\n]*+'?|#[^\n]*""")
_FRACTIONS = re.compile(r"(?i)(temperatures?|epsilons?|probability)[ \t]*+=[ \t]*+\[([^\]=]*+)\]")
_HINTS = (
    (r"\\", "put a path with backslashes in 'single quotes', or use /"),
    (r"=\s*-?\d+,\d|\d,\d+\s*;", "write a decimal with a point, and a list as [0, 0.5]"),
    (r";", "separate items with commas, and start a comment with #"),
    (r"^[^=]*:|^[^=\[\]\"']*$", "write a setting as name = value, and put # before any other text"),
    (r"=\s*(True|False|TRUE|FALSE)\b", "write true and false in lower case"),
    (r"=\s*\[?\s*[^\s\d\"'\[-]", 'put text in quotes, as in games = ["Pong"]'),
)


def read_sweep(path: files.PathLike) -> Sweep:
    """Paths in the file are relative to its folder. The output defaults to the file's name."""
    path = Path(path).expanduser()
    require(path.is_file(), f"{path} does not exist, or is not a file")
    try:
        given = _settings(_parse(files.read_text(path, max_bytes=MAX_BYTES)))
        require(given, "it has no settings; start with checkpoints = [...]")
        output = given.pop("output", re.sub(r"(?i)\.toml(\.txt)?$", "", path.name))
        given["environments"] = tuple(
            str(path.parent / name) if own_code.is_reference(name) else name
            for name in given.get("environments", ())
        )
        return Sweep(
            folder=str(path.parent), output=str(path.parent / Path(output).expanduser()), **given
        )
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _parse(text: str) -> dict[str, Any]:
    lines = re.sub(r"(?m)^```\w* *$", "", text).split("\n")  # A code block, copied from Markdown.
    for number, line in enumerate(lines):
        if not _is_preamble(line):
            break
        lines[number] = ""  # Later lines keep their numbers.
    text = "\n".join(lines)
    try:
        return _load(text)
    except tomllib.TOMLDecodeError:
        pass  # Curly quotes are tried second, since within valid TOML they are part of a name.
    try:
        return _load(text.translate(_TYPOGRAPHY))
    except tomllib.TOMLDecodeError as error:
        where = re.search(r"at line (\d+)", str(error))
        line = (lines[int(where[1]) - 1] if where else text.rstrip().rpartition("\n")[2])[:200]
        hint = next((f"; {hint}" for pattern, hint in _HINTS if re.search(pattern, line)), "")
        raise InputError(f"it is not valid TOML: {error}: {line.strip()[:80]}{hint}") from None


def _is_preamble(line: str) -> bool:
    """A blank line, a comment or a title. A line that could be a mistyped setting is none."""
    line = unicodedata.normalize("NFKC", line).strip()
    if not line.strip(",;") or line.startswith("#") or not line.strip("=-*"):
        return True
    if "=" in line or line.startswith(("[", "{", "--")):
        return False
    name, colon, rest = line.partition(":")
    words = re.findall(r"[\w.]+", name[:80].lower())
    if not words or words[0] in _CAPTIONS:
        return True
    prose = re.search(r"[^\W\d] +\w", rest)
    if _resembles(words[0], [*_TYPES, *_ALIASES]) or (colon and len(words) == 1 and not prose):
        return False
    # Titles also begin with words such as Mode and Difficulty, so a value has to follow those.
    for count in range(1, min(len(words), 3) + 1):
        value = words[count] if count < len(words) else "none"
        if _resembles("_".join(words[:count]), [*_RULES, *_TYPES, *_ALIASES]) and (
            re.match(r"\.?\d", value)
            or value in (*BOOLEANS, "none", "all", "never", "frame", "pair")
        ):
            return False
    return True


def _resembles(name: str, known: list[str]) -> bool:
    return bool(difflib.get_close_matches(name, known, cutoff=0.8))


def _load(text: str) -> dict[str, Any]:
    bare = _STRING_OR_COMMENT.sub("", text)
    # The parser takes quadratic time over a key with very many dots.
    for line in bare.split("\n"):
        require(line.rpartition("=")[0].count(".") <= MAX_DOTS, "it is nested too deeply")
    require(not re.search(r"(\.[^.,\n]*+){200}", bare), "it is nested too deeply")
    try:
        table = tomllib.loads(text, parse_float=str)  # As typed, since 27.000 is not a count.
    except RecursionError:
        raise InputError("it is nested too deeply") from None
    for name, listed in _FRACTIONS.findall(bare):
        if "." not in listed and (pair := re.search(r"(?<!\d)(\d++),(\d+)", listed)):
            whole, part = pair.groups()
            raise InputError(
                f"{name}: {whole},{part} could be one number or two; "
                f"write {whole}.{part} or {whole}, {part}"
            )
    return table


def _key(name: str) -> str:
    return re.sub(r"[-\s]+", "_", name.strip().lower())


def _settings(table: dict[str, Any]) -> dict[str, Any]:
    pairs: list[tuple[str, Any]] = []
    for name, value in table.items():
        heading = _key(name) == "sweep" and isinstance(value, dict)
        pairs += value.items() if heading else [(name, value)]
    given = {}
    for name, value in pairs:
        key = _ALIASES.get(_key(name), _key(name))
        if key == "format":
            files.check_format(_named(name, _scalar, value, int), FORMAT, "it")
        elif key != "title":
            require(key not in _RULES, f"{name} is a rule; put it below a line that says [rules]")
            if key not in _TYPES:
                raise unknown("setting", name[:60], _TYPES)
            require(key not in given, f"{key} is set twice")
            given[key] = _named(name, _value, key, value)
    return given


def _named(name: str, read: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return read(*arguments)
    except ValueError as error:
        raise InputError(f"{name}: {str(error)[:300]}") from None


def _rules(table: Any) -> dict[str, Any]:
    require(isinstance(table, dict), "expected a table, [rules]")
    rules = {}
    for name, value in table.items():
        key = _key(name)
        require(_ALIASES.get(key, key) not in _TYPES, f"move {name} above [rules]")
        if key not in _RULES:
            raise unknown("rule", name[:60], _RULES)
        require(key not in rules, f"{key} is set twice")
        rules[key] = _named(name, _choices, key, value, _RULES[key])
    return rules


def _key_of_option(name: str) -> str:
    """Letter case is the environment's own affair."""
    require(_ALIASES.get(_key(name), _key(name)) not in _TYPES, f"move {name} above [env_options]")
    return name.strip().replace("-", "_")


def _option_values(name: str, value: Any) -> tuple:
    """The parser leaves a decimal as text."""
    items = value if isinstance(value, list) else [value]
    is_decimal = re.compile(r"[+-]?[\d_]+([.,][\d_]+)?([eE][+-]?\d+)?").fullmatch
    return tuple(
        _named(name, _scalar, item, float) if isinstance(item, str) and is_decimal(item) else item
        for item in items
    )


def _value(key: str, value: Any) -> Any:
    if key == "rules":
        return _rules(value)
    if key == "env_options":
        require(isinstance(value, dict), "expected a table, [env_options]")
        return {_key_of_option(name): _option_values(name, item) for name, item in value.items()}
    if key == "epsilon":
        return _choices(key, value, float | None)
    annotation = _TYPES[key]
    if typing.get_origin(annotation) is not tuple:
        return _scalar(value, annotation)
    if isinstance(value, str) and key in ("games", "protocols", "environments"):
        value = [name for name in re.split(r"[,;]", value) if name.strip()]
    if key == "temperatures":
        return _choices(key, value, float | None)
    items = value if isinstance(value, list) else [value]
    return tuple(_scalar(item, typing.get_args(annotation)[0]) for item in items)


def _choices(key: str, value: Any, annotation: Any) -> tuple:
    """The values of a setting that a sweep can vary: a list, or one value."""
    if isinstance(value, str) and (pair := re.fullmatch(r"\s*(-?\d+),([1-9]\d*|0)\s*", value)):
        whole, part = pair.groups()
        require(
            key != "temperatures" and (key, part) != ("epsilon", "1"),
            f"{value!r} could be one number or two; write {whole}.{part} or [{whole}, {part}]",
        )
    items = value if isinstance(value, list) else [value]
    return parse_values(key, items, lambda item: _scalar(item, annotation))


def _scalar(value: Any, annotation: Any) -> Any:
    """Numbers and booleans may be in quotes."""
    if not isinstance(value, str):
        return from_plain(annotation, value)
    require(
        not re.search(r"[\0-\x1f]", value.strip()),
        f"{value[:80]!r} holds a control character; put a path with backslashes in 'single quotes'",
    )
    if annotation == float | None or annotation is float:
        # Only one reading is possible when a comma follows a lone zero, or precedes few digits.
        value = re.sub(r"^\s*(-?0|-?\d+(?=,\d\d?\s*$)),(\d+)\s*$", r"\1.\2", value)
    return parse_text(value, annotation)
