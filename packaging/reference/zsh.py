"""Writes the completions for zsh."""

import re
from shlex import quote

from commands import LIST_SESSIONS, Command, Option, Source, Value

ACTIONS = {Source.NOTHING: " ", Source.FILES: "_files", Source.FOLDERS: "_files -/",
           Source.SESSIONS: "_weir_sessions", Source.COMMAND: "_normal"}


def escape(text: str) -> str:
    return re.sub(r"[][:\\]", r"\\\g<0>", text)


def action(value: Value) -> str:
    return f"({' '.join(value)})" if isinstance(value, tuple) else ACTIONS[value]


def option_spec(option: Option) -> str:
    if not option.placeholder:
        return f"{option.name}[{escape(option.help)}]"
    return (f"*{option.name}=[{escape(option.help)}]:{escape(option.placeholder)}:"
            f"{action(option.value)}")


def operand_specs(command: Command) -> list[str]:
    if command.children:
        return ["1:command:{_describe command verbs}"]
    first, later = command.operands
    specs = [] if first == later else [f"1:argument:{action(first)}"]
    if later == Source.COMMAND:
        specs.append(f"*:::command:{action(later)}")
    elif later != Source.NOTHING:
        specs.append(f"*:argument:{action(later)}")
    return specs


def function(command: Command) -> str:
    name = "_weir_at_" + "_".join(command.words)
    lines = [f"{name}() {{"]
    if command.children:
        verbs = (quote(f"{child.words[-1]}:{child.summary}") for child in command.children)
        lines += ["    local -a verbs=(", *(f"        {verb}" for verb in verbs), "    )",
                  f"    if (( CURRENT > 2 && $+functions[{name}_$words[2]] )); then",
                  "        shift words", "        (( CURRENT-- ))", f"        {name}_$words[1]",
                  "        return", "    fi"]
    specs = [*map(option_spec, command.options), *operand_specs(command)]
    lines += [" \\\n        ".join(["    _arguments -S", *map(quote, specs)]), "}"]
    return "\n".join(lines)


def script(top: Command) -> str:
    return "\n\n".join([
        "#compdef weir\n# Completions for weir, made from `weir --help`.",
        f'_weir_sessions() {{\n    compadd "$@" -- $({LIST_SESSIONS})\n}}',
        *map(function, top.walk()),
        '_weir_at_weir "$@"\n'])
