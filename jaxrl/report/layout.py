"""Decide what each column of a table holds, or refuse where there are two readings."""

import collections
import dataclasses
import itertools
import re

import numpy as np

from jaxrl.errors import InputError, require
from jaxrl.media.words import listing
from jaxrl.report import headings, tags
from jaxrl.report.games import atari_game, atari_games
from jaxrl.report.headings import stem, words
from jaxrl.report.numbers import MISSING, SPREAD, is_number, readings
from jaxrl.report.settings import ReportSettings
from jaxrl.report.spreadsheet import Sheet

ROW = "row"  # As the name of a column that the table lacks: the row's own number.
_SAMPLE = 1_000
_RUN_COLUMN = re.compile(r"(?:(.*?)[ _/(-]+)?((?:seed|run|trial)[ _=#-]*\d+)\)?", re.I)
_STEP_WORD = re.compile(
    r"[ _=@]*((?:time)?step|frame|epoch|iteration|checkpoint|ckpt)s?[ _=]*|^@", re.I
)
_EPISODE_COLUMN = re.compile(r"(?:episode|ep)[ _=#.-]*\d+", re.I)


@dataclasses.dataclass
class Layout:
    """The columns of a sheet, by their indices."""

    keys: dict[str, list[int]]  # Those that hold each row's game, agent, run and so on.
    scores: dict[int, dict[str, str]]  # Each column of scores, and what its heading adds to a key.
    beside: dict[int, str]  # Spreads, counts, lengths and so on, with their kind.
    unknown: list[int]
    named: set[str]  # The roles that the user gave.
    tag: str = ""  # What the scores are called.
    unit: str = "steps"


def find_column(name: str, sheet: Sheet) -> int | None:
    """The column that a user names, by its heading in any case or by its number from 1."""
    for same in (str, str.lower):
        if found := [i for i, heading in enumerate(sheet.headings) if same(heading) == same(name)]:
            require(len(found) == 1, f"two columns are called {name!r}; give a column's number")
            return found[0]
    return int(name) - 1 if name.isdecimal() and 0 < int(name[:9]) <= len(sheet.headings) else None


def read_layout(sheet: Sheet, settings: ReportSettings) -> Layout:
    """What each column holds. The columns that `settings` names are taken at its word."""
    return _Columns(sheet, settings).layout


class _Columns:
    """Claims the columns one role at a time. `free` holds the first cells of those still left."""

    def __init__(self, sheet: Sheet, settings: ReportSettings) -> None:
        self._sheet, self._settings, self._names = sheet, settings, list(sheet.headings)
        self._free: dict[int, list[str]] = {}
        for i, name in enumerate(self._names):
            present = (cell for cell in sheet.cells[:, i] if cell not in MISSING)
            if cells := list(itertools.islice(present, _SAMPLE)):
                self._free[i] = cells
                if is_number(cells[0]) and SPREAD.search(cells[0]):  # As in `Mean (std)`.
                    self._names[i] = _without_spread(name)
            else:
                needed = name.lower() == "score" or (headings.role(name) or "-")[0] == "game"
                require(not needed, f"its column {name!r} is empty")
        self._samples = dict(self._free)
        self.layout = Layout({}, {}, {}, [], set())
        chosen = self._claim_named()
        self._claim_keys()
        numeric = [i for i in self._free if not _is_text(self._free[i])]
        self._claim_scores(chosen, numeric)
        self.layout.unknown = [i for i in self._free if i not in self.layout.scores]
        require(
            self.layout.scores,
            f"none of its columns holds scores: {listing(filter(None, sheet.headings), 12)}; "
            "name one with --columns score=NAME",
        )
        for name in (self._names[i] for i in self.layout.scores):
            require(
                settings.normalise == "none" or not headings.is_normalised(name),
                f"its column {name!r} seems to be normalised already; say --normalise none",
            )
            require(
                not headings.is_scaled(name),
                f"its column {name!r} is scaled; write the scores out, as in 8500 or 8.5k",
            )

    def _claim_named(self) -> list[int]:
        layout, scores = self.layout, []
        for role, name in self._settings.named_columns:
            column = find_column(name, self._sheet)
            if column is None and not (name.lower() == ROW and role in ("run", "episode")):
                continue
            layout.named.add(role)
            self._free.pop(-1 if column is None else column, None)
            if column is None:
                layout.keys[role] = []
            elif role == "score":
                scores.append(column)
            elif role == "ignore":
                layout.beside[column] = "ignored"
            else:
                layout.keys.setdefault(role, []).append(column)
                several = len(layout.keys[role]) > 1
                require(
                    not several or role in ("agent", "run"), f"only one column can be the {role}"
                )
        return scores

    def _claim_keys(self) -> None:
        keys, names, free = self.layout.keys, self._names, self._free
        games = atari_games(stem(names[i]) for i in free if i < 150 and not _is_text(free[i]))
        self._games = games if len(games) > 1 or any(map(atari_game, games)) else {}

        def is_doubtful(role: str, i: int) -> bool:
            """Steps that never change are a setting, and `runs` beside `seed` is a count."""
            if role == "step":
                return len(set(free[i])) == 1
            return headings.is_plural(names[i]) and not _is_text(free[i])

        ranked = sorted(
            (found[0], is_doubtful(found[0], i), found[1], i)
            for i in free
            if (found := headings.role(names[i])) and names[i] not in self._games
            if found[0] != "game" or not is_doubtful("game", i)
            if found[0] != "step" or any(map(is_number, free[i]))  # A checkpoint may be a path.
        )
        for role, *_, i in ranked:
            first = keys.setdefault(role, [i])
            if first == [i]:
                del free[i]
            elif role not in self.layout.named:
                twin = names[first[0]].lower() == names[i].lower()
                require(not twin, f"two columns are called {names[i]!r}")
                if role == "step":
                    self.layout.beside[i] = "other"
                    del free[i]
        if "game" not in keys and not self._games:  # Its heading is blank, or in another language.
            for i, cells in list(self._samples.items())[:4]:
                if sum(bool(atari_game(cell)) for cell in cells[:20]) * 2 > len(cells[:20]):
                    if i in free or (keys.get("agent") == [i] and keys.pop("agent")):
                        keys["game"] = [i]
                        free.pop(i, None)
                    break
        if not keys.keys() & {"game", "agent", "step"}:
            for i in [i for i in free if _is_text(free[i]) and not atari_game(names[i])][:1]:
                keys["agent"] = [i]
                del free[i]

    def _claim_scores(self, chosen: list[int], numeric: list[int]) -> None:
        layout, names = self.layout, self._names
        if not chosen:
            rest = self._set_aside(numeric)
            best = tags.choose_score([names[i] for i in rest]) if not self._games else None
            single = [i for i in rest if names[i] == best]
            require(len(single) < 2, f"two columns are called {best!r}")
            rivals = [i for i in rest if names[i] and not tags.is_score(names[i])]
            if single and not self._sums_up(single[0], rivals):
                chosen = single
            else:
                return self._claim_wide([i for i in rest if not headings.is_summary(names[i])])
        if len(chosen) == 1 and not atari_game(stem(names[chosen[0]])):
            layout.scores, layout.tag = {chosen[0]: {}}, names[chosen[0]]
        else:
            self._games = (
                {} if "game" in layout.keys else atari_games(stem(names[i]) for i in chosen)
            )
            self._claim_wide(chosen)

    def _set_aside(self, numeric: list[int]) -> list[int]:
        """Claim the spreads, counts and lengths, and return the other columns."""
        names, beside = self._names, self.layout.beside
        stems = {words(name): i for i in numeric for name in (stem(names[i]), names[i])}
        found = {
            i: headings.beside(names[i], stems) for i in numeric if names[i] not in self._games
        }
        if any(not (found.get(i) or headings.is_normalised(names[i])) for i in numeric):
            found |= {i: ("other", ()) for i in numeric if headings.is_normalised(names[i])}
        if all(found.values()):  # `best reward` is the score only where nothing else could be.
            for i in [i for i in found if "best" in words(names[i])]:
                names[i], found[i] = re.sub("(?i)best[ _]", "", names[i]), None
        rest = [i for i in numeric if not found.get(i)]
        agents = {run[1] if (run := _RUN_COLUMN.fullmatch(names[i])) else i for i in rest}
        affixes = {i: set(words(names[i])) - set(each[1]) for i, each in found.items() if each}
        for i, (kind, base) in ((i, each) for i, each in found.items() if each):
            # In a table with a column for each agent, `SE-DQN` or `PPO low` may be one of them.
            if base and "agent" not in self.layout.keys and not tags.is_score(" ".join(base)):
                alike = sum(
                    affixes[j] == affixes[i] and stems.get(each[1]) in rest
                    for j, each in found.items()
                    if each
                )
                hyphened = re.search(r"\b(SE|[Mm]ax|[Mm]in|N|[Tt]ime|VAR)-|-(SE|N|VAR)\b", names[i])
                doubtful = hyphened and hyphened[0] not in names[stems[base]]
                # One such column for each of several agents is a pattern. One agent's runs are not.
                patterned = len(agents) > 1 and alike >= len(rest)
                if (doubtful and not patterned) or not _fits(kind, *self._values(i, stems[base])):
                    raise InputError(
                        f"its column {names[i]!r} could hold scores, or describe "
                        f"{names[stems[base]]!r}; leave it out with --columns ignore=NAME, or name "
                        "every column of scores with --columns score=NAME,score=NAME"
                    )
            beside[i] = kind
            del self._free[i]
        return rest

    def _values(self, *columns: int) -> np.ndarray:
        """[columns, rows] of the first rows, under the decimal mark that fits more of them."""
        cells = self._sheet.cells[:_SAMPLE, columns].T
        both = np.array([[readings(cell) for cell in column] for column in cells])
        return both[..., np.isnan(both).sum(axis=(0, 1)).argmin()]

    def _sums_up(self, column: int, rivals: list[int]) -> bool:
        """Beside several columns of scores, `Mean` sums them up. Else it is the score."""
        name, keys = self._names[column], self.layout.keys
        if not rivals or not headings.is_summary(name):
            return False
        if all(_RUN_COLUMN.fullmatch(self._names[i]) or is_number(self._names[i]) for i in rivals):
            return True
        if "agent" in keys or "game" not in keys:
            return "game" not in keys and "agent" in keys and not self._settings.game
        mean, *others = self._values(column, *rivals)
        gap = np.abs(np.ma.masked_invalid(others).mean(axis=0) - mean).filled(0)
        require(
            len(rivals) > 1 and np.median(gap - 0.01 * np.nan_to_num(np.abs(mean))) <= 0.5,
            f"its column {name!r} could be the score, or sum up "
            f"{listing(self._names[i] for i in rivals)}; say --columns score=NAME, or ignore=NAME",
        )
        return True

    def _claim_wide(self, columns: list[int]) -> None:
        """Each heading names a game, a run, a step or an agent."""
        layout, keys, names = self.layout, self.layout.keys, self._names
        for i in (i for i in columns if not names[i]):
            counter = all(cell.isdigit() for cell in self._samples[i])
            first = all(i < j for each in keys.values() for j in each)
            require(counter and first, f"column {i + 1} has values but no heading")
        columns = [i for i in columns if names[i]]
        numbered = self._numbered([i for i in columns if is_number(_STEP_WORD.sub("", names[i]))])
        others = [i for i in columns if i not in numbered and not _RUN_COLUMN.fullmatch(names[i])]
        # `Mean Actor-Critic` keeps its first word, but `DQN mean` and `PPO mean` lose their last.
        affixes = {names[i].replace(stem(names[i]), "") for i in others}
        ending = all(names[i].startswith(stem(names[i])) for i in others)
        trim = len(affixes) == 1 and (len(others) > 1 or (layout.beside and ending))
        for i in columns:
            name = names[i][:200]
            if i in numbered:
                added = numbered[i]
            elif _EPISODE_COLUMN.fullmatch(name):
                added = {"episode": name}
            elif run := _RUN_COLUMN.fullmatch(name):
                owner = "game" if "game" not in keys and atari_game(run[1] or "") else "agent"
                added = {"run": run[2]} | ({owner: run[1]} if run[1] else {})
            elif "game" not in keys and (self._games or "score" not in layout.named):
                require(
                    self._games or ("agent" in keys and not self._settings.game),
                    f"it has no column called score; is it {name!r}? Say --columns score=NAME",
                )
                added = {"game": stem(name) if stem(name) in self._games or trim else name}
            else:
                added = {"agent": stem(name) if trim else name}
            for role in added.keys() & keys.keys():
                if headings.is_plural(names[keys[role][0]]) and role != "agent":
                    layout.beside[keys.pop(role)[0]] = "count"
                    continue
                kind, _ = headings.beside(names[keys[role][0]], ()) or ("", ())
                require(
                    role == "agent" and ("score" in layout.named or kind == "setting"),
                    f"it has a column of {role}s, and none called score; is it {name!r}? "
                    "Say --columns score=NAME",
                )
            layout.scores[i] = added
        if "game" in keys and "score" not in layout.named:
            self._refuse_non_agents(others)
        uses = collections.Counter(tuple(added.items()) for added in layout.scores.values())
        for i, added in layout.scores.items():
            require(uses[tuple(added.items())] == 1, f"two columns are called {names[i]!r}")
            require(
                not any("step" in each for each in layout.scores.values()) or "step" in added,
                f"its column {names[i]!r} stands among columns of steps; say --columns ignore=NAME",
            )

    def _refuse_non_agents(self, columns: list[int]) -> None:
        """On several games no agent earns the same points, only 0 and 1, a count, or years."""
        games = self._sheet.cells[:_SAMPLE, self.layout.keys["game"][0]]
        if len(set(games)) < 3 or len(columns) < 2 or self._settings.normalise == "none":
            return
        for i, values in zip(columns, self._values(*columns), strict=True):
            values = values[~np.isnan(values)]
            if len(values) < 3 or not values.any():
                continue
            is_count = len(values) > 4 and (np.diff(values) == 1).all()
            is_years = np.isin(values, range(1976, 2031)).all()
            require(
                np.ptp(values) and not (np.isin(values, (0, 1)).all() or is_count or is_years),
                f"its column {self._names[i]!r} does not vary from game to game as scores do; say "
                "--columns ignore=NAME, or score=NAME for each column of scores",
            )

    def _numbered(self, columns: list[int]) -> dict[int, dict[str, str]]:
        """Headings that are numbers are seeds, such as 1, 2, 3, or steps, such as 100k and 1M."""
        names = [self._names[i] for i in columns]
        values = np.array([np.nanmax(readings(_STEP_WORD.sub("", name))) for name in names])
        meaning = self._settings.numbered
        if meaning == "auto" and (values % 1).any():
            return {}  # Such as temperatures. Each column is then an agent.
        if meaning == "auto" and columns:
            ordered = (np.diff(values) > 0).all() or (np.diff(values) < 0).all()
            large = values.max() >= 10_000
            if not all(map(str.isdecimal, names)) or (
                values.max() >= 50_000 and not (values % 500).any()
            ):
                meaning = "steps"
            elif (np.diff(np.sort(values)) == 1).all() or not ordered:
                meaning = "runs"
            else:
                doubling = not (np.log2(values[values > 0]) % 1).any()
                require(
                    not (large or doubling or values.max() % 5 == 0),
                    f"its columns {listing(names)} could be training steps or seeds; say "
                    "--numbered steps or --numbered runs",
                )
        if meaning != "steps":
            return {i: {"run": name} for i, name in zip(columns, names, strict=True)}
        units = [word[1].lower() for name in names if (word := _STEP_WORD.search(name)) and word[1]]
        self.layout.unit = f"{units[0].removeprefix('time')}s" if units else "steps"
        return {i: {"step": f"{value:.15g}"} for i, value in zip(columns, values, strict=True)}


def _without_spread(heading: str) -> str:
    bare = re.sub(r" ?[(\[]?(mean ?)?(±|\+/?-).*", "", heading[:200], flags=re.I)
    if headings.beside(bare, ()):
        bare = re.sub(r" ?[(\[][^()\[\]]*[)\]]$", "", bare)
    return bare or "score"


def _is_text(cells: list[str]) -> bool:
    """Whether no cell is meant as a number. `12%` is, but `5~6h (80 epochs)` is not."""
    return not any(is_number(cell) or re.fullmatch(r"\W*\d[\W\d]*\w?", cell) for cell in cells)


def _fits(kind: str, values: np.ndarray, scores: np.ndarray) -> bool:
    """Whether a column's values can be what its heading says, beside these scores."""
    faults = {
        "low": values > scores,
        "high": values < scores,
        "spread": values < 0,
        "length": values < 0,
        "count": (values < 0) | (values % 1 > 0),
    }
    return kind not in faults or not faults[kind].any()
