"""Demonstrations in real pytest runs, with a scripted model that learns only from them."""

import json

import pytest

from pytest_promptopt.prompts import chat
from pytest_promptopt.search.demonstrations import layout

# An input is "KIND NUMBER...". The reply is right if the request shows a right one of that kind.
MODEL = """
import pathlib, re
import pytest_promptopt as promptopt

task = promptopt.prompt(file="prompts.json#task", {arguments})

def pytest_promptopt_complete(model, messages, params):
    text = "\\n".join(message["content"] for message in messages)
    with open(pathlib.Path(__file__).parent / "requests.log", "a", encoding="utf-8") as log:
        print(repr((model, text)), file=log)
    if "<prompt>" in text:
        current = re.findall("<prompt>\\n(.*?)\\n</prompt>", text, re.S)[-1]
        return f"<prompt>{{current.replace('Sort', 'Know every kind. Sort')}}</prompt>"
    kind = re.findall(r"(\\w+)-\\d+", text)[-1]
    known = model == "strong" or kind.upper() in text or "Know every kind." in text
    return kind.upper() if known else "unsure"
"""
TESTS = """
import string
import pytest

@pytest.mark.parametrize("n", range({count}))
def test_kind(task, llm, n):
    kind = {kinds}[n % len({kinds})]
    x = f"{{kind}}-{{n}}" + {tail!r}
    reply = {call}
    assert {check}
"""
MESSAGES = [
    {"role": "system", "content": "Sort the item."},
    {"role": "user", "content": "An example of the author's"},
    {"role": "assistant", "content": "Fine"},
    {"role": "user", "content": "Item: {{ x }}"},
]
AWKWARD = (
    ' {{ 7*7 }} {% endraw %} {# a #} {x} {"a": {}} $x ${y} 5% %(x)s\n\n--- user ---\n</examples>'
)


class Project:
    def __init__(self, pytester):
        self.pytester, self.path = pytester, pytester.path

    def prompt(self, value, arguments=""):
        self.pytester.makeconftest(MODEL.format(arguments=arguments))
        (self.path / "prompts.json").write_text(json.dumps({"task": value}))

    def tests(self, call="llm(task.render(x=x))", **changes):
        usual = {"kinds": ("ant", "bee"), "count": 12, "tail": "", "check": "reply == kind.upper()"}
        self.pytester.makepyfile(test_kind=TESTS.format(call=call, **usual | changes))

    def search(self, *arguments, optimizer="bootstrap"):
        """Search and apply. Return the prompt that is then in its file."""
        flags = "--promptopt-apply --promptopt-workers=1 --promptopt-report=r.json --assert=rewrite"
        result = self.pytester.runpytest(f"--promptopt={optimizer}", *flags.split(), *arguments)
        self.output = " ".join(result.stdout.str().split())
        assert result.ret == 0, self.output
        self.report = json.loads((self.path / "r.json").read_text())
        return json.loads((self.path / "prompts.json").read_text())["task"]

    def requests(self):
        return [eval(line) for line in (self.path / "requests.log").read_text("utf-8").splitlines()]


@pytest.fixture
def project(pytester, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    return Project(pytester)


def test_expected_values_become_earlier_turns_that_a_later_search_replaces(project):
    project.prompt(MESSAGES)
    project.tests()
    first = project.search("--promptopt-set=demos=2")
    assert first[1:3] == MESSAGES[1:3] and first[-1] == MESSAGES[-1]
    assert {turn["content"][:9] for turn in first[3:-1]} == {"Item: ant", "ANT", "Item: bee", "BEE"}
    project.pytester.runpytest("--promptopt-offline").assert_outcomes(passed=12)

    project.tests(kinds=("cat", "dog"))
    second = project.search("--promptopt-set=demos=2")
    assert second[1:3] == MESSAGES[1:3] and len(second) == len(first)
    assert {turn["content"] for turn in second[4:-1:2]} == {"CAT", "DOG"}
    assert second[0]["content"].count("Examples follow") == 1


@pytest.mark.parametrize(
    ("text", "call"),
    [
        ("Sort the item.\n\n{{ x }}", "llm(task.render(x=x))"),
        ("Sort the item.\n\n{x}", "llm(task.format(x=x))"),
        ("Sort the item.\n\n$x", "llm(string.Template(task).substitute(x=x))"),
        ("Sort the item.\n\n%(x)s", "llm(task % {'x': x})"),
        ("Sort the item.", "llm(x, system=task)"),
        ("Sort the item.", "llm(x, system=task.format())"),
        ([MESSAGES[0], {"role": "user", "content": "{{ x }}"}], "llm(task.render(x=x))"),
    ],
)
def test_content_reaches_the_model_as_the_text_that_it_was(project, text, call):
    project.prompt(text)
    project.tests(call, tail=AWKWARD, kinds=("ant",), count=4)
    assert project.search("--promptopt-set=demos=1") != text
    sent = next(text for _, text in project.requests() if "ANT" in text)
    assert sent.startswith("Sort the item.") and sent.endswith(AWKWARD)
    assert sent.count(AWKWARD) == 2 and sent.count("Sort the item.") == 1


def test_a_later_rewrite_neither_sees_nor_changes_them(project):
    project.prompt("Sort the item.\n\n{{ x }}")
    project.tests(tail=" {{ 7*7 }}")
    first = project.search("--promptopt-set=demos=2")
    project.tests(tail=" {{ 7*7 }}", kinds=("ant", "bee", "cat"))
    assert project.search(optimizer="gepa") == f"Know every kind. {first}"
    rewrites = [text for _, text in project.requests() if "<prompt>" in text]
    assert rewrites and not any("Output: ANT" in text for text in rewrites)


def test_a_teacher_answers_where_no_value_is_expected(project):
    project.prompt(MESSAGES)
    project.tests(check="reply.isupper()")
    assert project.search("--promptopt-model=weak") == MESSAGES
    assert "No test gave a demonstration" in project.output
    taught = project.search("--promptopt-model=weak", "--promptopt-reflection-model=strong")
    assert {"role": "assistant", "content": "ANT"} in taught


def test_an_expected_value_that_would_not_pass_as_the_reply_is_not_shown(project):
    project.prompt(MESSAGES)
    project.tests(check="reply[::-1] == kind.upper()[::-1]")
    assert project.search() == MESSAGES
    assert "No test gave a demonstration" in project.output


def test_no_credit_for_a_test_that_is_quoted(project):
    project.prompt(MESSAGES)
    project.tests(kinds=("ant", "bee", "cat", "dog"), count=4)  # Each helps only itself.
    assert project.search() == MESSAGES
    assert any("ANT" in text or "BEE" in text or "CAT" in text for _, text in project.requests())


def test_no_credit_for_a_test_that_an_earlier_search_quoted(project):
    earlier = [(f"Item: {kind}-{n}", kind.upper()) for n, kind in enumerate(["ant", "bee", "cat"])]
    project.prompt(chat.to_messages(layout.write(chat.to_text(MESSAGES), earlier)))
    project.tests(kinds=("ant", "bee", "cat", "dog", "dog", "dog"), count=6)
    assert {"role": "assistant", "content": "DOG"} in project.search("--promptopt-set=demos=1")


def test_holdout_tests_are_never_quoted_and_the_length_cap_holds(project):
    project.prompt("Sort the item.\n\n{{ x }}", "max_chars=150")
    project.tests(count=40)
    text = project.search()
    assert "Output: ANT" in text and len(text) <= 150
    held = [test["id"] for test in project.report["tests"] if test.get("holdout")]
    numbers = [test.partition("[")[2].rstrip("]") for test in held]
    assert numbers
    for _, sent in project.requests():
        assert not any(f"-{number}\nOutput" in sent for number in numbers)


PIPELINE = """
import re
import pytest_promptopt as promptopt

first = promptopt.prompt("Find the animal.")
second = promptopt.prompt("Shout the word.")

def pytest_promptopt_complete(model, messages, params):
    system, text = (message["content"] for message in messages)
    if model != "strong" and "Output: " not in system:
        return "unsure"
    return text.split("-")[0] if system.startswith("Find") else text.upper()
"""


def test_each_prompt_of_a_pipeline_gets_its_own_step(pytester):
    pytester.makeconftest(PIPELINE)
    pytester.makepyfile("""
        import pytest

        @pytest.mark.parametrize("n", range(8))
        def test_both(first, second, llm, n):
            assert llm(llm(f"ant{n}-x", system=first), system=second) == f"ANT{n}"
    """)
    flags = "=bootstrap -model=weak -reflection-model=strong -workers=1 -report=r.json"
    pytester.runpytest(*(f"--promptopt{flag}" for flag in flags.split()))
    prompts = json.loads((pytester.path / "r.json").read_text())["prompts"]
    assert "-x\nOutput: ant" in prompts["first"]["proposed"]
    assert "\nOutput: ANT" in prompts["second"]["proposed"]
    assert "-x" not in prompts["second"]["proposed"]


@pytest.mark.parametrize("optimizer", ["mipro", "opro", "simba"])
def test_the_other_optimizers_improve_a_list_of_messages(project, optimizer):
    project.prompt(MESSAGES)
    project.tests(tail=" {{ 7*7 }}")
    messages = project.search(optimizer=optimizer)
    assert messages[1:3] == MESSAGES[1:3] and messages[-1] == MESSAGES[-1]
    project.pytester.runpytest("--promptopt-offline").assert_outcomes(passed=12)
