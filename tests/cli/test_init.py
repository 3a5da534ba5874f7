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
AT_MERGE = "on: {pull_request_target: {types: [closed]}}"
ACTION = """
on:
  pull_request_target: {types: [closed]}
  issue_comment:
jobs:
  backport:
    if: >
      (github.event_name == 'pull_request_target' && github.event.pull_request.merged) || (
        github.event_name == 'issue_comment' && github.event.issue.pull_request &&
        github.event.comment.user.id != 1 && startsWith(github.event.comment.body, '/backport'))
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
    conditions: [merged, {or: [label=port-all, "label = port: all"]}]
    actions: {backport: {<<: *options, branches: [1.10, ocean]}, comment: {message: Done}}
  - name: docs only
    conditions: [label=port-docs, files~=^docs/]
    actions: {backport: {branches: [ocean]}}
  - name: from main
    conditions: [base=main, "label=cherry-pick: ocean"]
    actions: {backport: {<<: *options, branches: [ocean]}}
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
    assert "The label check is off" in carried
    for setting in (
        *("${issue_refs}", "copy_assignees", "enable_auto_merge", "experimental.novel"),
        "Tell the chat",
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
    jobs = "jobs: {a: {steps: [{uses: sorenlouv/backport-github-action@v9}]}}"
    workflow.write_text(f"on: {{pull_request: {{types: closed, paths: src}}}}\n{jobs}")
    import_settings(tmp_path, draft := Draft("main", "acme"))
    assert draft.config.picks.requested_branches("v1.10.3") == []
    workflow.write_text(f"{AT_MERGE}\n{jobs}")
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
        tmp_path, ".github/workflows/a.yaml", f"{AT_MERGE}\njobs:\n a:\n  steps: [{step}]"
    )
    assert (draft.config.picks.request_label, dropped) == ("port-to-{branch}", {"github_token"})


def test_mergify(tmp_path):
    draft, dropped = imported(tmp_path, ".mergify.yml", MERGIFY)
    rules = draft.config.picks
    labels = ("port-all", "port: all", "port-docs", "cherry-pick: ocean")
    assert list(map(rules.requested_branches, labels)) == [["1.10", "ocean"]] * 2 + [[]] * 2
    assert "`base=main`. To turn it on for every PR, add {" in "".join(draft.report())
    assert (rules.add_labels, rules.on_conflict) == (("backport",), "draft")
    assert rules.title == "{title} (backport #{number})"
    rest = {"the rule 'from main'", "the action comment", "assignees"}
    assert dropped == rest | {"the rule 'docs only'"}


MERGED = "github.event.pull_request.merged"
BOTH = "{pull_request: {types: [closed]}, issue_comment: }"


@pytest.mark.parametrize(
    ("on", "guard", "labels", "comments"),
    [
        (BOTH, "name: a", True, True),
        (BOTH, f"if: ${{{{ {MERGED} == true && github.repository == 'acme/a' }}}}", True, False),
        (BOTH, f"if: {MERGED} && (github.event.action == 'closed' || a('(', b))", True, False),
        (BOTH, "if: github.event_name != 'pull_request'", False, True),
        (BOTH, f"if: {MERGED} && github.event.pull_request.base.ref == 'main'", False, False),
        (BOTH, f"if: {MERGED} && !contains(github.event.pull_request.title, 'x')", False, False),
        (BOTH, f"if: ${{{{ !({MERGED}) }}}}", False, False),
        (BOTH, f"if: {MERGED} == false || a == '|| true ||'", False, False),
        (BOTH, "if: github.event.comment.author_association == 'OWNER'", False, False),
        (BOTH, "if: github.repository_owner == 'other'", False, False),
        (BOTH, "needs: allowed", False, False),
        ("{pull_request: {types: [closed], branches: [main]}}", "name: a", False, False),
        ("workflow_dispatch", "name: a", False, False),
    ],
)
def test_a_way_to_ask_is_on_only_if_the_workflow_always_ran(tmp_path, on, guard, labels, comments):
    step = "  steps:\n  - uses: korthout/backport-action@v3\n"
    for job in (f"  {guard}\n{step}", f"{step}    {guard}\n"):
        draft, _ = imported(tmp_path, ".github/workflows/a.yml", f"on: {on}\njobs:\n a:\n{job}")
        rules = draft.config.picks
        assert bool(rules.requested_branches("backport release/1.0")) == labels
        assert rules.slash_commands == comments


async def test_it_says_how_to_turn_on_what_it_left_off(repo, init, tmp_path):
    limited = ACTION.replace("[closed]", "[closed], branches: [main]")
    repo.branch("stable-4.2")
    repo.add_label("backport-4.2")
    repo.commit("main", {".github/workflows/backport.yml": limited}, "Backport")
    said = await init("--app")
    assert "1. Turn on what you want of the settings that are left off." in said
    config = parse_yaml((tmp_path / "clone" / CONFIG).read_bytes(), Config)
    assert config.picks.requested_branches("port:stable-4.2") == []
    (rule,) = re.findall(r"`on.pull_request_target.branches`.* add (.*) to picks.label_br", said)
    config = parse_yaml(f"picks: {{label_branches: {rule}}}".encode(), Config)
    assert config.picks.requested_branches("port:stable-4.2") == ["stable-4.2"]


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
