"""The process's environment, checked once at the start."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast
from urllib.parse import SplitResult, unquote, urlsplit

import platformdirs

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey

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
        return self.sqlite_file is None

    @property
    def sqlite_file(self) -> Path | None:
        scheme, _, rest = self.database_url.partition(":///")
        return Path(unquote(rest.partition("?")[0])) if scheme == "sqlite" else None


@dataclass(frozen=True)
class AppKey:
    app_id: str
    private_key: "RSAPrivateKey"


@dataclass(frozen=True)
class Access:
    """Where GitHub is, and an App's key or a token for it."""

    credentials: AppKey | str = field(repr=False)
    api_url: str


@dataclass(frozen=True)
class RuntimeSettings(Access):
    storage: Storage
    mentions: tuple[str, ...]
    writes_per_minute: int
    writes_per_hour: int
    git_cache_bytes: int
    # For a workflow's run: the database lasts for one event, and the token may be this App's.
    is_temporary: bool = field(default=False, kw_only=True)
    app_slug: str = field(default="", kw_only=True)


@dataclass(frozen=True)
class Settings(RuntimeSettings):
    secret: str = field(repr=False)
    host: str
    port: int
    catch_up_seconds: int
    sweep_seconds: int


class _Reader:
    """Collects every problem, so that one failed start shows them all."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self.environ = environ
        self.problems: list[str] = []

    def text(self, name: str) -> str:
        return self.environ.get(name, "").strip()

    def read(self, name: str, parse: Callable[[str], T], default: str | None = None) -> T:
        text = self.text(name) or default
        try:
            if text is None:
                raise ValueError("is not set")
            return parse(text)
        except ValueError as error:
            return cast(T, self.refuse(f"{name} {error}"))

    def refuse(self, problem: str) -> Any:
        """Stands in for the value, which `checked` then never gives out."""
        self.problems.append(problem)

    def checked(self, settings: T) -> T:
        if self.problems:
            raise SettingsError("\n".join(self.problems))
        return settings


def load_storage(environ: Mapping[str, str]) -> Storage:
    reader = _Reader(environ)
    return reader.checked(_storage(reader))


def load_access(environ: Mapping[str, str], *, as_app: bool) -> Access:
    reader = _Reader(environ)
    return reader.checked(_access(reader, as_app))


def load_runtime_settings(environ: Mapping[str, str]) -> RuntimeSettings:
    """For an App if GH_APP_ID is set, and else for a token."""
    reader = _Reader(environ)
    return reader.checked(_runtime(reader, as_app=bool(reader.text("GH_APP_ID"))))


def load_settings(environ: Mapping[str, str]) -> Settings:
    reader = _Reader(environ)
    settings = Settings(
        **vars(_runtime(reader, as_app=True)),
        secret=reader.read("GH_SECRET", str),
        host=reader.read("HOST", str, "0.0.0.0"),
        port=reader.read("PORT", _number(0, 65535), "8080"),
        catch_up_seconds=reader.read("CATCH_UP_SECONDS", _number(0, 86400), "60"),
        sweep_seconds=reader.read("SWEEP_SECONDS", _number(0, 86400), "900"),
    )
    return reader.checked(settings)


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


def _runtime(reader: _Reader, as_app: bool) -> RuntimeSettings:
    return RuntimeSettings(
        **vars(_access(reader, as_app)),
        storage=_storage(reader),
        mentions=reader.read("BOT_MENTIONS", _mentions, ""),
        # GitHub's secondary limits are 80 and 500; the rest is room for clock skew.
        writes_per_minute=reader.read("WRITES_PER_MINUTE", _number(10, 10**9), "75"),
        writes_per_hour=reader.read("WRITES_PER_HOUR", _number(10, 10**9), "480"),
        git_cache_bytes=reader.read("GIT_CACHE_MB", _number(1, 10**9, unit=2**20), "2048"),
    )


def _access(reader: _Reader, as_app: bool) -> Access:
    credentials: AppKey | str
    if as_app:
        credentials = AppKey(reader.read("GH_APP_ID", _app_id), _private_key(reader))
    else:
        credentials = reader.text("GH_TOKEN") or reader.text("GITHUB_TOKEN")
        if not re.fullmatch(r"[!-~]+", credentials):
            reader.refuse("set GH_TOKEN or GITHUB_TOKEN to a token, such as `gh auth token` prints")
    return Access(credentials, reader.read("GH_API_URL", parse_api_url, PUBLIC_API))


def _storage(reader: _Reader) -> Storage:
    data_dir = Path(reader.text("DATA_DIR") or platformdirs.user_data_dir("pickwick"))
    data_dir = data_dir.expanduser().absolute()
    url = reader.read("DATABASE_URL", _database_url, f"sqlite:///{data_dir / 'pickwick.db'}")
    if url and reader.text("DYNO"):
        if url.startswith("sqlite"):
            reader.refuse(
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
    if scheme == "sqlite" and re.match("/.", rest) and ":memory:" not in rest:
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


def _private_key(reader: _Reader) -> Any:
    key, file = reader.text("GH_PRIVATE_KEY"), reader.text("GH_PRIVATE_KEY_FILE")
    if key and file:
        return reader.refuse("GH_PRIVATE_KEY and GH_PRIVATE_KEY_FILE are both set; keep one")
    if file:
        return reader.read("GH_PRIVATE_KEY_FILE", _pem_file)
    if key:
        return reader.read("GH_PRIVATE_KEY", _pem)
    return reader.refuse("GH_PRIVATE_KEY (or GH_PRIVATE_KEY_FILE) is not set")


def _pem_file(path: str) -> "RSAPrivateKey":
    try:
        return _pem(Path(path).expanduser().read_text("utf-8-sig", errors="replace"))
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from None


def _pem(text: str) -> "RSAPrivateKey":
    # Only an App has a key, and the Action does not install this.
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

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


def _number(least: int, most: int, unit: int = 1) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"[0-9]{1,12}", text) or not least <= int(text) <= most:
            raise ValueError(f"must be a whole number from {least} to {most}")
        return int(text) * unit

    return parse
