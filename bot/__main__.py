"""`python -m bot` starts the server. With arguments, it is the `pickwick` command."""

import sys

from bot.cli.app import app

app(sys.argv[1:] or ["serve"], prog_name="pickwick")
