"""The scripted model's side of a task: its replies, and when each request for one arrived."""

import asyncio
import re
import secrets
import time
from itertools import pairwise

from nightcrew.demo.model import Reply, error, say

# For a request that offers no tools, by which an agent names or summarises its conversation.
ASIDE = say("The task is in hand. So far the code has been read and the tests have been run.")


class Play:
    """A reply may be an async function that gives one, to hold the agent at that point."""

    def __init__(self, replies, *, keep=False):
        self.key = f"task-{secrets.token_hex(4)}"
        self.task = f"Find out why the tests fail, and mend it ({self.key})."
        self.began = 0.0  # when the contender was handed the task
        self.asked, self.answered = [], []
        self.exchanges = []  # with `keep`, each request and its reply
        self.ended = asyncio.Event()
        self._replies, self._keep = replies, keep

    async def reply(self, request, arrived):
        reply = ASIDE
        if b'"tools"' in request.raw:
            if self.ended.is_set():
                return error(400, "The script has ended.")
            reply = self._replies[len(self.asked)]
            self.asked.append(arrived)
            reply = reply if isinstance(reply, Reply) else await reply()
            self.answered.append(time.monotonic() + reply.delay_seconds)
            if len(self.asked) == len(self._replies):
                self.ended.set()
        if self._keep:
            self.exchanges.append((request, reply))
        return reply

    def until_request(self, number):
        return self.asked[number - 1] - self.began

    @property
    def gaps(self):
        """From each reply to the next request."""
        turns = pairwise(zip(self.asked, self.answered, strict=True))
        return [asked - answered for (_, answered), (asked, _) in turns]


class Stage:
    """The script of one model that serves many plays. It never parses a request, to stay quick."""

    def __init__(self):
        self.model = None
        self._plays = {}

    def play(self, *replies, **options):
        play = Play(replies, **options)
        self._plays[play.key.encode()] = play
        return play

    async def __call__(self, request):
        arrived = time.monotonic()
        self.model.requests.clear()
        key = re.search(rb"task-[0-9a-f]{8}", request.raw)
        return await self._plays[key[0]].reply(request, arrived) if key else ASIDE
