"""Runs an agent's commands and tools through Weir. docs/reference/sdks.md is the manual."""

from ._errors import Code, NotApplied, Refused, Rule, SessionEnded, WeirError
from ._operations import AsyncEvents
from ._sessions import AsyncSession, Events, Session
from ._types import (Applied, Change, Diff, Event, Grant, Info, Note, Output, Prompt, Reloaded,
                     Restored, Result, Snapshot, ToolCall, Verdict)

__all__ = [
    "Applied", "AsyncEvents", "AsyncSession", "Change", "Code", "Diff", "Event", "Events", "Grant",
    "Info", "NotApplied", "Note", "Output", "Prompt", "Refused", "Reloaded", "Restored", "Result",
    "Rule", "Session", "SessionEnded", "Snapshot", "ToolCall", "Verdict", "WeirError",
]
