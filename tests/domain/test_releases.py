import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

from bot.domain.releases import (
    branch_guess,
    branch_product,
    branch_series,
    branch_stem,
    branches_making,
    may_name_a_product,
    neighbours,
    newest_first,
    newest_lines,
    next_release,
    title_version,
)
from bot.domain.tags import is_same_release, new_tag, release_tags, tag_version, unread_tags


@pytest.mark.parametrize(
    ("branch", "product", "series"),
    [
        ("release/2.0-rc1", "", (2, 0)),
        ("release/2.0-hotfix-1", "", (2, 0)),
        ("release/2.0-2", "", (2, 0)),
        ("release/v2.1-py3", "", (2, 1)),
        ("release/py3-2.1", "py3", (2, 1)),
        ("release/s3-v2", "s3", (2,)),
        ("releases/2.1/main", "", (2, 1)),
        ("REL_16_STABLE", "", (16,)),
        ("stable3.1", "", (3, 1)),
        ("release-branch.go1.21", "go", (1, 21)),
        ("Web_UI/release/2.3", "web-ui", (2, 3)),
        ("release/2027-01-15", "", (2027, 1, 15)),
        ("release/next", "", ()),
        # A pattern that backtracks would never finish this ordinary name.
        ("123-improve-the-documentation-for-installing-on-windows-and-elsewhere/2", "", (123,)),
    ],
)
def test_a_branchs_version_is_told_from_its_other_numbers(branch, product, series):
    assert (branch_product(branch), branch_series(branch)) == (product, series)


@pytest.mark.parametrize(
    "title",
    [
        "[v1.0.0] Release Tracker",
        "[v.1.0.0] Release Tracker",
        "[v1.0.1] Release Schedule and Tracker",
        "[v1.0] Release Tracker",
        "Release tracker for 1.0.2",
        "2027 plan: V1.0 tracker",
        "[Widgets v1.0.0] Release Tracker",
    ],
)
@pytest.mark.parametrize(
    "branch", ["release/1.0", "release/1.0.x", "release-1.0", "1-0-stable", "release/widgets-1.0"]
)
def test_titles_match_their_branches(title, branch):
    names = [branch, "release/1.1", "main"]
    assert branches_making(title_version(title), names, title) == [branch]


def test_versions_are_compared_as_numbers():
    version = title_version("[v1.10.0] Release Tracker")
    assert branches_making(version, ["release/1.1", "release/11.0"]) == []
    assert title_version("Release Tracker 2027") is None


def test_the_likeliest_branch_comes_first():
    names = ["release/1", "release/1.0-test", "release/1.0"]
    assert branches_making(Version("1.0.0"), names) == names[::-1]


@pytest.mark.parametrize(
    ("title", "opened_for", "products"),
    [
        ("cli@2.3.0", "", ["cli"]),
        ("[v2.3.0] CLI tools", "", ["cli-tools"]),
        ("CLI and agent 2.3", "", ["cli", "agent"]),
        ("[v2.3.0] Release Tracker", "", ["cli", "agent", "cli-tools"]),
        ("[v2.3.0] Release Tracker", "release/agent/2.3", ["agent"]),
        ("[v2.3.0] Release Tracker", "release/deleted/2.3", []),
        ("[v2.3.0] web", "", []),
    ],
)
def test_a_title_is_for_the_products_that_it_names(title, opened_for, products):
    names = [f"release/{name}" for name in ("cli/2.3", "cli-tools/2.3", "agent/2.3", "web/2.2")]
    found = branches_making(title_version(title), names, title, opened_for)
    assert list(map(branch_product, found)) == products


def test_the_usual_titles_name_no_product():
    assert not may_name_a_product("[v.1.0.1] Release Schedule and Tracker")
    assert may_name_a_product("[v1.0.1] CLI Release Tracker")


@pytest.mark.parametrize(
    ("branch", "older", "newer", "strangers"),
    [
        (
            "release/1.1.x",
            "release/1.0 release-0.9",
            "release/v1.10 release/1.x release/2",
            "release/1.2-test orig/release/1.0 release/cli/1.2 release/next 0.60 main",
        ),
        ("3.13", "3.12 3.9", "3.14 4.x", "1234 3.15/qcom 50fe3b3c7f patchback/3.14/pr-1"),
        ("7-1-stable", "6-1-stable", "8-0-stable", "7-2-wip"),
        ("release/cli/2.3", "release/cli-2.2", "", "release/agent/2.4 release/2.4"),
        ("main", "", "", "release/1.0 main2"),
    ],
)
def test_neighbours(branch, older, newer, strangers):
    names = sorted(f"{branch} {older} {newer} {strangers}".split())
    assert neighbours(branch, names) == (older.split(), newer.split())


def test_each_product_has_its_own_newest_lines():
    names = ["main", "release/cli/1.0", "release/cli/1.1", "release/1.9", "release/2.0-test"]
    assert newest_lines([*names, "release/2.0"], 1) == ["release/2.0", "release/cli/1.1", "main"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("1.0", "release/1.0"),
        ("v1.0.2", "release/1.0"),
        ("relase/1.O", "release/1.0"),
        ("CLI/1.0", "release/cli/1.0"),
        ("cli", "release/cli/1.1"),
        ("nonsense", "release/2.0"),
    ],
)
def test_the_branch_that_was_meant(typed, meant):
    names = ["1.0-test", "1.0", "2.0", "2.0-test", "cli/1.0", "cli/1.1"]
    assert branch_guess(typed, [f"release/{name}" for name in names]) == meant


@pytest.mark.parametrize(
    ("branch", "finals", "others", "following"),
    [
        ("5.2.x", "v5.2.0.RELEASE", "v5.2.1.M1 v5.2.1.RC2 v5.2.1.BUILD-SNAPSHOT", "v5.2.1.RELEASE"),
        ("4.1", "netty-4.1.99.Final", "netty-4.1.100.CR1", "netty-4.1.100.Final"),
        ("3.2", "3.2.0.GA", "3.2.1.Beta1 3.2.1-M1", "3.2.1.GA"),
        ("rel_2_0", "rel_1_4_54 rel_2_0_3", "rel_2_0_4b1", "rel_2_0_4"),
        ("REL_16_STABLE", "REL9_6_24 REL_16_1", "REL_16_RC1 REL_17_BETA1", "REL_16_2"),
        ("REL_17_STABLE", "REL_16_1", "REL_17_BETA1", "REL_17_0"),
        ("release/8.4", "curl-8_4_0", "curl-8_4_1-rc1 nightly", "curl-8_4_1"),
        ("release-branch.go1.21", "go1.20 go1.21.0", "go1.22rc1 release.r60", "go1.21.1"),
        ("release/17.x", "llvmorg-17.0.6", "llvmorg-18-init llvmorg-17.0.7-rc1", "llvmorg-17.0.7"),
        ("ruby_3_2", "v3_2_1", "v3_2_2_preview1", "v3_2_2"),
        ("release/1.1", "v1.0.0 v1.10.0", "v1.1.0-rc1-test ciflow/trunk/1574", "v1.1.0"),
        ("release/1.1", "v1.1", "stable-2023-08-01 docs@1.1.1", "v1.1.1"),
        ("release/1.1", "1.1.9 release-1.1.10", "", "release-1.1.11"),
        ("release/1.0", "v1.0.0", "v1", "v1.0.1"),
        ("release/1.0", "v1.0.0+build.5 v1.0.0.SP1", "", "v1.0.1"),
        ("release/2.x", "", "", "v2.0.0"),
        ("release/widgets-1.0", "v1.0.0", "", "v1.0.1"),
        ("release/cli/2.3", "@acme/cli@2.3.0", "@acme/agent@2.3.4 v2.3.5", "@acme/cli@2.3.1"),
        ("release/agent/2.3", "", "cli/v2.3.0", "agent/v2.3.0"),
    ],
)
def test_tags_as_projects_spell_them(branch, finals, others, following):
    tags = f"{finals} {others}".split()
    releases = release_tags(branch, tags)
    assert [releases[version] for version in sorted(releases)] == finals.split()
    assert new_tag(branch, next_release(branch_series(branch), releases), tags) == following


def test_spellings_of_one_release():
    spellings = ["v1.2.0", "V1.2", "v.1.2.0", "rel/1.2.0", "releases/v1.2.0", "1.2.0.Final"]
    assert all(is_same_release("1.2.0", tag) for tag in spellings)
    assert not any(is_same_release("1.2.0", tag) for tag in ("cli@1.2.0", "1.2.0rc1", "1.2.0-odd"))
    assert [tag_version(name) for name in ("9" * 5000, "1a2b3c4", "main")] == [None] * 3


@pytest.mark.parametrize(
    ("branch", "tags", "unread"),
    [
        (
            "release/1.1",
            "v0.9.0-odd v1.0.0 v1.0.1-odd v1.1.0-odd v1.2.0-odd",
            "v1.1.0-odd v1.0.1-odd",
        ),
        ("release/1.1", "v1.0.0 widgets-1.1.0 docs-1.0.5 widgets-1.1.1rc1", "widgets-1.1.0"),
        ("release/1.1", "curl-1_0_0 tiny-curl-0_9_0", "curl-1_0_0 tiny-curl-0_9_0"),
        ("release/agent/1.1", "cli@1.1.0 cli@1.1.0-odd agent@1.1.0-odd", "agent@1.1.0-odd"),
        ("release/1.1", "v1.0.0 cli@1.1.0 v1.1.0-rc1-test stable-2023-08-01 nightly", ""),
    ],
)
def test_tags_that_may_be_releases_are_reported(branch, tags, unread):
    found = unread_tags(branch, Version("1.1.0"), tags.split(), [branch, "release/cli/1.1"])
    assert list(found) == unread.split()


numbers = st.integers(0, 120)
versions = st.tuples(numbers, numbers, numbers)
PRODUCTS = ["cli", "cli-tools", "agent", "s3fs"]
BRANCH_FORMS = ["release/{}", "release-v{}", "{}-stable", "orig/release/{}", "release/{}-test"]
BRANCH_FORMS += [f"release/{product}/{{}}" for product in PRODUCTS]


def spell(version, separator="."):
    return separator.join(map(str, version))


@given(
    st.dictionaries(st.sampled_from(PRODUCTS), st.sets(versions, min_size=1), min_size=1),
    st.sampled_from(["{}@", "{}/v", "{}-", "@acme/{}@", "release/{}-v"]),
    st.sampled_from("._"),
    st.sampled_from(["", ".RELEASE", ".Final", "-GA"]),
    st.sampled_from(["rc1", "-rc.2", ".CR1", "-M3", "_BETA1", ".dev0", "-SNAPSHOT", "a1"]),
    versions,
)
def test_tags_are_read_as_they_were_written(history, head, separator, final, early, coming):
    def tag(product, version, tail):
        return head.format(product) + spell(version, separator) + tail

    tags = [tag(product, each, final) for product, done in history.items() for each in done]
    tags += [tag(product, coming, early) for product in history]
    branches = {product: f"release/{product}/{spell(coming[:2])}" for product in history}
    for product, branch in branches.items():
        expected = {Version(spell(each)): tag(product, each, final) for each in history[product]}
        assert release_tags(branch, tags) == expected
        version = next_release(coming[:2], expected)
        assert version not in expected
        assert new_tag(branch, version, tags) == tag(product, version.release, final)
        assert unread_tags(branch, version, tags, branches.values()) == {}
        odd = tag(product, version.release, "-odd")
        assert list(unread_tags(branch, version, [*tags, odd], branches.values())) == [odd]


@given(
    st.dictionaries(
        st.tuples(st.sampled_from(BRANCH_FORMS), st.tuples(numbers, numbers)),
        st.sampled_from(["", ".x"]),
        max_size=25,
    )
)
def test_branches_are_ordered_as_their_numbers_are(lines):
    def family(form):
        return form.replace("release-v", "release/")

    made = {
        form.format(spell(series) + x): (form, series, x) for (form, series), x in lines.items()
    }
    for branch, (form, series, x) in made.items():
        kin = {n: (s, wild) for n, (f, s, wild) in made.items() if family(f) == family(form)}
        older, newer = neighbours(branch, made)
        ages = sorted(kin.values())
        assert [kin[name] for name in older] == [age for age in ages[::-1] if age < (series, x)]
        assert [kin[name] for name in newer] == [age for age in ages if age > (series, x)]
        assert all(name.startswith(branch_stem(branch)) for name in kin)
        assert branch_guess(branch, list(made)) == branch
    order = [made[name][1:] for name in newest_first(made)]
    assert order == sorted(order, reverse=True)


@given(st.lists(st.text("0123456789.-_/+@vxrcé٣ſİ", max_size=14) | st.text(), min_size=1))
def test_no_name_is_too_strange(names):
    branch = names[0]
    releases = release_tags(branch, names)
    assert all(tag_version(tag) == version for version, tag in releases.items())
    version = next_release(branch_series(branch), releases)
    assert set(unread_tags(branch, version, names, names)) <= set(names) - set(releases.values())
    assert new_tag(branch, version, names)
    assert branch_guess(names[-1], names) in names
    older, newer = neighbours(branch, names)
    assert all(branch in neighbours(name, names)[1] for name in older)
    assert all(branch in neighbours(name, names)[0] for name in newer)
