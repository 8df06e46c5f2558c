"""Writes the completions for fish."""

from commands import LIST_SESSIONS, Command, Source, Value

SCRIPT = r"""# Completions for weir, made from `weir --help`.

# Prints the command that is being typed, as in "weir log why", and then each finished operand.
function __weir_parse
    set -l words (commandline -opc)[2..]
    set -l command weir
    while contains -- "$command $words[1]" @COMMANDS@
        set command "$command $words[1]"
        set -e words[1]
    end
    echo $command
    while string match -q -- '?*' $words[1]
        if test $words[1] = --
            string join -- \n $words[2..]
            break
        else if contains -- "$command $words[1]" @WITH_VALUES@
            set -e words[1]
        else if not string match -q -- '-*' $words[1]
            echo $words[1]
        end
        set -e words[1]
    end
end

# __weir_at COMMAND [COMPARISON COUNT]: is it that command, after so many operands?
function __weir_at
    set -l line (commandline -opc)
    if test "$line" != "$__weir_line" # each rule asks, so the answer is kept
        set -g __weir_line "$line"
        set -g __weir_parsed (__weir_parse)
    end
    test $__weir_parsed[1] = $argv[1]; or return 1
    not set -q argv[2]; or test (count $__weir_parsed[2..]) $argv[2..]
end

function __weir_takes_options
    not contains -- -- (commandline -opc); and __weir_at $argv
end

# Completes the command that follows so many operands.
function __weir_inner_command
    set -l words (__weir_parse)
    set -e words[1..(math $argv[1] + 1)]
    set words (string escape -- $words) (commandline -ct)
    complete -C "$words"
end

function __weir_sessions
    @LIST_SESSIONS@
end

complete -c weir -f
"""


def quote(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def offer(value: Value, operands_before: int = 0) -> str:
    if isinstance(value, tuple):
        return f"-f -a {quote(' '.join(value))}"
    return {Source.NOTHING: "-f", Source.FILES: "-F",
            Source.FOLDERS: "-f -a '(__fish_complete_directories)'",
            Source.SESSIONS: "-f -a '(__weir_sessions)'",
            Source.COMMAND: f"-f -a '(__weir_inner_command {operands_before})'"}[value]


def rules(command: Command) -> list[str]:
    def when(test: str, count: str = "") -> str:
        return "complete -c weir -n " + quote(f'{test} "{command.name}" {count}'.strip())

    first, later = command.operands
    lines = [f"{when('__weir_takes_options')} -l {option.name[2:]} -d {quote(option.help)}"
             + (f" -r {offer(option.value)}" if option.placeholder else "")
             for option in command.options]
    if command.children:
        return lines + [f"{when('__weir_at', '-eq 0')} -a {child.words[-1]} "
                        f"-d {quote(child.summary)}" for child in command.children]
    return lines + [f"{when('__weir_at', '-eq 0')} {offer(first)}",
                    f"{when('__weir_at', '-gt 0')} {offer(later, int(first != later))}"]


def script(top: Command) -> str:
    commands = list(top.walk())
    with_values = (f"{command.name} {option.name}" for command in commands
                   for option in command.options if option.placeholder)
    start = (SCRIPT.replace("@COMMANDS@", " ".join(quote(command.name) for command in commands))
             .replace("@WITH_VALUES@", " ".join(map(quote, with_values)))
             .replace("@LIST_SESSIONS@", LIST_SESSIONS))
    return start + "".join(f"{rule}\n" for command in commands for rule in rules(command))
