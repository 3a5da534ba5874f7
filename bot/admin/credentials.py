"""Trade GitHub's one-time code for the new App's credentials, and save them."""

import os
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import aiohttp
import msgspec

from bot.admin.manifest import SetupError
from bot.github.client import API_VERSION, TIMEOUT
from bot.github.errors import error_for


class _Conversion(msgspec.Struct):
    id: int
    slug: str
    html_url: str
    pem: str
    webhook_secret: str | None = None


@dataclass(frozen=True)
class Registered:
    slug: str
    install_url: str
    github_has_secret: bool


def check_creatable(path: Path) -> None:
    _create(path).close()
    path.unlink()


async def redeem(api_url: str, code: str, path: Path) -> Registered:
    # GitHub gives the key once, so the file is made before the code is spent.
    with _create(path) as file:
        try:
            app = await _convert(api_url, code)
        except BaseException:
            path.unlink()
            raise
        variables = {
            "GH_APP_ID": app.id,
            "GH_PRIVATE_KEY": r"\n".join(app.pem.strip().splitlines()),
            "GH_SECRET": app.webhook_secret or secrets.token_hex(20),
            "GH_API_URL": api_url,
        }
        # One line each, with no quotes and no comments: dotenv, Compose, `docker --env-file` and
        # `xargs heroku config:set` agree on nothing more.
        file.writelines(f"{name}={value}\n" for name, value in variables.items())
    return Registered(app.slug, f"{app.html_url}/installations/new", bool(app.webhook_secret))


def _create(path: Path) -> TextIO:
    try:
        return os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w")
    except FileExistsError:
        raise SetupError(
            f"{path} exists, and may hold an App's only key. Move it, or give another --env-file"
        ) from None
    except OSError as error:
        raise SetupError(f"{path} cannot be written: {error.strerror}") from None


async def _convert(api_url: str, code: str) -> _Conversion:
    url = f"{api_url}/app-manifests/{code}/conversions"
    headers = {"accept": "application/vnd.github+json", "x-github-api-version": API_VERSION}
    try:
        async with aiohttp.request(
            "POST", url, headers=headers, timeout=TIMEOUT, allow_redirects=False
        ) as response:
            body = await response.read()
        if response.status != 201:
            raise SetupError(str(error_for(response.status, response.headers, body)))
        return msgspec.json.decode(body, type=_Conversion)
    except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
        raise SetupError(f"{api_url} gave no usable answer ({type(error).__name__})") from None
