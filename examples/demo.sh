# shellcheck shell=sh
# What the demos share. Each sets $examples, and has the path of weir in $1.

PATH=$(cd "$(dirname "$1")" && pwd):$PATH
scratch=$(mktemp -d)
server=
trap '[ -z "$server" ] || kill "$server"; rm -rf "$scratch"' EXIT
trap 'exit 1' HUP INT PIPE TERM
export XDG_STATE_HOME="$scratch/state" GIT_CONFIG_GLOBAL=/dev/null
unset MAKEFLAGS MAKELEVEL
exec 2>&1

say() {
    printf '\n# %s\n' "$1"
}

# expect STATUS COMMAND
expect() {
    printf '$ %s\n' "$2"
    status=0
    sh -c "$2" </dev/null || status=$?
    if [ "$status" != "$1" ]; then
        echo "demo: expected exit status $1, got $status"
        exit 1
    fi
}
