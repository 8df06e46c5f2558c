"""Wraps a function, so that each call of it is a `tool:call`."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Collection, Generator
from typing import Any

from ._errors import WeirError
from ._operations import Operations
from ._types import ToolCall
from ._values import args_to_json
from ._waiting import finish


def _is(test: Callable[[object], bool], function: Any) -> bool:
    return test(function) or test(type(function).__call__)


class Guard:
    def __init__(self, function: Callable[..., Any], blocking: Operations, tasks: Operations, *,
                 name: str | None = None, agent: str | None = None, ignore: Collection[str] = (),
                 shell: str | None = None, file: str | None = None) -> None:
        self.function = function
        self.name = name or str(getattr(function, "__name__", ""))
        if not self.name:
            raise TypeError(f"{function!r} has no name. Give the tool one with name=")
        self.agent = agent
        self.blocking = blocking
        self.tasks = tasks
        self.signature = inspect.signature(function)
        self.ignored = set(ignore)
        self.roles = {role: name for role, name in [("shell", shell), ("file", file)] if name}
        if unknown := {*ignore, *self.roles.values()} - self.signature.parameters.keys():
            raise TypeError(f"{self.name} has no parameter {min(unknown)!r}")
        owner = getattr(function, "__qualname__", "").rpartition(".")[0]
        if owner and not owner.endswith("<locals>") and not inspect.ismethod(function):
            self.ignored |= {"self", "cls"}.intersection(list(self.signature.parameters)[:1])

    def named(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, object]:
        """The arguments as rules see them. Those of `**kwargs` stand beside the others."""
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        named: dict[str, object] = {}
        for name, value in bound.arguments.items():
            if name in self.ignored:
                continue
            if self.signature.parameters[name].kind is not inspect.Parameter.VAR_KEYWORD:
                named[name] = value
            elif twice := named.keys() & value.keys():
                raise TypeError(f"{self.name} got two arguments named {min(twice)!r}")
            else:
                named.update(value)
        return args_to_json(named)

    async def begin(self, session: Operations, args: tuple[Any, ...],
                    kwargs: dict[str, Any]) -> ToolCall:
        named = self.named(args, kwargs)
        roles: dict[str, Any] = {role: named[name] for role, name in self.roles.items()}
        call = await session.begin_tool(self.name, named, agent=self.agent, **roles)
        if self.named(args, kwargs) != named:
            error = WeirError(f"the arguments of {self.name} changed while it was being decided. "
                              "Pass copies, or name the shared one in ignore=")
            await self.end(session, call, error=error)
            raise error
        return call

    async def end(self, session: Operations, call: ToolCall, result: object = None,
                  error: BaseException | None = None) -> None:
        # The tool has run, and an error now would invite a second run. With no report, the
        # history has its outcome as unknown.
        with contextlib.suppress(Exception):
            await session.end_tool(call, result, error=error)

    async def await_and_end(self, call: ToolCall, start: Callable[[], Any]) -> Any:
        try:
            result = await start()
        except GeneratorExit:
            raise
        except BaseException as error:
            await self.end(self.tasks, call, error=error)
            raise
        await self.end(self.tasks, call, result)
        return result

    def wrapper(self) -> Callable[..., Any]:
        """A function of the same kind, since frameworks look at that to know how to call it."""
        function, blocking, tasks = self.function, self.blocking, self.tasks

        def plain(*args: Any, **kwargs: Any) -> Any:
            call = finish(self.begin(blocking, args, kwargs))
            try:
                result = function(*args, **kwargs)
            except BaseException as error:
                finish(self.end(blocking, call, error=error))
                raise
            if inspect.iscoroutine(result):
                return self.await_and_end(call, lambda: result)
            finish(self.end(blocking, call, result))
            return result

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            call = await self.begin(tasks, args, kwargs)
            return await self.await_and_end(call, lambda: function(*args, **kwargs))

        def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            call = finish(self.begin(blocking, args, kwargs))
            try:
                result = yield from function(*args, **kwargs)
            except BaseException as error:
                finish(self.end(blocking, call, error=error))
                raise
            finish(self.end(blocking, call, result))
            return result

        async def async_generator(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
            call = await self.begin(tasks, args, kwargs)
            item = None
            try:
                items = function(*args, **kwargs)
                step = items.asend(None)
                while True:
                    item = await step
                    try:
                        step = items.asend((yield item))
                    except GeneratorExit:
                        await items.aclose()
                        raise
                    except BaseException as thrown:
                        step = items.athrow(thrown)
            except StopAsyncIteration:
                await self.end(tasks, call, item)
            except BaseException as error:
                await self.end(tasks, call, error=error)
                raise

        chosen: Callable[..., Any] = plain
        if _is(inspect.iscoroutinefunction, function):
            chosen = coroutine
        elif _is(inspect.isgeneratorfunction, function):
            chosen = generator
        elif _is(inspect.isasyncgenfunction, function):
            chosen = async_generator
        return functools.wraps(function)(chosen)
