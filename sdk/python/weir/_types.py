"""What calls return. docs/reference/api.md describes the members."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypedDict

from ._errors import Refused, Rule


@dataclass(frozen=True)
class Result:
    """How a command ended. In its text, U+FFFD stands for bytes that are not UTF-8."""

    status: int
    stdout_bytes: bytes
    stderr_bytes: bytes
    truncated: bool
    timed_out: bool
    action: int | None
    refusals: list[Refused]
    repeated: bool
    limits: list[str]

    @property
    def ok(self) -> bool:
        return self.status == 0

    @cached_property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @cached_property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")


@dataclass(frozen=True)
class Output:
    """A piece of a running command's output. A character is never split between two texts."""

    stream: Literal["stdout", "stderr"]
    data: bytes
    text: str


@dataclass(frozen=True)
class ToolCall:
    """An allowed call. If it is `repeated`, it was allowed earlier and the tool may have run."""

    action: int
    repeated: bool


@dataclass(frozen=True)
class Verdict:
    """What would be decided. It is true if that is to allow."""

    allowed: bool
    needs_approval: bool
    refusal: Refused | None

    def __bool__(self) -> bool:
        return self.allowed


class Info(TypedDict):
    api: int
    name: str
    id: str
    pid: int
    socket: str
    agent: str
    workspace: str
    isolation: str
    history: str
    policy: str
    started: str
    review: bool


class Reloaded(TypedDict):
    policy: str
    changed: bool


class Snapshot(TypedDict):
    label: str
    time: str
    files: int
    bytes: int
    settled: bool


class Restored(TypedDict):
    label: str
    tree: str


class Note(TypedDict):
    path: str | None
    reason: str


class Change(TypedDict):
    path: str
    status: Literal["added", "deleted", "modified"]
    type: str | None
    was: str | None
    executable: bool
    size: int
    added: int
    removed: int
    binary: bool
    conflict: str | None
    hazard: str | None


class Diff(TypedDict):
    """docs/reference/review.md describes the members, and those of Applied."""

    name: str
    workspace: str
    running: bool
    digest: str
    files: list[Change]
    patch: bytes
    not_in_patch: list[Note]
    omitted: list[Note]
    git: list[dict[str, Any]] | None


class Applied(TypedDict):
    name: str
    complete: bool
    refusal: str | None
    applied: list[str]
    git: list[str]
    conflicts: list[Note]
    held: list[Note]
    omitted: list[Note]


class Event(TypedDict):
    seq: int
    action: dict[str, Any]


class _Request(TypedDict):
    id: int
    action: int
    kind: str
    summary: str
    input: dict[str, Any]
    body: str | None
    secrets: list[str]
    agent: str
    session: str
    workspace: str
    history: str
    rules: list[Rule]
    reason: str
    seconds_left: float


class Prompt(_Request):
    deadline: str
    waiting: int


class Grant(_Request):
    expires: str
    scope: Literal["request", "rules"]
    user: str
    by: str | None
