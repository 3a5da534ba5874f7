"""`pickwick init` in real clones."""

import asyncio
import os
import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from bot.cli.app import app
from bot.config.globs import matches
from bot.config.model import Config
from bot.config.parse import parse_yaml
from bot.init.draft import Draft
from bot.init.importers import import_settings
from bot.init.patterns import as_globs, label_rules
from tests.support import CONFIG, configure, merged

WORKFLOW = ".github/workflows/pickwick.yml"
ACTION = """
on:
  pull_request_target: {types: [closed], branches: [main]}
  issue_comment:
jobs:
  backport:
    if: github.event.pull_request.merged
    steps:
      - uses: actions/checkout@v4
      - uses: korthout/backport-action@v3
        with:
          label_pattern: '^port:(stable-\\d+\\.\\d+)$'
          pull_title: ${pull_title} [${target_branch}]
          pull_description: |
            From #${pull_number}.
            See ${issue_refs}
          add_labels: backport, automated
          copy_milestone: true
          copy_assignees: true
          enable_auto_merge: ${{ vars.MERGE }}
          experimental: '{"conflict_resolution": "draft_commit_conflicts", "novel": 1}'
      - name: Tell the chat
        run: ./tell
"""
BACKPORTRC = """\ufeff// Comments are allowed.
{
  "repoName": "widgets", "targetBranchChoices": ["main", {"name": "ocean"}, 1.10],
  "branchLabelMapping": {"^v2.0.0$": "main", "^v(\\\\d+).(\\\\d+).\\\\d+$": "$1.$2", "(?!a)": "b"},
  "prTitle": "{{sourcePullRequest.title}} // {{targetBranch}}",
  "autoMerge": true, "autoMergeMethod": "squash", "sourcePRLabels": ["ported"],
  "copySourcePRLabels": ["^area/"], "reviewers": {"a": 1}, "resetAuthor": true,
}"""
MERGIFY = """
shared: &options {labels: [backport], assignees: ["{{ author }}"]}
pull_request_rules:
  - name: both
    conditions: [merged, base=main, {or: [label=port-all, "label = port: all"]}]
    actions: {backport: {<<: *options, branches: [1.10, ocean]}, comment: {message: Done}}
  - name: docs only
    conditions: [label=port-docs, files~=^docs/]
    actions: {backport: {branches: [ocean]}}
  - name: merge
    conditions: []
    actions: {queue: }
"""


@pytest.fixture
def init(gh, repo, tmp_path):
    env = {name: None for name in os.environ if name.startswith(("GIT", "GH_"))}
    env |= {"GH_API_URL": gh.api_url, "no_proxy": "127.0.0.1"}

    def run(*words, token=None, code=0):
        if not (path := tmp_path / "clone").exists():
            subprocess.run(["git", "clone", "-q", "--depth=1", repo.clone_url, path], check=True)
        result = CliRunner().invoke(
            app, ["init", "-C", str(path), *words], env=env | {"GH_TOKEN": token}
        )
        assert result.exit_code == code, (result.output, result.exception)
        return result.output

    return lambda *words, **options: asyncio.to_thread(run, *words, **options)


def imported(tmp_path, name, text):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(text)
    draft = Draft("main", "acme")
    assert import_settings(tmp_path, draft) == [name]
    dropped = draft.notes.get((name, "Not carried over"), {})
    return draft, {setting for settings in dropped.values() for setting in settings}


async def test_it_fits_branches_and_labels_and_overwrites_nothing(gh, repo, init, tmp_path):
    clone = tmp_path / "clone"
    repo.branch("stable-4.2")
    for name in ("backport-4.2", "backport-done", "skip-backport"):
        repo.add_label(name)
    said = await init("--uses", "acme/pickwick@v1", token=gh.user_token("maintainer"))
    assert "Release branches: release/1.0, stable-4.2." in said
    config = parse_yaml((clone / CONFIG).read_bytes(), Config)
    assert (config.labels.mode, config.picks.no_backport_label) == ("require", "skip-backport")
    assert config.picks.label_branches == {"backport-{version}": ("stable-{version}",)}
    assert "uses: acme/pickwick@v1" in (clone / WORKFLOW).read_text()
    assert not [call for call in gh.api_calls if call.is_write]

    (clone / CONFIG).write_text("trunk: next\npicks: {branches: [ocean]}\n")
    before = {file: file.read_bytes() for file in (clone / ".github").rglob("*.yml")}
    assert "Wrote" not in await init()
    assert {file: file.read_bytes() for file in before} == before
    (clone / WORKFLOW).unlink()
    assert "YOUR_ORG" in await init("--forks", "sweep", "--no-fetch")
    assert '- "next"\n      - "ocean"\n      - "main"\n' in (clone / WORKFLOW).read_text()
    (clone / CONFIG).write_text("picks: {rol: write}\n")
    assert "Did you mean role?" in await init(code=2)


async def test_what_it_takes_from_backport_action_works(bot, repo, init, tmp_path):
    repo.branch("stable-4.2")
    repo.commit("main", {".github/workflows/backport.yml": ACTION}, "Backport")
    carried, _, dropped = (await init("--app")).partition("Not carried over")
    assert "The label gate is off" in carried
    for setting in (
        *("${issue_refs}", "copy_assignees", "enable_auto_merge", "experimental.novel"),
        *("on.pull_request_target.branches", "Tell the chat"),
    ):
        assert setting in dropped
    assert not (tmp_path / "clone" / WORKFLOW).exists()

    configure(repo, (tmp_path / "clone" / CONFIG).read_text())
    source = merged(repo, "fix: the crash", labels=["port:stable-4.2"])
    await bot.ask(source, "/backport release/1.0")
    picks = {pull.head: pull for pull in repo.open_pulls}
    pick = picks.pop(f"backport-{source.number}-to-stable-4.2")
    assert list(picks) == [f"backport-{source.number}-to-release/1.0"]
    assert (pick.title, pick.labels) == ("fix: the crash [stable-4.2]", ["backport", "automated"])
    assert f"From #{source.number}." in pick.body


def test_backportrc(tmp_path):
    draft, _ = imported(tmp_path, ".backportrc.json", BACKPORTRC)
    assert draft.config.picks.requested_branches("v1.10.3") == []
    assert '["{version}.{second}"]} to picks.label_branches' in "".join(draft.report())
    assert "{version}.{second}" in draft.targets

    (workflow := tmp_path / ".github/workflows/a.yml").parent.mkdir(parents=True)
    workflow.write_text("jobs: {a: {steps: [{uses: sorenlouv/backport-github-action@v9}]}}")
    import_settings(tmp_path, draft := Draft("main", "acme"))
    workflow.unlink()
    dropped = set().union(*draft.notes[".backportrc.json", "Not carried over"].values())
    rules = draft.config.picks
    asked = [rules.requested_branches(label) for label in ("v1.10.3", "v2.0.0", "very.big.one")]
    assert asked == [["1.10"], [], []]
    assert (rules.title, rules.auto_merge) == ("{title} // {branch}", "squash")
    assert (rules.copy_labels, rules.status_labels.merged) == (("area/**",), "ported")
    assert draft.targets[:3] == ["main", "ocean", "1.10"]
    mappings = {f"branchLabelMapping {pattern}" for pattern in ("^v2.0.0$", "(?!a)")}
    assert dropped == mappings | {"reviewers", "resetAuthor"}
    assert imported(tmp_path, ".backportrc.json", "[1")[1] == {"the file"}


def test_the_workflow_that_runs_the_backport_tool(tmp_path):
    inputs = "{auto_backport_label_prefix: port-to-, github_token: '${{ a.b || github.token }}'}"
    step = f"{{uses: sorenlouv/backport-github-action@v9, with: {inputs}}}"
    draft, dropped = imported(
        tmp_path, ".github/workflows/a.yaml", f"jobs:\n a:\n  steps: [{step}]"
    )
    assert (draft.config.picks.request_label, dropped) == ("port-to-{branch}", {"github_token"})


def test_mergify(tmp_path):
    draft, dropped = imported(tmp_path, ".mergify.yml", MERGIFY)
    rules = draft.config.picks
    assert rules.label_branches == dict.fromkeys(("port-all", "port: all"), ("1.10", "ocean"))
    assert (rules.add_labels, rules.on_conflict) == (("backport",), "draft")
    assert rules.title == "{title} (backport #{number})"
    rest = {"the condition base=main", "the action comment", "assignees"}
    assert dropped == rest | {"the rule 'docs only'"}


@pytest.mark.parametrize(
    ("pattern", "rule"),
    [
        ("^backport ([^ ]+)$", ("backport {branch}", "{branch}")),
        (r"^to:\s*(?<name>.*)$", ("to: {branch}", "{branch}")),
        (r"^(release/\d+\.x)$", ("release/{version}.x", "release/{version}.x")),
        ("^port-(a|b)$", ("port-{branch}", "{branch}")),
        *((each, None) for each in ("(.*)", r"port-v?(\d+)", "a(b)|c(d)", "port", "(", "a(.+)?")),
    ],
)
def test_label_patterns(pattern, rule):
    assert label_rules(pattern, "$1") == (rule and dict([rule]))


def test_a_label_with_an_optional_ending():
    rules = label_rules(r"^v(\d+).(\d+)(.\d+)*$", "$1.$2")
    assert list(rules) == ["v{version}.{second}.{third}", "v{version}.{second}"]
    assert set(rules.values()) == {"{version}.{second}"}


_PIECES = ["a", "b/", r"\.", ".*", r"\d+", "(a|bb)", "(?:a1)?", "[ab]", r"\*"]


@given(
    st.lists(st.sampled_from(_PIECES), min_size=1, max_size=3).map("".join),
    st.sampled_from(["{}", "^{}", "{}$", "^{}$", "^b$|{}"]),
    st.text("ab1./*", min_size=1, max_size=5),
)
def test_a_glob_matches_what_its_expression_does(inside, form, label):
    pattern = form.format(inside)
    assert matches(label, tuple(as_globs(pattern))) == bool(re.search(pattern, label))
