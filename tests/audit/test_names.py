from bot.git.commit import Commit
from bot.history.origin import Change, Timeline


def test_a_revert_by_title_undoes_the_last_of_thousands_of_namesakes():
    texts = ["Update the pin"] * 2000 + ['Revert "Update the pin"']
    changes = [
        Change(Commit(f"{n:07}".ljust(40, "a"), "", (), "", "", t)) for n, t in enumerate(texts)
    ]
    line = Timeline(changes, None)
    assert [change for change in changes if not line.in_effect(change)] == [changes[-2]]


def test_a_revert_that_names_only_a_phabricator_revision_is_followed():
    texts = ["Tune it\n\nDifferential Revision: D123", "Revert D123"]
    change, revert = (Change(Commit(str(n) * 40, "", (), "", "", t)) for n, t in enumerate(texts))
    assert Timeline([change, revert], None).undone_by(change) is revert
