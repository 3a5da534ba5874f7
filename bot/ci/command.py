"""`@bot ci`: post the summary, or bring it up to date."""

from bot.ci.summary import answer
from bot.commands.call import Call
from bot.commands.courtesy import within_ration
from bot.commands.grammar import Command


async def _ask(call: Call) -> None:
    if call.config.ci.mode == "off":
        return call.explain("ci/messages:turned_off")
    if call.ctx.outsider and not await within_ration(call.ctx, "ci-asks", call.user):
        return call.explain("ci/messages:too_often")
    call.done("ci/messages:on_its_way", quiet=True)
    call.outcome.tasks.append(answer.task(number=call.number))


CI = Command(
    "ci",
    "Sort this PR's failing jobs by whose fault they are, and keep that up to date.",
    _ask,
    where="pull",
    aliases=("drci",),
)
