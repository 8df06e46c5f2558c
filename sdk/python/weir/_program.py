"""The `weir` program, for what a session's API does not do."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any

from ._errors import Code, WeirError
from ._types import Info
from ._waiting import Waiter

MOST_MESSAGE_BYTES = 64 << 10


def said(messages: IO[bytes]) -> str:
    return os.pread(messages.fileno(), MOST_MESSAGE_BYTES, 0).decode(errors="replace")


@dataclass(frozen=True)
class Program:
    weir: str | None = None
    env: Mapping[str, str] | None = None

    def start(self, purpose: str, words: Sequence[str], cwd: str | None,
              messages: IO[bytes]) -> subprocess.Popen[bytes]:
        program = self.weir or os.environ.get("WEIR") or "weir"
        if "/" in program:
            program = os.path.abspath(program)
        try:
            # Out of the terminal's reach: Ctrl-C cancels a call, and not the session.
            return subprocess.Popen(
                [program, "session", *words], bufsize=0, cwd=cwd, start_new_session=True,
                env=None if self.env is None else {**os.environ, **self.env},
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=messages)
        except OSError as error:
            remedy = ". Put weir on PATH, or name it in $WEIR" if error.filename == program else ""
            raise WeirError(f"cannot {purpose}: {error}{remedy}") from None

    async def on_review(self, waiter: Waiter, info: Info, verb: str, options: Sequence[str],
                        words: Sequence[str]) -> Any:
        """Runs `weir session VERB` on that session's review, and returns its JSON."""
        state = info["socket"].rpartition("/weir/sessions/")[0]
        program = Program(self.weir, {**(self.env or {}), "XDG_STATE_HOME": state})
        line = [verb, "--json", *options, "--", info["name"], *words]
        with tempfile.TemporaryFile(buffering=0) as messages, \
                program.start(f"{verb} the review", line, "/", messages) as child:
            assert child.stdout
            pieces: list[bytes] = []
            try:
                while not pieces or pieces[-1]:
                    await waiter.ready(child.stdout.fileno())
                    pieces.append(child.stdout.read(1 << 20))
            except BaseException:
                child.kill()
                raise
            if child.wait() not in (0, 1) or not pieces[0]:
                raise WeirError(said(messages).strip() or f"weir ended with status {child.wait()}",
                                Code.FAILED)
            return json.loads(b"".join(pieces))
