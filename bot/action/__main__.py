"""`pickwick event`, without the command line's libraries, which are slow to import."""

import asyncio
import gc
import os
import signal
import sys
from pathlib import Path

# A job ends after six hours.
MAX_DEADLINE = 21_600


def main(deadline: str) -> int:
    """Gives the exit status."""
    # Most of a run is its imports, which leave nothing to collect.
    gc.disable()
    from bot.action.run import handle_event
    from bot.clock import Clock
    from bot.logs import configure_logs, redact
    from bot.settings import SettingsError

    gc.freeze()
    gc.enable()
    configure_logs()
    # A cancelled run gets SIGINT and then SIGTERM. At either, it ends its turn.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        if not (deadline.strip().isdecimal() and 0 < int(deadline) <= MAX_DEADLINE):
            raise SettingsError(f"The deadline must be from 1 to {MAX_DEADLINE} seconds")
        report = asyncio.run(handle_event(os.environ, Clock(), int(deadline)))
    except SettingsError as error:
        print(f"pickwick: {redact(str(error))}", file=sys.stderr)
        return 2
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(path).open("a", encoding="utf-8") as file:
            print(report.summary(), file=file)
    else:
        print(report.summary())
    if not report.is_success:
        # The runner takes commands from the log, so no text from GitHub goes into this line.
        outcome = "could not finish" if report.hindrances else "failed"
        print(f"::error::Pickwick {outcome}. The job's summary says why, and what to do.")
    return int(not report.is_success)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
