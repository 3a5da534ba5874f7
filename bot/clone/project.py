"""What the engine must be told about a project, from its clone, and from GitHub with a token."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from bot.clone.checkout import Checkout, Stop
from bot.clone.remotes import Api, Remote
from bot.config.model import CONFIG_PATH, Config, no_such_trunk
from bot.domain.clones import USUAL_TRUNKS
from bot.git.commit import by_id, first_parents
from bot.git.local import LocalRepo
from bot.git.repo import HEADS
from bot.github.models import Pull
from bot.github.pulls import PullLookup
from bot.history.landing import PullRequestInfo, claims_in_clone, last_copy
from bot.history.sources import Project
from bot.picks.options import commit_typed, prerequisite_typed
from bot.picks.planning import info_of
from bot.runtime.configs import ConfigFile, fetch_config
from bot.store.refs import RepoRef


@dataclass
class Upstream:
    checkout: Checkout
    remote: Remote | None
    api: Api | None
    may_fetch: bool
    config: Config = field(default_factory=Config)
    # Every branch that it has, and those of them that were fetched for this pick.
    listed: dict[str, str] = field(default_factory=dict)
    tips: dict[str, str] = field(default_factory=dict)
    # The person has named them, so they count as release branches.
    named: Sequence[str] = ()

    @property
    def repository(self) -> str:
        if self.api:
            return self.api.ref.full_name
        return self.remote.repository() if self.remote else ""

    @property
    def project(self) -> Project:
        async def was_merged(commit: str, branch: str) -> bool:
            """Only GitHub can tell. Without a token, that a branch has it is trusted."""
            if self.api is None:
                return True
            lookup = PullLookup(self.api.github, self.repository)
            return bool(await lookup.by_commit([commit], base=branch))

        return Project(self.repository, self.config.trunk, self.is_release_branch, was_merged)

    def is_release_branch(self, name: str) -> bool:
        is_release = name in self.named or self.config.picks.is_release_branch(name)
        return is_release and name != self.config.trunk

    def list_branches(self) -> str:
        """Gives the default one. A person's own may be old, so only the remote's count."""
        remote = self.remote
        if remote and self.may_fetch:
            try:
                self.listed = remote.branches()
            except Stop as error:
                raise Stop(f"{error}\nTo use what this clone has, add --no-fetch") from None
        else:
            self.listed = self.checkout.refs(remote.namespace if remote else HEADS)
        return self._default_branch()

    async def read(self, trunk: str) -> None:
        default = self.list_branches() or trunk
        if self.api:
            file = await fetch_config(self.api.account, self.api.ref, self.api.github)
        elif tip := self._fetch([default]).get(default):
            content = self.checkout.attempt("cat-file", "blob", f"{tip}:{CONFIG_PATH}").output
            file = ConfigFile(default, content)
        else:
            raise Stop("cannot tell which branch is the trunk: name it with --trunk")
        self.config = file.parse(RepoRef(0, default_branch=default))
        if trunk:
            self.config = replace(self.config, trunk=trunk)
        if self.config.trunk not in self.listed:
            cause = f"{CONFIG_PATH}: {no_such_trunk(self.config.trunk)}"
            raise Stop(f"there is no branch {trunk}" if trunk else cause)
        self.tips = self._fetch([self.config.trunk, *filter(self.is_release_branch, self.listed)])

    def _fetch(self, names: Sequence[str]) -> dict[str, str]:
        if self.remote and self.may_fetch:
            return self.remote.fetch(self.listed, names)
        return {name: self.listed[name] for name in names if name in self.listed}

    def _default_branch(self) -> str:
        if self.api:
            return self.api.ref.default_branch
        names = list(USUAL_TRUNKS)
        if remote := self.remote:
            head = self.checkout.ask("symbolic-ref", "-q", f"{remote.namespace}HEAD")
            head = head.removeprefix(remote.namespace)
            if head not in self.listed and self.may_fetch:
                head = remote.default_branch()
            names.insert(0, head)
        return next((name for name in names if name in self.listed), "")

    async def source(self, repo: LocalRepo, typed: str, commit: str = "") -> PullRequestInfo | str:
        """A PR by its number or address, or else a commit by any name that git knows."""
        text = typed.strip()
        name = prerequisite_typed(text, self.repository) or ""
        if name.startswith("#"):
            return await self._pull(repo, int(name[1:]), commit)
        if text in self.tips:
            return self.tips[text]
        if sha := self.checkout.id(commit_typed(text) or text):
            return sha
        raise Stop(
            f"{typed!r} is not a PR of this project, and does not name one commit in this clone"
        )

    async def _pull(self, repo: LocalRepo, number: int, commit: str) -> PullRequestInfo | str:
        """`commit` is what the person says that it landed as."""
        head = self.remote.fetch_pull(number) if self.remote and self.may_fetch else ""
        if self.api:
            github = self.api.github
            if (pull := await github.find("pulls/{n}", Pull, n=number)) is None:
                raise Stop(f"{self.repository} has no PR #{number}.{self.fork_hint}")
            if pull.is_open and not commit:
                raise Stop(f"#{number} is still open. Pick it once it has landed")
            head = self.checkout.id(pull.head.sha)
            if head:
                return await info_of(
                    github, self.repository, await self.api.account.identity(), pull
                )
        branch, claims = await claims_in_clone(repo, self.tips, number, self.repository)
        if head and head not in claims:
            return await self._from_head(repo, number, head, branch or self.config.trunk, claims)
        if commit:
            return commit_typed(commit) or commit
        if len(claims) == 1:
            return claims[0]
        if claims:
            ids = ", ".join(sha[:12] for sha in claims)
            raise Stop(
                f"several commits say that they landed as #{number}. Name one of them: {ids}"
            )
        raise Stop(
            f"no commit says that it landed as #{number}. Name the commit, or set GH_TOKEN"
            f" so that GitHub can be asked.{self.fork_hint}"
        )

    async def _from_head(
        self, repo: LocalRepo, number: int, head: str, branch: str, claims: Sequence[str]
    ) -> PullRequestInfo:
        """What GitHub would say of a PR, as far as git shows it. The engine checks the content."""
        tip = self.tips[branch]
        line = first_parents(by_id(await repo.commits([tip], [head])), tip)
        merge = next((each for each in line if each.parents[1:] == (head,)), None)
        own = await repo.commits([head], [merge.parents[0] if merge else tip])
        last = merge.id if merge else None
        if not merge and claims and branch != self.config.trunk:
            last = claims[-1]
        elif not merge and not claims:
            copy = last_copy(line, own)
            last = copy.id if copy else None
        return PullRequestInfo(
            number=number,
            repository=self.repository,
            title="",
            head=head,
            base_branch=branch,
            base_sha=await repo.fork_point(own) or head,
            commit_count=len(own),
            merge_commit=last,
        )

    @property
    def fork_hint(self) -> str:
        if not self.remote or self.remote.name != "origin":
            return ""
        return "\nIf origin is your fork, add the project: git remote add upstream URL"
