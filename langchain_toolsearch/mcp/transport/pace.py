"""How often a server that has nothing to say may be asked to say it."""

import asyncio
import time

IDLE_GAP = 60.0


class Pace:
    """For opening a stream of notices again and again."""

    def __init__(self) -> None:
        self._opened = 0
        self._last = 0.0

    async def wait(self) -> bool:
        """Whether it had to wait, so that notices may have been missed and a listing is due.

        The first time that a stream breaks, it is opened at once, to learn if the server has gone.
        """
        age = time.monotonic() - self._last
        is_early = self._opened > 1 and age < IDLE_GAP
        if is_early:
            # Twice the gap, since the listing is a request too.
            await asyncio.sleep(2 * IDLE_GAP - age)
        self._opened, self._last = self._opened + 1, time.monotonic()
        return is_early
