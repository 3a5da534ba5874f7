import hashlib
import hmac
import io
import json
from urllib.parse import urlencode

import aiohttp
import pytest

from tests.support import PICK, merged, picks_of


@pytest.fixture
async def post(bot, gh):
    async with aiohttp.ClientSession() as session:

        async def post(body, event="issue_comment", secret=gh.secret, **headers):
            signature = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
            headers = {
                "X-Hub-Signature-256": f"sha256={signature}",
                "X-GitHub-Event": event,
                "X-GitHub-Delivery": "one",
                "Content-Type": "application/json",
            } | {name.replace("_", "-"): value for name, value in headers.items()}
            given = {name: value for name, value in headers.items() if value is not None}
            async with session.post(gh.webhook_url, data=io.BytesIO(body), headers=given) as reply:
                return reply.status

        yield post


@pytest.fixture
async def command(bot, gh, repo):
    """The body of a command's delivery, which the server has not seen."""
    pull = merged(repo)
    await bot.settle()
    gh.webhooks.hold()
    pull.comment(PICK)
    (delivery,) = gh.webhooks.held
    gh.webhooks.drop(delivery)
    gh.webhooks.release()
    return json.dumps(delivery.payload).encode()


async def test_a_bad_signature_is_401(bot, gh, repo, post, command):
    sha1 = "sha1=" + hmac.new(gh.secret.encode(), command, hashlib.sha1).hexdigest()
    statuses = [
        await post(command, secret="another"),
        await post(command, secret=""),
        await post(command, X_Hub_Signature_256=None),
        await post(command, X_Hub_Signature_256="sha256=é"),
        await post(command, X_Hub_Signature_256=sha1),
        await post(command, X_Hub_Signature_256=None, X_Hub_Signature=sha1),
    ]
    await bot.settle()
    assert (statuses, picks_of(repo)) == ([401] * 6, [])


async def test_a_bad_body_is_400(post, command):
    bodies = [b"", b"{", b"[]", b"\xff", b'{"issue": 1}', b'{"action": "created"}']
    bodies.append(b'{"a":' + b"[" * 100_000)
    assert [await post(body) for body in bodies] == [400] * len(bodies)
    assert await post(b"{", event="star") == 400
    assert await post(command, X_GitHub_Event=None) == 400
    assert await post(command, X_GitHub_Delivery=None) == 400


async def test_githubs_largest_body_is_taken_and_a_larger_one_is_413(post, command):
    largest = command.ljust(25 * 2**20)
    assert (await post(largest + b" "), await post(largest)) == (413, 202)


async def test_events_that_need_nothing_are_acknowledged(bot, post):
    assert await post(b'{"zen": "Keep it simple."}', event="ping") == 200
    assert await post(b'{"action": "created", "issue": "any shape"}', event="star") == 200
    assert await bot.jobs() == []


async def test_the_job_is_stored_before_the_reply_and_only_once(bot, gh, repo, post, command):
    hold = gh.hold("GET", "/permission$")
    form = urlencode({"payload": command}).encode()
    assert await post(form, Content_Type="application/x-www-form-urlencoded") == 202
    await bot.stop()
    hold.release()
    await bot.start()
    assert await post(command) == 200
    await bot.settle()
    assert len(picks_of(repo)) == 1


async def test_it_starts_and_stores_while_github_is_down(bot, gh, repo):
    pull = merged(repo)
    await bot.settle()
    outage = gh.fail("*", "", 503, times=None)
    await bot.restart()
    pull.comment(PICK.replace("@bot", "@pickwick"))
    pull.comment(PICK.replace("@bot", "@someone-else").replace("1.0", "9.0"))
    await gh.delivered()
    outage.clear()
    await bot.settle()
    assert len(picks_of(repo)) == len(pull.bot_comments) == 1
