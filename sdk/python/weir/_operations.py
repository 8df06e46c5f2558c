"""What a session can be asked, for both kinds of session."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Union, cast

from . import _command
from ._command import PIECE_BYTES, OnOutput
from ._connection import Connection, from_wire, result_of
from ._errors import Code, NotApplied, Refused, SessionEnded, WeirError
from ._link import Link
from ._types import (Applied, Diff, Event, Grant, Prompt, Reloaded, Restored, Result, Snapshot,
                     ToolCall, Verdict)
from ._values import args_to_json, to_json, unreadable
from ._waiting import Waiter

Path = Union[str, "os.PathLike[str]"]
Paths = Union[Path, Sequence[Path]]
Command = Union[str, Sequence[Path]]

MAX_OUTPUT = 64 << 20
WRITE_BYTES = 8 << 20  # in base64, that still fits in a message
MOST_ERROR_CHARACTERS = 16 << 10
MOST_CODE_IN_ARGUMENT = 32 << 10
# Reads the code, and not a byte of the input that follows it.
READ_CODE = ('exec(compile(__import__("io").BufferedReader(open(0, "rb", 0, closefd=False), 1)'
             '.read({}).decode(), "<string>", "exec"))')


def _argv(command: Command) -> list[str]:
    if isinstance(command, str):
        return ["sh", "-c", command]
    return [os.fspath(word) for word in command]


def _argv_to_check(command: Command) -> list[str]:
    """A verdict on `sh` would say nothing of the command that the caller asks about."""
    if not isinstance(command, str):
        return _argv(command)
    if not re.fullmatch(r" *[\w@%+:,./-]+( [\w@%+:,./= -]*)?", command, re.ASCII):
        raise ValueError("only a shell can tell what that line runs; check each command as a list")
    return command.split()


def _bytes(data: str | bytes) -> bytes:
    return data.encode() if isinstance(data, str) else data


def _paths(paths: Paths) -> list[str]:
    return _argv([paths] if isinstance(paths, (str, os.PathLike)) else paths)


def _chosen(paths: Paths | None) -> list[str]:
    """To Weir no path means all, which a filter that kept nothing must not come to."""
    if paths is None:
        return []
    if chosen := _paths(paths):
        return chosen
    raise ValueError("paths names no file; leave it out to take them all")


def optional_path(path: Path | None) -> str | None:
    return None if path is None else os.fspath(path)


class AsyncEvents:
    """A session's events, until this or the session is closed."""

    def __init__(self, link: Link, waiter: Waiter) -> None:
        self._link = link
        self._waiter = waiter
        self._connection: Connection = link.take()
        self._is_closed = self._is_reading = False

    async def _start(self, after: int | None, all: bool) -> None:
        self._is_reading = True
        try:
            self._connection.send("events.follow", after=after, all=all)
            if "id" in (message := await self._connection.receive(self._waiter)):
                result_of(message)
        except BaseException:
            self._is_closed = True
            raise
        finally:
            self._stop_reading()

    async def _next(self) -> Event | None:
        self._is_reading = True
        try:
            while not self._is_closed:
                message = await self._connection.receive(self._waiter)
                if message.get("method") == "event":
                    del message["params"]["request"]
                    return cast(Event, message["params"])
                if "id" in message:
                    if message.get("error", {}).get("code") != Code.CANCELLED:
                        result_of(message)
                    raise SessionEnded("the session has ended")
        except WeirError:
            was_closed, self._is_closed = self._is_closed or self._link.is_closed, True
            if not was_closed:
                raise
        finally:
            self._stop_reading()
        return None

    def _stop_reading(self) -> None:
        self._is_reading = False
        if self._is_closed:
            self._link.give_back(self._connection, reuse=False)

    def close(self) -> None:
        """Ends the iteration, even from another thread or task."""
        self._is_closed = True
        self._connection.hang_up()
        if not self._is_reading:
            self._stop_reading()

    def __aiter__(self) -> AsyncEvents:
        return self

    async def __anext__(self) -> Event:
        if (event := await self._next()) is None:
            raise StopAsyncIteration
        return event

    def __enter__(self) -> AsyncEvents:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Operations:
    def __init__(self, link: Link, waiter: Waiter) -> None:
        self._link = link
        self._waiter = waiter

    async def _call(self, method: str, /, **params: Any) -> Any:
        kind = method if method == "tool.call" else ""
        async with self._link.borrow(self._waiter, kind) as connection:
            connection.send(method, **params)
            return result_of(await connection.receive(self._waiter), params.get("path"))

    async def run(self, command: Command, *, stdin: str | bytes = b"", timeout: float | None = None,
                  cwd: Path | None = None, env: Mapping[str, str] | None = None,
                  on_output: OnOutput | None = None, max_output: int = MAX_OUTPUT,
                  agent: str | None = None, call_id: str | None = None) -> Result:
        """Runs a list of arguments in the sandbox, or a string by `sh -c`.

        Raises Refused if a refusal ended it. Any other failure, or a timeout, is in the result."""
        params = dict(argv=_argv(command), timeout=timeout, cwd=optional_path(cwd),
                      env=None if env is None else dict(env), agent=agent, call_id=call_id,
                      # Weir keeps, for a retry, only output that it has not streamed.
                      stream=call_id is None or on_output is not None, buffered=on_output is None,
                      raw=True)
        async with self._link.borrow(self._waiter, "command.run") as connection:
            return await _command.run(connection, self._waiter, params, _bytes(stdin), on_output,
                                      max_output)

    async def run_python(self, code: str, *, python: Path = "python3", stdin: str | bytes = b"",
                         timeout: float | None = None, cwd: Path | None = None,
                         env: Mapping[str, str] | None = None, on_output: OnOutput | None = None,
                         max_output: int = MAX_OUTPUT, agent: str | None = None,
                         call_id: str | None = None) -> Result:
        """Runs Python code of any size in a new interpreter in the sandbox, as `run` would."""
        source = code.encode()
        if len(source) > MOST_CODE_IN_ARGUMENT or "\0" in code:
            code, stdin = READ_CODE.format(len(source)), source + _bytes(stdin)
        return await self.run([python, "-c", code], stdin=stdin, timeout=timeout, cwd=cwd, env=env,
                              on_output=on_output, max_output=max_output, agent=agent,
                              call_id=call_id)

    async def read_bytes(self, path: Path, *, max_bytes: int = 1 << 30) -> bytes:
        """Reads a file as the sandbox sees it. Raises OSError as open() would."""
        pieces, size = [], 0
        while True:
            reply = await self._call("file.read", path=os.fspath(path), offset=size,
                                     length=PIECE_BYTES)
            pieces.append(from_wire(reply["data"]))
            size += len(pieces[-1])
            if size > max_bytes:
                raise WeirError(f"{path} has over {max_bytes} bytes. Raise max_bytes to read it",
                                Code.OVER_LIMIT)
            if not reply["more"]:
                return b"".join(pieces)

    async def read_text(self, path: Path, *, max_bytes: int = 1 << 30) -> str:
        """Reads a file in UTF-8."""
        return (await self.read_bytes(path, max_bytes=max_bytes)).decode()

    async def write_file(self, path: Path, data: str | bytes, *, append: bool = False,
                         mode: int | None = None, parents: bool = False) -> None:
        """Writes a file as the sandbox would. `mode` is for a new one."""
        view = memoryview(_bytes(data))
        if len(view) > WRITE_BYTES and mode is not None and not mode & stat.S_IWUSR:
            raise ValueError("a file of over 8 MiB is written in pieces, so its mode must let its "
                             "owner write. Run chmod afterwards")
        for at in range(0, len(view) or 1, WRITE_BYTES):
            await self._call("file.write", path=os.fspath(path), append=append or at > 0,
                             data=view[at:at + WRITE_BYTES], mode=mode, parents=parents)

    async def begin_tool(self, tool: str, args: Mapping[str, object], *, shell: str | None = None,
                         file: Path | None = None, agent: str | None = None,
                         call_id: str | None = None) -> ToolCall:
        """Decides and records a call of a tool, or raises Refused. Follow it with `end_tool`.

        `shell` is the command line that the tool runs, and `file` the file that it works on."""
        reply = await self._call("tool.call", tool=tool, args=args_to_json(args), shell=shell,
                                 file=optional_path(file), agent=agent, call_id=call_id)
        return ToolCall(reply["action"], reply.get("repeated", False))

    async def end_tool(self, call: ToolCall, result: object = None, *,
                       error: BaseException | str | None = None) -> None:
        """Records what the tool returned, or how it failed."""
        if error is not None:
            text = error if isinstance(error, str) else f"{type(error).__name__}: {error}"
            text = text[:MOST_ERROR_CHARACTERS].replace("\0", "").encode(errors="replace").decode()
            await self._call("tool.result", action=call.action, ok=False, error=text)
            return
        try:
            await self._call("tool.result", action=call.action, ok=True, result=to_json(result))
        except WeirError as fault:
            if fault.code != Code.OVER_LIMIT:
                raise
            await self._call("tool.result", action=call.action, ok=True,
                             result=unreadable("a result that is too large"))

    async def check(self, command: Command | None = None, *, cwd: Path | None = None,
                    tool: str | None = None, args: Mapping[str, object] | None = None,
                    shell: str | None = None, file: Path | None = None, url: str | None = None,
                    method: str | None = None, write: Path | None = None,
                    delete: Path | None = None, agent: str | None = None) -> Verdict:
        """What would be decided for a command, a tool, a URL or a file. Nothing is recorded.

        A string must be plain words, and stands for the list of those."""
        reply = await self._call(
            "policy.check", argv=None if command is None else _argv_to_check(command),
            cwd=optional_path(cwd), tool=tool, args=None if args is None else args_to_json(args),
            shell=shell, file=optional_path(file), url=url, method=method, agent=agent,
            write=optional_path(write), delete=optional_path(delete))
        return Verdict(reply["allowed"], reply["needs_approval"],
                       Refused(reply["refusal"]) if reply["refusal"] else None)

    async def events(self, *, after: int | None = None, all: bool = False) -> AsyncEvents:
        """Follows the actions from now on, or from an event's `seq`. `all` adds other sessions'."""
        events = AsyncEvents(self._link, self._waiter)
        await events._start(after, all)
        return events

    async def prompts(self) -> list[Prompt]:
        """The requests that wait for approval."""
        return list((await self._call("approval.list"))["prompts"])

    async def answer(self, prompt: int, allow: bool, *, seconds: float | None = None,
                     scope: Literal["request", "rules"] | None = None, reason: str | None = None,
                     by: str | None = None) -> None:
        """Allows the prompt of that id, once or for some seconds, or refuses it with a reason."""
        await self._call("approval.answer", id=prompt, allow=allow, scope=scope, reason=reason,
                         by=by, **{"for": seconds})

    async def grants(self) -> list[Grant]:
        """The approvals for a time that are in force."""
        return list((await self._call("grant.list"))["grants"])

    async def revoke(self, grant: int, *, by: str | None = None) -> None:
        """Ends the grant of that id."""
        await self._call("grant.revoke", id=grant, by=by)

    async def reload(self) -> Reloaded:
        """Reads the policy again. If that raises, the old one stays in force."""
        return cast(Reloaded, await self._call("session.reload"))

    async def stop(self) -> None:
        """Ends the session, even one that another program started, and closes this handle."""
        await self._link.stop(self._waiter)
        await self._link.close(self._waiter)

    async def snapshot(self, label: str | None = None) -> Snapshot:
        """Keeps a review's files as they are now. The label is by default a number."""
        return cast(Snapshot, await self._call("files.snapshot", label=label))

    async def snapshots(self) -> list[Snapshot]:
        """Oldest first."""
        return list((await self._call("files.snapshots"))["snapshots"])

    async def restore(self, label: str | None = None) -> Restored:
        """Returns the files to a snapshot, by default the latest. The history stays."""
        return cast(Restored, await self._call("files.restore", label=label))

    async def _fork(self, copy: Link, name: str | None, label: str | None) -> None:
        copy.target = (await self._call("files.fork", name=name, label=label))["socket"]
        copy.program, copy.stops_on_close = self._link.program, True
        await copy.open(self._waiter)

    async def _on_review(self, verb: str, words: Sequence[str], **options: bool | list[str]) -> Any:
        flags = []
        for key, value in options.items():
            flag = "--" + key.replace("_", "-")
            flags += [flag] if value is True else [f"{flag}={each}" for each in value or ()]
        return await self._link.program.on_review(self._waiter, self._link.info, verb, flags, words)

    async def diff(self, paths: Paths | None = None, *, skip_ignored: bool = False) -> Diff:
        """How the review differs from the real workspace. It works after closing too."""
        diff = await self._on_review("diff", _chosen(paths), skip_ignored=skip_ignored)
        return cast(Diff, {**diff, "patch": from_wire(diff["patch"])})

    async def apply(self, paths: Paths | None = None, *, allow: Paths = (), overwrite: Paths = (),
                    skip_conflicts: bool = False, skip_ignored: bool = False,
                    expect: str | None = None) -> Applied:
        """Writes the review to the real workspace. It works after closing too.

        Raises NotApplied if anything conflicts or lacks its yes, which `allow` gives. `expect` is
        the digest of a diff."""
        outcome: Applied = await self._on_review(
            "apply", _chosen(paths), allow=_paths(allow), overwrite=_paths(overwrite),
            skip_conflicts=skip_conflicts, skip_ignored=skip_ignored,
            expect=[] if expect is None else [expect])
        if not outcome["complete"]:
            raise NotApplied(outcome)
        return outcome

    async def discard(self, label: str | None = None) -> None:
        """Drops the review, which ends its session and closes this handle; or one snapshot."""
        await self._on_review("discard", [] if label is None else [label])
        if label is None:
            await self._link.close(self._waiter)
