"""`cases(path)` reads files as people save them, and names each case for good."""

import json
import re

import pytest

from pytest_promptopt.errors import PromptoptError
from pytest_promptopt.suite import cases

ROWS = [{"text": "Café shut, again", "code": "007"}, {"text": 'Say "no"\ntwice', "code": "NO"}]
CSV = 'text,code\n"Café shut, again",007\n"Say ""no""\ntwice",NO\n'
SEMICOLONS = 'text;code\nCafé shut, again;007\n"Say ""no""\ntwice";NO\n'
YAML = '- text: Café shut, again\n  code: 007\n- text: |-\n    Say "no"\n    twice\n  code: NO\n'
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


@pytest.fixture
def load(tmp_path):
    def load(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return cases.load(tmp_path / name)

    return load


SAVED = {
    "plain.csv": CSV,
    "excel.CSV": "\ufeff" + SEMICOLONS.replace("\n", "\r\n") + ";\r\n;\r\n",
    "unicode.tsv": SEMICOLONS.replace(";", "\t").encode("utf-16"),
    "mac.csv": CSV.replace("\n", "\r"),
    "hint.csv": "sep=;\n" + SEMICOLONS,
    "title.csv": "Tickets,\nExported on Monday\n,\n" + CSV,
    "comma-in-title.csv": "Tickets, May, by hand\n\n" + SEMICOLONS,
    "comment.csv": "# Checked by Ana, in May\n" + CSV,
    "capitals.csv": CSV.replace("text,code", " Text,CODE "),
    "spaced.csv": 'text, code\n"Café shut, again", 007\n"Say ""no""\ntwice", NO\n',
    "pandas.csv": ',text,code\n0,"Café shut, again",007\n1,"Say ""no""\ntwice",NO\n',
    "joined.csv": CSV.replace("007\n", "007\n\n\ufefftext,code\n"),
    "list.json": json.dumps(ROWS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "cases": ROWS}),
    "lines.jsonl": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "list.yaml": YAML,
    "wrapped.yml": "tests:\n" + YAML,
    "documents.yaml": YAML.replace("- text", "---\n  text") + "---\n",
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_cases(load, name):
    found = load(name, SAVED[name])
    assert [{"text": case["text"], "code": case["code"]} for case in found.values()] == ROWS
    assert list(found) == list(load("plain.csv", CSV))


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        (
            "text\none, two\nthree; four, five\n",
            [{"text": "one, two"}, {"text": "three; four, five"}],
        ),
        ("My questions\n\ntext\none\n", [{"text": "one"}]),
        ("a,b\n one ,\n#2,x\n", [{"a": " one ", "b": ""}, {"a": "#2", "b": "x"}]),
        ("Made:,May,\n\na,b,c\n1,2,3\n", [{"a": "1", "b": "2", "c": "3"}]),
        ("Title\n\na,b\n1,\n2,\n", [{"a": "1", "b": ""}, {"a": "2", "b": ""}]),
        ("# Source: mail\ntext\none\n", [{"text": "one"}]),
        ("# of items,b\n1,2\n3,4", [{"# of items": "1", "b": "2"}, {"# of items": "3", "b": "4"}]),
        ("a,b\n" + "x" * 200_000 + ",1\n", [{"a": "x" * 200_000, "b": "1"}]),
    ],
    ids=["one-column", "titled-column", "spaces", "note", "sparse", "comment", "hash", "long"],
)
def test_unusual_tables(load, content, rows):
    assert list(load("c.csv", content).values()) == rows


def test_yaml_has_only_the_types_of_json(load):
    (case,) = load(
        "c.yaml", "- {a: [3, 1.5, true, null], b: [no, 0x1F, 12:30, 2024-05-01]}"
    ).values()
    assert case == {"a": [3, 1.5, True, None], "b": ["no", "0x1F", "12:30", "2024-05-01"]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.csv", CSV + "a,b,c\n", "line 5: the header has 2 columns, but this row has 3"),
        ("c.csv", CSV + "total\n", "line 5: .*this row has 1 "),
        ("c.csv", CSV + '"open,1\nb,2\n', "line 5: a quotation mark is not closed"),
        ("c.csv", "a,A\n1,2\n", "line 1: two columns are named 'a'"),
        ("c.csv", "a,,c\n1,2,3\n", "line 2: column 2 has a value here, but no name"),
        ("c.csv", "id,a\n1,x\n2,y\n1,z\n", "line 4: the id '1' is also on line 2"),
        ("c.csv", CSV.encode("cp1252"), 'line 2: this is not UTF-8.*"CSV UTF-8"'),
        ("c.csv", "a,b\n", "holds no cases"),
        ("c.jsonl", LINES + '{"text": "cut"\n' + LINES, "line 3: this is not valid JSON"),
        ("c.jsonl", LINES + '{"a": 1, "a": 2}', "line 3: .*'a' twice"),
        ("c.json", '[\n{"a": 1},\n"b"\n]', "line 3: a case must have named values"),
        ("c.json", '{"a": "b"}', "must hold a list of cases"),
        ("c.yaml", YAML + "- just text\n", "line 7: a case must have named values"),
        ("c.yaml", YAML + "- a: !include b\n", "line 7: .*!include"),
        ("c.yaml", YAML + "- a: {{ b }}\n", "line 7: .* in quotes"),
        ("c.xlsx", "PK", "save the cases as one of .csv"),
    ],
)
def test_a_bad_file_is_named_with_its_line(load, name, content, message):
    with pytest.raises(PromptoptError, match=f"{name}.*{message}"):
        load(name, content)


@pytest.mark.parametrize(("limit", "size"), [("MAX_FILE", 20), ("MAX_CASES", 1)])
def test_limits(load, monkeypatch, limit, size):
    monkeypatch.setattr(cases, limit, size)
    with pytest.raises(PromptoptError, match="over the limit"):
        load("c.csv", CSV)


def test_ids_survive_new_rows_and_another_order(load):
    before = load("a.csv", "text,queue\nWhere is it,a\nWhere is it,b\n返金して,a\n")
    after = load("b.csv", "queue,text\na,返金して\nc,Where is it\nb,Where is it\na,Where is it\n")
    assert len(before) == 3
    assert all(after[name] == case for name, case in before.items())


def test_ids_are_short_and_quote_no_address_or_number(load):
    row = "Mail ana@example.org on 0161-496 about this long and private matter\n"
    first, second = load("c.csv", "text\n" + row * 2)
    assert re.fullmatch(r"mail-on-about-[0-9a-f]{8}", first)
    assert second == f"{first}-2"


def test_given_ids(load):
    found = load("c.csv", "ID,a\n007,x\nlate parcel[1],x\n返金,x\n配送,x\n")
    assert re.fullmatch(r"007 late-parcel-1- case-\w{8} case-\w{8}", " ".join(found))
    assert list(load("c.yaml", "late: {a: 1}\nlost: {a: 2}")) == ["late", "lost"]


def test_a_run_from_another_folder(pytester, monkeypatch):
    pytester.makepyfile(
        **{
            "suite/test_it": """
                import pytest_promptopt as promptopt

                @promptopt.cases("data/c.csv")
                def test_code(case):
                    assert case["code"] == "007"
                    assert "CODE" in case and case.get("other") is None
            """
        }
    )
    pytester.mkdir("suite/data").joinpath("c.csv").write_text(CSV, encoding="utf-8")
    monkeypatch.chdir(pytester.mkdir("elsewhere"))
    result = pytester.runpytest("../suite")
    result.assert_outcomes(passed=1, failed=1)
    failed = re.search(r"FAILED (\S+\[say-no-twice-\w+\])", result.stdout.str())[1]
    pytester.runpytest(failed).assert_outcomes(failed=1)


def test_a_bad_row_is_one_message(pytester):
    pytester.makefile(".csv", c="a,b\n1,2\n1,2,3")
    pytester.makepyfile("import pytest_promptopt as p\n@p.cases('c.csv')\ndef test_it(case): pass")
    result = pytester.runpytest()
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines(["*ERROR collecting*", "*c.csv, line 3: *", "=*"], consecutive=True)


def test_a_missing_column_lists_the_others(load):
    with pytest.raises(PromptoptError, match="has no 'queue', only 'text', 'code'"):
        next(iter(load("c.csv", CSV).values()))["queue"]
