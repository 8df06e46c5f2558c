"""Writes the completions for bash. They need the bash-completion package, which loads them."""

from shlex import quote

from commands import LIST_SESSIONS, Command, Value

SCRIPT = r"""# Completions for weir, made from `weir --help`.

# Sets what the command $1 takes: its options, their values and its operands.
_weir_describe() {
    case $1 in
@COMMANDS@
    *) return 1 ;;
    esac
}

_weir_offer() {
    case $1 in
    :nothing) ;;
    :files) _filedir ;;
    :folders) _filedir -d ;;
    :sessions) _weir_offer "$(@LIST_SESSIONS@)" ;;
    *) mapfile -t COMPREPLY < <(compgen -W "$1" -- "$cur") ;;
    esac
}

_weir() {
    local cur prev words cword split
    _init_completion -s || return
    local command=weir options first later operands=0 ended='' kind i=1 offset
    local -A values
    _weir_describe "$command"
    while ((i < cword)) && _weir_describe "$command ${words[i]}"; do
        command+=" ${words[i++]}"
    done
    for (( ; i <= cword; i++)); do
        ((operands)) && kind=$later || kind=$first
        if [[ ! $ended && ${words[i]} == -* ]]; then
            ((i < cword)) || break
            [[ ${words[i]} != -- ]] || ended=1
            [[ ! ${values[${words[i]}]-} ]] || ((i++))
        elif [[ $kind == :command ]]; then
            # That counts in COMP_WORDS, where bash has split "--option=value" in three.
            local before='' typed
            printf -v typed %s "${words[@]:0:i}"
            for ((offset = 0; ${#before} < ${#typed}; offset++)); do
                before+=${COMP_WORDS[offset]}
            done
            _command_offset "$offset"
            return
        else
            ((operands++))
        fi
    done
    if [[ ! $ended && $prev && ${values[$prev]-} ]]; then
        _weir_offer "${values[$prev]}"
    elif [[ ! $ended && $cur == -* ]]; then
        _weir_offer "$options"
    else
        _weir_offer "$kind"
    fi
}

complete -F _weir weir
"""


def offer(value: Value) -> str:
    return quote(" ".join(value) if isinstance(value, tuple) else f":{value.value}")


def describe(command: Command) -> str:
    first, later = command.operands
    options = " ".join(option.name for option in command.options)
    values = " ".join(f"[{option.name}]={offer(option.value)}"
                      for option in command.options if option.placeholder)
    return (f"    {quote(command.name)})\n"
            f"        first={offer(first)} later={offer(later)} options={quote(options)}\n"
            f"        values=({values}) ;;")


def script(top: Command) -> str:
    return (SCRIPT.replace("@COMMANDS@", "\n".join(map(describe, top.walk())))
            .replace("@LIST_SESSIONS@", LIST_SESSIONS))
