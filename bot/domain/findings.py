"""How people name an audit's finding."""

from collections.abc import Collection

# What a person can call a finding by: a PR's or issue's number, or a commit's id.
Name = int | str


def is_called(typed: str, names: Collection[Name]) -> bool:
    """Seven digits can be a number or the start of an id."""
    number = typed.removeprefix("#")
    return (number.isdigit() and int(number) in names) or (
        len(typed) >= 7 and any(isinstance(name, str) and name.startswith(typed) for name in names)
    )
