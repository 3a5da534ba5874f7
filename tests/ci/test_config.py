from pathlib import Path

import pytest

from bot.config.model import Config
from bot.config.parse import ConfigError, parse_yaml
from tests.ci.support import open_pull, passes, summary
from tests.support import configure, visible

EXAMPLE = Path(__file__).parents[2] / "examples" / "executorch.yml"


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        (r"references: [{pattern: '(a+)+$', url: 'https://a.test'}]", "not a regular expression"),
        (r"references: [{pattern: '{id}', url: 'https://a.test'}]", "plain text that ends in"),
        (r"references: [{pattern: 'T{id}', url: 'https://{id}/'}]", "a fixed host"),
        (r"links: [{title: A, url: 'https://a.test/{pr}'}]", "the choices are {number}"),
        (r"links: [{title: A, url: 'a.test'}]", "must start with https://"),
    ],
)
def test_mistakes_are_named(section, cause):
    with pytest.raises(ConfigError) as error:
        parse_yaml(f"ci:\n  {section}".encode(), Config)
    assert cause in str(error.value)


async def test_the_executorch_example(bot, repo):
    repo.add_label("module: arm")
    configure(repo, EXAMPLE.read_text())
    await bot.settle()
    body = "Differential Revision: D84516559"
    pull = open_pull(repo, body=body, files={"backends/arm/op.py": "x = 1\n"})
    passes(repo, pull.head_sha, "lint")
    await bot.settle()
    assert "module: arm" in pull.labels
    assert f"(https://hud.pytorch.org/pr/acme/widgets/{pull.number})" in summary(pull)
    assert "(https://www.internalfb.com/diff/D84516559)" in summary(pull)
    assert sum("**exported**" in comment.body for comment in pull.bot_comments) == 1


async def test_a_notice_is_posted_once_with_the_summary_off(bot, gh, repo):
    rule = "{pattern: 'exported from D{id}', url: 'https://a.test/D{id}', notice: 'See D{id}.'}"
    configure(repo, f"ci: {{mode: off, references: [{rule}]}}")
    pull = open_pull(repo, body="<!-- exported from D1 -->", fork=True)
    await bot.settle()
    assert pull.bot_comments == []
    pull.edit(body="It was **exported** from D84516559.")
    await bot.settle()
    await bot.restart(wipe=True)
    pull.edit(body="Exported from D2")
    await bot.settle()
    assert [visible(c.body) for c in pull.bot_comments] == [
        "See D84516559.\n\nhttps://a.test/D84516559"
    ]
    bot.clock.skip(5)
    with gh.silent():
        missed = open_pull(repo, body="Exported from D3")
    await bot.sweep()
    assert (len(missed.bot_comments), len(pull.bot_comments)) == (1, 1)
