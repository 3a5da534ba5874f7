"""`help`, made from the grammar and this repository's config."""

from collections.abc import Sequence

from bot.commands.call import Call
from bot.commands.grammar import Command, parse
from bot.commands.words import sentence


def with_help(commands: Sequence[Command]) -> list[Command]:
    async def run(call: Call) -> None:
        asked = parse(sentence(call.line.operands), commands)
        if asked:
            explain_command(call, asked.command)
        else:
            call.explain("commands/messages:help", commands=everything, config=call.config)

    about = "List the commands, or explain one."
    everything = [*commands, Command("help", about, run, aliases=("h",), operands="[COMMAND]")]
    return everything


def explain_command(call: Call, command: Command) -> None:
    call.explain("commands/messages:help_for", command=command, config=call.config)
