"""Has searches take turns, so that admission is not kept waiting by a hundred namespaces at once."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager

SEARCHES_AT_ONCE = 2
TURN_SECONDS = 3.0


class Background:
    def __init__(self) -> None:
        self._free = asyncio.Semaphore(SEARCHES_AT_ONCE)

    @asynccontextmanager
    async def turn(self, seconds: float = TURN_SECONDS) -> AsyncIterator[None]:
        """Work that takes longer goes on without its turn, so a request that hangs holds up no other namespace."""
        await self._free.acquire()
        with ExitStack() as held:
            held.callback(self._free.release)
            held.callback(asyncio.get_running_loop().call_later(seconds, held.close).cancel)
            yield
