"""A session of our own: a `weir` that lasts until its input closes, as it does when we die."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence

from ._errors import WeirError
from ._waiting import Waiter

STOP_SECONDS = 30
MOST_MESSAGE_BYTES = 64 << 10


class Process:
    def __init__(self, weir: str | None, flags: Sequence[str], cwd: str | None,
                 env: Mapping[str, str] | None) -> None:
        program = weir or os.environ.get("WEIR") or "weir"
        if "/" in program:
            program = os.path.abspath(program)
        # Not a pipe, which would need a thread to keep it from filling.
        self._messages = tempfile.TemporaryFile(buffering=0)
        try:
            # Out of the terminal's reach: Ctrl-C cancels a call, and not the session.
            self._child = subprocess.Popen(
                [program, "session", "start", "--attached", "--json", *flags], bufsize=0, cwd=cwd,
                env=None if env is None else {**os.environ, **env}, start_new_session=True,
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._messages)
        except OSError as error:
            self._messages.close()
            remedy = ". Put weir on PATH, or name it in $WEIR" if error.filename == program else ""
            raise WeirError(f"cannot start a session: {error}{remedy}") from None
        assert self._child.stdin and self._child.stdout
        self._input, self._output = self._child.stdin, self._child.stdout

    async def _read(self, waiter: Waiter, seconds: float | None = None) -> bytes | None:
        is_ready = await waiter.ready(self._output.fileno(), seconds=seconds)
        return self._output.read(4096) if is_ready else None

    def _said(self) -> str:
        return os.pread(self._messages.fileno(), MOST_MESSAGE_BYTES, 0).decode(errors="replace")

    async def socket(self, waiter: Waiter) -> str:
        """Waits until the session is ready, and passes on any warnings."""
        line = b""
        while not line.endswith(b"\n"):
            if not (data := await self._read(waiter)):
                status = self._child.wait()
                raise WeirError(self._said().strip() or f"weir ended with status {status}")
            line += data
        if warnings := self._said():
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
