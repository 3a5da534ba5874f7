"""GitHub's descriptions, from pinned npm packages, kept in the git-ignored .cache/."""

import subprocess
import tarfile
import tempfile
from pathlib import Path

CACHE = Path(__file__).parents[2] / ".cache/conformance"


def openapi():
    return _file("@octokit/openapi@24.0.0", "generated/api.github.com.json")


def graphql_schema():
    return _file("@octokit/graphql-schema@16.0.0", "schema.graphql")


def _file(package, name):
    kept = CACHE / package.removeprefix("@octokit/")
    if not kept.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            command = ["npm", "pack", "--loglevel=error", "--ignore-scripts", package]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
            draft = Path(folder, "draft")
            with tarfile.open(next(Path(folder).glob("*.tgz"))) as archive:
                member = next(each for each in archive if each.name == f"package/{name}")
                draft.write_bytes(archive.extractfile(member).read())
            draft.replace(kept)
    return kept.read_bytes()
