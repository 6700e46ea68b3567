"""A limit on how often a notification stream that keeps closing is opened again."""

import asyncio
import time

IDLE_GAP = 60.0


class ReconnectPace:
    """Spaces out the attempts to open one notification stream."""

    def __init__(self) -> None:
        self._opened = 0
        self._last = 0.0

    async def wait(self) -> bool:
        """Wait for the next attempt. Returns True if notifications may have been missed.

        The first time that a stream breaks, it is opened again at once, to learn whether the server
        has gone.
        """
        age = time.monotonic() - self._last
        is_early = self._opened > 1 and age < IDLE_GAP
        if is_early:
            # Twice the gap, since the listing is a request too.
            await asyncio.sleep(2 * IDLE_GAP - age)
        self._opened, self._last = self._opened + 1, time.monotonic()
        return is_early
