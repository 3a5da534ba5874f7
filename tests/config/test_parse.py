import re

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
        ("picks:\n  categories: []", "line 2: picks.categories: it cannot be empty"),
        ('releases:\n  tracker_label: ""', "line 2: releases.tracker_label: it cannot be empty"),
        (
            "releases:\n  tracker_label: a, b",
            "line 2: releases.tracker_label: expected a label with no",
        ),
        (f"\ntrunk: {'x' * 201}", "line 2: trunk: it has 201 characters; the most is 200"),
        ("releases:\n  phases: {}", "line 2: releases.phases: it cannot be empty"),
        ("releases:\n  phases:\n    rc 1:", "line 3: releases.phases.rc 1: expected one word"),
        ("labels:\n  policy_url: a.test", "line 2: labels.policy_url: expected an address that"),
        ("labels:\n  grace_seconds: -1", "line 2: labels.grace_seconds: expected a number from 0"),
        ("ci:\n  links:\n    - title: A", "line 3: ci.links[0]: the key url is missing"),
        ("picks:\n  branches: ['a/!(b)']", "line 2: picks.branches: a/!(b) has !(…). To exclude"),
        ("picks:\n  branches: ['@(a|b']", "line 2: picks.branches: @(a|b has a ( without its )"),
        ("picks:\n  branches: ['[[:x:]]']", "line 2: picks.branches: [[:x:]] has an unknown set"),
        (
            f"labels:\n  allow: [{'abcde,' * 1001}]",
            "line 2: labels.allow: these patterns have more",
        ),
        ('trunk: "next\npicks:\n  role: write\n', "line 1: not valid YAML. A quote that opens"),
        ("picks:\n  branches: [a\nlabels: {}\n", "line 2: not valid YAML. A bracket that opens"),
        ("picks:\n    role: write\n  authors: no", "line 3: not valid YAML. Indent this line like"),
        ("picks:\n  role: write\n  authors:no\n", "line 3: not valid YAML. Expected a line of"),
        ('trunk: "a\\d"', "line 1: not valid YAML. Use single quotes"),
        ("picks:\n  categories: docs, critical", "picks.categories: for several values"),
        (
            "picks:\n  request_label: backport",
            "line 2: picks.request_label: expected a label with {branch}",
        ),
        ("picks:\n  branches:\n    - !release/old", "put quotes around a value that starts with !"),
        ("picks:\n  branches:\n    - *-stable", "Put quotes around"),
        ("picks:\n  branches: release/1.0, release/1.1", "write a list"),
        ("labels:\n\tmode: advise", "line 2: not valid YAML. Indent with spaces"),
        ("labels:\n  prefix: release notes: ", "Put quotes around a value that holds a colon"),
        ("labels:\n  prefix: “notes”", "curly quotes"),
        ("labels:\n  grace_seconds: soon", "line 2: labels.grace_seconds: expected a number"),
        (
            "labels:\n  auto:\n    - label: docs",
            "line 3: labels.auto[0]: a rule needs paths or titles",
        ),
        ("labels: {}\n---\npicks: {}", "line 2: not valid YAML"),
        (b"labels: {prefix: caf\xe9}", "line 1: this is not plain text; save the file as UTF-8"),
        ("#" * 70_000, "larger than 64 KB"),
        ("labels: " + "[" * 5000, "nested more than 16 deep"),
        (
            "labels:\n  auto: [&r {label: a, paths: [" + "a," * 500 + "]}" + ",*r" * 500 + "]",
            "more than 20,000 values",
        ),
        ("labels: " + "[" * 17, "nested more than 16 deep"),
        ("```yaml\ntrunk: next\n```", "line 1: not valid YAML. Remove the lines of backticks"),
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
        assert re.fullmatch(r"(?s)line \d+: .*", str(error))  # noqa: PT017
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
