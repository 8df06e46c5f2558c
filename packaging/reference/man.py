"""Writes a command's man page."""

import re

from commands import Command

SUMMARY = "Run an AI agent in a sandbox whose rules can look back"

# The sections that only weir(1) has.
INTRODUCTION = """\
Weir runs a program, unmodified, in a sandbox. Each command, network request and MCP call is decided
by rules that can look back over what has already happened, and is written to an SQLite history
before it starts. In a project, begin with `weir doctor`, `weir init` and `weir run -- bash`."""
FILES = {
    "weir.json": "The workspace's settings. It counts once `weir init` or `weir trust` has "
                 "accepted it.",
    "$XDG_STATE_HOME/weir": "Histories, keys and the microVM's image. The default is "
                            "~/.local/state/weir.",
    "{prefix}/share/weir/weir.schema.json": "The JSON Schema of weir.json, for editors.",
    "{prefix}/share/doc/weir": "The manual, which starts at README.md, and the examples.",
}


def escape(text: str) -> str:
    for plain, escaped in ("\\", r"\e"), ("-", r"\-"), ("~", r"\(ti"), ("'", r"\(aq"):
        text = text.replace(plain, escaped)
    text = re.sub(r"`([^`]*)`", r"\\fB\1\\fR", text)
    return re.sub(r"^\.", r"\\&.", text, flags=re.M)


def page_name(words: tuple[str, ...]) -> str:
    return "-".join(words)


def reference(words: tuple[str, ...]) -> str:
    return f".BR {escape(page_name(words))} (1)"


def describe(paragraphs: list[str]) -> list[str]:
    lines = []
    for text in paragraphs:
        lines += [".PP", *([".EX", escape(text), ".EE"] if text[0] == " " else [escape(text)])]
    return [".SH DESCRIPTION", *lines[1:]] if lines else []


def page(command: Command, version: str, date: str, prefix: str) -> str:
    name, is_top = escape(page_name(command.words)), len(command.words) == 1
    lines = [f'.TH {name.upper()} 1 {date} "{version}" "Weir manual"', ".nh", ".ad l",
             ".SH NAME", f"{name} \\- {escape(command.summary or SUMMARY)}", ".SH SYNOPSIS",
             "\n.br\n".join(escape(usage.replace(command.name, f"`{command.name}`", 1))
                            for usage in command.usages),
             *describe([INTRODUCTION] if is_top else command.paragraphs)]
    if command.children:
        lines.append(".SH COMMANDS")
    for child in command.children:
        lines += [".TP", reference(child.words), escape(child.summary)]
    lines.append(".SH OPTIONS")
    for option in command.options:
        value = f" \\fI{escape(option.placeholder)}\\fR" if option.placeholder else ""
        lines += [".TP", escape(f"`{option.name}`") + value, escape(option.help)]
    if is_top:
        lines.append(".SH FILES")
        for path, about in FILES.items():
            lines += [".TP", f"\\fI{escape(path.format(prefix=prefix))}\\fR", escape(about)]
    else:
        parents = (reference(command.words[:n]) for n in range(1, len(command.words)))
        lines += [".SH SEE ALSO", ",\n".join(parents)]
    return "\n".join(lines) + "\n"
