"""Exact cherry-picks and questions of history, without a checkout. See docs/engine.md."""

from bot.git.apply import check_commit
from bot.git.cache import GitCache
from bot.git.commit import Commit, Identity, Span
from bot.git.diffs import patch_ids
from bot.git.errors import (
    AuthFailed,
    GitError,
    NotARepository,
    PushRefused,
    ShallowHistory,
    TooLarge,
    UnknownObject,
)
from bot.git.fidelity import check_fidelity
from bot.git.landing import find_landing
from bot.git.local import LocalRepo, open_local
from bot.git.pick import plan_pick
from bot.git.remote import Remote, RemoteRepo
from bot.git.repo import Divergence, Repo
from bot.git.results import (
    Ambiguous,
    BadCommit,
    Chain,
    Clean,
    Collision,
    Conflict,
    ConflictPath,
    Differs,
    Fidelity,
    Landing,
    NoChain,
    NoSuchBranch,
    NotLanded,
    NotOnTrunk,
    PickRequest,
    Plan,
    Prerequisite,
    Present,
    Proposal,
    Remedy,
    Reverted,
    Same,
    Source,
    Step,
    Unresolved,
)
from bot.git.reverts import Fate, fate

__all__ = [
    "Ambiguous",
    "AuthFailed",
    "BadCommit",
    "Chain",
    "Clean",
    "Collision",
    "Commit",
    "Conflict",
    "ConflictPath",
    "Differs",
    "Divergence",
    "Fate",
    "Fidelity",
    "GitCache",
    "GitError",
    "Identity",
    "Landing",
    "LocalRepo",
    "NoChain",
    "NoSuchBranch",
    "NotARepository",
    "NotLanded",
    "NotOnTrunk",
    "PickRequest",
    "Plan",
    "Prerequisite",
    "Present",
    "Proposal",
    "PushRefused",
    "Remedy",
    "Remote",
    "RemoteRepo",
    "Repo",
    "Reverted",
    "Same",
    "ShallowHistory",
    "Source",
    "Span",
    "Step",
    "TooLarge",
    "UnknownObject",
    "Unresolved",
    "check_commit",
    "check_fidelity",
    "fate",
    "find_landing",
    "open_local",
    "patch_ids",
    "plan_pick",
]
