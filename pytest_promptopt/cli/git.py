"""Reading snapshots out of git, without touching the checkout."""

import io
import os
import subprocess
from pathlib import Path, PurePosixPath

from pytest_promptopt.errors import PromptoptError
from pytest_promptopt.prompts import snapshots
from pytest_promptopt.prompts.project import is_snapshot

Files = dict[PurePosixPath, bytes]

_MAIN_BRANCHES = ("origin/HEAD", "origin/main", "origin/master", "main", "master", "HEAD")


class Repository:
    """Paths are relative to `root`, which may be a folder inside the checkout."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._git("rev-parse", "--git-dir")

    def main_branch(self) -> str:
        return next(filter(self._commit, _MAIN_BRANCHES), "HEAD")

    def resolve(self, revision: str) -> str:
        commit = self._commit(revision)
        if not commit:
            raise PromptoptError(
                f"git knows no revision {revision!r} here. Check the name; in a shallow clone, "
                "fetch it first; in a new repository, commit first."
            )
        return commit

    def fork_point(self, base: str, head: str) -> str:
        """Where `head` left `base`, so that later work on `base` does not look undone."""
        commit = self._git("merge-base", self.resolve(base), self.resolve(head), check=False)
        if not commit:
            raise PromptoptError(
                f"{base} and {head} share no history in this clone. Fetch it (git fetch "
                f"--unshallow), or compare the two directly: promptopt diff {base} {head}"
            )
        return commit.decode().strip()

    def committed(self, commit: str) -> Files:
        blobs = {}
        for entry in self._git("ls-tree", "-r", "-z", commit).split(b"\0"):
            if snapshots.FOLDER.encode() in entry:
                details, _, name = entry.partition(b"\t")
                if is_snapshot(path := PurePosixPath(os.fsdecode(name))):
                    blobs[path] = details.split()[2]
        stream = io.BytesIO(self._git("cat-file", "--batch", feed=b"\n".join(blobs.values())))
        found = {}
        for path in blobs:
            size = int(stream.readline().split()[2])
            found[path] = stream.read(size + 1)[:-1]
        return found

    def working_tree(self) -> Files:
        pattern = f"*{snapshots.FOLDER}/*"
        names = self._git("ls-files", "-z", "--cached", "--others", "--exclude-standard", pattern)
        paths = filter(is_snapshot, map(PurePosixPath, os.fsdecode(names).split("\0")))
        read = {path: snapshots.read(self._root / path) for path in paths}
        return {path: data for path, data in read.items() if data is not None}

    def _commit(self, revision: str) -> str:
        asked = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        return self._git(*asked, check=False).decode().strip()

    def _git(self, *arguments: str, feed: bytes = b"", check: bool = True) -> bytes:
        try:
            run = subprocess.run(
                ["git", *arguments], cwd=self._root, input=feed, capture_output=True
            )
        except FileNotFoundError:
            raise PromptoptError(
                "Comparing revisions needs git, which is not on the PATH."
            ) from None
        if check and run.returncode:
            said = run.stderr.decode(errors="replace").strip()
            raise PromptoptError(
                f"Comparing revisions needs a git checkout at {self._root}: {said}"
            )
        return run.stdout
