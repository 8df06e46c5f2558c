"""The connections to one session.

Each call borrows one for itself. So its caller reads its reply with no other thread between them,
a slow callback holds up only its own command, and an interrupt can spoil no other call.
"""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from collections.abc import Callable

from ._connection import Connection, result_of
from ._errors import Code, SessionEnded, WeirError
from ._process import Process
from ._program import Program
from ._types import Info
from ._waiting import Waiter

API_VERSION = 1
MOST_IDLE = 16  # the session's connections are for all of its clients


def socket_of(name: str) -> str:
    if "/" in name:
        return os.path.abspath(name)
    state = os.environ.get("XDG_STATE_HOME", "")
    if not os.path.isabs(state):
        state = os.path.expanduser("~/.local/state")
    return f"{state}/weir/sessions/{name}/api.sock"


class Link:
    def __init__(self, target: str | Callable[[], Process], program: Program) -> None:
        """Takes a running session's socket, or what starts one."""
        self.target = target
        self.program = program
        self.stops_on_close = False  # a session that is our own, but not our child
        self.is_closed = False
        self._info: Info | None = None
        self._is_opening = False
        self._socket = ""
        self._process: Process | None = None
        self._lock = threading.RLock()
        self._idle: list[Connection] = []
        self._busy: set[Connection] = set()
        _links.add(self)

    @property
    def info(self) -> Info:
        if not self._info:
            raise self._not_open()
        return self._info

    def _not_open(self) -> SessionEnded:
        return SessionEnded("the session is closed" if self.is_closed else
                            "the session is not open. Use it in `with`, or call open()")

    async def open(self, waiter: Waiter) -> None:
        if self._info and not self.is_closed:
            return
        if self._is_opening or self.is_closed:
            raise WeirError("a session can be opened only once. Make another")
        self._is_opening = True
        try:
            if isinstance(self.target, str):
                self._socket = self.target
            else:
                self._process = self.target()
                self._socket = await self._process.socket(waiter)
            async with self.borrow(waiter) as connection:
                connection.send("session.info")
                info: Info = result_of(await connection.receive(waiter))
            if info["api"] != API_VERSION:
                raise WeirError(f"the session has version {info['api']} of the API, and this SDK "
                                f"version {API_VERSION}. Install the SDK that came with that Weir")
            self._info = info
        except BaseException:
            await self.close(waiter)
            raise

    async def stop(self, waiter: Waiter) -> None:
        async with self.borrow(waiter) as connection:
            connection.send("session.stop")
            result_of(await connection.receive(waiter))
            with contextlib.suppress(SessionEnded):
                await connection.receive(waiter)
        self.stops_on_close = False

    async def close(self, waiter: Waiter) -> None:
        try:
            if self.stops_on_close:
                with contextlib.suppress(SessionEnded):
                    await self.stop(waiter)
        finally:
            await self._close(waiter)

    async def _close(self, waiter: Waiter) -> None:
        with self._lock:
            self.is_closed = True
            process, self._process = self._process, None
            while self._idle:
                self._idle.pop().close()
            for connection in list(self._busy):
                connection.hang_up()
        if process:
            await process.stop(waiter)

    def take(self) -> Connection:
        with self._lock:
            if self.is_closed or not self._socket:
                raise self._not_open()
            try:
                connection = self._idle.pop() if self._idle else Connection(self._socket)
            except (FileNotFoundError, ConnectionError):
                raise SessionEnded(f"no session is running at {self._socket}. "
                                   "`weir session list` shows those that are") from None
            self._busy.add(connection)
            return connection

    def give_back(self, connection: Connection, reuse: bool) -> None:
        with self._lock:
            self._busy.discard(connection)
            if reuse and not self.is_closed and len(self._idle) < MOST_IDLE:
                self._idle.append(connection)
            else:
                connection.close()

    def borrow(self, waiter: Waiter, kind: str = "") -> Loan:
        return Loan(self, waiter, kind)

    def after_fork(self) -> None:
        """A child makes its own connections, and neither ends the session nor keeps it alive."""
        for connection in *self._idle, *self._busy:
            connection.close()
        self._lock, self._idle, self._busy = threading.RLock(), [], set()
        self.stops_on_close = False
        if self._process:
            self._process.let_go()
            self._process = None


class Loan:
    """A connection for one block. What the block leaves unfinished is cancelled."""

    def __init__(self, link: Link, waiter: Waiter, kind: str) -> None:
        self._link = link
        self._waiter = waiter
        self._queue = waiter.queue(kind)

    async def __aenter__(self) -> Connection:
        if self._queue:
            await self._queue.acquire()
        try:
            self._connection = self._link.take()
        except BaseException:
            self._leave_queue()
            raise
        return self._connection

    async def __aexit__(self, _type: object, error: BaseException | None, _trace: object) -> None:
        reuse = False
        try:
            reuse = not self._connection.unanswered if error is None else await self._recover(error)
        finally:
            self._link.give_back(self._connection, reuse)
            self._leave_queue()

    def _leave_queue(self) -> None:
        if self._queue:
            self._queue.release()

    async def _recover(self, error: BaseException) -> bool:
        """Whether the connection can serve another call."""
        if isinstance(error, GeneratorExit):
            return False
        if self._connection.unanswered:
            await self._connection.cancel(self._waiter)
            return False
        if isinstance(error, WeirError) and error.code in (Code.FAILED, Code.CANCELLED):
            # A session that is ending fails its calls so. Then this raises SessionEnded.
            self._connection.send("session.info")
            await self._connection.receive(self._waiter)
        return isinstance(error, Exception)


_links: weakref.WeakSet[Link] = weakref.WeakSet()


def _after_fork() -> None:
    for link in _links:
        link.after_fork()


os.register_at_fork(after_in_child=_after_fork)
