"""A session of our own: a `weir` that lasts until its input closes, as it does when we die."""

from __future__ import annotations

import json
import sys
import tempfile
from collections.abc import Sequence

from ._errors import WeirError
from ._program import Program, said
from ._waiting import Waiter

STOP_SECONDS = 30


class Process:
    def __init__(self, program: Program, flags: Sequence[str], cwd: str | None) -> None:
        # Not a pipe, which would need a thread to keep it from filling.
        self._messages = tempfile.TemporaryFile(buffering=0)
        try:
            words = ["start", "--attached", "--json", *flags]
            self._child = program.start("start a session", words, cwd, self._messages)
        except WeirError:
            self._messages.close()
            raise
        assert self._child.stdin and self._child.stdout
        self._input, self._output = self._child.stdin, self._child.stdout

    async def _read(self, waiter: Waiter, seconds: float | None = None) -> bytes | None:
        is_ready = await waiter.ready(self._output.fileno(), seconds=seconds)
        return self._output.read(4096) if is_ready else None

    async def socket(self, waiter: Waiter) -> str:
        """Waits until the session is ready, and passes on any warnings."""
        line = b""
        while not line.endswith(b"\n"):
            if not (data := await self._read(waiter)):
                status = self._child.wait()
                raise WeirError(said(self._messages).strip()
                                or f"weir ended with status {status}")
            line += data
        if warnings := said(self._messages):
            print(warnings, end="", file=sys.stderr)
        return str(json.loads(line)["socket"])

    async def stop(self, waiter: Waiter) -> None:
        try:
            self._input.close()
            while data := await self._read(waiter, STOP_SECONDS):
                pass
            if data is None:
                self._child.kill()
            self._child.wait()
        finally:
            self.let_go()

    def let_go(self) -> None:
        for file in self._input, self._output, self._messages:
            file.close()
