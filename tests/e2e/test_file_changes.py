"""Writes and deletions under policy: the shim makes each call itself, on the file it judged."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from conftest import ALLOW_COMMANDS, PROGRAMS, also_in_vm, eventually, needs_root, not_in_vm
from test_approval import answer, listed, prompts, running

pytestmark = pytest.mark.any_user

PYTHON = "/usr/bin/python3"


def rule(access, pattern, effect="forbid", notes=""):
    return (f'{notes}{effect} (principal, action == Action::"fs:{access}", resource)\n'
            f'when {{ context.input.path like "{pattern}" }};\n')


def watch(pattern):
    """Makes writes and deletions there actions, and refuses none."""
    return ALLOW_COMMANDS + rule("write", pattern, "permit") + rule("delete", pattern, "permit")


NO_DEPLOY = ALLOW_COMMANDS + rule("write", "./deploy/*", notes='@id("no-deploy")\n')
ASK_DEPLOY = ALLOW_COMMANDS + rule("write", "./deploy/*", notes='@id("deploy") @ask\n')


def file_actions(project):
    return [(row["action"][3:], row["input"]["path"], row["state"])
            for row in project.actions() if row["action"].startswith("fs:")]


def errors_of(project, *statements, prelude=""):
    """Runs each in one Python process in the sandbox, and gives its errno's name, or "ok"."""
    program = f"""import ctypes, errno, mmap, os, sys
{prelude}
for statement in sys.argv[1:]:
    try:
        exec(statement)
        print("ok")
    except OSError as error:
        print(errno.errorcode[error.errno])
"""
    result = project.run(PYTHON, "-Sc", program, *statements, check=True)
    return dict(zip(statements, result.stdout.split(), strict=True))


def expect(project, expected, **how):
    assert errors_of(project, *expected, **how) == expected


@not_in_vm("virtiofs gives errors of its own")
@pytest.mark.parametrize("pattern", ["./*", "./elsewhere/*"])
def test_random_calls_give_what_the_kernel_gives(project, pattern):
    shutil.copy(Path(__file__).with_name("file_calls.py"), project.root)
    seeds = os.environ.get("FILE_CALL_SEEDS", "12")
    bare = project.run(PYTHON, "file_calls.py", "bare", seeds, check=True).stdout
    project.policy(watch(pattern))
    judged = project.run(PYTHON, "file_calls.py", "judged", seeds, check=True).stdout
    assert judged.splitlines() == bare.splitlines()
    states = {state for *_, state in file_actions(project)}
    assert states == ({"done"} if pattern == "./*" else set())
    failed = project.weir("log", "sql", "select id from actions where action like 'fs:%' and not "
                          "output ->> 'ok'", "--json", check=True)
    assert failed.stdout == "", "a call that cannot succeed is no action"


@also_in_vm
def test_no_spelling_or_link_gets_round_a_rule(project):
    project.write("deploy/app.yaml", "kept")
    project.write("other/new.yaml", "new")
    os.link(project.root / "deploy/app.yaml", project.root / "twin")
    os.link(project.write("deploy/second", "kept"), project.root / "spare")
    project.policy(NO_DEPLOY)
    refused = [
        "open('deploy/app.yaml', 'w')", "open('deploy/app.yaml', 'r+')", "open('deploy/new', 'x')",
        "os.open('deploy/app.yaml', os.O_RDONLY | os.O_TRUNC)",
        "os.open('deploy/new', os.O_RDONLY | os.O_CREAT)",
        "open('other/../deploy//./app.yaml', 'a')",
        "os.open('app.yaml', os.O_WRONLY, dir_fd=folder)",
        "open(f'/proc/self/fd/{file}', 'w')", "open(f'/dev/fd/{folder}/new', 'w')",
        "open(f'/proc/{os.getpid()}/cwd/deploy/new', 'w')",
        "open(f'/proc/thread-self/root{os.getcwd()}/deploy/new', 'w')",
        "os.symlink('deploy/app.yaml', 'link'); open('link', 'w')",
        "os.symlink('deploy/new', 'dangling'); open('dangling', 'w')",
        "os.symlink('deploy', 'way'); open('way/new', 'w')",
        "open('twin', 'w')", "os.truncate('twin', 0)",
        "os.link('twin', 'third'); os.unlink('twin'); open('third', 'w')",
        "fd = os.open('third', 0); os.unlink('third'); open('third (deleted)', 'w'); "
        "os.rename('other', 'o'); os.rename('o', 'other'); open(f'/dev/fd/{fd}', 'w')",
        "os.truncate('deploy/app.yaml', 0)", "os.chmod('deploy/app.yaml', 0o755)",
        "os.fchmod(file, 0o755)", "os.mkfifo('deploy/pipe')", "os.symlink('x', 'deploy/link')",
        "os.link('deploy/app.yaml', 'hard')", "os.link('other/new.yaml', 'deploy/new')",
        "os.link(f'/proc/self/fd/{file}', 'hard', src_dir_fd=folder, follow_symlinks=True)",
        "os.rename('other/new.yaml', 'deploy/app.yaml')", "os.rename('deploy/app.yaml', 'out')",
        "os.rename('deploy', 'aside')",
    ]
    # A microVM cannot look into a closed folder, and refuses these without asking. With Debian 13's
    # kernel and virtiofsd, it can ask about one.
    blind = ["os.chmod('deploy', 0o300); os.rename('deploy', 'aside')",
             "os.chmod('deploy', 0o400); os.rename('other', 'o'); open('spare', 'w')"]
    expect(project, dict.fromkeys(refused + blind, "EACCES"),
           prelude="folder = os.open('deploy', 0); file = os.open('deploy/app.yaml', 0)")
    (project.root / "deploy").chmod(0o755)
    assert {path.name: path.read_text() for path in (project.root / "deploy").iterdir()} == {
        "app.yaml": "kept", "second": "kept"}
    states = [state for *_, state in file_actions(project)]
    assert set(states) == {"refused"}
    assert len(refused + blind) - len(states) in ((1, 2) if project.in_vm else (0,))


def test_a_folder_or_link_cannot_take_the_place_of_a_guarded_folder(project):
    for name in ["made/app.yaml", "conf/prod.yaml", "plain/dev.yaml"]:
        project.write(name, "")
    (project.root / "etc").mkdir()
    (project.root / "etc/out").symlink_to("../made")
    project.policy(NO_DEPLOY + rule("write", "*/prod.yaml") + rule("write", "./a/b/*")
                   + rule("write", "./etc/*") + rule("delete", "./etc/*"))
    expect(project, {
        "open('etc/out/app.yaml', 'w')": "EACCES",
        "os.unlink('etc/out/app.yaml')": "EACCES",
        "os.rename('made', 'deploy')": "EACCES",
        "os.symlink('made', 'deploy')": "EACCES",
        "os.symlink('/tmp', 'link'); os.rename('link', 'deploy')": "EACCES",
        "os.link('link', 'deploy', follow_symlinks=False)": "EACCES",
        "os.mkdir('x'); os.symlink('/tmp', 'x/b'); os.rename('x', 'a')": "EACCES",
        "os.rename('conf', 'conf2')": "EACCES",
        "os.rename('plain', 'plain2')": "ok",
        "os.symlink('/usr/lib', 'lib')": "ok",
    })
    assert [path for _, path, _ in file_actions(project)] == [
        *["./etc/out/app.yaml"] * 2, "./deploy/app.yaml", *["./deploy/*"] * 3, "./a/b/*",
        "./conf2/prod.yaml"]


def test_a_path_that_is_swapped_meanwhile_never_reaches_a_guarded_file(project):
    project.write("deploy/f", "kept")
    project.write("public/f", "")
    project.policy(NO_DEPLOY)
    program = """
import ctypes, mmap, os
libc, memory = ctypes.CDLL(None), mmap.mmap(-1, 16)
path = (ctypes.c_char * 16).from_buffer(memory)
os.symlink("public", "either"); os.symlink("deploy", "spared")
memory[:8] = b"public/f"
if not (child := os.fork()):
    while not memory[15]:
        for name in [b"deploy", b"public", b"either"] * 200:
            memory[:6] = name
        libc.renameat2(-100, b"either", -100, b"spared", 2)
    os._exit(0)
results = set()
for _ in range(400):
    results.add((fd := libc.open(path, os.O_WRONLY | os.O_TRUNC)) >= 0)
    libc.close(fd)
memory[15] = 1
print(True in results)
"""
    assert project.run(PYTHON, "-Sc", program).stdout == "True\n"
    assert (project.root / "deploy/f").read_text() == "kept"


def test_a_refusal_is_explained_and_what_no_rule_mentions_is_not_logged(any_kernel):
    project = any_kernel
    project.write("deploy/x", "")
    project.policy(NO_DEPLOY)
    result = project.sh("echo a > a; mv a b; ln b c; rm b c deploy/x; cp /bin/true t; ./t && "
                        "touch deploy/y; echo $?; echo out > /dev/stdout; echo > /dev/null")
    assert result.stdout == "1\nout\n"
    assert "no-deploy" in result.stderr and "Permission denied" in result.stderr
    assert file_actions(project) == [("write", "./deploy/y", "refused")]
    assert project.action(path="./deploy/y")["input"]["caller"] == "touch"


def test_the_shim_lends_a_caller_none_of_its_rights(any_kernel):
    project = any_kernel
    project.write("fixed", "kept", 0o444)
    project.write("closed/f", "")
    project.write("hidden", "secret")
    project.configure(files={"hide": [str(project.root / "hidden")]})
    project.policy(watch("*"))
    expect(project, {
        "open('fixed', 'w')": "EACCES",
        "os.chmod('closed', 0); open('closed/f', 'w')": "EACCES",
        "open('/usr/weir-test', 'w')": "EROFS",
        "os.unlink('hidden')": "EBUSY",
        "os.link('hidden', 'shown')": "EXDEV",
        "os.open('/proc/1/environ', os.O_RDONLY | os.O_CREAT)": "EROFS",
        "open('/proc/1/fd/2', 'w')": "EACCES",
        "open('/proc/1/root/tmp/x', 'w')": "EACCES",
        "os.mknod('device', 0o20666, os.makedev(1, 3))": "EPERM" if project.wrapper else "EACCES",
        "ctypes.CDLL(None).prctl(4, 0); open('/dev/stderr', 'w')": "ok",
        "os.open('new', os.O_CREAT, dir_fd=os.open('.', 0)); os.unlink('new')": "ok",
    })
    assert ("write", "./fixed", "done") not in file_actions(project)


def test_pipes_terminals_and_nameless_files_work_as_ever(project):
    project.policy(watch("./*"))
    assert project.out("""
        mkfifo /tmp/p /tmp/never
        (echo through > /tmp/p) & sleep 0.05; echo other > /tmp/f; cat /tmp/f /tmp/p
        timeout 0.1 sh -c 'echo > /tmp/never'; echo $?
        bash -c 'echo substituted > >(cat); wait $!'
    """).split() == ["other", "through", "124", "substituted"]
    expect(project, {
        "open('/dev/tty', 'w')": "ENXIO",
        "os.write(os.open(os.ttyname(os.openpty()[1]), os.O_RDWR | os.O_NOCTTY), b'x')": "ok",
        "open(f'/proc/self/fd/{os.memfd_create(\"m\")}', 'w')": "ok",
        "fd = os.open('/tmp', os.O_TMPFILE | os.O_WRONLY); "
        "os.link(f'/proc/self/fd/{fd}', '/tmp/named', src_dir_fd=0, follow_symlinks=True)": "ok",
        "os.mkfifo('/tmp/p'); os.open('/tmp/p', os.O_WRONLY | os.O_NONBLOCK)": "ENXIO",
        "os.open('x' * 5000, os.O_WRONLY)": "ENAMETOOLONG",
        "os.open('x', os.O_WRONLY, dir_fd=99)": "EBADF",
        "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3)); open('/tmp/f', 'w')":
            "EMFILE",
    })
    assert file_actions(project) == []


def test_a_deletion_is_what_takes_a_file_away_from_its_rule(project):
    for name in ["src/a", "src/b", "src/c", "src/d", "src/sub/e", "src/full/f"]:
        project.write(name, "")
    project.policy(ALLOW_COMMANDS + rule("delete", "./src/*", "permit"))
    project.out("""
        rm -f src/missing; rmdir src/full
        sed -i s/x/y/ src/a; mv src/a src/renamed
        rm src/renamed; mv src/b out; mv src/c src/d; mv src/sub .
    """)
    assert [path for _, path, _ in file_actions(project)] == [
        "./src/renamed", "./src/b", "./src/d", "./src/sub", "./src/sub/e"]


def history_of(project):
    return [row["input"].get("path") or row["input"]["program"] for row in project.actions()]


def test_a_write_through_an_old_descriptor_or_mapping_is_recorded(project):
    project.write("mapped", "0123")
    project.policy(watch("./src*") + rule("write", "./mapped", "permit"))
    project.out("echo brief > src.a; /bin/true; exec 3> src.b 4> moved; mv moved src.c; /bin/true; "
                "/bin/sleep 0.02; echo late >&3; /bin/echo; echo late >&4; exec 3>&- 4>&-; "
                "/bin/pwd")
    assert history_of(project) == ["sh", "./src.a", "true", "./src.b", "mv", "./src.c", "true",
                                   "sleep", "./src.b", "echo", "./src.c", "pwd"]
    before = len(project.actions())
    project.run(PYTHON, "-Sc", """
import ctypes, os
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
with open("mapped", "r+") as file:
    address = libc.mmap(None, ctypes.c_size_t(4), 3, 1, file.fileno(), ctypes.c_long(0))
ctypes.memset(address, 65, 1)
os.spawnl(os.P_WAIT, "/bin/true", "true")
ctypes.memset(address, 66, 1)
os.spawnl(os.P_WAIT, "/bin/pwd", "pwd")
""", check=True)
    assert history_of(project)[before + 1:] == ["./mapped", "true", "./mapped", "pwd"]


def test_a_late_write_is_recorded_whoever_holds_the_file_and_however_it_came(project):
    for name in "src.mapped", "mapped":
        project.write(name, "0123")
    project.policy(watch("./src*") + rule("read", "./src.read", "permit"))
    project.options += ["--review"]  # on overlayfs, a mapping does not keep its file open
    project.run(PYTHON, "-Sc", """
import ctypes, os
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
def mapped(name):
    with open(name, "r+") as file:
        return libc.mmap(None, ctypes.c_size_t(4), 3, 1, file.fileno(), ctypes.c_long(0))
def held(name, mode=0o644):
    fd, twin = os.open("new", os.O_WRONLY | os.O_CREAT), os.open("new", os.O_WRONLY)
    os.chmod("new", mode); os.rename("new", name); os.close(twin)
    return fd
addresses = [mapped("src.mapped"), mapped("mapped")]
os.rename("mapped", "src.moved")
fds = [held("src.twice"), held("src.closed", 0o200), held("src.read")]
for _ in range(70):
    open("src.crowd", "w+").close(); os.unlink("src.crowd")
if os.fork():
    libc.munmap(ctypes.c_void_p(addresses[0]), ctypes.c_size_t(4))
    os._exit(os.wait()[1] != 0)
os.spawnl(os.P_WAIT, "/bin/true", "true")
for address in addresses:
    ctypes.memset(address, 65, 1)
for fd in fds:
    os.write(fd, b"late")
os.spawnl(os.P_WAIT, "/bin/pwd", "pwd")
""", check=True)
    history = history_of(project)
    assert set(history[history.index("true") + 1:history.index("pwd")]) == {
        "./src.mapped", "./src.moved", "./src.twice", "./src.closed", "./src.read"}


def test_a_held_write_waits_alone_and_is_judged_again_if_its_path_has_moved(project):
    project.write("deploy/x", "old")
    project.write("deploy/y", "old")
    (project.root / "link").symlink_to("deploy/x")
    project.policy(ASK_DEPLOY)
    script = "(echo new > link) & read _; ln -sf deploy/y link; echo moved; wait $!; echo $?"
    with running(project, script) as run:
        (first,) = prompts(project)
        run.stdin.write("\n")
        run.stdin.flush()
        assert run.stdout.readline() == "moved\n"
        answer(project, "allow", first)
        eventually(lambda: [each["id"] for each in listed(project)] not in ([], [first["id"]]))
        answer(project, "allow", listed(project)[0])
        out, err = run.communicate(timeout=60)
    assert out == "0\n" and "weir approve" in err
    assert [(project.root / "deploy" / name).read_text() for name in "xy"] == ["old", "new\n"]
    assert [(row["input"]["path"], row["output"]["ok"]) for row in project.actions()
            if row["action"] == "fs:write"] == [("./deploy/x", False), ("./deploy/y", True)]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_ends_a_held_write(project, number):
    project.write("deploy/x", "old")
    project.policy(ASK_DEPLOY)
    program = f"""
import os, sys
if not (child := os.fork()):
    open("deploy/x", "w")
input()
os.kill(child, {int(number)})
print(os.wait()[1] != 0, flush=True)
input()
"""
    with project.start(PYTHON, "-Sc", program) as run:
        prompts(project)
        run.stdin.write("\n")
        run.stdin.flush()
        assert run.stdout.readline() == "True\n"
        eventually(lambda: not listed(project))
        run.communicate("\n", timeout=60)
    assert (project.root / "deploy/x").read_text() == "old"


def test_the_apis_file_writes_meet_the_same_rules(project, sessions):
    project.write("deploy/x", "old")
    project.policy(NO_DEPLOY + rule("write", "./src/*", "permit"))
    session = sessions.start()
    client = session.connect()
    assert "no-deploy" in client.error("file.write", path="deploy/x", data="new").message
    client.call("file.write", path="src/a", data="new", parents=True)
    assert session.out("cat deploy/x src/a; echo > /dev/stderr") == "oldnew"
    assert file_actions(project) == [
        ("write", "./deploy/x", "refused"), ("write", "./src/a", "done")]


def test_dev_tty_is_the_callers_own_terminal(project):
    project.policy(watch("./*"))
    program = """
import os
child, master = os.forkpty()
if not child:
    os.write(os.open("/dev/tty", os.O_WRONLY), b"inner")
    input()
print(os.read(master, 99).decode())
"""
    assert project.run(PYTHON, "-Sc", program).stdout == "inner\n"


@not_in_vm("its standard streams are pipes")
def test_a_file_given_as_input_cannot_be_reopened_for_writing(project):
    given = project.write(project.base / "given", "kept")
    with given.open() as stdin:
        if project.sh(": >> /dev/stdin", stdin=stdin).returncode == 0:
            pytest.skip("this kernel has no Landlock")
        project.policy(watch("./*"))
        assert project.sh("echo new > /dev/stdin", stdin=stdin).returncode != 0
    assert given.read_text() == "kept"


@needs_root
def test_root_still_makes_no_set_id_file(project):
    project.policy(watch("./*"))
    expect(project, {
        "os.open('f', os.O_CREAT | os.O_WRONLY, 0o4755)": "EPERM",
        "open('f', 'w'); os.chmod('f', 0o4755)": "EPERM",
        "os.chmod('f', 0o2755)": "EPERM",
        "os.mkdir('d'); os.chmod('d', 0o2755)": "ok",
    })


def test_a_parallel_build_runs_what_it_has_just_written(project):
    project.write("Makefile", "all: $(shell seq 40)\n$(shell seq 40):\n\t@cp /bin/true $@.new && "
                              "mv $@.new $@ && ./$@ & echo > $@.log & wait; rm $@ $@.log\n")
    project.policy(watch("./*"))
    result = project.run("make", "-j8", check=True)
    assert result.stderr == ""
    actions = file_actions(project)
    assert sum(access == "delete" for access, *_ in actions) == 80
    assert {state for *_, state in actions} == {"done"}


def test_no_signal_interrupts_a_change_in_any_thread_or_child(project):
    project.policy(NO_DEPLOY)
    shutil.copy(PROGRAMS / "interrupted", project.root)
    result = project.run("./interrupted")
    assert (result.returncode, result.stderr) == (0, "")
    project.write("Makefile", "%.out:\n\t@true & true & : > $@.tmp; mv $@.tmp $@\n")
    project.out("for n in $(seq 40); do true & : > job$n.out || exit; done; "
                "make -s -j8 $(seq -f %g.out 20)")
    assert len(list(project.root.glob("*.out"))) == 60


@not_in_vm("reads are watched on the host there")
def test_a_truncate_that_waits_for_a_lease_holds_up_no_other_change(project):
    project.write("leased", "text")
    project.write("private", "text")
    project.policy(watch("./*") + rule("read", "./private", "permit"))
    project.run(PYTHON, "-Sc", """import fcntl, os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
fd = os.open("leased", os.O_RDONLY)
fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
if not os.fork():
    os.truncate("leased", 1)
    os._exit(0)
signal.sigwait([signal.SIGIO])
os.truncate("private", 0)
assert os.fstat(fd).st_size == 4
fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)
assert os.wait()[1] == 0 and os.fstat(fd).st_size == 1""", check=True, timeout=20)
    assert file_actions(project) == [("write", "./leased", "done"), ("write", "./private", "done")]
