import pytest

from tests.support import GATE, configure

RULES = """
labels:
  auto:
    - label: "release notes: docs"
      paths: ["docs/**", "!docs/generated/**"]
    - label: "module: vulkan"
      titles: "[vulkan]*"
    - label: never created
      paths: "**"
"""


@pytest.mark.both_ways
async def test_rules_label_a_pull_before_the_gate_asks(bot, gh, repo):
    configure(repo, RULES)
    repo.add_label("module: vulkan")
    pull = repo.open_pull("[Vulkan] Explain", files={"docs/a/b.md": "1\n"}, labels=["CLA Signed"])
    other = repo.open_pull("Vulkan", files={"docs/generated/c.md": "1\n"}, draft=True)
    await bot.settle()
    assert sorted(pull.labels) == ["CLA Signed", "module: vulkan", "release notes: docs"]
    assert repo.check(pull.head_sha, GATE).conclusion == "success"
    assert not [call for call in gh.api_calls if call.is_write and "comments" in call.path]
    assert other.labels == []
    other.edit(title="[vulkan] Now tagged")
    await bot.settle()
    assert other.labels == ["module: vulkan"]


async def test_a_label_that_a_person_removed_is_not_put_back(bot, repo):
    configure(repo, RULES)
    pull = repo.open_pull("Explain", files={"docs/a.md": "1\n"})
    await bot.settle()
    pull.unlabel("release notes: docs")
    await bot.restart(wipe=True)
    pull.push({"docs/b.md": "1\n"})
    await bot.settle()
    assert pull.labels == []


async def test_the_check_passes_though_the_labels_reply_is_lost(bot, gh, repo):
    configure(repo, RULES)
    gh.fail("POST", r"/\d+/labels$", 502, when="after")
    pull = repo.open_pull("Explain", files={"docs/a.md": "1\n"})
    await bot.settle()
    assert repo.check(pull.head_sha, GATE).conclusion == "success"
