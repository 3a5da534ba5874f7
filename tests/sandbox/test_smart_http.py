import random
import subprocess
from itertools import product

import pytest

from bot.sandbox.gitstore.objects import git_environment


def remote(repo, token, user="x-access-token"):
    return repo.clone_url.replace("://", f"://{user}:{token}@")


@pytest.fixture
async def clone(git, repo, api):
    """A clone with one new commit."""
    assert await git("clone", "-q", remote(repo, api.token), ".") == (0, "")
    (git.folder / "README.md").write_text("Changed\n")
    assert await git("commit", "-qam", "Change") == (0, "")
    return git


async def test_partial_shallow_fetch_by_id_then_lazy_blob(git, repo):
    first = repo.commit("main", {"a.txt": "one\n"})
    repo.commit("main", {"a.txt": "two\n"})
    await git("init", "-q", "--bare")
    await git("remote", "add", "origin", repo.clone_url)
    assert await git("fetch", "-q", "--depth=1", "--filter=blob:none", "origin", first) == (0, "")
    _, listing = await git("rev-list", "--objects", "--missing=print", first)
    assert listing.count("?") == 3
    assert await git("rev-list", first) == (0, first)
    assert await git("cat-file", "blob", f"{first}:a.txt") == (0, "one")


@pytest.mark.parametrize("version", [0, 2])
async def test_many_refs_come_through_a_gzipped_request(git, repo, version):
    pulls = [repo.open_pull(f"Change {number}", fork=True) for number in range(30)]
    await git("init", "-q", "--bare")
    fetch = ["fetch", "-q", repo.clone_url, "refs/pull/*:refs/pull/*"]
    assert await git("-c", f"protocol.version={version}", *fetch) == (0, "")
    assert await git("rev-parse", "refs/pull/30/head") == (0, pulls[-1].head_sha)


async def test_push_moves_the_ref_and_sends_events_as_the_app(clone, repo, inbox, gh):
    (clone.folder / "big.bin").write_bytes(random.Random(0).randbytes(1_200_000))
    await clone("add", ".")
    await clone("commit", "-qm", "Add a large file")
    assert await clone("push", "-q", "origin", "HEAD:refs/heads/pick/1") == (0, "")
    assert repo.read("pick/1", "README.md") == "Changed\n"
    assert await inbox.take() == ["create", "push", "check_suite.requested"]
    assert inbox.last["push"]["sender"]["login"] == gh.bot_login
    assert [each["modified"] for each in inbox.last["push"]["commits"]] == [["README.md"], []]
    assert await clone("push", "-q", "origin", ":refs/heads/pick/1") == (0, "")
    assert await inbox.take() == ["delete", "push"]
    assert repo.git("fsck", "--no-dangling") == ""


async def test_refusals_use_githubs_words(clone, repo, api):
    repo.protect("locked/*")
    repo.protect("signed/*", "required_signatures")
    repo.branch("folder")
    for ref, words in {
        "refs/pull/1/head": "deny updating a hidden ref",
        "refs/heads/locked/x": "GH013: Repository rule violations found for refs/heads/locked/x",
        "refs/heads/signed/x": "Commits must have verified signatures",
        "refs/heads/folder/x": "cannot lock ref",
    }.items():
        code, output = await clone("push", "origin", f"HEAD:{ref}")
        assert (code, words in output, repo.resolve(ref)) == (1, True, None), output


async def test_a_branch_with_old_workflows_needs_the_permission(git, repo, api):
    old = repo.commit("main", {".github/workflows/ci.yml": "old"})
    repo.commit("main", {".github/workflows/ci.yml": "new"})
    await git("clone", "-q", repo.clone_url, ".")
    weak = (await api.mint(permissions={"contents": "write"}))["token"]
    code, output = await git("push", remote(repo, weak), f"{old}:refs/heads/pick")
    assert code == 1
    assert "refusing to allow a GitHub App to create or update workflow `.github/work" in output
    assert await git("push", "-q", remote(repo, api.token), f"{old}:refs/heads/pick") == (0, "")


async def test_credentials_are_checked(clone, gh, repo, api):
    reader = (await api.mint(permissions={"contents": "read"}))["token"]
    for url, words in {
        remote(repo, reader): "Permission to acme/widgets.git denied to pickwick[bot]",
        remote(repo, "wrong"): "Authentication failed",
        repo.clone_url: "could not read Username",
    }.items():
        assert words in (await clone("push", url, "HEAD:refs/heads/x"))[1]
    secret = gh.create_repo("acme/secret", private=True, installed=False)
    assert "Repository not found" in (await clone("ls-remote", remote(secret, api.token)))[1]
    repo.archive()
    assert "was archived" in (await clone("push", "origin", "HEAD:refs/heads/x"))[1]


@pytest.mark.parametrize("status", [502, 0])
async def test_a_push_can_land_though_its_reply_is_lost(clone, gh, repo, status):
    gh.fail("POST", "git-receive-pack", status, when="after", times=None)
    code, _ = await clone("push", "origin", "HEAD:refs/heads/pick")
    assert code != 0
    assert repo.read("pick", "README.md") == "Changed\n"


async def test_a_clone_is_served_without_being_changed(clone, gh):
    await clone("tag", "-a", "v1", "-m", "One")
    await clone("gc", "-q")
    before = sorted(clone.folder.rglob("*"))
    copy = gh.create_repo("acme/copy", source=clone.folder)
    pull = copy.record_merged_pull(77, "Change", copy.sha("v1"), labels=["bug"])
    assert (pull.merged, copy.pulls_with(copy.sha("main"))) == (True, [pull])
    assert copy.open_pull("Next").number == 78
    copy.pull(78).merge()
    assert copy.git("log", "--format=%s", "main") == "Next (#78)\nChange\nInitial commit"
    assert (await clone("ls-remote", copy.clone_url, "v1^{}"))[1].startswith(pull.merge_commit_sha)
    assert sorted(clone.folder.rglob("*")) == before


@pytest.mark.parametrize("has_head", [True, False])
async def test_refs_are_listed_as_git_lists_them(repo, api, has_head):
    repo.open_pull("Fix", files={"a": "1"}, head="fix/é")
    repo.branch("fix-1")
    repo.tag("v1")
    repo.tag("v2", message="Annotated")
    if not has_head:
        repo.delete_branch("main")
    prefixes = [[], ["HEAD"], ["refs/tags/v", "refs/heads/fix", "refs/heads/fix/"], ["nothing"]]
    for flags, wanted in product([[], ["peel"], ["unborn"], ["symrefs", "unborn"]], prefixes):
        lines = [f"{each}\n".encode() for each in [*flags, *(f"ref-prefix {p}" for p in wanted)]]
        packets = b"".join(b"%04x%s" % (len(line) + 4, line) for line in lines)
        body = b"0014command=ls-refs\n0001" + packets + b"0000"
        command = ["git", "upload-pack", "--stateless-rpc", repo.path]
        environment = git_environment() | {"GIT_PROTOCOL": "version=2"}
        expected = subprocess.check_output(command, input=body, env=environment)  # noqa: ASYNC221
        url, headers = f"{repo.clone_url}/git-upload-pack", {"Git-Protocol": "version=2"}
        async with api.session.post(url, data=body, headers=headers) as reply:
            assert await reply.read() == expected
