"""Postgres holds the threads, and the locks by which workers take turns."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import psycopg
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from psycopg_pool import AsyncConnectionPool, AsyncNullConnectionPool

Pool = AsyncConnectionPool[Any]


@dataclass
class Database:
    queries: Pool
    # A run keeps its lock's connection, so one pool for both would leave none for checkpoints.
    locks: Pool

    @asynccontextmanager
    async def try_lock(self, name: str) -> AsyncIterator[bool]:
        """Yield True and hold the lock, or False if it is taken. A dead worker's lock is freed."""
        async with self.locks.connection() as connection:
            try:
                query = "SELECT pg_try_advisory_lock(hashtextextended(%s, 0))"
                [is_ours] = await (await connection.execute(query, [name])).fetchone()
                yield is_ours
            finally:
                await connection.execute("SELECT pg_advisory_unlock_all()")

    async def checkpointer(self) -> AsyncPostgresSaver:
        """Return a checkpointer, once one worker at a time has set up its tables."""
        saver = AsyncPostgresSaver(self.queries)
        # Waiting inside Postgres would deadlock with the CREATE INDEX CONCURRENTLY of `setup`.
        while True:
            async with self.try_lock("setup") as is_ours:
                if is_ours:
                    await saver.setup()
                    return saver
            await asyncio.sleep(0.1)

    async def is_up(self) -> bool:
        try:
            async with asyncio.timeout(3), self.queries.connection():
                return True
        except (psycopg.Error, TimeoutError):
            return False


@asynccontextmanager
async def open_database(url: str, max_locks: int) -> AsyncIterator[Database]:
    options: dict[str, Any] = {
        "kwargs": {"autocommit": True, "connect_timeout": 5},
        "timeout": 5,
        "reconnect_timeout": 5,
        "check": Pool.check_connection,
    }
    async with (
        AsyncConnectionPool(url, min_size=2, open=False, **options) as queries,
        # This pool keeps no idle connections, which would all be stale after Postgres restarts.
        AsyncNullConnectionPool(url, max_size=max_locks, open=False, **options) as locks,
    ):
        yield Database(queries, locks)
