"""Start the server, and load no more than it needs."""

import gc
import sys
from pathlib import Path

from bot.cli.common import environment, failing_on


def run_server(env_file: Path | None) -> None:
    variables = environment(env_file)
    # Importing makes little garbage, and the search for it takes a tenth of the start.
    gc.disable()
    # structlog would load it, and 4 MB with it, for a format that the server never writes.
    sys.modules.setdefault("rich", None)  # type: ignore[arg-type]
    try:
        import uvloop

        from bot.clock import Clock
        from bot.logs import configure_logs
        from bot.server.app import serve
        from bot.settings import SettingsError, load_settings
    finally:
        gc.enable()
        if sys.modules["rich"] is None:
            del sys.modules["rich"]

    with failing_on(SettingsError):
        settings = load_settings(variables)
        configure_logs()
        uvloop.run(serve(settings, Clock()))
