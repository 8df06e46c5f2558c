"""The two kinds of session."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Collection, Coroutine, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, overload

from ._guard import Guard
from ._link import Link, socket_of
from ._operations import AsyncEvents, Operations, Path, optional_path
from ._process import Process
from ._program import Program
from ._types import Event, Info
from ._waiting import BLOCKING, TaskWaiter, Waiter, finish

if TYPE_CHECKING:
    from typing_extensions import Concatenate, ParamSpec

    P = ParamSpec("P")

T = TypeVar("T")
Function = TypeVar("Function", bound=Callable[..., Any])
Self = TypeVar("Self", bound="BaseSession")


class BaseSession:
    def __init__(self, *, workspace: Path | None = None,
                 policy: Path | Sequence[Path] | None = None,
                 config: Path | None = None, history: Path | None = None, name: str | None = None,
                 agent: str | None = None, isolation: str | None = None, review: bool = False,
                 flags: Sequence[str] = (), env: Mapping[str, str] | None = None,
                 weir: Path | None = None) -> None:
        """A session of its own, which starts when it is opened and ends when it is closed.

        Weir starts in `workspace`, with `env` added to this program's environment. `weir` is its
        file, by default $WEIR or the one on PATH. The rest are options of `weir session start`,
        and `flags` any others."""
        policies = [policy] if isinstance(policy, (str, os.PathLike)) else list(policy or ())
        if policy is not None and not policies:
            raise ValueError("policy names no file; leave it out to use the configured one")
        files = [*(("policy", path) for path in policies), ("config", config), ("history", history)]
        words = [("name", name), ("agent", agent), ("isolation", isolation)]
        options = [f"--{key}={os.path.abspath(path)}" for key, path in files if path is not None]
        options += [f"--{key}={word}" for key, word in words if word is not None]
        options += ["--review"] if review else []
        program = Program(optional_path(weir), env)
        self._link = Link(functools.partial(Process, program, [*options, *flags],
                                            optional_path(workspace)), program)
        self._waiter: Waiter = TaskWaiter()
        self._blocking = Operations(self._link, BLOCKING)
        self._tasks = Operations(self._link, self._waiter)

    @classmethod
    def connect(cls: type[Self], name: Path) -> Self:
        """The running session of that name, or at that socket. Closing this leaves it running."""
        session = cls()
        session._link.target = socket_of(os.fspath(name))
        return session

    @property
    def info(self) -> Info:
        """The session's name, workspace and so on, as they were when it was opened."""
        return self._link.info

    @overload
    def tool(self, function: Function, /, *, name: str | None = None, agent: str | None = None,
             ignore: Collection[str] = (), shell: str | None = None,
             file: str | None = None) -> Function: ...

    @overload
    def tool(self, /, *, name: str | None = None, agent: str | None = None,
             ignore: Collection[str] = (), shell: str | None = None,
             file: str | None = None) -> Callable[[Function], Function]: ...

    def tool(self, function: Any = None, /, **options: Any) -> Any:
        """Guards a function: a call runs only if Weir allows it, and its outcome is recorded.

        The function runs in this program, not in the sandbox. Rules see its arguments by name,
        except for `self` and those in `ignore`. `shell` names a parameter that is a command line,
        and `file` one that is the file it works on."""
        def guard(function: Any) -> Any:
            if isinstance(function, (staticmethod, classmethod)):
                return type(function)(guard(function.__func__))
            if not callable(function):
                raise TypeError(f"{function!r} is not a function. Name a tool with name=")
            return Guard(function, self._blocking, self._tasks, **options).wrapper()

        return guard if function is None else guard(function)


class AsyncSession(BaseSession, Operations):
    """A session for asyncio. Any number of tasks can share it, and cancelling one ends its call."""

    async def open(self) -> AsyncSession:
        await self._link.open(self._waiter)
        return self

    async def close(self) -> None:
        """Fails the calls that are waiting, and ends the session if it is our own."""
        await self._link.close(self._waiter)

    async def fork(self, name: str | None = None, *, label: str | None = None) -> AsyncSession:
        """An open session on a copy of the files, or of a snapshot. Closing it ends it."""
        copy = AsyncSession()
        await self._fork(copy._link, name, label)
        return copy

    async def __aenter__(self) -> AsyncSession:
        return await self.open()

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Events:
    """A session's events, until this or the session is closed."""

    def __init__(self, events: AsyncEvents) -> None:
        self._events = events

    def close(self) -> None:
        """Ends the iteration, even from another thread."""
        self._events.close()

    def __iter__(self) -> Events:
        return self

    def __next__(self) -> Event:
        if (event := finish(self._events._next())) is None:
            raise StopIteration
        return event

    def __enter__(self) -> Events:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _blocking(operation: Callable[Concatenate[Operations, P], Coroutine[Any, Any, T]],
              ) -> Callable[Concatenate[Session, P], T]:
    @functools.wraps(operation)
    def method(self: Session, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return finish(operation(self._blocking, *args, **kwargs))

    return method


class Session(BaseSession):
    """A session whose calls block. Threads can share it, and KeyboardInterrupt ends a call."""

    def open(self) -> Session:
        finish(self._link.open(BLOCKING))
        return self

    def close(self) -> None:
        """Fails the calls that are waiting, and ends the session if it is our own."""
        finish(self._link.close(BLOCKING))

    def __enter__(self) -> Session:
        return self.open()

    def __exit__(self, *_: object) -> None:
        self.close()

    def events(self, *, after: int | None = None, all: bool = False) -> Events:
        """Follows the actions from now on, or from an event's `seq`. `all` adds other sessions'."""
        return Events(finish(self._blocking.events(after=after, all=all)))

    def fork(self, name: str | None = None, *, label: str | None = None) -> Session:
        """An open session on a copy of the files, or of a snapshot. Closing it ends it."""
        copy = Session()
        finish(self._blocking._fork(copy._link, name, label))
        return copy

    run = _blocking(Operations.run)
    run_python = _blocking(Operations.run_python)
    read_bytes = _blocking(Operations.read_bytes)
    read_text = _blocking(Operations.read_text)
    write_file = _blocking(Operations.write_file)
    begin_tool = _blocking(Operations.begin_tool)
    end_tool = _blocking(Operations.end_tool)
    check = _blocking(Operations.check)
    prompts = _blocking(Operations.prompts)
    answer = _blocking(Operations.answer)
    grants = _blocking(Operations.grants)
    revoke = _blocking(Operations.revoke)
    reload = _blocking(Operations.reload)
    stop = _blocking(Operations.stop)
    snapshot = _blocking(Operations.snapshot)
    snapshots = _blocking(Operations.snapshots)
    restore = _blocking(Operations.restore)
    diff = _blocking(Operations.diff)
    apply = _blocking(Operations.apply)
    discard = _blocking(Operations.discard)
