"""What the source imports is declared, and works where the package itself is not installed."""

import ast
import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib import import_module
from importlib.metadata import packages_distributions
from pathlib import Path
from pkgutil import walk_packages

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import bot
from tests.deploy.dockerfile import ROOT


def imported_libraries():
    names = set()
    for file in (ROOT / "bot").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                names.add(node.module)
    return {name.partition(".")[0] for name in names} - {"bot", *sys.stdlib_module_names}


def test_the_dependencies_are_what_is_imported_and_each_has_a_lower_bound():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = [Requirement(line) for line in project["dependencies"]]
    providers = packages_distributions()
    imported = {canonicalize_name(providers[name][0]) for name in imported_libraries()}
    assert {canonicalize_name(each.name) for each in declared} == imported
    assert all(">=" in str(each.specifier) for each in declared)


def test_every_module_can_be_imported():
    # These two run when they are imported.
    scripts = ("bot.__main__", "bot.store.migrations.env")
    for module in walk_packages(bot.__path__, "bot."):
        if module.name not in scripts:
            import_module(module.name)


def test_the_command_works_from_the_files_alone_as_on_heroku(tmp_path):
    home = tmp_path / "app"
    home.mkdir()
    shutil.copytree(ROOT / "bin", home / "bin")
    shutil.copy(ROOT / ".profile", home)
    (home / "bot").symlink_to(ROOT / "bot")
    # An interpreter that has the libraries, and no trace of the package.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "python"], check=True)
    (libraries,) = tmp_path.glob("python/lib/*/site-packages")
    for entry in Path(import_module("typer").__file__).parents[1].iterdir():
        if "pickwick" not in entry.name:
            (libraries / entry.name).symlink_to(entry)
    variables = {"HOME": str(home), "PATH": f"{tmp_path}/python/bin:{os.defpath}"}
    commands = ". ~/.profile; cd /; pickwick --version; pickwick jobs retry --help"
    done = subprocess.run(["sh", "-ec", commands], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.match(rf"pickwick {bot.__version__}\nUsage: pickwick jobs retry ", done.stdout)
