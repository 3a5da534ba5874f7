"""Other bots' settings. Each is carried over, or is listed with the reason why it is not."""

import re
from collections.abc import Callable
from pathlib import Path

import yaml

from bot.init.draft import Draft
from bot.init.importers.backport import read_backportrc, read_workflow
from bot.init.importers.mergify import read_mergify

_MERGIFY_FILES = (".mergify.yml", ".mergify/config.yml", ".github/mergify.yml")


def import_settings(root: Path, draft: Draft) -> list[str]:
    """Gives the files that had any."""
    workflows = sorted((root / ".github/workflows").glob("*.y*ml"))
    found: list[tuple[Path, str, Callable[[Draft, str], None]]] = [
        *((file, "/backport-(?:github-)?action@", read_workflow) for file in workflows),
        (root / ".backportrc.json", "", read_backportrc),
        *((root / name, "backport|extends", read_mergify) for name in _MERGIFY_FILES),
    ]
    for file, sign, read in found:
        draft.file, draft.hindrance = file.relative_to(root).as_posix(), ""
        try:
            text = file.read_text("utf-8-sig", "replace") if file.is_file() else None
            if text is not None and re.search(sign, text, re.IGNORECASE):
                read(draft, text)
        except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
            draft.drop("the file", f"it cannot be read: {' '.join(str(error).split())}")
    return list(dict.fromkeys(file for file, _ in draft.notes))
