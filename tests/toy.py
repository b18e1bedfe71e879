"""A small suite with a scripted stand-in for a model, for tests of the plugin itself.

The stand-in answers a word correctly when the prompt has a rule for it. Asked to rewrite, it adds
a rule for each word that the request mentions.
"""

import json
import shutil
import textwrap

WORDS = ["apple", "brick", "cloud", "drum"]
PROMPT = "Name the thing. Know apple."

MODEL = f"""
import pathlib, re
import pytest_promptopt as promptopt

HERE = pathlib.Path(__file__).parent

def scripted(messages):
    text = "\\n".join(str(message["content"]) for message in messages)
    if "<prompt>" in text or "<reason>" in text:
        if text.rfind("<reason>") > text.rfind("<prompt>"):
            return "<reason>It lacks a rule.</reason>"
        rules = "".join(f" Know {{word}}." for word in {WORDS} if word in text)
        return f"<prompt>Name the thing.{{rules}}</prompt>"
    word = messages[-1]["content"].split()[0]
    return word.upper() if f"Know {{word}}." in text else "unsure"

def pytest_promptopt_complete(model, messages, params):
    with open(HERE / "calls.log", "a") as log:
        print(model, file=log)
    return scripted(messages)
"""

TESTS = f"""
import pytest

@pytest.mark.parametrize("word", {WORDS})
def test_word(naming, llm, word):
    assert llm(word, system=naming) == word.upper()
"""


class Toy:
    def __init__(self, pytester):
        self.pytester = pytester
        self.path = pytester.path
        self.ini()
        self.write("naming.txt", PROMPT)
        self.conftest()
        self.tests(TESTS)

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.rmtree((self.path / name).parent / "__pycache__", ignore_errors=True)
        (self.path / name).write_text(textwrap.dedent(text), encoding="utf-8")

    def read(self, name):
        return (self.path / name).read_text(encoding="utf-8")

    def ini(self, *lines):
        self.write("pytest.ini", "\n".join(["[pytest]", *lines, ""]))

    def conftest(self, more="", *, model=True):
        head = MODEL if model else "import pytest_promptopt as promptopt\n"
        declared = 'naming = promptopt.prompt(file="naming.txt")\n'
        self.write("conftest.py", head + declared + textwrap.dedent(more))

    def tests(self, text, name="test_words.py"):
        self.write(name, text)

    def add_tests(self, text):
        self.tests(self.read("test_words.py") + textwrap.dedent(text))

    def run(self, *arguments):
        return self.pytester.runpytest("-p", "no:cacheprovider", *arguments)

    def accept(self, *arguments):
        result = self.run("--promptopt-accept", *arguments)
        assert result.ret == 0, result.stdout.str()
        return result

    def search(self, *arguments):
        """Return pytest's result, with the JSON report as its `report`."""
        result = self.run("--promptopt=gepa", "--promptopt-report=report.json", *arguments)
        assert (self.path / "report.json").exists(), result.stdout.str() + result.stderr.str()
        result.report = json.loads(self.read("report.json"))
        (self.path / "report.json").unlink()
        result.proposed = next(iter(result.report["prompts"].values()))["proposed"]
        return result

    def paid(self):
        """The models that were called since this was last asked."""
        log = self.path / "calls.log"
        models = log.read_text().split() if log.exists() else []
        log.unlink(missing_ok=True)
        return models

    def snapshots(self):
        files = (path for path in self.path.glob("**/__prompts__/**/*") if path.is_file())
        return {path.relative_to(self.path).as_posix(): path.read_bytes() for path in files}


def output(result):
    return result.stdout.str() + result.stderr.str()


def assert_one_clear_message(result, message):
    assert result.ret != 0
    assert message in output(result)
    assert "Traceback" not in output(result) and "INTERNALERROR" not in output(result)
    assert "pytest_promptopt/" not in output(result)
