"""All that differs between blocking calls and asyncio's: how to wait.

Everything else is written once, as coroutines that take a `Waiter`. With `BLOCKING` they never
suspend, so `finish` runs them to their end on the caller's thread, with no event loop.
"""

from __future__ import annotations

import select
import weakref
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any, TypeVar, cast

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")

# Commands and prompts can take long, so they queue apart from the calls that may end them. All are
# within the session's own limits.
MOST_CALLS = {"command.run": 128, "tool.call": 128, "": 32}


class Waiter:
    """Blocks the thread."""

    async def ready(self, fd: int, to_write: bool = False, seconds: float | None = None) -> bool:
        """Waits until `fd` can be read or, with `to_write`, written. False if time ran out."""
        poll = select.poll()
        poll.register(fd, select.POLLIN | (select.POLLOUT if to_write else 0))
        return bool(poll.poll(None if seconds is None else seconds * 1000))

    def queue(self, kind: str) -> asyncio.Semaphore | None:
        """Is held during a call. Threads are few enough to need none."""
        return None


class TaskWaiter(Waiter):
    """Suspends the task, on whichever loop it runs. asyncio is slow to import, hence the delay."""

    def __init__(self) -> None:
        self._queues: weakref.WeakKeyDictionary[object, dict[str, asyncio.Semaphore]]
        self._queues = weakref.WeakKeyDictionary()

    async def ready(self, fd: int, to_write: bool = False, seconds: float | None = None) -> bool:
        import asyncio

        loop = asyncio.get_running_loop()
        woken: asyncio.Future[bool] = loop.create_future()

        def wake(is_ready: bool) -> None:
            if not woken.done():
                woken.set_result(is_ready)

        loop.add_reader(fd, wake, True)
        if to_write:
            loop.add_writer(fd, wake, True)
        timer = None if seconds is None else loop.call_later(seconds, wake, False)
        try:
            return await woken
        finally:
            loop.remove_reader(fd)
            if to_write:
                loop.remove_writer(fd)
            if timer:
                timer.cancel()

    def queue(self, kind: str) -> asyncio.Semaphore:
        import asyncio

        loop = asyncio.get_running_loop()
        if loop not in self._queues:
            self._queues[loop] = {key: asyncio.Semaphore(most) for key, most in MOST_CALLS.items()}
        return self._queues[loop][kind]


BLOCKING = Waiter()


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as end:
        return cast(T, end.value)
    coroutine.close()
    raise TypeError("a Session cannot await its callbacks. Use an AsyncSession")
