"""Let the peers check out a clone that was made without its largest files."""

import subprocess

from bot.sandbox.model.repo import Repo


def drop_absent_files(repo: Repo, branch: str) -> None:
    """Delete them at the cut, and put the trunk's and the branch's later commits on top of that."""
    refs = [f"refs/heads/{name}" for name in (repo.default_branch, branch)]
    cut = repo.git("merge-base", *refs)
    listed = repo.git("rev-list", "--objects", "--missing=print", "--no-walk", cut).splitlines()
    absent = {line[1:] for line in listed if line.startswith("?")}
    if not absent:
        return
    files = repo.git("ls-tree", "-rz", "--format=%(objectname) %(path)", cut).split("\0")
    doomed = {path: None for blob, _, path in (f.partition(" ") for f in files) if blob in absent}
    base = repo.make_commit(cut, doomed, "Delete the files that the clone lacks", "maintainer")
    export = ["fast-export", "--no-data", "--reference-excluded-parents", *refs, f"^{cut}"]
    stream = subprocess.check_output(["git", "-C", repo.path, *export])
    rebased = stream.replace(f"from {cut}\n".encode(), f"from {base}\n".encode())
    repo.git("fast-import", "--quiet", "--force", stdin=rebased)
