"""One connection to the API, which serves one caller at a time."""

from __future__ import annotations

import binascii
import contextlib
import json
import os
import socket
from typing import Any

from ._errors import SessionEnded, from_reply
from ._waiting import Waiter

Message = dict[str, Any]

READ_BYTES = 120 << 10  # less than malloc would map afresh
CANCEL_SECONDS = 5

_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
_decode = json.JSONDecoder().decode


def from_wire(data: str | Message) -> bytes:
    return data.encode() if isinstance(data, str) else binascii.a2b_base64(data["base64"])


class Connection:
    def __init__(self, path: str) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        try:
            # By way of its folder, since the path may be too long for an address.
            folder = os.open(os.path.dirname(path), os.O_PATH)
            try:
                self._socket.connect(f"/proc/self/fd/{folder}/{os.path.basename(path)}")
            finally:
                os.close(folder)
            self._socket.setblocking(False)
        except BaseException:
            self.close()
            raise
        self._incoming = bytearray()
        self._searched = 0
        self._outgoing = bytearray()
        self._last_id = 0
        self.unanswered: set[int] = set()

    def send(self, method: str, /, **params: object) -> int:
        """Returns the call's id. It goes out during `receive`. A memoryview is sent as bytes."""
        self._last_id += 1
        given = {name: value for name, value in params.items() if value is not None}
        data = {name: value for name, value in given.items() if isinstance(value, memoryview)}
        for name in data:
            del given[name]
        call = {"jsonrpc": "2.0", "id": self._last_id, "method": method, "params": given}
        # Searching base64 for what to escape would take longer than all the rest.
        pieces = [_encode(call).encode().removesuffix(b"}}")]
        for name, view in data.items():
            pieces += [b"," if given or len(pieces) > 1 else b"", f'"{name}":{{"base64":"'.encode(),
                       binascii.b2a_base64(view, newline=False), b'"}']
        self.unanswered.add(self._last_id)
        self._outgoing += b"".join([*pieces, b"}}\n"])
        return self._last_id

    async def receive(self, waiter: Waiter) -> Message:
        """The next reply or notification. It reads while it writes, or both ends could stall.

        The bytes that follow a `command.output` become its `data`."""
        while (end := self._incoming.find(b"\n", self._searched)) < 0:
            self._searched = len(self._incoming)
            await self._transfer(waiter)
        message: Message = _decode(self._incoming[:end].decode())
        del self._incoming[:end + 1]
        self._searched = 0
        if message.get("method") == "command.output":
            size = message["params"].pop("size")
            while len(self._incoming) < size:
                await self._transfer(waiter)
            message["params"]["data"] = bytes(memoryview(self._incoming)[:size])
            del self._incoming[:size]
        elif "id" in message:
            if message["id"] is None:
                raise from_reply(message["error"], None)
            self.unanswered.discard(message["id"])
        return message

    async def _transfer(self, waiter: Waiter, seconds: float | None = None) -> None:
        try:
            if self._outgoing:
                del self._outgoing[:self._socket.send(self._outgoing, socket.MSG_NOSIGNAL)]
        except BlockingIOError:
            pass
        except ConnectionError:
            self._outgoing.clear()  # what there is to read may say why
        if not await waiter.ready(self._socket.fileno(), bool(self._outgoing), seconds):
            raise SessionEnded("the session does not answer")
        try:
            data = self._socket.recv(READ_BYTES)
        except BlockingIOError:
            return
        except ConnectionError:
            data = b""
        if not data:
            raise SessionEnded("the session has ended")
        self._incoming += data

    async def cancel(self, waiter: Waiter) -> None:
        """Cancels its calls and waits until they have ended, after which it can only be closed.

        An interrupt may have left half a line either way, so this parses nothing: Weir hangs up
        when it has answered a client that sends no more."""
        self._outgoing = bytearray(b"\n")
        for request in sorted(self.unanswered):
            self.send("cancel", request=request)
        with contextlib.suppress(SessionEnded, OSError):
            while self._outgoing:
                with contextlib.suppress(BlockingIOError):
                    del self._outgoing[:self._socket.send(self._outgoing, socket.MSG_NOSIGNAL)]
                    continue
                await self._transfer(waiter, CANCEL_SECONDS)
            self._socket.shutdown(socket.SHUT_WR)
            while True:
                self._incoming.clear()
                await self._transfer(waiter, CANCEL_SECONDS)

    def hang_up(self) -> None:
        """From any thread: cancels its calls, and wakes their caller."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket.close()


def result_of(reply: Message, path: str | None = None) -> Any:
    if "error" in reply:
        raise from_reply(reply["error"], path)
    return reply["result"]
