import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.config.model import Config
from bot.config.parse import ConfigError, parse_yaml

CLEAN = """\
labels:
  mode: "off"
  exempt: ["topic: not user facing"]
  ignore_bots: false
  grace_seconds: 10
picks:
  branches: ["1.10"]
"""


def parse(text):
    return parse_yaml(text if isinstance(text, bytes) else text.encode(), Config)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace(" ", "\u00a0"),
        f"---\n# Ours\n{CLEAN}releases:\n  # nothing yet\n",
        "labels:\n  Mode: OFF\n  exempt:\n    - topic: not user facing\n  ignore-bots: no\n"
        "  grace_seconds: '10'\npicks:\n  branches: 1.10\n",
        CLEAN.replace('"off"', "false"),
    ],
)
def test_as_people_save_it(saved):
    config = parse(saved)
    assert config == parse(CLEAN)
    assert (config.labels.mode, config.picks.branches) == ("off", ("1.10",))


@pytest.mark.parametrize("text", ["", "\n", "# comment\n", "---\n", "labels:\n", "{}"])
def test_an_empty_file_is_the_defaults(text):
    assert parse(text) == Config()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pick: {}", "line 1: pick: unknown key. Did you mean picks?"),
        ("picks:\n  role: admin\n  role: read", "line 3: picks.role: the key is given twice"),
        ("picks:\n  role:", "line 2: picks.role: unknown value"),
        ("picks:\n  authors: maybe", "line 2: picks.authors: expected true or false"),
        ("picks: [role]", "line 1: picks: expected lines of the form key: value"),
        ("picks:\n  categories: []", "picks.categories: Expected `array` of length >= 1"),
        ("picks:\n  categories: docs, critical", "picks.categories: for several values"),
        ("picks:\n  request_label: backport", "picks.request_label"),
        ("picks:\n  branches:\n    - !release/old", "put quotes around a value that starts with !"),
        ("picks:\n  branches:\n    - *-stable", "Put quotes around"),
        ("picks:\n  branches: release/1.0, release/1.1", "write a list"),
        ("labels:\n\tmode: advise", "line 2: not valid YAML"),
        ("labels:\n  prefix: release notes: ", "Put quotes around a value that holds a colon"),
        ("labels:\n  prefix: “notes”", "curly quotes"),
        ("labels:\n  grace_seconds: soon", "labels.grace_seconds: Expected `float`"),
        ("labels:\n  auto:\n    - label: docs", "labels.auto[0]: a rule needs `paths` or `titles`"),
        ("labels: {}\n---\npicks: {}", "line 2: not valid YAML"),
        (b"labels: {prefix: caf\xe9}", "save it as UTF-8"),
        ("#" * 70_000, "larger than 64 KB"),
        ("labels: " + "[" * 5000, "nested more than 16 deep"),
        (
            "labels:\n  auto: [&r {label: a, paths: [" + "a," * 500 + "]}" + ",*r" * 500 + "]",
            "more than 20000 values",
        ),
        ("labels: &a {auto: [*a]}", "unknown key"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_error_names_the_key_and_the_cause(text, message):
    with pytest.raises(ConfigError) as error:
        parse(text)
    assert message in str(error.value)


_PIECES = [
    *("labels:", "picks:", "releases:", "ci:", "auto:", "phases:", "branches:", "mode:", "role:"),
    *(
        "grace_seconds:",
        "prefix:",
        "\n",
        "\n  ",
        "\n    - ",
        " ",
        "nan",
        "1e999",
        "off",
        "?",
        "<<:",
    ),
    *("[", "]", "{", "}", ",", "&a ", "*a", "!!binary ", "!", "|", '"', "\\", "@(", "**", "%TAG"),
]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(_PIECES) | st.text(max_size=2)).map("".join) | st.binary())
def test_any_file_gives_a_usable_config_or_a_message(text):
    try:
        config = parse(text)
    except ConfigError as error:
        assert str(error)  # noqa: PT017
    else:
        assert config.picks.is_release_branch("release/1.0") in (True, False)
        assert 0 <= config.labels.grace_seconds <= 86400


@pytest.mark.parametrize(
    ("branch", "fits"),
    [
        *((name, True) for name in ("release/1.0", "release-1.0", "releases/v2", "stable/zed")),
        *((name, True) for name in ("3.12", "v1.x", "1.2.x", "7-1-stable", "branch-3.5")),
        *((name, False) for name in ("main", "release-notes", "v2-experiment", "fix/release/1.0")),
    ],
)
def test_the_usual_release_branches(branch, fits):
    assert Config().picks.is_release_branch(branch) == fits
