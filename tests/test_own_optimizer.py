"""The example in docs/own-optimizer.md, run as written."""

import re
from pathlib import Path

from toy import WORDS, assert_one_clear_message

PAGE = (Path(__file__).parents[1] / "docs" / "own-optimizer.md").read_text(encoding="utf-8")


def test_the_example_improves_a_prompt_and_its_setting_is_checked(toy):
    toy.conftest(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1])
    arguments = re.search(r"```console\npytest (.*)", PAGE)[1].split()

    refused = toy.run(*arguments[:-1], "tests=0")
    assert_one_clear_message(refused, "--promptopt-set tests=0 is not valid")
    assert toy.paid() == []

    assert toy.run(*arguments, "--promptopt-apply", "--promptopt-workers=1").ret == 0
    assert all(f"Know {word}." in toy.read("naming.txt") for word in WORDS)
