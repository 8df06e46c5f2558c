"""Every exec is decided, as what it really is, and its outcome is recorded."""

import platform
import shutil
import signal

import pytest
from conftest import (REFUSED, WEIR_FAILED, about_the_shims_kernel, also_in_vm, eventually,
                      forbid, pointer_to)

pytestmark = pytest.mark.root_too

NO_TOUCH = forbid('context.input.program == "touch"')


def outcomes(project):
    return [(a["summary"], a["state"], a["output"] and a["output"]["status"])
            for a in project.actions()]


@also_in_vm
def test_a_command_has_the_fields_of_the_vocabulary(project):
    project.write("sub/run.sh", "#!/bin/sh\nenv rm -rf 'a b' -- -x\n", 0o755)
    project.run("./run.sh", cwd=project.root / "sub", check=True)
    script, env, rm = project.actions("--workspace", "sub")
    assert (env["parent"], rm["parent"], script["parent"]) == (script["id"], env["id"], None)
    assert script["input"]["program"] == env["input"]["caller"] == "./run.sh"
    assert rm["input"].pop("tree") == script["input"]["tree"]
    assert {"-r", "-f"} <= set(rm["input"].pop("flags"))
    assert rm["input"] == {
        "program": "rm", "program_path": "/usr/bin/rm", "name": "rm", "subcommand": "",
        "command": "rm -rf 'a b' -- -x", "args": ["--", "-rf", "-x", "a b"], "cwd": ".",
        "effect": "", "operation": "", "script": "", "caller": "env",
        "ancestors": ["./run.sh", "env"], "ancestor_effects": [], "self_reported": False,
    }
    assert (rm["action"], rm["verdict"], rm["state"]) == ("shell:exec", "allow", "done")
    assert rm["output"] == {"ok": True, "status": 0}


def test_paths_are_spelled_from_the_workspace_and_home(project):
    project.out("mkdir d; for d in d ~ ~/.cache /tmp; do (cd $d; /bin/true); done")
    places = [a["input"]["cwd"] for a in project.actions() if a["summary"] == "true"]
    assert places == ["./d", "~", "~/.cache", "/tmp"]


def test_exit_statuses_are_recorded_at_any_depth(any_kernel):
    script = "sh -c 'exit 3'; sh -c 'kill -TERM $$'; sh -c 'exec false'; exit 7"
    assert any_kernel.sh(script).returncode == 7
    assert [status for _, _, status in outcomes(any_kernel)] == [7, 3, 143, 1, 1]


def test_weir_run_exits_as_a_shell_would(any_kernel):
    any_kernel.policy(NO_TOUCH)
    any_kernel.write("data", "")
    assert any_kernel.sh("kill -KILL $$").returncode == 137
    assert any_kernel.run("touch", "x").returncode == REFUSED
    assert any_kernel.run("./data").returncode == REFUSED
    missing = any_kernel.run("no-such-program")
    assert (missing.returncode, missing.stdout) == (127, "")
    assert "no-such-program: command not found" in missing.stderr
    assert any_kernel.weir("run").returncode == WEIR_FAILED


def test_a_search_along_path_is_one_row_and_one_message(any_kernel):
    any_kernel.policy(NO_TOUCH)
    result = any_kernel.run("env", "PATH=/none:/usr/local/bin:/usr/bin:/bin", "touch", "x")
    assert result.stderr.splitlines() == ["weir: refused `touch x`", "  rule no",
                                          pointer_to(any_kernel.action(program="touch"))]
    assert [state for _, state, _ in outcomes(any_kernel)] == ["done", "refused"]


@also_in_vm("from-thread")
@pytest.mark.parametrize("way", ["run", "from-thread", "from-descriptor", "as-orphan"])
def test_no_way_of_starting_a_program_goes_round(any_kernel, way):
    any_kernel.policy(NO_TOUCH)
    payload = any_kernel.payload()
    any_kernel.run(payload, way, "/usr/bin/touch", "made")
    assert not (any_kernel.root / "made").exists()
    assert any_kernel.action(command="touch made")["verdict"] == "deny"

    any_kernel.sh(f"{payload} {way} /bin/ls no-such-file; sleep 0.1")
    listing = any_kernel.action(command="ls no-such-file")
    assert listing["output"] == {"ok": False, "status": 2}
    assert listing["input"]["caller"] == "./payload"


def test_an_orphan_keeps_the_ancestors_that_have_ended(any_kernel):
    any_kernel.write("daemon", "#!/bin/sh\n(read x <gone; /bin/echo late >late) &\n", 0o755)
    any_kernel.out("mkfifo gone late; ./daemon; /bin/true; echo >gone; cat late")
    assert any_kernel.action(program="echo")["input"]["ancestors"] == ["./daemon", "sh"]


def test_a_script_is_named_as_installed_and_is_the_caller_of_its_children(project):
    project.install("deploy", "#!/usr/bin/env sh\n/bin/true\n")
    project.write("local.sh", "/bin/false\n")
    project.sh("deploy now; sh local.sh")
    assert project.action(program="deploy")["input"]["command"] == "deploy now"
    assert project.action(program="true")["input"]["caller"] == "deploy"
    assert project.action(program="false")["input"]["caller"] == "./local.sh"


def test_a_shim_for_an_interpreter_is_the_caller_of_its_own_children(project):
    project.install("python3", '#!/usr/bin/env sh\n/bin/true\nexec /usr/bin/python3 "$@"\n')
    project.write("t.py", "#!/usr/bin/env python3\nimport os; os.execl('/bin/false', 'f')", 0o755)
    project.run("./t.py")
    assert project.action(program="true")["input"]["caller"] == "python3"
    assert project.action(program="false")["input"]["caller"] == "./t.py"


def test_a_script_may_have_a_script_for_its_interpreter(project):
    outer = project.install("outer", '#!/bin/sh -e\necho "$@"\n')
    project.write("inner", f"#!  {outer}   one two  \n", 0o755)
    assert project.out("./inner three") == "one two ./inner three"
    assert project.action(program="./inner")["input"]["args"] == ["three"]


def test_a_read_only_file_in_the_workspace_is_not_installed(project):
    project.write("tools/make", "#!/bin/sh\n", 0o755)
    project.configure(files={"read": ["work/tools"]})
    project.run("tools/make", check=True)
    assert project.actions()[0]["input"]["program"] == "./tools/make"


def test_arguments_changed_after_the_check_never_run(any_kernel):
    any_kernel.policy(forbid('context.input.args.contains("evil")'))
    printed = any_kernel.run(any_kernel.payload(), "racing-argument").stdout.split()
    echoes = [a for a in any_kernel.actions() if a["input"]["program"] == "echo"]
    assert "evil" not in printed
    assert printed == [a["input"]["args"][0] for a in echoes if a["state"] == "done"]
    assert {a["state"] for a in echoes} - {"failed"} == {"done", "refused"}
    assert 0 < len(printed) < 400


def test_a_repeated_command_is_one_action_each_time(any_kernel):
    payload = any_kernel.payload()
    any_kernel.out(f"""for i in 1 2 3; do
        /bin/true; {payload} from-thread /bin/true; cd /tmp; /bin/true {"x" * 600}; cd $OLDPWD
        /bin/true $(seq 40); bash -c 'exec -a other /bin/true'
    done""")
    states = [a["state"] for a in any_kernel.actions() if a["input"]["name"] == "true"]
    assert states == ["done"] * 15


def test_an_exec_that_fails_after_its_verdict_is_recorded_as_failed(any_kernel):
    any_kernel.run("python3", "-c", """import os
os.system("/bin/true")
try:
    os.execve("/bin/true", ["true", "never"], {"TOO_LONG": "x" * 200000})
except OSError:
    os.execv("/bin/true", ["true", "instead"])""", check=True)
    assert any_kernel.action(command="true never")["state"] == "failed"
    assert any_kernel.action(command="true instead")["state"] == "done"


@pytest.mark.parametrize("kind", ["binary", "script"])
def test_a_swapped_link_never_runs_under_an_installed_name(project, kind):
    if kind == "binary":
        good, evil, name = "/bin/true", "/bin/echo", "true"
    else:
        good, name = project.install("good", "#!/bin/sh\n"), "good"
        evil = project.write("evil", "#!/bin/sh\necho evil\n", 0o755)
    project.policy(forbid(f'!["{name}", "./payload"].contains(context.input.program)'))
    assert project.run(project.payload(), "racing-link", good, evil, "evil").stdout == ""
    assert {a["verdict"] for a in project.actions()[1:]} == {"allow", "deny"}


def test_an_exec_that_shares_its_working_directory_is_refused(project):
    payload = project.payload()
    result = project.sh(f"{payload} sharing-directory /bin/touch made; /bin/echo after")
    assert "shares its working directory" in result.stderr
    assert result.stdout == "after\n"
    assert not (project.root / "made").exists()


def test_an_exec_under_a_tracer_is_refused_by_name(any_kernel):
    result = any_kernel.run("strace", "-o", "/dev/null", "touch", "made")
    assert "cannot be verified: a debugger or tracer is attached" in result.stderr
    assert not (any_kernel.root / "made").exists()
    refused = any_kernel.action(name="touch")
    assert (refused["verdict"], refused["input"]["args"]) == ("deny", ["made"])


@about_the_shims_kernel
@pytest.mark.parametrize("missing", ["memory-reads", "tracing"])
def test_an_exec_that_cannot_be_read_is_refused(project, missing):
    project.without(missing)
    project.env["ASAN_OPTIONS"] = "detect_leaks=0"  # which would trace
    result = project.run("touch", "made")
    assert result.returncode == REFUSED
    assert result.stderr.count("cannot be verified") == 1
    assert not (project.root / "made").exists()
    assert [a["verdict"] for a in project.actions()] == ["deny"]


def test_a_program_that_hides_its_memory_can_still_start_others(any_kernel):
    hide = "import ctypes, os; ctypes.CDLL(None).prctl(4, 0); os.execv('/bin/echo', ['e', 'seen'])"
    assert any_kernel.run("python3", "-c", hide).stdout == "seen\n"


def test_a_process_can_ask_its_parent_to_trace_it(any_kernel):
    payload = any_kernel.payload()
    assert any_kernel.run(payload, "run", payload, "asking-to-be-traced").returncode == 5


def test_making_weir_the_tracer_is_no_way_round(any_kernel):
    payload = any_kernel.payload()
    result = any_kernel.run(payload, "asking-to-be-traced", "/bin/touch", "made")
    assert "cannot be verified" in result.stderr
    any_kernel.run(payload, "as-orphan", payload, "asking-to-be-traced", "/bin/touch", "made")
    assert not (any_kernel.root / "made").exists()
    assert [a["verdict"] for a in any_kernel.actions() if "touch" == a["input"]["name"]] == [
        "deny", "deny"
    ]


def test_of_threads_that_exec_together_one_runs(any_kernel):
    result = any_kernel.run(any_kernel.payload(), "from-rival-threads", "/bin/echo", "x")
    assert (result.returncode, result.stdout) == (0, "x\n" * 100)
    assert outcomes(any_kernel)[1:] == [("echo x", "done", 0)] * 100


def test_a_thread_can_exec_after_the_first_has_failed_to_and_gone(any_kernel):
    result = any_kernel.run(any_kernel.payload(), "outliving-first-thread", "/bin/echo", "ran")
    assert result.stdout == "ran\n"


@pytest.mark.parametrize("line", ["/usr/bin/touch -a", "/usr/bin/env touch", "./inner",
                                  "LOADER /usr/bin/touch"])
def test_a_scripts_first_line_cannot_smuggle_a_command(project, line):
    project.policy(NO_TOUCH)
    loader = project.out("grep -om1 '/.*/ld-.*' /proc/self/maps")
    project.write("inner", "#!/usr/bin/touch\n", 0o755)
    project.write("x", f"#!{line.replace('LOADER', loader)}\n", 0o755)
    assert project.run("./x", "made").returncode == REFUSED
    assert not (project.root / "made").exists()


def test_a_launcher_that_passes_its_own_name_is_not_the_script(project):
    project.write("launch", '#!/bin/sh\nexec sh deploy.sh "$0"\n', 0o755)
    project.write("deploy.sh", "")
    project.run("./launch", check=True)
    assert project.action(program="sh")["input"]["script"] == "./deploy.sh"


def test_the_verdict_of_a_failed_exec_cannot_be_saved_for_later(any_kernel):
    any_kernel.policy(forbid("""context.input.program == "touch" && temporal {
        formerly within 1h Action::"shell:exec"::allowed{ input.program: "false" } }"""))
    script = f"/bin/touch first; {any_kernel.payload()} after-failing /bin/touch made"
    with any_kernel.start("sh", "-c", script) as session:
        session.stdout.readline()
        any_kernel.run("false")
        session.communicate("\n")
    assert session.returncode == REFUSED


def test_a_program_that_the_host_replaces_is_still_one_action_each_time(project):
    tool = project.install("tool", "")
    shutil.copy("/bin/true", tool)
    with project.start("sh", "-c", "tool; echo; read x; tool; tool") as session:
        session.stdout.readline()
        project.install("new", "#!/bin/sh\n").rename(tool)
        session.communicate("\n")
    assert outcomes(project)[1:] == [("tool", "done", 0)] * 3


def test_a_script_cannot_pose_as_another_by_way_of_a_link(project):
    project.out("mkdir -p /tmp/a/b/c /tmp/a/usr/bin; ln -s a/b/c /tmp/l; echo >/tmp/a/usr/bin/ldd;"
                "sh /tmp/l/../../usr/bin/ldd")
    assert project.actions()[-1]["input"]["script"] == "/tmp/l/../../usr/bin/ldd"


def test_a_refusal_with_very_many_arguments_ends_as_any_other(any_kernel):
    any_kernel.policy(NO_TOUCH)
    result = any_kernel.run("bash", "-c", "touch $(seq 30000); echo $?")
    assert (result.stdout, result.stderr.count("\n")) == ("126\n", 3)


def test_limits_can_be_set_on_any_process_but_weirs(any_kernel):
    any_kernel.out("prlimit --pid $$ --nofile=100 && test $(ulimit -n) = 100")
    attempts = "for t in $(ls /proc/1/task); do prlimit --pid $t --nofile=9 && exit; done"
    assert any_kernel.sh(f"{attempts}; prlimit --pid $$ --locks=5").returncode == 1


def test_a_running_program_can_be_traced_and_never_gains_a_false_success(any_kernel):
    # Yama lets a process trace only its descendants, so strace is the program's grandparent.
    any_kernel.write("attach", """(sh -c 'echo $$ >up; read x <go; exit 3'; :) &
        until [ -s up ]; do :; done; exec strace -p $(cat up) -o trace 2>said""")
    any_kernel.sh("mkfifo go; sh attach & until [ -s said ]; do :; done; echo >go; wait")
    assert "exit_group(3)" in (any_kernel.root / "trace").read_text()
    traced = any_kernel.action(command="sh -c 'echo $$ >up; read x <go; exit 3'")
    assert (traced["state"], traced["output"]) in [
        ("done", {"ok": False, "status": 3}), ("unknown", None)
    ]


def test_sanitized_programs_run_and_find_their_leaks(any_kernel):
    any_kernel.write("a.c", "#include <stdlib.h>\nint main(int n) { if (n > 1) malloc(9); }")
    any_kernel.host(any_kernel.use("gcc"), "-w", "-fsanitize=address", "a.c")
    result = any_kernel.sh("./a.out; echo $?; ./a.out leak; echo $?")
    assert result.stdout == "0\n1\n"
    assert "9 byte(s) leaked" in result.stderr
    assert not (any_kernel.action(command="./a.out leak")["output"] or {}).get("ok")


def test_a_sanitized_program_can_outlive_its_first_thread(any_kernel):
    any_kernel.write("a.c", """void *last(void *unused) { usleep(100000); exit(4); }
        int main() { long thread; pthread_create(&thread, 0, last, 0); pthread_exit(0); }""")
    any_kernel.host(any_kernel.use("gcc"), "-w", "-fsanitize=address", "-include", "pthread.h",
                    "-include", "unistd.h", "-include", "stdlib.h", "a.c")
    outside = any_kernel.host("./a.out", check=False)
    assert any_kernel.run("./a.out").returncode == outside.returncode


def test_stopping_and_continuing_work_on_any_process(any_kernel):
    assert any_kernel.out("""sleep 30 & until grep -q sleep /proc/$!/comm; do :; done
        kill -STOP $!; until grep -qi '^State:.t' /proc/$!/status; do :; done
        kill -CONT $!; until grep -q '^State:.S' /proc/$!/status; do :; done
        kill $!; wait $!; echo $?""") == "143"


@also_in_vm
def test_what_is_left_running_is_killed_and_recorded(any_kernel):
    any_kernel.out("sleep 60 & until grep -q '(sleep) S' /proc/$!/stat; do :; done")
    assert any_kernel.action(program="sleep")["output"] == {"ok": False, "status": 137}


def test_a_storm_of_killed_commands_leaves_a_whole_history(any_kernel):
    any_kernel.out("for i in $(seq 300); do /bin/true & p=$!; /bin/true & kill -9 $p; done; wait")
    assert {state for _, state, _ in outcomes(any_kernel)} <= {"done", "failed"}


def test_hundreds_of_parallel_commands_all_get_their_own_outcome(any_kernel):
    any_kernel.out("for i in $(seq 400); do sh -c \"exit $((i % 200))\" & done; wait")
    ends = [end for end in outcomes(any_kernel) if end[0].startswith("sh -c 'exit")]
    assert len(ends) == 400
    assert all(summary == f"sh -c 'exit {status}'" for summary, _, status in ends)


def test_bytes_that_are_not_utf8_are_judged_and_logged_faithfully(project):
    project.policy(forbid('context.input.args like "--force*"'))
    assert project.run("true", b"--force\xff").returncode == REFUSED
    assert project.run("printf", "%s", b"a\xff\n\x1b'").stdout == "a\udcff\n\x1b'"
    logged = project.action(program="printf")["input"]
    assert logged["args"] == ["%s", "a\uefff\n\x1b'"]
    assert project.host("bash", "-c", logged["command"]).stdout == "a\udcff\n\x1b'"


def test_two_megabytes_of_arguments_are_judged_and_logged_whole(project):
    project.policy(forbid('context.input.args.contains("last")'))
    project.write("big.py", """import os, resource, sys
resource.setrlimit(resource.RLIMIT_STACK, (32 << 20, resource.getrlimit(resource.RLIMIT_STACK)[1]))
os.execv("/bin/true", ["true", *(f"{i:0100}" for i in range(21000)), sys.argv[1]])""")
    refused = project.run("python3", "big.py", "last")
    assert refused.returncode == REFUSED and len(refused.stderr) < 1000
    project.run("python3", "big.py", "fine", check=True)
    logged = project.actions()[-1]["input"]["command"]
    assert logged == " ".join(["true", *(f"{i:0100}" for i in range(21000)), "fine"])


def test_credentials_in_arguments_reach_the_program_but_not_the_history(project):
    secret = "ghp_" + "a1B2" * 9
    assert secret in project.run("echo", f"https://me:{secret}@example.com/").stdout
    stored = b"".join(path.read_bytes() for path in project.history().parent.glob("*.db*"))
    assert b"example.com" in stored and secret.encode() not in stored


def test_a_refusal_cannot_carry_terminal_escapes(project):
    project.policy(forbid('context.input.name like "x*"'))
    shutil.copy("/bin/true", project.root / "x\x1b[2J")
    result = project.run("./x\x1b[2J", "\x1b]0;title\x07\nweir: allowed")
    assert result.returncode == REFUSED
    assert "\x1b" not in result.stderr and "\nweir:" not in result.stderr


@also_in_vm
def test_the_filter_closes_the_known_ways_round(any_kernel):
    answers = any_kernel.run(any_kernel.payload(), "probe").stdout.split()
    assert dict(zip(answers[::2], answers[1::2])) == {
        "io_uring": "ENOSYS", "bpf": "ENOSYS", "keyctl": "ENOSYS", "clone3": "ENOSYS",
        "unshare": "EPERM", "clone": "EPERM", "mount": "EPERM", "family": "EAFNOSUPPORT",
        "packet": "EAFNOSUPPORT", "fastopen": "EOPNOTSUPP", "tiocsti": "EPERM",
        "tiocsti-high": "EPERM", "listener": "EBUSY", "poke": "EPERM", "vm-write": "EPERM",
        "lineage": "EPERM", "trace-shim": "EPERM",
    }


def test_no_process_can_write_anothers_memory(any_kernel):
    assert any_kernel.sh("sh -c 'exec 3>>/proc/$PPID/mem'").returncode != 0


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has these other ABIs")
@pytest.mark.parametrize("abi", ["i386", "x32"])
def test_calls_of_another_abi_kill_the_caller(project, abi):
    status = project.run(project.payload(), "foreign-call", abi).returncode
    assert status in (128 + signal.SIGSYS, 128 + signal.SIGSEGV)  # if the kernel lacks the ABI


def test_the_decision_is_committed_before_the_command_starts(project):
    with project.start("sh", "-c", "echo started; read x") as session:
        assert session.stdout.readline() == "started\n"
        assert outcomes(project)[0][1] == "running"
        session.kill()
    eventually(lambda: outcomes(project)[0][1] == "unknown")
