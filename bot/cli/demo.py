"""`pickwick demo`."""

import typer

from bot.cli.environment import settings_errors

app = typer.Typer()


@app.command()
def demo() -> None:
    """Watch the real server work against a stand-in GitHub. It needs no account."""
    import asyncio
    import logging

    from bot.cli.play import play
    from bot.logs import configure_logs

    configure_logs(logging.WARNING)
    with settings_errors():
        asyncio.run(play())
