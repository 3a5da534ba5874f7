"""Who is calling, and what they may do."""

import jwt

from bot.sandbox.errors import ApiError, not_found
from bot.sandbox.model.accounts import Token, app_key, grants
from bot.sandbox.model.git_repo import GitRepo
from bot.sandbox.model.site import Site

JWT_LIFETIME = 600


def check_jwt(gh: Site, credential: str) -> None:
    try:
        signer = jwt.PyJWS()
        signer.decode(credential, app_key().public_key(), ["RS256"])
        claims = jwt.decode(credential, options={"verify_signature": False})
    except jwt.InvalidTokenError:
        raise ApiError(401, "A JSON web token could not be decoded") from None
    issued, expires, now = claims.get("iat"), claims.get("exp"), gh.now()
    if str(claims.get("iss")) not in (str(gh.app.id), gh.app.client_id):
        raise ApiError(401, "Integration must generate a public key")
    if not isinstance(issued, int) or issued > now:
        cause = "must be an Integer representing the time that the assertion was issued"
        raise ApiError(401, f"'Issued at' claim ('iat') {cause}")
    if not isinstance(expires, int) or expires <= now:
        cause = (
            "must be a numeric value representing the future time at which the assertion expires"
        )
        raise ApiError(401, f"'Expiration time' claim ('exp') {cause}")
    if expires > now + JWT_LIFETIME:
        raise ApiError(401, "'Expiration time' claim ('exp') is too far in the future")


def find_token(gh: Site, credential: str) -> Token:
    token = gh.tokens.get(credential)
    if not token or token.expires_at <= gh.now():
        raise ApiError(401, "Bad credentials")
    if token.installation and token.installation.suspended_at:
        raise ApiError(403, "This installation has been suspended")
    return token


def can_see(token: Token | None, repo: GitRepo) -> bool:
    if not token or not repo.private:
        return not repo.private
    return token.covers(repo.id) if token.installation else repo.allows(token.login, "read")


def authorize(token: Token | None, repo: GitRepo, needs: str, role: str = "write") -> None:
    """`needs` is like `issues|pull_requests=write`; `role` is what a person needs to write."""
    names, _, level = needs.partition("=")
    if not can_see(token, repo):
        raise not_found()
    if level == "read" and not (token and token.covers(repo.id)):
        return
    if not token:
        raise ApiError(401, "Requires authentication")
    if not token.installation:
        if not repo.allows(token.login, role):
            raise ApiError(403, "Resource not accessible by personal access token")
    elif not token.covers(repo.id) or not any(
        grants(token.permissions, name, level) for name in names.split("|")
    ):
        raise ApiError(403, "Resource not accessible by integration", headers=accepted(needs))
    if level == "write" and repo.archived:
        raise ApiError(403, "Repository was archived so is read-only.")


def accepted(needs: str) -> dict[str, str]:
    names, _, level = needs.partition("=")
    choices = "; ".join(f"{name}={level}" for name in names.split("|"))
    return {"X-Accepted-GitHub-Permissions": choices}
