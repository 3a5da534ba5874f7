"""Restore a release in progress: the database that 0.1.0 wrote, and GitHub at that moment.

The sandbox's address, its ids and the time differ in each run, so the saved ones are translated.
"""

import hashlib
import json
import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

FOLDER = Path(__file__).with_name("format_1_release")
SAVED = json.loads((FOLDER / "github.json").read_text())

_DOWNTIME_SECONDS = 60
# From the first event to the last record's expiry. Other ten-digit numbers are checksums.
_TIMES = range(SAVED["dumped_at"] - 3600, SAVED["dumped_at"] + 401 * 86400)


def restore(gh, database_path):
    """Returns the repository."""
    with gh.silent():
        repo = gh.create_repo("acme/widgets")
        removed = gh.create_repo("acme/gadgets", installed=False)
        translate = _Translator(gh)
        translate.words |= {
            str(SAVED["repo"]): str(repo.id),
            str(SAVED["removed_repo"]): str(removed.id),
            str(SAVED["installation"]): str(repo.installation.id),
        }
        _restore_github(repo, translate)
    with closing(sqlite3.connect(database_path)) as connection:
        connection.executescript(translate((FOLDER / "database.sql").read_text()))
    return repo


def _digest(text):
    """Format 1's own, so that a change to the bot's digest fails the tests."""
    return hashlib.sha256(text.strip().encode()).hexdigest()[:12]


class _Translator:
    def __init__(self, gh):
        self.url = gh.web_url
        self.seconds = int(gh.now()) - _DOWNTIME_SECONDS - SAVED["dumped_at"]
        self.words = {}  # Ids and digests.

    def __call__(self, text):
        text = re.sub(r"\b1\.\d+e\+09|\b\d{10}\b", self._time, text)
        text = re.sub(r"\d{4}-\d\d-\d\dT[\d:]{8}Z", self._date, text)
        text = re.sub(r"\w+", lambda word: self.words.get(word[0], word[0]), text)
        return text.replace("${url}", self.url)

    def comment(self, body):
        """Its marker has a digest of the visible text, and the database one of the whole."""
        for text in (body.rpartition("\n")[0], body):
            self.words[_digest(text.replace("${url}", SAVED["url"]))] = _digest(self(text))
        return self(body)

    def _time(self, found):
        seconds = int(float(found[0]))
        return str(seconds + self.seconds) if seconds in _TIMES else found[0]

    def _date(self, found):
        seconds = datetime.fromisoformat(found[0]).timestamp() + self.seconds
        return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _restore_github(repo, translate):
    def import_refs():
        repo.git("fast-import", "--force", stdin=(FOLDER / "git.fast-export").read_bytes())

    import_refs()
    branches = repo.branches
    for name in SAVED["labels"]:
        repo.add_label(name)
    comments = []
    for saved in SAVED["threads"]:
        thread = _restore_thread(repo, saved, translate)
        comments += [(c, thread.comment(c["body"], by=c["by"])) for c in saved["comments"]]
    # Opening the PRs has moved branches back, and has made those that were deleted.
    import_refs()
    for name in repo.branches.keys() - branches.keys():
        repo.git("update-ref", "-d", f"refs/heads/{name}")

    for saved in SAVED["checks"]:
        fields = json.loads(translate(json.dumps({**saved, "id": None})))
        del fields["id"]
        translate.words[str(saved["id"])] = str(repo.report_check(**fields).id)
    # Comments link to each other, so all need their ids first.
    translate.words |= {str(saved["id"]): str(comment.id) for saved, comment in comments}
    for saved, comment in comments:
        comment.body = translate.comment(saved["body"])


def _restore_thread(repo, saved, translate):
    fields = {name: saved[name] for name in ("title", "number", "by", "labels")}
    fields["body"] = translate(saved["body"] or "")
    if "pull" not in saved:
        return repo.open_issue(**fields)
    ends = saved["pull"]
    for end in ("head", "base"):
        repo.store.set_ref(f"refs/heads/{ends[end]}", ends[f"{end}_sha"])
    pull = repo.open_pull(**fields, head=ends["head"], base=ends["base"], draft=ends["draft"])
    if ends["merged_as"]:
        pull.mark_merged(ends["base_sha"], ends["merged_as"], "maintainer")
    elif saved["state"] == "closed":
        pull.close()
    return pull
