"""The server or the Action, without the waits that pace them: a wait is not work."""

import gc
import os
import sys

DEBOUNCE_SECONDS = 0.1


def serve() -> None:
    from bot.cli.serve import run_server
    from bot.runtime.wiring import EVERYTHING

    for kind in EVERYTHING.kinds.values():
        kind.debounce = min(kind.debounce, DEBOUNCE_SECONDS)
    run_server(None)


def handle_event() -> int:
    """The Action reads no budget from its environment."""
    gc.disable()
    from bot import settings
    from bot.action.__main__ import main

    load = settings.load_runtime_settings
    budget = {name: value for name, value in os.environ.items() if name.startswith("WRITES_PER_")}
    settings.load_runtime_settings = lambda environ: load({**environ, **budget})
    return main("600")


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve()
    else:
        sys.exit(handle_event())
