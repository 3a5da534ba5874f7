"""Read the Dockerfile, and follow it with no container engine."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from string import Template

ROOT = Path(__file__).parents[2]
# The image's own folders, which a rehearsal moves below its own.
_FOLDERS = re.compile(r"(?<![\w/])(?=/opt/pickwick|/data\b)")


def instructions():
    text = re.sub(r"(?m)^\s*#.*\n", "", (ROOT / "Dockerfile").read_text()).replace("\\\n", "")
    return [tuple(line.split(maxsplit=1)) for line in text.splitlines() if line.strip()]


def options_and_rest(argument):
    options, rest = re.fullmatch(r"((?:--\S+\s+)*)(.*)", argument).groups()
    return dict(option.split("=", 1) for option in options.split()), rest


class Image:
    """The host stands in for the base image, so `FROM` is the one step that is not done."""

    def __init__(self, root, environment):
        self.env, self.cwd, self.user, self.group = dict(environment), root, 0, 0
        self.commands = {}
        for name, argument in instructions():
            self._follow(name, *options_and_rest(_FOLDERS.sub(str(root), argument)))

    @property
    def process_options(self):
        identity = {"user": self.user, "group": self.group, "extra_groups": []}
        return {"cwd": self.cwd, "env": self.env, **identity}

    def _follow(self, name, options, argument):
        match name:
            case "RUN":
                subprocess.run(["sh", "-c", argument], check=True, **self.process_options)
            case "COPY":
                *sources, target = argument.split()
                for source in sources:
                    self._copy(ROOT / source, self.cwd / target, options.get("--chown", "0:0"))
            case "ENV":
                pairs = shlex.split(Template(argument).substitute(self.env))
                self.env |= dict(pair.split("=", 1) for pair in pairs)
            case "USER":
                self.user, self.group = map(int, argument.split(":"))
            case "WORKDIR":
                self.cwd = Path(argument)
            case "ENTRYPOINT" | "CMD" | "HEALTHCHECK":
                self.commands[name] = json.loads(argument.removeprefix("CMD"))
            case _:
                assert name in ("FROM", "VOLUME", "EXPOSE"), f"{name} cannot be rehearsed"

    def _copy(self, source, target, owner):
        if source.is_dir():
            copy = shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            copy = shutil.copy(source, target)
        subprocess.run(["chown", "-R", owner, copy], check=True)
