"""The right answer to a pick, worked out apart from the engine."""

import os
import subprocess
from pathlib import Path


class Referee:
    """Applies commits with plain git, in a scratch repository that borrows the clone's objects."""

    def __init__(self, clone: Path, scratch: Path) -> None:
        self._folder = clone
        objects = self._git("rev-parse", "--path-format=absolute", "--git-path", "objects")
        self._folder = scratch
        self._git("init", "--bare")
        (scratch / "objects/info/alternates").write_text(objects)

    def _git(self, *args: str) -> str:
        identity = ("-c", "user.name=referee", "-c", "user.email=referee@example.com")
        return subprocess.check_output(
            ["git", *identity, *args],
            cwd=self._folder,
            env=os.environ | {"GIT_CONFIG_GLOBAL": os.devnull},
            stderr=subprocess.DEVNULL,
            text=True,
        ).strip()

    def tree(self, commits: list[str], onto: str) -> str | None:
        """None if they conflict."""
        for commit in commits:
            ours = self._git("commit-tree", "-m", "ours", "-p", f"{commit}^", f"{onto}^{{tree}}")
            try:
                onto = self._git("merge-tree", "--write-tree", ours, commit)
            except subprocess.CalledProcessError as error:
                if error.returncode != 1:
                    raise
                return None
        return onto

    def is_minimal(self, chain: list[str], source: str, onto: str) -> bool:
        shorter = ([other for other in chain if other != commit] for commit in chain)
        return bool(self.tree([*chain, source], onto)) and not any(
            self.tree([*each, source], onto) for each in shorter
        )
