import base64
import itertools
import random

from bot.sandbox.gitstore import trees
from bot.sandbox.gitstore.objects import run_git


async def test_contents(repo, api):
    old = repo.sha("main")
    repo.commit("main", {"README.md": "New\n", "big.txt": "x" * 2**20 + "\n"})
    assert (
        base64.b64decode((await api.get(f"contents/README.md?ref={old}"))["content"])
        == b"Widgets\n"
    )
    raw = {"Accept": "application/vnd.github.raw+json"}
    assert (await api.get("contents/README.md", headers=raw)).body == "New\n"
    assert (await api.get("contents/big.txt"))["encoding"] == "none"
    assert (await api.get("contents/src")).each("path") == ["src/app.py"]
    for path in ("missing", "README.md/inner", "README.md?ref=missing"):
        assert (await api.get(f"contents/{path}")).status == 404


async def test_branches_tags_and_refs(repo, api, inbox):
    old, new = repo.sha("main"), repo.commit("main", {"a": "1"})
    repo.tag("v1.0.0", old, message="One")
    repo.protect("locked")
    for ref, sha, words in [
        ("refs/heads/main", old, "Reference already exists"),
        ("refs/heads/../../x", old, "not a valid ref name"),
        ("refs/heads/x", "1" * 40, "Object does not exist"),
        ("refs/heads/locked", old, "Repository rule violations found"),
    ]:
        assert words in (await api("POST", "git/refs", {"ref": ref, "sha": sha}))["message"]
    await api("POST", "git/refs", {"ref": "refs/heads/release/1.0", "sha": new})
    path = "git/refs/heads/release/1.0"
    assert (await api("PATCH", path, {"sha": old}))["message"] == "Update is not a fast forward"
    await api("PATCH", path, {"sha": old, "force": True})
    await inbox.take()
    assert inbox.last["push"]["forced"]
    assert (await api.get("branches")).each("name") == ["main", "release/1.0"]
    assert (await api.get("branches/release/1.0"))["commit"]["sha"] == old
    assert (await api.get("tags"))[0]["commit"]["sha"] == old
    assert (await api.get("git/ref/tags/v1.0.0"))["object"]["type"] == "tag"
    assert (await api.get("git/matching-refs/heads/rel")).each("ref") == ["refs/heads/release/1.0"]
    assert [(await api("DELETE", path)).status for _ in range(2)] == [204, 422]


async def test_only_a_commit_with_no_custom_author_is_verified(repo, api):
    wanted = {"message": "Pick", "tree": repo.git("rev-parse", "main^{tree}")}
    wanted["parents"] = [repo.sha("main")]
    author = {"name": "author", "email": "author@example.com", "date": "2020-01-02T03:04:05+02:00"}
    plain = await api("POST", "git/commits", wanted)
    custom = await api("POST", "git/commits", wanted | {"author": author})
    assert (await api.get(f"git/commits/{plain['sha']}"))["verification"]["verified"]
    assert not custom["verification"]["verified"]
    assert repo.git("log", "-1", "--format=%aI", custom["sha"]) == author["date"]
    assert (await api("POST", "git/commits", wanted | {"tree": "1" * 40})).status == 422


async def test_commits_and_compare(repo, api):
    root = repo.branch("release/1.0")
    added = [repo.commit("main", {name: "1\n"}) for name in "abc"]
    repo.commit("release/1.0", {"d": "1\n"}, author="Outsider <outsider@example.com>")
    assert (await api.get("commits?per_page=3")).each("sha") == added[::-1]
    assert (await api.get("commits?sha=main&path=b")).each("sha") == [added[1]]
    assert (await api.get(f"commits/{added[0][:8]}"))["files"][0]["patch"] == "@@ -0,0 +1 @@\n+1"
    assert (await api.get("commits/release/1.0"))["author"] is None
    assert (await api.get(f"commits/{root}"))["stats"]["additions"] == 21
    compared = await api.get("compare/release/1.0...main")
    assert (compared["status"], compared["ahead_by"], compared["behind_by"]) == ("diverged", 3, 1)
    assert [each["sha"] for each in compared["commits"]] == added
    assert (await api.get(f"compare/main...{root}"))["status"] == "behind"
    assert (await api.get("commits/missing")).status == 422


async def test_releases(gh, repo, api):
    draft = await api("POST", "releases", {"tag_name": "v1", "draft": True, "body": "One"})
    assert (await api.get("releases", token=gh.user_token("stranger"))).body == []
    assert ((await api.get("releases")).each("body"), repo.resolve("v1")) == (["One"], None)
    await api("PATCH", f"releases/{draft['id']}", {"draft": False, "body": "Two"})
    assert (await api.get(f"releases/{draft['id']}"))["body"] == "Two"
    assert repo.sha("v1") == repo.sha("main")
    assert (await api("POST", "releases", {"tag_name": "v1"})).status == 422


async def test_ancestry_agrees_with_git(gh, repo):
    source, who, commits = random.Random(1), gh.signature("author"), [repo.sha("main")]
    tree = repo.store.commit(commits[0]).tree
    for number in range(30):
        parents = sorted(set(source.choices(commits[-6:], k=source.choice([1, 1, 2]))))
        commits.append(repo.store.write_commit(tree, parents, str(number), who, who))
    for _ in range(25):
        base, head = source.choices(commits, k=2)
        theirs, mine = (set(run_git(repo.path, "rev-list", tip).split()) for tip in (base, head))
        assert set(repo.history.between(base, head)) == mine - theirs
        bases = run_git(repo.path, "merge-base", "--all", base, head).split()
        assert repo.history.merge_base(base, head) in bases


async def test_tree_merges_agree_with_git(repo):
    base = repo.commit("main", {"d/a": "a\n" * 9, "d/b": "b\n" * 9})
    changes = [
        {"d/a": "changed\n"},
        {"d/a": None},
        {"d/b": None},
        {"d/a": None, "moved": "a\n" * 9},
        {"d/a": None, "d/b": None, "e/a": "a\n" * 9, "e/b": "b\n" * 9},
        {"d/new": "n\n", "d.txt": ("100755", "x\n")},
    ]
    sides = [repo.make_commit(base, files, "Side", "author") for files in changes]
    for ours, theirs in itertools.permutations(sides, 2):
        tree, *conflicts = run_git(repo.path, "merge-tree", ours, theirs, ok=(0, 1)).splitlines()
        ends = (repo.store.commit(sha).tree for sha in (base, ours, theirs))
        assert trees.merge(repo.store, *ends) == (None if conflicts else tree)


async def test_a_new_branchs_push_lists_only_its_own_commits(repo, inbox):
    repo.commit("release/1.0", {"a": "1"})
    sha = repo.branch("pick", repo.make_commit(repo.sha("release/1.0"), {"b": "1"}, "B", "author"))
    await inbox.take()
    assert [each["id"] for each in inbox.last["push"]["commits"]] == [sha]
