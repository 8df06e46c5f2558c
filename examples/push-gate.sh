#!/bin/sh
# push-gate.sh WEIR: `git push` only if tests passed within 15 minutes, on a throwaway repository.
# It fails if any step ends otherwise than it says.
set -eu

PATH=$(cd "$(dirname "$1")" && pwd):$PATH
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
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

# The sandbox has no network, so the remote is a bare repository in an ignored folder.
git init -q -b main "$scratch/project"
cd "$scratch/project"
git init -q -b main --bare remote.git
git remote add origin "$PWD/remote.git"
git config user.name Demo
git config user.email demo@example.com
echo /remote.git >.gitignore
printf 'test:\n\tsh answer.sh | grep -x 42\n' >Makefile
echo 'echo 41' >answer.sh

say "A project with a failing test. Weir finds its test command and writes a policy."
expect 0 "weir init"
git add .
git commit -qm "Start"
expect 0 "grep -v '^//' policy.dw | grep ."

say "No tests have run, so the push is refused."
expect 126 "weir run -- git push origin main"

say "The tests fail, so the push is still refused."
expect 2 "weir run -- make test"
expect 126 "weir run -- git push origin main"

say "Fix the bug. The tests pass, and the push goes through."
expect 0 "weir run -- sh -c 'echo echo 42 > answer.sh && git commit -qam Fix'"
expect 0 "weir run -- make test"
expect 0 "weir run -- git push origin main"
[ "$(git --git-dir=remote.git rev-parse main)" = "$(git rev-parse main)" ]

say "Stage something that was not tested, and the gate closes again."
expect 0 "weir run -- sh -c 'echo echo 43 > answer.sh && git add answer.sh'"
expect 126 "weir run -- git push origin main"

say "The log of it all."
expect 0 "weir log --all"
