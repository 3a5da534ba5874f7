"""The process's environment, checked once at the start."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar
from urllib.parse import SplitResult, urlsplit

import platformdirs
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

T = TypeVar("T")

PUBLIC_API = "https://api.github.com"


class SettingsError(Exception):
    """The process cannot start. Each line of the message names one variable."""


@dataclass(frozen=True)
class Storage:
    data_dir: Path
    database_url: str = field(repr=False)

    @property
    def on_postgres(self) -> bool:
        return self.database_url.startswith("postgresql")


@dataclass(frozen=True)
class AppCredentials:
    app_id: str
    private_key: RSAPrivateKey = field(repr=False)
    api_url: str


@dataclass(frozen=True)
class Settings(AppCredentials):
    secret: str = field(repr=False)
    host: str
    port: int
    storage: Storage
    mentions: tuple[str, ...]
    writes_per_minute: int
    writes_per_hour: int
    git_cache_bytes: int
    catch_up_seconds: int


class _Reader:
    """Collects every problem, so that one failed start shows them all."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self.environ = environ
        self.problems: list[str] = []

    def text(self, name: str) -> str:
        return self.environ.get(name, "").strip()

    def read(self, name: str, parse: Callable[[str], T], default: str | None = None) -> T | None:
        text = self.text(name) or default
        try:
            if text is None:
                raise ValueError("is not set")
            return parse(text)
        except ValueError as error:
            self.problems.append(f"{name} {error}")
            return None

    def finish(self) -> None:
        if self.problems:
            raise SettingsError("\n".join(self.problems))


def load_storage(environ: Mapping[str, str]) -> Storage:
    reader = _Reader(environ)
    storage = _storage(reader)
    reader.finish()
    return storage


def load_credentials(environ: Mapping[str, str]) -> AppCredentials:
    reader = _Reader(environ)
    values = _credentials(reader)
    reader.finish()
    return AppCredentials(**values)  # type: ignore[arg-type]  # finish() has ruled out None


def load_settings(environ: Mapping[str, str]) -> Settings:
    reader = _Reader(environ)
    values = {
        **_credentials(reader),
        "secret": reader.read("GH_SECRET", str),
        "host": reader.read("HOST", str, "0.0.0.0"),
        "port": reader.read("PORT", _number(0, 65535), "8080"),
        "storage": _storage(reader),
        "mentions": reader.read("BOT_MENTIONS", _mentions, ""),
        # GitHub's secondary limits are 80 and 500; the rest is room for clock skew.
        "writes_per_minute": reader.read("WRITES_PER_MINUTE", _number(10, 10**9), "75"),
        "writes_per_hour": reader.read("WRITES_PER_HOUR", _number(10, 10**9), "480"),
        "git_cache_bytes": reader.read(
            "GIT_CACHE_MB", lambda text: _number(1, 10**9)(text) * 2**20, "2048"
        ),
        "catch_up_seconds": reader.read("CATCH_UP_SECONDS", _number(0, 86400), "60"),
    }
    reader.finish()
    return Settings(**values)  # type: ignore[arg-type]  # finish() has ruled out None


def parse_api_url(text: str) -> str:
    """The REST root, from that or from the address that people see in their browser."""
    url = web_address(text)
    if url is None or url.query:
        raise ValueError(f"must be a URL such as {PUBLIC_API} or https://HOST/api/v3")
    host, path = url.hostname or "", url.path.rstrip("/")
    if host in ("github.com", "www.github.com", "api.github.com"):
        return PUBLIC_API
    if host.endswith(".ghe.com"):
        return f"https://api.{host.removeprefix('api.')}"
    # Plain HTTP is a stand-in or a proxy, which serves the API wherever it is said to.
    is_bare_host = not path and url.scheme == "https" and not host.startswith("api.")
    if is_bare_host or path in ("/api", "/api/graphql"):
        path = "/api/v3"
    return f"{url.scheme}://{url.netloc.lower()}{path}"


def web_root(api_url: str) -> str:
    """Where the pages are of the GitHub that has this API."""
    if api_url.endswith("/api/v3"):
        return api_url.removesuffix("/api/v3")
    return api_url.replace("://api.", "://", 1)


def web_address(text: str) -> SplitResult | None:
    """An HTTP address with no password in it. A dotted host name alone means HTTPS."""
    try:
        url = urlsplit(f"https://{text}" if re.match(r"[\w-]+\.\w", text) else text)
        url.port  # noqa: B018  # reading it checks it
    except ValueError:
        return None
    is_plain = url.hostname and not re.search(r"[\s@]", url.netloc) and " " not in url.path
    return url if url.scheme in ("http", "https") and is_plain else None


def _credentials(reader: _Reader) -> dict[str, object]:
    return {
        "app_id": reader.read("GH_APP_ID", _app_id),
        "private_key": _private_key(reader),
        "api_url": reader.read("GH_API_URL", parse_api_url, PUBLIC_API),
    }


def _storage(reader: _Reader) -> Storage:
    data_dir = Path(reader.text("DATA_DIR") or platformdirs.user_data_dir("pickwick"))
    data_dir = data_dir.expanduser().absolute()
    url = reader.read("DATABASE_URL", _database_url, f"sqlite:///{data_dir / 'pickwick.db'}")
    if url and reader.text("DYNO"):
        if url.startswith("sqlite"):
            reader.problems.append(
                "DATABASE_URL must name PostgreSQL on Heroku, which wipes SQLite's file daily. "
                "Run: heroku addons:create heroku-postgresql:essential-0"
            )
        elif "sslmode=" not in url:
            url += ("&" if "?" in url else "?") + "sslmode=require"
    return Storage(data_dir, url or "")


def _database_url(text: str) -> str:
    scheme, _, rest = text.partition("://")
    if scheme in ("postgres", "postgresql", "postgresql+psycopg"):
        if not _has_clear_password(text):
            raise ValueError("is not a URL; percent-encode its password")
        return f"postgresql+psycopg://{rest}"
    if scheme == "sqlite" and len(rest) > 1 and ":memory:" not in rest:
        return text
    raise ValueError("must be postgres://USER:PASSWORD@HOST/NAME or sqlite:///FILE")


def _has_clear_password(text: str) -> bool:
    """Otherwise part of it is taken for the host or the port, and is quoted in errors."""
    try:
        url = urlsplit(text)
        url.port  # noqa: B018  # reading it checks it
    except ValueError:
        return False
    return "@" not in (url.password or "") + url.path


def _private_key(reader: _Reader) -> RSAPrivateKey | None:
    if not reader.text("GH_PRIVATE_KEY_FILE"):
        if not reader.text("GH_PRIVATE_KEY"):
            reader.problems.append("GH_PRIVATE_KEY (or GH_PRIVATE_KEY_FILE) is not set")
            return None
        return reader.read("GH_PRIVATE_KEY", _pem)
    if reader.text("GH_PRIVATE_KEY"):
        reader.problems.append("GH_PRIVATE_KEY and GH_PRIVATE_KEY_FILE are both set; keep one")
        return None
    return reader.read("GH_PRIVATE_KEY_FILE", _pem_file)


def _pem_file(path: str) -> RSAPrivateKey:
    try:
        return _pem(Path(path).expanduser().read_text("utf-8-sig", errors="replace"))
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from None


def _pem(text: str) -> RSAPrivateKey:
    pem = text.strip("\"'").replace("\\r", "").replace("\\n", "\n")
    try:
        key = load_pem_private_key(pem.encode(), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, RSAPrivateKey):
        raise ValueError("must hold the App's RSA private key, the whole .pem file from GitHub")
    return key


def _app_id(text: str) -> str:
    if not re.fullmatch(r"[0-9]+|Iv[\w.]+", text):
        raise ValueError("must be the App ID (a number) or the client ID (Iv…)")
    return text


def _mentions(text: str) -> tuple[str, ...]:
    names = tuple(name.lstrip("@").removesuffix("[bot]") for name in text.replace(",", " ").split())
    if not all(re.fullmatch(r"\w[\w-]*", name) for name in names):
        raise ValueError("must be GitHub logins separated by commas, such as pytorchbot")
    return names


def _number(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"[0-9]{1,12}", text) or not least <= int(text) <= most:
            raise ValueError(f"must be a whole number from {least} to {most}")
        return int(text)

    return parse
