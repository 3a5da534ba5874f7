"""Users, Apps, installations and tokens."""

from dataclasses import dataclass, field
from functools import cache

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

ROLES = ["none", "read", "triage", "write", "maintain", "admin"]
LEVELS = {None: 0, "read": 1, "write": 2, "admin": 3}
DEFAULT_PERMISSIONS = {
    "actions": "read",
    "checks": "write",
    "contents": "write",
    "issues": "write",
    "merge_queues": "read",
    "metadata": "read",
    "pull_requests": "write",
    "statuses": "read",
    "workflows": "write",
}
# The permission that an App needs to receive each event.
EVENT_PERMISSIONS = {
    "check_run": "checks",
    "check_suite": "checks",
    "create": "contents",
    "delete": "contents",
    "issue_comment": "issues",
    "issues": "issues",
    "label": "metadata",
    "merge_group": "merge_queues",
    "pull_request": "pull_requests",
    "pull_request_review": "pull_requests",
    "pull_request_review_comment": "pull_requests",
    "push": "contents",
    "repository": "metadata",
    "status": "statuses",
}


@dataclass(frozen=True)
class User:
    id: int
    login: str
    type: str

    @property
    def email(self) -> str:
        return f"{self.id}+{self.login}@users.noreply.github.com"


@dataclass(frozen=True)
class App:
    id: int
    slug: str

    @property
    def login(self) -> str:
        return f"{self.slug}[bot]"

    @property
    def client_id(self) -> str:
        return f"Iv23li{self.id:014}"


@dataclass
class Installation:
    id: int
    owner: str
    created_at: float
    repo_ids: set[int] = field(default_factory=set)
    suspended_at: float | None = None


@dataclass
class Token:
    """A person's token, or an installation's if `installation` is set."""

    login: str
    installation: Installation | None = None
    permissions: dict[str, str] = field(default_factory=dict)
    repo_ids: set[int] | None = None
    expires_at: float = float("inf")
    made_at: float = 0

    def covers(self, repo_id: int) -> bool:
        if not self.installation or repo_id not in self.installation.repo_ids:
            return False
        return self.repo_ids is None or repo_id in self.repo_ids


def grants(permissions: dict[str, str], name: str, level: str) -> bool:
    return LEVELS[permissions.get(name)] >= LEVELS[level]


@cache
def app_key() -> rsa.RSAPrivateKey:
    """One key per process: making it takes longer than starting a sandbox."""
    return rsa.generate_private_key(65537, 2048)


def app_key_pem() -> str:
    encoding, layout = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
    return app_key().private_bytes(encoding, layout, serialization.NoEncryption()).decode()
