"""The deployment files agree with each other, with the code and with the manual."""

import json
import re
from collections import UserDict
from typing import Annotated, Literal

import msgspec
import pytest
import yaml
from msgspec import Meta, Struct

from bot.server.app import JOB_DRAIN_SECONDS, REQUEST_DRAIN_SECONDS
from bot.settings import SettingsError, load_settings
from tests.deploy.dockerfile import ROOT, instructions, options_and_rest


class Strict(Struct, forbid_unknown_fields=True):
    pass


class Variable(Strict):
    description: str
    required: bool = True


class Dynos(Strict):
    quantity: Annotated[int, Meta(ge=1)]
    # An Eco dyno sleeps, and may wake too late for a webhook.
    size: Literal["basic", "standard-1x", "standard-2x"]


class AppJson(Strict):
    """The keys that we use of https://devcenter.heroku.com/articles/app-json-schema"""

    name: Annotated[str, Meta(max_length=30)]
    description: str
    keywords: list[str]
    stack: Annotated[str, Meta(pattern=r"^heroku-\d\d$")]
    buildpacks: list[dict[Literal["url"], str]]
    addons: list[dict[Literal["plan"], str]]
    formation: dict[Literal["web"], Dynos]
    success_url: str
    env: dict[str, Variable]


def read(name):
    return (ROOT / name).read_text()


@pytest.fixture
def variables():
    """Every name that the settings look up."""
    asked = set()

    class Empty(UserDict):
        def get(self, name, default):
            asked.add(name)
            return default

    with pytest.raises(SettingsError):
        load_settings(Empty())
    return asked


def test_the_manual_lists_every_variable(variables):
    assert set(re.findall(r"(?m)^\| `([A-Z_]+)` \|", read("docs/operators/deploy.md"))) == variables


def test_app_json_gives_git_and_postgres_as_the_manual_does(variables):
    app = msgspec.convert(json.loads(read("app.json")), AppJson)
    buildpacks, (addon,) = [each["url"] for each in app.buildpacks], app.addons
    assert buildpacks == ["heroku-community/apt", "heroku/python"]
    assert read("Aptfile").split() == ["git"]
    assert addon["plan"].startswith("heroku-postgresql:")
    assert app.env.keys() <= variables
    # The App cannot be registered before the server has a URL.
    assert not any(variable.required for variable in app.env.values())
    assert all(
        word in read("docs/operators/deploy.md") for word in [app.stack, addon["plan"], *buildpacks]
    )


def test_herokus_buildpack_finds_one_list_of_exact_pins():
    assert not any((ROOT / name).exists() for name in ("uv.lock", "poetry.lock", "Pipfile.lock"))
    for line in read("requirements.txt").splitlines():
        assert re.fullmatch(r"[\w.-]+==[\w.]+( ; [^:/]+)?", line)


def test_the_image_has_herokus_python_and_is_sent_only_what_it_copies():
    assert dict(instructions())["FROM"].startswith(f"python:{read('.python-version').strip()}-")
    copies = [options_and_rest(argument)[1] for name, argument in instructions() if name == "COPY"]
    rules = read(".dockerignore").splitlines()
    assert "*" in rules
    sent = {rule[1:] for rule in rules if rule.startswith("!")}
    assert sent == {source for copy in copies for source in copy.split()[:-1]}


def test_compose_keeps_the_data_and_lets_the_server_drain():
    service = yaml.safe_load(read("compose.yaml"))["services"]["pickwick"]
    image = dict(instructions())
    assert service["volumes"] == [f"data:{image['VOLUME']}"]
    assert {f"DATA_DIR={image['VOLUME']}", f"PORT={image['EXPOSE']}"} <= set(image["ENV"].split())
    assert service["ports"][0].endswith(f":{image['EXPOSE']}")
    assert int(service["stop_grace_period"][:-1]) > JOB_DRAIN_SECONDS + REQUEST_DRAIN_SECONDS
