"""Runs an agent's commands and tools through Weir. docs/sdks.md is the manual."""

from ._errors import Code, Refused, Rule, SessionEnded, WeirError
from ._operations import AsyncEvents
from ._sessions import AsyncSession, Events, Session
from ._types import Event, Grant, Info, Output, Prompt, Reloaded, Result, ToolCall, Verdict

__all__ = [
    "AsyncEvents", "AsyncSession", "Code", "Event", "Events", "Grant", "Info", "Output", "Prompt",
    "Refused", "Reloaded", "Result", "Rule", "Session", "SessionEnded", "ToolCall", "Verdict",
    "WeirError",
]
