"""What a call raises."""

from __future__ import annotations

import enum
import errno
from typing import TYPE_CHECKING, Any, TypedDict

if TYPE_CHECKING:
    from ._types import Applied, Result


class Code(enum.IntEnum):
    """The API's error codes."""

    INVALID_PARAMS = -32602
    REFUSED = 1
    FAILED = 2
    CANCELLED = 3
    OVER_LIMIT = 4
    CONFLICT = 5
    NOT_FOUND = 6


class Rule(TypedDict):
    id: str
    description: str


class WeirError(Exception):
    """Weir could not do it. `code` is the API's, if the error came from there."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code


class SessionEnded(WeirError):
    """The session has ended, or this handle on it is not open."""


class Refused(WeirError):
    """The policy does not allow it. As a string, this is written for the agent to read."""

    def __init__(self, refusal: dict[str, Any], result: Result | None = None) -> None:
        super().__init__(refusal["message"], Code.REFUSED)
        self._refusal = refusal
        self.action: int | None = refusal["action"]
        self.rule: str | None = refusal["rule"]  # None if no rule permits it
        self.rules: list[Rule] = refusal["rules"]
        self.reason: str = refusal["reason"]
        self.retry_after: float | None = refusal["retry_after"]  # None if waiting won't help
        self.result = result  # of the command that ended with this refusal

    def __reduce__(self) -> tuple[Any, ...]:
        return Refused, (self._refusal, self.result)


class NotApplied(WeirError):
    """Some or all of a review stays in it. `outcome` says what was written, and what was not."""

    def __init__(self, outcome: Applied) -> None:
        notes = [*outcome["conflicts"], *outcome["held"]]
        lines = [" ".join(filter(None, (note["path"], note["reason"]))) for note in notes]
        start = "nothing was applied" if outcome["refusal"] else "not all was applied"
        super().__init__(f"{start}: {'; '.join(lines) or outcome['refusal']}", Code.FAILED)
        self.outcome = outcome

    def __reduce__(self) -> tuple[Any, ...]:
        return NotApplied, (self.outcome,)


def from_reply(error: dict[str, Any], path: str | None) -> Exception:
    data = error.get("data") or {}
    if error["code"] == Code.REFUSED:
        return Refused(data)
    if number := getattr(errno, data.get("errno") or "", None):
        cause = error["message"].rpartition(": ")[2]
        return OSError(number, cause, path) if path else OSError(number, error["message"])
    return WeirError(error["message"], error["code"])
