"""`concilio batch`: the files that it reads and writes, its one budget, and going on."""

import csv
import datetime
import json
import time

import openpyxl
import pytest

from concilio import UsageError
from concilio.assess.results import is_expected
from concilio.sources.tables import read_table
from tests.support.command import concilio, concilio_json, launch

TRIAGE = {
    "inputs": {"required": ["ticket_text"]},
    "steps": [
        {"id": "s", "config": {"prompt": "Urgent?", "num_agents": 3, "options": ["yes", "no"]}}
    ],
}


@pytest.fixture
def command(tmp_path):
    (ceremony := tmp_path / "triage.yaml").write_text(json.dumps(TRIAGE))

    def of(cases, output="out.csv", model="vllm:sim"):
        (file := tmp_path / "cases.csv").write_text(cases)
        return ["batch", ceremony, file, "--output", tmp_path / output, "--model", model]

    return of


def numbered(size):
    return "Ticket text\n" + "".join(f"Ticket {number}\n" for number in range(size))


def rows_in(file):
    return list(csv.DictReader(file.open(encoding="utf-8-sig", newline="")))


def test_each_row_gets_its_result_and_the_council_is_set_beside_its_seats(sim, command, tmp_path):
    server = sim("--positions", "aaa", "--tokens", 20)
    cases = "Cost,TICKET TEXT,Expected\n5,Down,Yes\n6,Down,yes.\n7,Typo,no\n8,Other,\n"
    report = concilio_json(*command(cases))

    rows = rows_in(tmp_path / "out.csv")
    assert [(it["Cost"], it["position"], it["correct"]) for it in rows] == [
        ("5", "yes", "true"),
        ("6", "yes", "true"),
        ("7", "yes", "false"),
        ("8", "yes", ""),
    ]
    assert len({it["run_id"] for it in rows}) == 4 and "council_cost" in rows[0]
    assert [(it["of"], it["right"], it["cases"]) for it in report["accuracy"][::3]] == [
        ("the council", 2, 3),
        ("first draft of strategist (vllm:sim)", 2, 3),
    ]
    assert report["accuracy"][-1]["of"] == "the council when clear"
    assert not any("Expected" in call["prompt"] for call in server.calls())

    made = len(server.calls())
    assert (
        "21% to 94%"
        in concilio(*command(cases.replace("5,Down,Yes\n", "") + "9,Down,yes\n")).stdout
    )
    assert len(server.calls()) == made
    concilio(*command(cases), "--label", "again")
    assert len(server.calls()) == 2 * made


def test_one_budget_holds_for_all_rows_and_for_the_same_command_again(sim, command, home, tmp_path):
    server = sim("--positions", "aaa", "--tokens", 100)
    (home / "concilio.toml").write_text(
        '[endpoints.vllm]\nmax_tokens = 200\n[endpoints.vllm.prices."sim"]\ninput = 10\noutput = 10'
    )

    def spent():
        return sum(it["prompt_tokens"] + it["output_tokens"] for it in server.calls()) / 1e5

    for _ in range(2):
        report = concilio_json(*command(numbered(30)), "--budget", 0.5, status=3)
        assert 0.4 < spent() <= 0.5 and report["statuses"]["not started"]
    assert len(rows_in(tmp_path / "out.csv")) == 30
    report = concilio_json(*command(numbered(30)), "--budget", 5)
    assert report["statuses"] == {"completed": 30} and report["cost"] == pytest.approx(spent())


def test_a_killed_batch_goes_on_and_pays_again_only_for_calls_under_way(sim, command, tmp_path):
    server = sim("--positions", "aaa", "--tokens", 20, "--latency-ms", 30)
    process = launch(*command(numbered(40)), "--at-once", 2)
    while len(server.calls()) < 100 and process.poll() is None:
        time.sleep(0.05)
    process.kill()
    process.communicate()
    concilio(*command(numbered(40)))

    assert [it["status"] for it in rows_in(tmp_path / "out.csv")] == ["completed"] * 40
    assert len(server.calls()) <= 40 * 8 + 2 * 3


def test_a_server_that_refuses_everything_stops_it_early(sim, command):
    sim("--context", 10)
    report = concilio_json(*command(numbered(50)), status=1)

    assert "in a row failed" in report["stopped"] and report["statuses"]["not started"] > 25


def test_rows_that_always_fail_do_not_hold_up_new_ones(sim, command, tmp_path):
    sim("--context", 1500, "--positions", "aaa", "--tokens", 20)
    cases = "ticket_text\n" + "".join(f"{'long ' * 2000}{n}\nShort {n}\n" for n in range(14))
    concilio(*command(cases), "--at-once", 1, status=1)
    report = concilio_json(*command(cases + "New\n"), "--at-once", 1, status=1)

    assert report["statuses"] == {"failed": 14, "completed": 15}


def test_another_file_is_not_replaced(command, tmp_path):
    (file := tmp_path / "notes.csv").write_text("precious,data\n1,2\n")

    assert "other than results" in concilio(*command(numbered(1), file, "noop"), status=2).stderr
    assert file.read_text().startswith("precious")


def test_no_cell_can_become_a_formula(command, tmp_path):
    cells = ["=1+1", "@SUM(A1)", "-2+3", "a;=1+1", "-5", "bell\a"]
    cases = "ticket_text,=note\n" + "".join(f"{cell},x\n" for cell in cells)
    for output in ("out.csv", "out.xlsx", "out.jsonl"):
        concilio(*command(cases, output, "noop"))

    rows = rows_in(tmp_path / "out.csv")
    assert [it["ticket_text"] for it in rows[:5]] == [
        "'=1+1",
        "'@SUM(A1)",
        "'-2+3",
        "a;'=1+1",
        "-5",
    ]
    assert "'=note" in rows[0]
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert (sheet["A2"].value, sheet["A2"].data_type, sheet["B1"].data_type) == ("=1+1", "s", "s")
    lines = (tmp_path / "out.jsonl").read_text().splitlines()
    assert [json.loads(it)["ticket_text"] for it in lines] == cells


@pytest.mark.parametrize(
    ("cases", "output", "said"),
    [
        ("id,ticket_text\n1,Down\n2,\n", "out.csv", "line 3: `triage` needs ticket_text"),
        ("id,ticket\n1,Down\n", "out.csv", "no column for the input `ticket_text`"),
        ("ticket_text\nDown\n", "cases.csv", "holds the cases"),
        ("ticket_text\nDown\n", "gone/out.csv", "cannot be written"),
    ],
)
def test_a_mistake_is_named_before_anything_is_run(command, cases, output, said):
    assert said in concilio(*command(cases, output, "noop"), status=2).stderr
    assert concilio_json("list") == []


@pytest.mark.parametrize(
    "data",
    [
        'id,Need\n1,"Café, ""big""\nnow"\n'.encode(),
        'sep=;\r\nid;Need;\r\n\r\n1;"Café, ""big""\r\nnow";\r\n;;\r\n'.encode("cp1252"),
        'Need\n\nid\tNeed\n1\t"Café, ""big""\nnow"'.encode("utf-16"),
        b'\xef\xbb\xbf{"id": "1", "Need": "Caf\\u00e9, \\"big\\"\\nnow"}\r\n\r\n',
    ],
)
def test_a_file_as_people_save_it(tmp_path, data):
    (file := tmp_path / "cases.txt").write_bytes(data)

    assert [it.cells for it in read_table(file, {"need"}).rows] == [
        {"id": "1", "Need": 'Café, "big"\nnow'}
    ]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('need\nTea\n"Milk\nBread\n', ":3: a quotation mark is never closed"),
        ("need\nTea, hot\n", "line 2: 2 cells stand under 1 heading"),
        ('id\tneed\n1\t"Help\n2\t5" disk\n', ":2: a quotation mark"),
        ("need,Need\na,b\n", "two columns"),
        ('{"need": 1}\n{"need": \n', ":2: its JSON is not valid"),
    ],
)
def test_an_ambiguous_file_is_refused_at_its_place(tmp_path, text, said):
    (file := tmp_path / "cases.txt").write_text(text)

    with pytest.raises(UsageError, match=said):
        read_table(file, {"need"})


def test_a_workbook_gives_its_cells_as_they_are_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet()
    for row in (["Need", "Rate", "Due"], ["a|*b*\nc", 0.05, datetime.date(2027, 1, 31)], [None, 7]):
        sheet.append(row)
    sheet["B2"].number_format = "0%"
    sheet.merge_cells("A2:A3")
    book.save(file := tmp_path / "cases.xlsx")

    assert [list(it.cells.values()) for it in read_table(file, {"need"}).rows] == [
        ["a|*b*\nc", "5%", "2027-01-31"],
        ["a|*b*\nc", "7", ""],
    ]


@pytest.mark.parametrize(
    ("said", "expected", "right"),
    [
        ("It is $3,240.", "3240", True),
        ("3240, not 270", "270", False),
        ("not yes", "yes", False),
        ("-$5", "5", False),
        ("−5", "-$5", True),
        ("5 million", "5", False),
        (".5", "0.50", True),
    ],
)
def test_what_counts_as_the_expected_answer(said, expected, right):
    assert is_expected(said, expected) == right
