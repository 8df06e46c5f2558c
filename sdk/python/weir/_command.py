"""Runs one command: feeds its input and gathers its output."""

from __future__ import annotations

import codecs
import inspect
from collections.abc import Callable
from typing import Literal

from ._connection import Connection, Message, from_wire, result_of
from ._errors import Code, Refused, WeirError
from ._types import Output, Result
from ._waiting import Waiter

PIECE_BYTES = 1 << 20

OnOutput = Callable[[Output], object]


class Stream:
    def __init__(self, name: Literal["stdout", "stderr"], room: int,
                 on_output: OnOutput | None) -> None:
        self.name = name
        self.room = room
        self.on_output = on_output
        self.pieces: list[bytes] = []
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace") if on_output else None

    async def add(self, data: bytes, is_last: bool = False) -> None:
        if self.room > 0:
            self.pieces.append(data[:self.room])
        self.room -= len(data)
        if self.on_output and self.decoder:
            text = self.decoder.decode(data, is_last)
            if data or text:
                returned = self.on_output(Output(self.name, data, text))
                if inspect.isawaitable(returned):
                    await returned


async def run(connection: Connection, waiter: Waiter, params: Message, stdin: bytes,
              on_output: OnOutput | None, max_output: int) -> Result:
    streams = {"stdout": Stream("stdout", max_output, on_output),
               "stderr": Stream("stderr", max_output, on_output)}
    piece, rest = memoryview(stdin)[:PIECE_BYTES], memoryview(stdin)[PIECE_BYTES:]
    request = connection.send("command.run", **params, stdin=piece or None,
                              keep_stdin=bool(rest) or None)
    while request in connection.unanswered:
        if rest and len(connection.unanswered) == 1:
            data, rest = rest[:PIECE_BYTES], rest[PIECE_BYTES:]
            connection.send("command.input", request=request, data=data, close=not rest)
        message = await connection.receive(waiter)
        if message.get("method") == "command.output":
            await streams[message["params"]["stream"]].add(message["params"]["data"])
        elif "error" in message:  # it reads no more, and its own reply will say why
            rest = rest[:0]
    while connection.unanswered:
        await connection.receive(waiter)

    reply = result_of(message)
    for name, stream in streams.items():
        if reply[name] or on_output:
            await stream.add(from_wire(reply[name]), is_last=True)
    if reply["cancelled"]:
        raise WeirError("the command was cancelled", Code.CANCELLED)
    result = Result(
        status=reply["status"],
        stdout_bytes=b"".join(streams["stdout"].pieces),
        stderr_bytes=b"".join(streams["stderr"].pieces),
        truncated=reply["truncated"] or any(stream.room < 0 for stream in streams.values()),
        timed_out=reply["timed_out"],
        action=reply["action"],
        refusals=[Refused(refusal) for refusal in reply["refusals"]],
        repeated=reply.get("repeated", False),
        limits=reply.get("limits", []))
    if reply["refused"]:
        raise Refused(reply["refusals"][-1], result)
    return result
