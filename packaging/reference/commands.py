"""Reads the tree of commands out of `weir --help`, the one source of man pages and completions."""

import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum


class Source(Enum):
    """Where a shell finds the candidates for a word."""

    NOTHING = "nothing"
    FILES = "files"
    FOLDERS = "folders"
    SESSIONS = "sessions"
    COMMAND = "command"  # and all the words after it are that command's


# A tuple holds the fixed choices.
Value = Source | tuple[str, ...]

# Prints the sessions' names in any of the shells.
LIST_SESSIONS = "weir session list 2>/dev/null | sed '1d; s/ .*//'"


@dataclass
class Option:
    name: str  # with its dashes
    placeholder: str  # empty for a flag
    help: str

    @property
    def value(self) -> Value:
        if self.placeholder in ("KIND", "FORMAT", "VERDICT", "SCOPE", "AGENT"):
            return choices_in(self.help)
        if self.placeholder == "SESSION" or (self.name, self.placeholder) == ("--session", "NAME"):
            return Source.SESSIONS
        return source_of(self.placeholder)


@dataclass
class Command:
    words: tuple[str, ...]  # ("weir", "log", "why")
    summary: str
    usages: list[str]
    paragraphs: list[str]
    options: list[Option]
    children: list["Command"]
    topics: tuple[str, ...] = ()  # of `weir help`

    @property
    def name(self) -> str:
        return " ".join(self.words)

    def walk(self) -> Iterator["Command"]:
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def operands(self) -> tuple[Value, Value]:
        """What the first operand is, and what each later one is."""
        if self.children:
            return tuple(child.words[-1] for child in self.children), Source.NOTHING
        if self.topics:
            return self.topics, Source.NOTHING
        usage = re.sub(r"--[a-z-]+( [A-Z]+)?", "", self.usages[0])
        found = re.findall(r"[A-Z][A-Za-z ]*\.\.\.|[A-Z]+|\w+(?:\|\w+)+", usage)
        values: list[Value] = []
        for word in found:
            if "|" in word:
                values.append(tuple(word.split("|")))
            elif word == "NAME" and self.words[1] == "session":
                values.append(Source.SESSIONS)
            elif word == "COMMAND":
                values += [Source.COMMAND] * 2
            else:
                values += [source_of(word)] * (2 if word.endswith("...") else 1)
        first, later, *_ = *values, Source.NOTHING, Source.NOTHING
        return first, later


def with_help(top: Command) -> Command:
    """Adds `weir help COMMAND`, which no usage lists and which has no page."""
    verbs = tuple(child.words[-1] for child in top.children)
    helper = Command((*top.words, "help"), "Print a command's usage", [], [], [], [], verbs)
    return replace(top, children=[*top.children, helper])


def source_of(placeholder: str) -> Source:
    if re.search("FILE|PATH|POLICY", placeholder):
        return Source.FILES
    return Source.FOLDERS if placeholder in ("FOLDER", "DIR") else Source.NOTHING


def choices_in(text: str) -> tuple[str, ...]:
    """The first list in the text of the form "a, b or c"."""
    found = re.search(r"((?:[\w/-]+, )*[\w/-]+),? or ([\w/-]+)", re.sub(r" \(.*?\)", "", text))
    if not found:
        raise ValueError(f"the help must list the choices as 'a, b or c': {text}")
    return (*found[1].split(", "), found[2])


def read_option(line: str) -> Option:
    found = re.fullmatch(r"  (--\S+) ('.*?'|\S*) +(.+)", line)
    if not found:
        raise ValueError(f"this is not an option, its placeholder and its help: {line}")
    return Option(found[1], found[2], found[3])


def read(program: str, words: tuple[str, ...] = ("weir",), summary: str = "") -> Command:
    text = subprocess.run([program, *words[1:], "--help"], check=True, stdout=subprocess.PIPE,
                          encoding="utf-8").stdout
    command = Command(words, summary, [], [], [], [])
    blocks = iter(text.rstrip().split("\n\n"))
    for block in blocks:
        if block.startswith("Usage: "):
            command.usages.append(block.removeprefix("Usage: "))
        elif block.startswith("Options:"):
            command.options = [read_option(line) for line in block.splitlines()[1:]]
        else:
            command.paragraphs.append(block)
        if block == f"Usage: {command.name} COMMAND [options]":
            for line in next(blocks).splitlines():
                verb, about = line.split(maxsplit=1)
                command.children.append(read(program, (*words, verb), about))
            next(blocks)  # says how to get more help
    if len(words) == 1:
        command.options.append(Option("--version", "", "Print the version"))
    command.options.append(Option("--help", "", "Print the usage"))
    return command
