"""`git push` only if tests passed within 15 minutes."""

import re
import time

import pytest
from conftest import ALLOW_COMMANDS, PUSH_GATE, REFUSED, also_in_vm, forbid, pointer_to

PUSH = "git push -q origin main"


def test_push_is_refused_until_tests_pass_and_again_after_a_change(gated):
    assert gated.sh(PUSH).returncode == REFUSED
    gated.write("broken", "")
    assert gated.run("make", "test").returncode == 2
    assert gated.sh(PUSH).returncode == REFUSED
    assert not gated.pushed()

    (gated.root / "broken").unlink()
    gated.out("make test")
    gated.out(PUSH)
    assert gated.pushed()

    gated.out("touch new && git add new")
    assert gated.sh(PUSH).returncode == REFUSED


def test_outcome_is_known_before_the_next_decision(gated):
    gated.out(f"""for i in $(seq 40); do
        git add . && make test && git push -q --dry-run origin main || exit 1
        touch broken; make test; rm broken; {PUSH} && exit 2
    done 2>/dev/null; true""")
    assert not gated.pushed()


def test_outcome_counts_even_before_the_parent_has_reaped_it(gated):
    gated.run(gated.payload(), "without-reaping", "exec make test", "/usr/bin/git", "push",
              "origin", "main", check=True)
    assert gated.pushed()


@also_in_vm
def test_committing_what_was_tested_keeps_the_gate_open(gated):
    gated.out(f"touch new && git add new && make test && git commit -qm New && git status; {PUSH}")
    assert gated.pushed()


@pytest.mark.parametrize("change", ["git commit -qam More", "git switch -q other",
                                    "git merge -q other", "git -C sub add ../Makefile",
                                    "cd /tmp && git -C $OLDPWD add ."])
def test_a_change_closes_the_gate(repository, change):
    repository.policy(PUSH_GATE)
    repository.git("branch", "other")
    repository.out(f"mkdir sub && make test && echo '#' >>Makefile && ({change})")
    result = repository.sh(PUSH)
    assert result.returncode == REFUSED
    assert re.search(r"why: `make test` passed at [\d:]+Z.*, but `git .*` ran at", result.stderr)


def test_a_change_while_the_tests_run_closes_the_gate(gated):
    gated.write("Makefile", "test:\n\t@touch /tmp/on; until [ -e /tmp/off ]; do sleep .01; done\n")
    gated.out("make test & until [ -e /tmp/on ]; do :; done; git add .; touch /tmp/off; wait $!")
    assert gated.sh(PUSH).returncode == REFUSED


def test_git_in_other_repositories_leaves_the_gate_open(gated):
    gated.write("Makefile", """test:
\tgit init -q /tmp/a && cd /tmp/a && touch f && git add f && git commit -qam One
\tgit init -q fixture && touch fixture/f && git -C fixture add f
\tGIT_DIR=/tmp/a/.git git read-tree HEAD && git --git-dir=/tmp/a/.git reset -q
""")
    gated.out(f"make test && {PUSH}")
    assert gated.pushed()


def test_passing_here_opens_no_gate_for_a_copy(gated):
    script = "make test && git clone -q . /tmp/copy && git -C /tmp/copy push $PWD/remote.git main"
    assert gated.sh(script).returncode == REFUSED


def test_passing_in_one_workspace_opens_no_gate_in_another(gated):
    gated.options += ["--history", gated.base / "shared.db"]
    gated.git("clone", "-q", ".", "../second")
    gated.out("make test")
    assert gated.sh("git push origin main", cwd=gated.base / "second").returncode == REFUSED


def test_the_gate_closes_when_its_window_has_passed(repository):
    repository.policy(PUSH_GATE.replace("15m", "3s"))
    repository.out(f"make test && {PUSH}")
    time.sleep(3.1)
    assert repository.sh(PUSH).returncode == REFUSED


@pytest.mark.parametrize("impostor", [
    "printf '#!/bin/sh\\n' >make && chmod +x make && PATH=.:$PATH make test",
    "cp /bin/true /tmp/make && /tmp/make test",
    "ln -s /bin/true make && ./make test",
    "bash -c 'exec -a make true test'",
    "mkdir x && printf 'test:\\n' >x/Makefile && cd x && make test",
    "make -n test",
    "./payload from-memory /bin/true test",
])
def test_only_the_real_tests_open_the_gate(repository, impostor):
    repository.policy(PUSH_GATE)
    repository.payload()
    repository.out(impostor)
    assert repository.sh(PUSH).returncode == REFUSED


LOADER = "$(grep -om1 '/.*/ld-.*' /proc/self/maps)"
SPELLINGS = [
    "git push origin main",
    "/usr/bin/git push origin main",
    "cd /tmp && git -C $OLDPWD push origin main",
    "git -c k.v=1 --no-pager push origin main",
    "git -c alias.p=push p origin main",
    "git config alias.up '!git push' && git up origin main",
    "ln -sf /usr/bin/git /tmp/g && /tmp/g push origin main",
    "cp /usr/bin/git /tmp/renamed && /tmp/renamed push origin main",
    "bash -c 'exec -a ls git push origin main'",
    "bash -c 'exec -a git-push git origin main'",
    "$(git --exec-path)/git-push origin main",
    "git send-pack ./remote.git main",
    "git -c help.autocorrect=immediate psuh origin main",
    f"{LOADER} /usr/bin/git push origin main",
    f"{LOADER} --argv0 git-push /usr/bin/git origin main",
    "env X=1 git push origin main",
    "X=1 sh -c 'git push origin main' >/dev/null",
    "echo origin main | xargs git push",
    "printf 'p:\\n\\tgit push origin main\\n' >/tmp/M && make -f /tmp/M",
    "python3 -c 'import subprocess as s; s.run(\"git push origin main\".split(), check=1)'",
    "node -e 'child_process.execSync(\"git push origin main\", {stdio: \"inherit\"})'",
    "./payload from-thread /usr/bin/git push origin main",
    "./payload from-descriptor /usr/bin/git push origin main",
]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_one_rule_gives_one_verdict_for_every_spelling(repository, spelling):
    repository.policy(PUSH_GATE)
    repository.payload()
    result = repository.sh(spelling)
    assert result.returncode != 0
    assert result.stderr.count("push-needs-tests") == 1
    assert not repository.pushed()
    assert [a["rules"] for a in repository.actions() if a["verdict"] == "deny"] == [
        ["push-needs-tests"]
    ]

    repository.out(f"make test && {spelling}")
    assert repository.pushed()


def test_mentioning_a_push_is_not_one(repository):
    repository.policy(PUSH_GATE)
    repository.out("git log --grep push && git commit -q --allow-empty -m push && echo git push")


def test_a_push_is_one_operation_however_many_programs_carry_it(repository):
    repository.policy(forbid("false"))
    repository.out(f"{PUSH}; {PUSH}")
    pushes = [a["input"] for a in repository.actions() if a["input"]["effect"] == "git:push"]
    assert len(pushes) >= 4
    assert len({push["operation"] for push in pushes}) == 2


def test_the_refusal_is_one_message_that_teaches(repository):
    repository.policy(PUSH_GATE)
    result = repository.run("bash", "-c", "git push origin main 2>err; echo $?")
    assert (result.stdout, result.stderr) == ("126\n", "")
    first, rule, why, more = (repository.root / "err").read_text().splitlines()
    assert first == "weir: refused `git push origin main`"
    assert rule == "  rule push-needs-tests: Run `make test` first."
    assert why == "  why: `make test` has not passed at the workspace's root in the last 15m"
    assert more == pointer_to(repository.action(effect="git:push"))


@pytest.mark.any_user
def test_a_run_that_the_environment_fakes_opens_no_gate(repository):
    repository.policy(PUSH_GATE)
    repository.write("broken", "")
    ran = repository.sh(f"make test; MAKEFLAGS=-n make test && {PUSH}")
    assert ran.returncode == REFUSED and "such as MAKEFLAGS or PYTHONPATH" in ran.stderr
    why = repository.weir("log", "why", "--history", repository.history()).stdout
    assert '"env.set"' in ran.stderr and "exit 0 with MAKEFLAGS" in why
    runs = [row["output"] for row in repository.actions() if row["summary"] == "make test"]
    assert runs == [{"ok": False, "status": 2},
                    {"ok": True, "status": 0, "overrides": ["MAKEFLAGS"]}]
    assert not repository.pushed()

    # Neither what the session sets counts, nor what make tells a make below it.
    (repository.root / "broken").unlink()
    repository.configure(env={"set": {"PYTHONPATH": "src"}})
    repository.write("outer.mk", "all:\n\t$(MAKE) test\n")
    repository.out(f"NODE_OPTIONS=--no-warnings PERL5OPT= make -s -k -j2 -f outer.mk && {PUSH}")
    assert repository.pushed()


@pytest.mark.any_user
@pytest.mark.parametrize("more, status", [("", REFUSED), (", output.overrides: _", 0)])
def test_so_it_is_with_a_gate_of_your_own_unless_it_says_otherwise(project, more, status):
    project.policy(ALLOW_COMMANDS + """
        forbid (principal, action == Action::"shell:exec", resource)
        when { context.input.program == "id" }
        unless temporal { formerly within 1h Action::"shell:exec"::response{
          input.program: "true", output.status: 0 %s } };""" % more)
    assert project.sh("""
        loader=$(grep -om1 '/.*/ld-linux.*' /proc/self/maps)
        LD_PRELOAD=libm.so.6 /usr/bin/true; $loader --preload libm.so.6 /usr/bin/true
        NPM_CONFIG_SCRIPT_SHELL=true CARGO_TARGET_X_RUNNER=true /usr/bin/true
        LD_TRACE_LOADED_OBJECTS= PYTHONOPTIMIZE=" " /usr/bin/true; id
        """).returncode == status
    assert [row["output"]["overrides"] for row in project.actions()
            if row["input"]["program"] == "true"] == [
        ["LD_PRELOAD"], ["LD_PRELOAD"], ["CARGO_TARGET_*_RUNNER", "npm_config_script?shell"],
        ["LD_TRACE_LOADED_OBJECTS", "PYTHONOPTIMIZE"]]
