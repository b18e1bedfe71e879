"""Stand-in keys are offered only for what a recording needs, and never over a real key."""

from pathlib import Path

import pytest

from pytest_promptopt.models.call import Answer
from pytest_promptopt.models.capture.keys import PLACEHOLDER, USUAL, login, placeholders
from pytest_promptopt.models.recordings import Recorded, format_calls


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    for name in USUAL.values():
        monkeypatch.delenv(name, raising=False)


def record(path, *logins):
    answers = [Answer("hi", extra={"sdk_login": login}) for login in logins]
    answers.append(Answer('A reply can say anything: "sdk_login":"PATH_TOO"'))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(format_calls(Recorded(key="k", answer=answer) for answer in answers))


@pytest.mark.parametrize("given", [[], ["."], ["a"], ["a/b/test_x.py"], ["a/b/deeper"]])
def test_recordings_are_found_from_whatever_is_collected(tmp_path, given):
    record(tmp_path / "a/b/__prompts__/test_x/calls.jsonl", "openai", "DESK_TOKEN")
    found = placeholders(tmp_path, [Path(path) for path in given])
    assert found == {"DESK_TOKEN": PLACEHOLDER, "OPENAI_API_KEY": PLACEHOLDER}


def test_a_replay_file_counts(tmp_path):
    record(tmp_path / "run.jsonl", "anthropic")
    assert list(placeholders(tmp_path, [tmp_path / "run.jsonl"])) == ["ANTHROPIC_API_KEY"]


def test_nothing_is_offered_without_recorded_sdk_calls(tmp_path):
    record(tmp_path / "__prompts__/test_x/calls.jsonl")
    record(tmp_path / ".venv/lib/__prompts__/test_x/calls.jsonl", "openai")
    assert placeholders(tmp_path, [tmp_path]) == {}


def test_a_real_key_is_never_hidden(tmp_path, monkeypatch):
    record(tmp_path / "__prompts__/test_x/calls.jsonl", "openai", "anthropic", "azure", "A_KEY")
    monkeypatch.setenv("OPENAI_API_KEY", "real")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "")  # What CI gives a pull request from a fork.
    (tmp_path / ".env").write_text('\ufeffexport ANTHROPIC_API_KEY="real"\r\n# A_KEY=old', "utf-8")
    assert list(placeholders(tmp_path, [tmp_path])) == ["AZURE_OPENAI_API_KEY", "A_KEY"]


def test_a_recording_names_the_variable_only_when_it_is_unusual(monkeypatch):
    monkeypatch.setenv("DESK_TOKEN", "secret-value")
    assert login("openai", ["secret-value"]) == "DESK_TOKEN"
    assert login("openai", ["written-in-the-code"]) == "openai"
    monkeypatch.setenv("OPENAI_API_KEY", "secret-value")
    assert login("openai", ["secret-value"]) == "openai"


def test_a_large_project_is_walked_whole_only_when_it_is_known_to_use_us(tmp_path):
    for number in range(150):
        (tmp_path / f"package{number:03}").mkdir()
    for holder, sdk in (("tests/unit", "openai"), ("package149/deep", "anthropic")):
        (folder := tmp_path / holder / "__prompts__/test_a").mkdir(parents=True)
        (folder / "calls.jsonl").write_text(f'{{"sdk_login":"{sdk}"}}')
    assert list(placeholders(tmp_path, [tmp_path])) == ["OPENAI_API_KEY"]
    assert len(placeholders(tmp_path, [tmp_path], thorough=True)) == 2
