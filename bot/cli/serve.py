"""`pickwick serve`."""

import typer

from bot.cli.environment import EnvFile, environment, settings_errors

app = typer.Typer()


@app.command()
def serve(env_file: EnvFile = None) -> None:
    """Run the GitHub App's server."""
    from bot.settings import load_settings

    with settings_errors():
        settings = load_settings(environment(env_file))

        import uvloop

        from bot.logs import configure_logs
        from bot.server import app as server

        configure_logs()
        uvloop.run(server.serve(settings))
