"""What was last accepted, read as it is needed."""

from collections import defaultdict
from collections.abc import Set
from functools import cache
from pathlib import Path

from pytest_promptopt.models.recordings import Damaged, Recorded, parse_calls
from pytest_promptopt.prompts import project, snapshots
from pytest_promptopt.prompts.snapshots import Result


class Accepted:
    def __init__(self, root: Path, *, repair: bool) -> None:
        """With `repair`, a damaged file gives what still reads, and not an error."""
        self.root = root
        self._repair = repair
        self.results = cache(self._results)
        self.calls = cache(self._calls)
        self.text = cache(self._text)

    def result(self, test: str) -> Result | None:
        file, _, name = test.partition("::")
        return self.results(file).get(name)

    def calls_of(self, test: str) -> list[Recorded]:
        file, _, name = test.partition("::")
        return self.calls(file).get(name, [])

    def users(self, prompts: Set[str], *, outside: Set[str]) -> set[str]:
        """The tests accepted with any of these prompts, in the other files that still exist."""
        files = {str(project.owner(path)) for path in project.find_snapshots(self.root)}
        return {
            f"{file}::{name}"
            for file in files - outside
            if (self.root / file).exists()
            for name, result in self.results(file).items()
            if not prompts.isdisjoint(project.prompts_of(f"{file}::{name}", result))
        }

    def _results(self, test_file: str) -> dict[str, Result]:
        path = snapshots.folder_of(test_file) / snapshots.RESULTS
        if (data := snapshots.read(self.root / path)) is None:
            return {}
        try:
            return snapshots.parse_results(data, path)
        except Damaged:
            if self._repair:
                return snapshots.salvage_results(data)
            raise

    def _calls(self, test_file: str) -> dict[str, list[Recorded]]:
        path = snapshots.folder_of(test_file) / snapshots.CALLS
        by_test = defaultdict(list)
        if (data := snapshots.read(self.root / path)) is not None:
            for call in parse_calls(data, path, salvage=self._repair):
                by_test[call.test].append(call)
        return by_test

    def _text(self, prompt_id: str) -> str | None:
        data = snapshots.read(self.root / snapshots.text_path(prompt_id))
        return None if data is None else snapshots.parse_text(data)

    def differs(self, prompt_id: str, text: str) -> bool:
        """Whether the prompt has an accepted text, and this is not it."""
        old = self.text(prompt_id)
        return old is not None and old != snapshots.parse_text(text.encode())
