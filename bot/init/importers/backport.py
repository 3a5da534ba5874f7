"""The settings of backport-action, and of the tool that reads `.backportrc.json`."""

import json
import re
from typing import Any

import yaml

from bot.init.draft import Draft
from bot.init.importers.conditions import PULL_EVENTS, limit
from bot.init.importers.handlers import (
    ASKS,
    ASSIGNS,
    HERE,
    NO_CONDITION,
    OWN_COMMITS,
    OWN_REPLY,
    Handler,
    TextLoader,
    apply,
    as_list,
    as_mapping,
    as_names,
    as_text,
    auto_merge,
    cannot,
    copied_labels,
    label_pattern,
    listed,
    switch,
    template,
    token,
    with_defaults,
)

_ACTION = re.compile(r"(?:korthout|zeebe-io)/backport-action@", re.IGNORECASE)
# The Action that runs the tool of `.backportrc.json`.
_RC_ACTION = re.compile(r"(?:sorenlouv|sqren)/backport-github-action@", re.IGNORECASE)
_JSON_EXTRAS = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/|,(?=\s*[]}])', re.DOTALL)

# backport-action

_ACTION_FIELDS = {
    "pull_number": "{number}",
    "pull_title": "{title}",
    "pull_author": "{author}",
    "target_branch": "{branch}",
}


def read_workflow(draft: Draft, text: str) -> None:
    workflow = as_mapping(yaml.load(text, TextLoader))
    on = workflow.get("on")
    events = on if isinstance(on, dict) else dict.fromkeys(as_names(on))
    for job in map(as_mapping, as_mapping(workflow.get("jobs")).values()):
        steps = list(map(as_mapping, as_list(job.get("steps"))))
        own = []
        for step in steps:
            for action, read in ((_ACTION, _action_inputs), (_RC_ACTION, _rc_action_inputs)):
                if action.match(as_text(step.get("uses"))):
                    own.append(step)
                    _triggers(draft, events, [job, step])
                    read(draft, step.get("with"))
        for step in steps if own else ():
            name = as_text(step.get("name") or step.get("uses") or step.get("id") or "run")
            if step not in own and not as_text(step.get("uses")).startswith("actions/checkout@"):
                draft.drop(f"the step {name!r}", "Pickwick runs no steps of yours")


def _action_inputs(draft: Draft, inputs: Any) -> None:
    table: dict[str, Handler] = {
        "label_pattern": label_pattern,
        "pull_title": template("title", _ACTION_FIELDS),
        "pull_description": template("body", _ACTION_FIELDS),
        "branch_name": template("branch_name", _ACTION_FIELDS),
        "add_labels": listed("add_labels"),
        "add_reviewers": listed("reviewers"),
        "add_team_reviewers": listed("reviewers", f"{draft.owner}/{{}}"),
        "copy_labels_pattern": copied_labels,
        "copy_milestone": switch("copy_milestone"),
        "copy_requested_reviewers": switch("copy_reviewers"),
        "copy_all_reviewers": switch("copy_reviewers"),
        **auto_merge(("auto_merge_enabled", "enable_auto_merge"), "auto_merge_method", inputs),
        "conflict_resolution": _conflict_resolution,
        "experimental": _experimental,
        "github_token": token,
        "target_branches": cannot(ASKS),
        **dict.fromkeys(("add_author_as_assignee", "copy_assignees"), cannot(ASSIGNS)),
        **dict.fromkeys(("cherry_picking", "merge_commits"), OWN_COMMITS),
        **dict.fromkeys(("git_committer_name", "git_committer_email"), cannot(OWN_COMMITS)),
        **dict.fromkeys(("github_workspace", "version"), "it is about running that action"),
        "source_pr_number": "Pickwick takes the PR from the request",
        "comment_style": OWN_REPLY,
    }
    with_defaults(
        draft,
        inputs,
        table,
        label_pattern="^backport ([^ ]+)$",
        pull_title="[Backport ${target_branch}] ${pull_title}",
        branch_name="backport-${pull_number}-to-${target_branch}",
    )


def _experimental(draft: Draft, name: str, value: Any) -> None:
    table: dict[str, Handler] = {
        "conflict_resolution": _conflict_resolution,
        "detect_merge_method": OWN_COMMITS,
        **dict.fromkeys(("downstream_repo", "downstream_owner"), cannot(HERE)),
    }
    if not (settings := json.loads(as_text(value) or "{}")):
        draft.note("Not needed", name, "it is empty")
    apply(draft, settings, table, f"{name}.")


def _conflict_resolution(draft: Draft, name: str, value: Any) -> None:
    meanings = {"fail": "stop", "draft_commit_conflicts": "draft"}
    draft.carry(name, "on_conflict", value=meanings.get(as_text(value), value))


def _triggers(draft: Draft, events: dict[str, Any], guarded: list[dict[str, Any]]) -> None:
    """Comments and labels ask for picks only if the workflow took all of them."""
    limits = []
    for event, filters in events.items():
        if event in PULL_EVENTS:
            limits.append(limit(event, filters, guarded, draft.owner))
        elif event != "issue_comment":
            draft.drop(f"on.{event}", ASKS)
        elif found := limit(event, filters, guarded, draft.owner):
            how = "set picks.slash_commands, and check picks.role and picks.authors"
            draft.leave_off("on.issue_comment", NO_CONDITION.format(found), how)
        else:
            draft.carry("on.issue_comment", "slash_commands", value=True)
    if not limits:
        draft.hindrance = "the workflow does not run when a PR is merged"
    else:
        draft.hindrance = NO_CONDITION.format(limits[0]) if all(limits) else ""
    if not draft.hindrance and any(each.get("if") for each in guarded):
        draft.note("Not needed", "if", "it is true for every PR that is merged")


# .backportrc.json

_RC_FIELDS = {
    "targetBranch": "{branch}",
    "commitMessages": "{title}",
    "sourcePullRequest.title": "{title}",
    "sourcePullRequest.number": "{number}",
    "refValues": "pr-{number}",
    "defaultPrDescription": "",
}
_RC_TOOL_KEYS = (
    *("//", "$schema", "backportBinary", "editor", "dir", "maxNumber", "all", "author"),
    *("multipleCommits", "multipleBranches", "prFilter"),
)


def read_backportrc(draft: Draft, text: str) -> None:
    settings = json.loads(_JSON_EXTRAS.sub(lambda found: found[1] or "", text), parse_float=str)
    fields = _RC_FIELDS | {"sourceBranch": draft.trunk}
    table: dict[str, Handler] = {
        **dict.fromkeys(("targetBranchChoices", "branches"), _choices),
        "targetBranches": cannot(ASKS),
        "branchLabelMapping": _label_mapping,
        "prTitle": template("title", fields),
        "prDescription": template("body", fields),
        "backportBranchName": template("branch_name", fields),
        **dict.fromkeys(("targetPRLabels", "labels"), listed("add_labels")),
        "sourcePRLabels": _source_labels,
        "copySourcePRLabels": copied_labels,
        "copySourcePRReviewers": switch("copy_reviewers"),
        "reviewers": listed("reviewers"),
        **auto_merge(("autoMerge",), "autoMergeMethod", settings),
        "commitConflicts": switch("on_conflict", "draft"),
        "autoResolveConflictsWithTheirs": cannot("Pickwick never takes one side of a conflict"),
        "signoff": switch("sign_off"),
        "assignees": cannot(ASSIGNS),
        "autoAssign": ASSIGNS,
        "mainline": OWN_COMMITS,
        **dict.fromkeys(("upstream", "repoOwner", "repoName", "fork"), HERE),
        **{f"publishStatusCommentOn{end}": OWN_REPLY for end in ("Abort", "Success", "Failure")},
        **dict.fromkeys(
            _RC_TOOL_KEYS,
            "it is about running that tool",
        ),
    }
    with_defaults(
        draft, settings, table, backportBranchName="backport/{{targetBranch}}/{{refValues}}"
    )


def _rc_action_inputs(draft: Draft, inputs: Any) -> None:
    draft.tool_hindrance = draft.tool_hindrance and draft.hindrance
    table: dict[str, Handler] = {
        "auto_backport_label_prefix": lambda draft, name, prefix: label_pattern(
            draft, name, prefix and f"^{re.escape(as_text(prefix))}(.+)$"
        ),
        "add_original_reviewers": switch("copy_reviewers"),
        "github_token": token,
    }
    apply(draft, inputs, table)


def _choices(draft: Draft, name: str, value: Any) -> None:
    names = (each.get("name") if isinstance(each, dict) else each for each in as_list(value))
    draft.targets += filter(None, map(as_text, names))
    draft.note("Carried over", name, "picks.branches covers them, except the trunk")


def _label_mapping(draft: Draft, name: str, value: Any) -> None:
    if not value:
        draft.note("Not needed", name, "it is empty")
    draft.hindrance = draft.tool_hindrance
    for pattern, branch in as_mapping(value).items():
        label_pattern(draft, f"{name} {pattern}", pattern, as_text(branch))


def _source_labels(draft: Draft, name: str, value: Any) -> None:
    """That tool adds them with the PR, and leaves them."""
    labels = as_names(value)
    if not labels:
        draft.note("Not needed", name, "it is empty")
    for label in labels:
        for state in ("open", "merged"):
            draft.carry(f"{name} {label}", "status_labels", state, value=label)
