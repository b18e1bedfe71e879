"""The help desk example passes from its recordings: no key, no server, and on a later day."""

import shutil
from pathlib import Path

import openai.resources  # noqa: F401 (pytester would import it again for each run)

EXAMPLE = Path(__file__).parent.parent / "example_project" / "helpdesk"
TOMORROW = """
import datetime
import pytest

class Tomorrow(datetime.date):
    @classmethod
    def today(cls):
        return datetime.date.today() + datetime.timedelta(days=1)

@pytest.fixture(autouse=True)
def tomorrow(monkeypatch):
    monkeypatch.setattr("desk.date", Tomorrow)
"""


def test_it_passes_offline_a_day_later(pytester):
    ignored = shutil.ignore_patterns(".*", "__pycache__")
    shutil.copytree(EXAMPLE, pytester.path, ignore=ignored, dirs_exist_ok=True)
    pytester.makeconftest(TOMORROW)
    offline = "--promptopt-offline"

    result = pytester.runpytest(offline)
    assert result.ret == 0
    result.assert_outcomes(passed=7, xfailed=1)

    unmasked = pytester.runpytest(offline, "-o", "promptopt_volatile=")
    assert unmasked.ret == 1
    unmasked.stdout.fnmatch_lines(["*message 2 (user)*"])
