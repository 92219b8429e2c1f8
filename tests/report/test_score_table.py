import contextlib
import io

import hypothesis
import numpy as np
import openpyxl
import pytest
from hypothesis import strategies as st

from jaxrl.report import containers, games, numbers, score_table, spreadsheet
from tests.report.sources import read_runs

LONG = "agent,game,run,score\nDQN,pong,1,-20.5\nDQN,ms_pacman,1,2311.5\nPPÖ,pong,1,21\n"
LONG += "PPÖ,ms_pacman,1,1234\n"
WIDE = "Game,DQN,PPÖ\nPong,-20.5,21\nMsPacman,2311.5,1234\n"
WANT = [("DQN", "ms_pacman", 2311.5), ("DQN", "pong", -20.5)]
WANT += [("PPÖ", "ms_pacman", 1234.0), ("PPÖ", "pong", 21.0)]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "scores.csv"

    def read(content, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_runs(path, **options)

    return read


def triples(runs):
    return sorted((run.agent, run.game, run.score) for run in runs)


SAVED = {
    "clean": lambda text: text,
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", "   "),
    "padding": lambda text: text.replace(",", " , "),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "decomposed accents": lambda text: text.replace("Ö", "O\u0308"),
    "title": lambda text: "Game scores, 2024\nExported,12\n\n" + text,
    "title that names a game": lambda text: "Pong,and others\n" + text,
    "separator hint": lambda text: "sep=;\n" + text.replace(",", ";"),
    "units": lambda text: text.replace("\n", "\n,-,-\n", 1),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n,,\n\n"),
    "comments": lambda text: text.replace("\n", "\n# seed 1, 2\n"),
    "commented header": lambda text: "# " + text,
    "margins": lambda text: "".join(f",{line},,\n" for line in text.splitlines()),
    "row numbers": lambda text: "".join(f"{i or ''},{x}\n" for i, x in enumerate(text.split())),
    "remarks": lambda text: text.replace("\n", ",fine\n").replace("fine", "Remarks", 1),
    "footer": lambda text: text + "Median,,1\nSource: our runs\n",
    "repeated header": lambda text: text + text.splitlines()[0],
    "markdown": lambda text: "".join(f"|{x.replace(',', '|')}|\n|-|-|\n" for x in text.split()),
    "thousands": lambda text: text.replace("2311.5", '"2,311.5"').replace("1234", '"1,234"'),
    "german": lambda text: text.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "typeset": lambda text: text.replace("-20.5", "−20.5 ± 0.3").replace("1234", "1\u202f234"),
}


@pytest.mark.parametrize("text", [LONG, WIDE], ids=["long", "wide"])
@pytest.mark.parametrize("how", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(read, text, how):
    assert triples(read(SAVED[how](text))[0]) == WANT


@pytest.mark.parametrize(
    "text",
    [
        "Algorithm,Seed,Pong-v5,ALE/MsPacman-v5,Mean\nDQN,0,-20.5,2311.5,1\nPPÖ,0,21,1234,1\nTotal,,1,1,1",
        ",PongNoFrameskip-v4,Ms. Pac-Man\nDQN,-20.5,2311.5\nPPÖ,21,1234",
        "Spiel;DQN;DQN std;PPÖ\nPONG;-20,5;1;21\natari_ms_pacman;2311,5;1;1234",
        "env_id,DQN seed 1,PPÖ_seed1\npong,-20.5,21\nMs Pacman,2311.5,1234",
        ",DQN,,PPÖ,\ngame,mean,std,mean,std\npong,-20.5,1,21,1\nmspacman,2311.5,1,1234,1",
        "game,DQN,PPÖ,PPÖ - DQN,Gain,p-value\npong,-20.5*,21†,1,1,1\nmspacman,2311.5,1234,1,1,1",
        "agent,game,ep1,ep2\nDQN,pong,-20,-21\nDQN,mspacman,2311,2312\nPPÖ,pong,21,21\n"
        "PPÖ,mspacman,1.2k,1268",
        "agent,game,epoch 1,epoch 2\nDQN,pong,0,-20.5\nDQN,mspacman,0,2311.5\nPPÖ,pong,0,21\n"
        "PPÖ,mspacman,0,1234",
        "game,DQN,,PPÖ,\n,mean,std,mean,std\npong,-20.5,1,21,1\nmspacman,2311.5,1,1234,1",
        "game,DQN,PPÖ,lr,sticky,No. of seeds\npong,-20.5,21,0.1,0,5\nmspacman,2311.5,1234,0.1,0,5",
        "game,DQN,PPÖ,DQN (% human)\npong,-20.5,21,1%\nmspacman,2311.5,1234,30%",
        "game,DQN_mu,DQN_sigma,PPÖ_mu,PPÖ_sigma\npong,-20.5,1,21,1\nmspacman,2311.5,1,1234,1",
        "algo,env,seed0\nDQN,pong,-20.5\nDQN,mspacman,2311.5\nPPÖ,pong,21\nPPÖ,ms-pacman,1234",
    ],
)
def test_other_layouts_and_spellings(read, text):
    assert triples(read(text)[0]) == WANT


def workbook(**sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(saved)
    return saved.getvalue()


def test_a_table_that_a_page_lacks_is_refused(read):
    with pytest.raises(ValueError, match="no table 2; it has 1"):
        read("|game|A|\n|-|-|\n|pong|1|\n", table=2)
    assert triples(read("game,A\npong,1", table=2)[0]) == [("A", "pong", 1)]


def test_a_workbook_gives_the_sheet_that_holds_scores(read, monkeypatch):
    rows = [["Results"], [], [None, "Game", "DQN", "PPÖ"], [None, "Pong", -20.5, 21]]
    rows += [[None, "Ms. Pac-Man", "2311.5", 1234]]
    assert triples(read(workbook(notes=[["Ask", "me"]], scores=rows))[0]) == WANT
    two = workbook(a=rows, b=[["game", "A"], ["pong", 1.234]])
    with pytest.raises(ValueError, match=r"2 \('a'\), 3 \('b'\) all hold scores"):
        read(two)
    assert triples(read(two, table=3)[0]) == [("A", "pong", 1.234)]
    for limit in ("_MAX_WORKBOOK_CELLS", "_MAX_WORKBOOK_BYTES"):
        monkeypatch.setattr(containers, limit, 7)
        with pytest.raises(ValueError, match="more than 7 cells" if "CELLS" in limit else "larger"):
            read(two)


@pytest.mark.parametrize(
    "text", ["1,1000,3\n2,2000,4.5", "My run\n\n1;1000;3\n2;2000;4,5", "1 1000 3\n2 2000 4.5"]
)
def test_a_log_with_no_header_is_read_by_the_numbers_of_its_columns(read, text):
    (run,), _ = read(text, columns=("step=2", "score=3"), game="Pong")
    assert (run.curves[0].steps.tolist(), run.curves[0].scores.tolist()) == ([1000, 2000], [3, 4.5])


def test_steps_make_a_curve_and_the_last_step_gives_the_score(read):
    rows = "pong,2e6,0,5\npong,2e6,1,7\npong,1e6,0,1\npong,1e6,1,2\n"
    (run,), _ = read("game,step,episode,return\n" + rows)
    assert (run.score, run.episodes.tolist()) == (6, [5, 7])
    assert (run.curves[0].steps.tolist(), run.curves[0].scores.tolist()) == ([1e6, 2e6], [1.5, 6])


@pytest.mark.parametrize(
    "text",
    [
        "game,value,total_reward\npong,1.5,20",
        "game,reward,score\npong,3,20",
        "game,train_return,test_return\npong,3,20",
        "game,episode,score\npong,1,19\npong,2,21\npong,Total,40",
        "game,seed,score\npong,1,20\npong,all,19\npong,best,21",
        "game,checkpoint,score\npong,100000,-21\npong,200000,20",
        "game,ckpt_100,ckpt_200\npong,-21,20",
        "game,checkpoint,score\npong,model.zip,20",
        "task,best reward,time cost\npong,20,5~6h (80 epochs)",
    ],
)
def test_the_score_is_told_from_the_figures_around_it(read, text):
    assert triples(read(text)[0]) == [("", "pong", 20)]


def test_a_column_of_settings_can_name_the_agents_of_a_wide_table(read):
    runs, _ = read("game,mode,A,B\npong,0,1,2\npong,1,3,4", columns=("agent=mode",))
    assert {run.agent: run.score for run in runs} == {"0 A": 1, "0 B": 2, "1 A": 3, "1 B": 4}


def test_what_is_left_out_or_assumed_is_noted(read):
    runs, notes = read("game,Mean Actor-Critic,B\npong,1,NA\npong,2,3\nMean HNS,1,1\n")
    assert [run.agent for run in runs] == ["Mean Actor-Critic"] * 2 + ["B"]
    notes += runs[0].readings[0].left_out
    for phrase in ("1 score missing (line 2)", "1 row of totals", "count as training runs"):
        assert phrase in " ".join(notes)


@pytest.mark.parametrize(
    ("text", "settings", "scores"),
    [
        ("game,10,20,50\npong,1,2,3", {"numbered": "steps"}, [3]),
        ("game,10,20,50\npong,1,2,3", {"numbered": "runs"}, [1, 2, 3]),
        ("game,0.1,0.5\npong,1,2", {}, [1, 2]),
        ("game,steps,score\npong,1700,2\npong,3400,3", {"columns": ("step=steps",)}, [3]),
        ("game,score\npong,2\npong,3", {"columns": ("episode=row",)}, [2.5]),
        ("Spiel,Punkte,x\npong,2,9", {"columns": ("score=punkte",)}, [2]),
        ("game,run,lr,score\npong,1,1,2\npong,2,2,3", {"columns": ("ignore=lr",)}, [2, 3]),
        ("game,A HNS\npong,1.1", {"normalise": "none"}, [1.1]),
        ("agent,score\nA,1", {"game": "Pong"}, [1]),
        ("|game|A|\n|-|-|\n|pong|1|\n\n|game|A|\n|-|-|\n|pong|2|\n", {"table": 2}, [2]),
    ],
)
def test_a_flag_settles_what_a_table_leaves_open(read, text, settings, scores):
    runs, _ = read(text, **settings)
    assert [(run.game, run.score) for run in runs] == [("pong", score) for score in scores]


@pytest.mark.parametrize(("decimal", "score"), [("point", 1.234), ("comma", 1234)])
def test_the_decimal_mark_can_be_given(read, decimal, score):
    assert read("game;score\npong;1.234", decimal=decimal)[0][0].score == score


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("game;score\npong;1.234", "could be 1.234 or 1234; say --decimal"),
        ('game,score\npong,"1,234"', "could be 1234 or 1.234"),
        ("game,score\npong,20,5", "line 2 has 3 cells"),
        ("game,score\npong,1\nqbert,12%", "line 3, column 'score': '12%' is not a number"),
        ("game,score\npong,1e999", "beyond"),
        ("game,run,score\npong,1,2\nPong,1,3", "lines 2 and 3"),
        ("game,lr,score\npong,1,2\npong,2,3", "differ in 'lr'"),
        ("game,net,score\npong,a,2\npong,b,3", "differ in 'net'"),
        ("game,mode,A,B\npong,0,1,2\npong,1,3,4", "differ in 'mode'"),
        ("model,algo,game,seed,score\na,A,pong,1,2\nb,A,pong,2,3", "differ in 'model'"),
        ("game,n_timesteps,mean,std\npong,100000,-21,0\npong,200000,20,1", "step=n_timesteps"),
        ("game,seed,checkpoint,score\npong,1,best,2\npong,2,last,3", "differ in 'checkpoint'"),
        ("game,episode,epsilon,score\npong,1,1,-21\npong,2,0.1,20", "'epsilon' changes"),
        ("game,steps,score\npong,1000,2\nqbert,,3", "line 3, step: '' is not a number"),
        ("game,SE-A seed 1,SE-A seed 2,A seed 1,A seed 2\npong,1,2,9,8", "could hold scores"),
        ("game,total_reward,mean_reward\npong,20,0.01", "could hold the scores"),
        ("game,A HNS,B HNS\npong,1.1,0.9", "--normalise none"),
        ("game,score (x1000)\nqbert,8.5", "is scaled"),
        (
            "game,A,Anzahl\npong,1,5\nqbert,2,5\nalien,3,5",
            "'Anzahl' does not vary from game to game",
        ),
        ("game,episode,reward,loss\npong,1,-21,1\npong,2,20,0.5", "as in training"),
        ("agent,game,score\nA,pong,2\n,qbert,3", "line 3 has no agent"),
        ("game,score\npong,1\nPPO\npong,2", "line 3 has only 'PPO'"),
        ("game,tag,step,value\npong,return,1,2\npong,loss,2,3", r"kinds \(return, loss\)"),
        ("game,step,score\npong,1700,2\npong,3400,3\npong,1800,1", "--columns step=step"),
        ("game,steps,score\npong,1700,2\npong,3400,3", "or the lengths of episodes"),
        ("game,10,20,50\npong,1,2,3", "--numbered steps or --numbered runs"),
        ("game,A,B\npong,115%,112%", "'115%' is not a number"),
        ("game,A,A\npong,1,2", "two columns are called 'A'"),
        ("game,A,B\n,1,2", "column 'game' is empty"),
        ("agent,score\nA,1", "give it with --game"),
        ("agent,game,points\nA,pong,1", "none called score; is it 'points'"),
        ('game,score\npong,1\n"qbert,2\nalien,3', "line 3 opens a quotation mark"),
        ("pong,1\nqbert,2", "no header"),
        ("", "no header"),
        (b"PK\x03\x04", "save the scores as CSV"),
        (b"\x89PNG\0\0\x01", "not text"),
        ("game,score\npong,1\n" + ",1" * 2000, "more than 1,000 cells"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_tables_are_refused_with_the_cause(read, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(content)


@pytest.mark.parametrize(
    ("module", "limit"),
    [
        *((spreadsheet, limit) for limit in ("MAX_BYTES", "MAX_LINES", "MAX_CELLS")),
        (score_table, "MAX_SCORES"),
        (games, "MAX_OTHER_GAMES"),
    ],
)
def test_limits(read, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 7)
    with pytest.raises(ValueError, match=r"(more|larger) than"):
        read("game,score\n" + "".join(f"task {i},1\n" for i in range(9)))


def test_short_rows_under_a_wide_header_count_as_full_ones(read, monkeypatch):
    monkeypatch.setattr(spreadsheet, "MAX_CELLS", 30)
    with pytest.raises(ValueError, match="more than 30 cells"):
        read("game,A,B,C,D,E,F,G,H,I\n" + "pong,1\n" * 4)


def test_a_long_footnote_is_not_searched_for_games(read):
    before = games.atari_game.cache_info().misses
    read(WIDE + "".join(f"footnote {i}\n" for i in range(500)))
    assert games.atari_game.cache_info().misses - before < 100


@pytest.mark.parametrize("cell", ["7", "-0.5", "0.125", "1.234", "-999.001", "1000.234", "12.3456"])
def test_a_column_of_plain_numbers_reads_as_its_cells_do(cell):
    together = numbers._both_readings(np.array([cell, "1"], object))[:, 0]
    np.testing.assert_array_equal(together, numbers.readings(f"+{cell}".replace("+-", "−")))


WORDS = ["game", "agent", "score", "step", "pong", "seed1", "1", "1,5", "", '"', "#", "mean"]


@hypothesis.settings(max_examples=100)
@hypothesis.given(st.lists(st.lists(st.sampled_from(WORDS), max_size=4), max_size=4))
def test_any_table_gives_runs_or_a_message(read, rows):
    with contextlib.suppress(ValueError):
        assert read("game;A\n" * (len(rows) % 2) + "\n".join(map(";".join, rows)))[0]
