"""The `pickwick` command. `python -m bot` with no arguments starts the server."""

import os
import sys
from pathlib import Path

import typer

from bot.cli.serve import run_server


def main() -> None:
    # Typer's parser and the other commands would hold 10 MB for as long as the server runs.
    try:
        match sys.argv[1:]:
            case ["serve"]:
                run_server(None)
            case ["serve", "--env-file", file] if Path(file).is_file() and os.access(file, os.R_OK):
                run_server(Path(file))
            case _:
                from bot.cli.app import app

                app(prog_name="pickwick")
    except typer.Exit as ending:
        sys.exit(ending.exit_code)


if __name__ == "__main__":
    sys.argv[1:] = sys.argv[1:] or ["serve"]
    main()
