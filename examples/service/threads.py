"""One user's conversation: reading it, and running the agent on it."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from fastapi import HTTPException
from fastapi.sse import ServerSentEvent
from jsonschema import Draft202012Validator
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel
from langgraph.types import Command, Interrupt

from .database import Database
from .settings import settings

logger = logging.getLogger(__name__)

Event = dict[str, Any]
Events = AsyncIterator[ServerSentEvent]

running: set[asyncio.Task[None]] = set()
"""This worker's runs. A run is a task of its own, so it goes on if its client disconnects."""


@dataclass
class Thread:
    agent: Pregel[Any, Any, Any, Any]
    database: Database
    user: str
    id: UUID

    @property
    def key(self) -> str:
        """The checkpointer's id for the thread. No request can name another user's."""
        return f"{self.user}/{self.id}"

    @property
    def config(self) -> RunnableConfig:
        return {"configurable": {"thread_id": self.key}, "recursion_limit": 100}

    async def read(self) -> dict[str, Any]:
        state = await self.agent.aget_state(self.config)
        if not state.values:
            raise HTTPException(404, "You have no such thread.")
        said = [each for each in state.values["messages"] if each.type != "tool" and each.text]
        return {
            "messages": [{"role": each.type, "text": each.text} for each in said],
            "interrupts": [shown(each) for each in state.interrupts],
        }

    async def send(self, text: str) -> Events:
        async with AsyncExitStack() as lock:
            await self._take(lock)
            return self._start({"messages": [HumanMessage(text)]}, lock.pop_all())

    async def resume(self, interrupt_id: str, answer: dict[str, Any]) -> Events:
        async with AsyncExitStack() as lock:
            await self._take(lock)
            state = await self.agent.aget_state(self.config)
            asked = next((each for each in state.interrupts if each.id == interrupt_id), None)
            if asked is None:
                raise HTTPException(409, "The thread is not waiting for that answer.")
            schema = asked.response_schema
            if isinstance(schema, dict) and not Draft202012Validator(schema).is_valid(answer):
                raise HTTPException(422, "The answer does not fit the request.")
            return self._start(Command(resume={interrupt_id: answer}), lock.pop_all())

    async def _take(self, lock: AsyncExitStack) -> None:
        if not await lock.enter_async_context(self.database.try_lock(self.key)):
            raise HTTPException(409, "The thread is busy. Try again when its run has ended.")

    def _start(self, input: Any, lock: AsyncExitStack) -> Events:
        """Start a run, which releases the lock before it sends its last event."""
        queue: asyncio.Queue[Event] = asyncio.Queue()

        async def run() -> None:
            try:
                async with lock, asyncio.timeout(settings.run_timeout):
                    async for event in self._stream(input):
                        queue.put_nowait(event)
                    state = await self.agent.aget_state(self.config)
                queue.put_nowait({"type": "end", "interrupts": list(map(shown, state.interrupts))})
            except Exception:
                logger.exception("The run of thread %r failed.", self.key)
                queue.put_nowait({"type": "error", "message": "The run failed."})

        async def events() -> Events:
            while (event := await queue.get())["type"] not in ("end", "error"):
                yield ServerSentEvent(data=event)
            yield ServerSentEvent(data=event)

        task = asyncio.create_task(run())
        running.add(task)
        task.add_done_callback(running.discard)
        return events()

    async def _stream(self, input: Any) -> AsyncIterator[Event]:
        # With "sync", Postgres has the approval before the call starts, so it cannot be used again.
        async for message, _ in self.agent.astream(
            input,
            self.config,
            context={"user": self.user},
            stream_mode="messages",
            durability="sync",
        ):
            if isinstance(message, ToolMessage):
                yield {"type": "tool", "name": message.name, "status": message.status}
            elif isinstance(message, AIMessage) and message.text:
                yield {"type": "text", "text": message.text}


def shown(interrupt: Interrupt) -> dict[str, Any]:
    return {"id": interrupt.id, "request": interrupt.value}
