"""What the sandbox sees of the host's files, environment, network and sockets."""

import errno
import json
import os
import shutil
import socket
import tempfile
from pathlib import Path

import pytest
from conftest import ALLOW_COMMANDS, WEIR_FAILED, also_in_vm, eventually, needs_root

pytestmark = pytest.mark.root_too


def fails(project, script):
    return project.sh(script).returncode not in (0, WEIR_FAILED)


def test_the_workspace_is_writable_at_its_usual_path(any_kernel):
    assert any_kernel.out("echo hello >file; pwd") == str(any_kernel.root)
    assert (any_kernel.root / "file").read_text() == "hello\n"
    assert (any_kernel.root / "file").stat().st_uid == os.getuid()


@also_in_vm
def test_what_the_host_changes_during_a_session_shows(project):
    for name in "rewritten", "replaced", "removed":
        project.write(name, "old\n")
    script = """cat *; read _
        until [ "$(echo * $(cat *))" = "added replaced rewritten new new new" ]; do :; done"""
    with project.start("timeout", "20", "sh", "-c", script) as session:
        assert [session.stdout.readline() for _ in range(3)] == ["old\n"] * 3
        project.write("rewritten", "new\n")
        project.write("../new", "new\n").rename(project.root / "replaced")
        (project.root / "removed").unlink()
        project.write("added", "new\n")
        session.communicate("\n")
    assert session.returncode == 0


def test_the_workspace_is_the_root_of_the_repository(repository):
    (repository.root / "sub").mkdir()
    assert repository.out("touch ../x; pwd", cwd=repository.root / "sub").endswith("/work/sub")


def test_a_nested_repository_does_not_shed_the_projects_rules(repository):
    repository.weir("init", check=True)
    repository.out("git init -q sub")
    result = repository.run("true", cwd=repository.root / "sub")
    assert result.returncode == WEIR_FAILED and "--workspace" in result.stderr
    repository.weir("run", "--workspace", "sub", "true", check=True)


@pytest.mark.parametrize("folder", ["home", "."])
def test_a_workspace_may_not_contain_home(project, folder):
    result = project.run("true", cwd=project.base / folder)
    assert result.returncode == WEIR_FAILED
    assert "contains your home folder" in result.stderr


@pytest.mark.parametrize("place", ["/usr/x", "/etc/x", "/x", "/dev/x", "/proc/self/comm"])
def test_system_folders_are_read_only(any_kernel, place):
    assert fails(any_kernel, f"echo >{place}")


def test_home_tmp_and_run_are_fresh_and_private(any_kernel):
    any_kernel.write(any_kernel.home / ".ssh/id_ed25519", "secret")
    any_kernel.write(any_kernel.base / "beside", "secret")
    assert fails(any_kernel, "cat ~/.ssh/id_ed25519 || cat ../beside")
    any_kernel.out("touch ~/mine /tmp/mine /run/mine /var/tmp/mine /dev/shm/mine")
    assert any_kernel.out("find ~ /tmp /run /var/tmp /dev/shm -name mine") == ""
    assert not (any_kernel.home / "mine").exists()


def test_the_sandbox_has_its_own_namespaces_and_no_privileges(any_kernel):
    for name in ["user", "mnt", "pid", "net", "ipc", "uts"]:
        link = f"/proc/self/ns/{name}"
        assert any_kernel.out(f"readlink {link}") != os.readlink(link)
    status = any_kernel.out("grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status").split()
    assert [int(value, 16) for value in status[1::2]] == [0, 0, 0, 0, 0, 1, 2]


def test_the_environment_is_reduced_to_what_is_harmless_or_asked_for(project):
    project.env.update(GITHUB_TOKEN="secret", SSH_AUTH_SOCK="/x", EDITOR="vi", TERM="xterm")
    project.configure(env={"pass": ["EDITOR", "UNSET"], "set": {"CI": "1", "LANG": "C"}})
    seen = dict(line.split("=", 1) for line in project.run("env").stdout.splitlines())
    assert seen.pop("WEIR_SESSION") == project.actions()[0]["session"]
    seen = {name: value for name, value in seen.items() if not value.startswith("/run/weir/ca")}
    assert seen == {"PATH": project.env["PATH"], "HOME": str(project.home), "LANG": "C",
                    "PWD": str(project.root), "TERM": "xterm", "EDITOR": "vi", "CI": "1"}
    assert "secret" not in project.sh("cat /proc/*/environ").stdout


def test_no_descriptor_of_the_hosts_is_inherited(any_kernel):
    folder = os.open(any_kernel.home, os.O_RDONLY)
    assert any_kernel.out("ls /proc/$$/fd", pass_fds=[folder]).split() == ["0", "1", "2"]
    assert fails(any_kernel, "ls /proc/1/root/ || cat /proc/1/fd/* || ls /proc/mirror")
    assert any_kernel.run("true", stdin=folder).returncode == WEIR_FAILED
    os.close(folder)


def test_granted_files_are_readable_or_writable_as_configured(any_kernel):
    any_kernel.write(any_kernel.home / "data/in", "data")
    any_kernel.write(any_kernel.home / "one", "one")
    (any_kernel.home / ".cache/go-build").mkdir(parents=True)
    any_kernel.configure(files={"read": ["~/data", "~/one"], "write": ["~/.cache/go-build"]})
    any_kernel.out("cat ~/data/in ~/one >~/.cache/go-build/out")
    assert (any_kernel.home / ".cache/go-build/out").read_text() == "dataone"
    assert fails(any_kernel, "touch ~/data/new || echo >~/one || rm ~/data/in")


def test_linked_and_dangling_dotfiles_do_not_stop_the_start(project):
    (project.home / ".bashrc").symlink_to(project.write(project.home / "dotfiles/bashrc", "rc"))
    (project.home / ".profile").symlink_to("nowhere")
    (project.root / "dangling").symlink_to("nowhere")
    project.configure(files={"read": ["~/.bashrc", "~/.profile"], "hide": ["work/dangling"]})
    result = project.sh("cat ~/.bashrc")
    assert result.stdout == "rc"
    assert ".profile in files.read does not exist" in result.stderr


def test_a_link_made_in_one_session_grants_nothing_to_the_next(project):
    project.write(project.home / ".ssh/key", "secret", 0o755)
    project.out("ln -s ~/.ssh data; mkdir bin; ln -s ~/.ssh/key bin/key")
    project.env["PATH"] += f":{project.root}/data:{project.root}/bin"
    assert fails(project, "cat data/key || cat bin/key")
    project.configure(files={"read": ["work/data"]})
    result = project.sh("cat data/key")
    assert result.returncode == WEIR_FAILED
    assert "could have been made from a sandbox" in result.stderr


@also_in_vm
def test_hidden_files_cannot_be_read_changed_or_moved(any_kernel):
    for name in [".env", "a/b/deep.pem", "a/open.txt", "vault/key"]:
        any_kernel.write(name, "secret")
    any_kernel.configure(files={"hide": ["work/.env", "work/**/*.pem", "work/vault", "work/none"]})
    result = any_kernel.sh("""chmod 777 .env vault; ln .env hard; mv .env e; rm -f .env; echo >.env
        mv a/b a/c; mv a z; cat .env hard e a/b/deep.pem vault/key a/c/* z/b/*""")
    assert result.stdout == ""
    assert (any_kernel.root / ".env").read_text() == "secret"
    assert sorted(os.listdir(any_kernel.root)) == [".env", "a", "vault"]
    any_kernel.run("python3", "-c", "import os; os.rename('a/open.txt', 'moved')", check=True)


def test_patterns_that_share_a_walk_each_hide_their_own(project):
    hidden = ["a/.env", "a/b/.env", "a/b/x.pem", "a/one", "a/two", "c/d/key", "far/key"]
    hidden += [f"many/{i}.key" for i in range(300)]
    shown = ["a/three", "c/key", "c/d/e/key", "x.pem"]
    for name in hidden + shown:
        project.write(name, f"{name}\n")
    (project.root / "many/link.key").symlink_to("../far")
    patterns = ["**/.env", "a/two", "a/**/*.pem", "c/*/key", "a/one", "many/*.key", "many/*/key"]
    project.configure(files={"hide": [f"work/{pattern}" for pattern in patterns]})
    assert project.run("cat", *hidden, *shown).stdout.split() == shown


@pytest.mark.parametrize("mixed", [False, True], ids=["a whole folder", "among others"])
def test_twenty_thousand_hidden_files_stay_hidden(project, mixed):
    (project.root / "keys").mkdir()
    for i in range(20000):
        (project.root / f"keys/{i}.key").write_text("secret")
    if mixed:
        project.write("keys/README", "open")
    project.configure(files={"hide": ["work/keys/*.key"]})
    result = project.sh("cat keys/0.key keys/19999.key keys/* 2>/dev/null")
    assert result.stdout == ("open" if mixed else "")
    assert result.returncode == 1


@also_in_vm
def test_a_file_that_the_host_replaces_or_creates_is_protected_again(project):
    project.write(".env", "old")
    project.write("rules/p.dw", ALLOW_COMMANDS)
    project.options += ["--policy", "rules/p.dw"]
    project.configure(files={"hide": ["work/.env", "work/later"]})
    script = "echo up; read x; cat .env later; echo x >>rules/p.dw; mv rules r; echo end"
    with project.start("sh", "-c", script) as session:
        assert session.stdout.readline() == "up\n"
        project.write("new", "secret").rename(project.root / ".env")
        project.write("later", "secret")
        shutil.rmtree(project.root / "rules")
        project.write("rules/p.dw", "edited")
        shim = Path(f"/proc/{session.pid}/task/{session.pid}/children").read_text().split()[0]
        mounts = Path(f"/proc/{shim}/mountinfo")
        eventually(lambda: "work/rules/p.dw " in mounts.read_text())
        assert session.communicate("\n")[0] == "end\n"
    assert (project.root / "rules/p.dw").read_text() == "edited"


def test_a_file_is_hidden_even_if_its_folder_appears_later(project):
    (project.home / "data").mkdir()
    project.configure(files={"read": ["~/data"], "hide": ["~/data/a/b/secret"]})
    script = "echo up; until [ -e ~/data/a/b/secret -a ! -r ~/data/a/b/secret ]; do :; done"
    with project.start("timeout", "20", "sh", "-c", script) as session:
        assert session.stdout.readline() == "up\n"
        project.write(project.home / "data/a/b/secret", "secret")
    assert session.returncode == 0


@also_in_vm("secrets")
@pytest.mark.parametrize("link", [".env", "secrets"])
def test_a_link_where_a_hidden_file_may_appear_ends_the_session(project, link):
    project.configure(files={"hide": ["work/.env", "work/secrets/key"]})
    result = project.sh(f"mkdir open; ln -s open {link}; sleep 20")
    assert result.returncode == WEIR_FAILED and "a link has appeared" in result.stderr


def test_policy_and_configuration_cannot_be_changed_or_swapped(any_kernel):
    policy = any_kernel.write("conf/real/policy.dw", ALLOW_COMMANDS)
    (any_kernel.root / "conf/link").symlink_to("real")
    settings = json.dumps({"policy": ["conf/link/policy.dw"]})
    any_kernel.write("weir.json", settings)
    any_kernel.weir("trust", check=True)
    for attempt in ["echo x >>weir.json", "rm weir.json", "touch n; mv n weir.json",
                    "ln weir.json hard", "chmod 666 weir.json", "echo x >conf/real/policy.dw",
                    "mv conf c", "mv conf/real conf/r", "rm conf/link", "ln -sfn /tmp conf/link"]:
        assert fails(any_kernel, attempt), attempt
    assert any_kernel.out("cat weir.json") == settings
    assert policy.read_text() == ALLOW_COMMANDS


@also_in_vm
def test_the_history_is_hidden_wherever_it_lies(any_kernel):
    any_kernel.options += ["--history", "logs/h.db"]
    result = any_kernel.sh("""for f in logs/h.db logs/h.db-wal logs/h.db-shm logs/h.db-journal; do
        cat $f && echo read; echo x >>$f && echo wrote; rm -f $f && echo removed
    done; mv logs other && echo moved""")
    assert result.stdout == ""
    assert len(any_kernel.actions("--history", "logs/h.db")) == 10


def test_weirs_state_is_hidden_even_in_a_granted_folder(any_kernel):
    any_kernel.env["XDG_STATE_HOME"] = str(any_kernel.home / ".local/state")
    any_kernel.configure(files={"write": ["~"]})
    any_kernel.out("touch ~/written")
    assert fails(any_kernel, "ls ~/.local/state/weir/* || mv ~/.local/state ~/s || mv ~/.local ~/l")


def test_the_usual_state_is_hidden_from_a_session_that_has_another(project):
    project.write(project.home / ".local/state/weir/keys/seal.pem", "key")
    project.write(project.home / ".local/state/other", "shown")
    project.configure(files={"read": ["~/.local"]})
    assert project.sh("cd ~/.local/state; cat other weir/keys/seal.pem").stdout == "shown"


def test_toolchains_under_home_work_and_credentials_beside_them_stay_hidden(project):
    home = project.home
    tools = {
        ".pyenv/shims/py": "~/.pyenv/versions/3/bin/real",
        ".nvm/versions/node/v20/bin/js": "~/.nvm/versions/node/v20/lib/node_modules/real",
        ".cargo/bin/rustup": "~/.rustup/toolchains/stable/bin/real",
        ".local/share/pipx/venvs/lint/bin/lint": "~/.local/share/pipx/venvs/lint/lib/real",
    }
    for launcher, real in tools.items():
        project.write(home / launcher, f"#!/bin/sh\nexec {real}\n", 0o755)
        project.write(home / real[2:], "#!/bin/sh\necho ran\n", 0o755)
    (home / ".local/bin").mkdir()
    (home / ".local/bin/lint").symlink_to("../share/pipx/venvs/lint/bin/lint")
    secrets = [".cargo/credentials.toml", ".nvm/versions/node/v20/etc/npmrc", ".npmrc",
               ".local/share/keyrings/login", ".pyenv/.env", ".aws/credentials"]
    for name in secrets:
        project.write(home / name, "secret")
    for folder in [".pyenv/shims", ".nvm/versions/node/v20/bin", ".cargo/bin", ".local/bin", ""]:
        project.env["PATH"] = f"{home / folder}:{project.env['PATH']}"

    assert project.out("py; js; rustup; lint").split() == ["ran"] * 4
    assert project.action(name="js")["input"]["program"] == "js"
    assert project.sh("grep -rl secret ~").stdout == ""
    assert fails(project, "touch ~/.cargo/bin/x || mv ~/.cargo ~/c || mv ~/.nvm/versions ~/v")


def test_package_caches_persist_for_each_workspace_and_spare_the_real_home(project):
    before = sorted(project.home.rglob("*"))
    project.out("echo a >~/.cache/x; echo b >~/.npm/x; echo c >~/.cargo/registry/x")
    assert project.out("cat ~/.cache/x ~/.npm/x ~/.cargo/registry/x").split() == ["a", "b", "c"]
    (project.base / "other").mkdir()
    assert project.sh("cat ~/.cache/x", cwd=project.base / "other").returncode == 1
    assert sorted(project.home.rglob("*")) == before


def test_the_sandbox_has_no_route_and_a_loopback_of_its_own(any_kernel):
    assert any_kernel.out("tail -n +2 /proc/net/route") == ""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        result = any_kernel.run("bash", "-c", f"exec 3<>/dev/tcp/127.0.0.1/{port}")
    assert "refused" in result.stderr


TRY_SOCKETS = """
import socket, sys
for path in sys.argv[2:]:
    try:
        with socket.socket(socket.AF_UNIX, getattr(socket, sys.argv[1])) as client:
            if sys.argv[1] == "SOCK_DGRAM":
                client.sendto(b"x", path)
            else:
                client.connect(path.replace("@", "\\0"))
        print("reached")
    except OSError:
        print("closed")
"""


@also_in_vm
def test_only_granted_host_sockets_connect(any_kernel):
    (any_kernel.home / "data").mkdir()
    paths = [str(any_kernel.base / name) for name in
             ["granted", "other", "work/in-workspace", "home/data/read-only"]]
    paths.append(f"@{any_kernel.base}")
    servers = [socket.create_server(p.replace("@", "\0"), family=socket.AF_UNIX) for p in paths]
    any_kernel.configure(files={"sockets": ["granted"], "read": ["~/data"]})
    result = any_kernel.run("python3", "-c", TRY_SOCKETS, "SOCK_STREAM", *paths, "in-workspace")
    assert result.stdout.split() == ["reached"] + ["closed"] * 5
    for server in servers:
        server.close()


def test_a_connection_needs_the_permissions_that_the_kernel_asks_for(project):
    expected = {"open": "ok", "read-only": "EACCES", "shut/socket": "EACCES", "link": "EACCES",
                "shut/absent": "EACCES", "shut/../open": "EACCES", "unlisted/socket": "ok",
                "open/": "ENOTDIR", "absent/../open": "ENOENT", "/dev/null": "ECONNREFUSED",
                "/dev/fd/50/socket": "EACCES", "/dev/fd/51": "ok", "/proc/self/cwd/open": "ok",
                "/tmp/above/here/open": "EACCES", str(project.base / "granted"): "EACCES"}
    project.configure(files={"sockets": ["granted"]})
    with socket.create_server(str(project.base / "granted"), family=socket.AF_UNIX):
        (project.base / "granted").chmod(0o400)
        result = project.run("python3", "-Sc", """import _socket, errno, os, sys
os.makedirs("/tmp/above/here"); os.chdir("/tmp/above/here")
os.mkdir("shut"); os.mkdir("unlisted"); os.symlink("shut/socket", "link")
servers = {name: _socket.socket(_socket.AF_UNIX)
           for name in ["open", "read-only", "shut/socket", "unlisted/socket"]}
for name, server in servers.items():
    server.bind(name); server.listen()
os.dup2(os.open("shut", os.O_PATH), 50); os.dup2(os.open("shut/socket", os.O_PATH), 51)
for name, mode in {"read-only": 0o500, "shut": 0o600, "unlisted": 0o100, "..": 0}.items():
    os.chmod(name, mode)
for path in sys.argv[1:]:
    print(errno.errorcode.get(_socket.socket(_socket.AF_UNIX).connect_ex(path), "ok"))
""", *expected, check=True)
    assert dict(zip(expected, result.stdout.split())) == expected


@pytest.mark.parametrize("kind", [socket.SOCK_DGRAM, socket.SOCK_SEQPACKET])
def test_a_microvm_refuses_by_name_a_socket_that_is_no_stream(vm, kind):
    with socket.socket(socket.AF_UNIX, kind) as server:
        server.bind(str(vm.base / "granted"))
        if kind == socket.SOCK_SEQPACKET:
            server.listen()
        vm.configure(files={"sockets": ["granted"]})
        result = vm.run("true")
    assert result.returncode == WEIR_FAILED and 'granted in "files.sockets"' in result.stderr


def test_a_socket_given_as_input_cannot_be_pointed_elsewhere(any_kernel):
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket() as given:
        script = f"import socket; socket.socket(fileno=0).connect({server.getsockname()})"
        refusal = "operation on non-socket" if any_kernel.in_vm else "PermissionError"
        assert refusal in any_kernel.run("python3", "-c", script, stdin=given).stderr


def test_connecting_tells_nothing_of_hidden_folders(project):
    project.write("vault/exists", "")
    project.configure(files={"hide": ["work/vault"]})
    result = project.run("python3", "-c", """import os, socket
for fd in range(3, 30):
    for start in [f"/dev/fd/{fd}", f"/proc/1/fd/{fd}", f"/proc/1/fd/{fd}/mirror"]:
        print(*(socket.socket(socket.AF_UNIX).connect_ex(f"{start}{os.getcwd()}/vault/{name}")
                for name in ("exists", "absent")))""", check=True)
    codes = errno.ENOENT, errno.EACCES, errno.ENOTDIR  # the last for the caller's own socket
    assert set(result.stdout.splitlines()) <= {f"{code} {code}" for code in codes}


def test_a_virtual_environment_finds_its_python_under_home(project):
    python = project.write(project.home / ".local/share/uv/python/3/bin/python",
                           "#!/bin/sh\necho ran\n", 0o755)
    (project.root / "python").symlink_to(python)
    (project.root / "other").symlink_to(project.write(project.home / "elsewhere", "", 0o755))
    assert project.out("./python") == "ran"
    assert "files.read" in project.run("./other").stderr


def test_datagrams_reach_no_host_socket(any_kernel):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as server:
        server.bind(str(any_kernel.root / "log"))
        result = any_kernel.run("python3", "-c", TRY_SOCKETS, "SOCK_DGRAM", "log")
        assert result.stdout == "closed\n"
        any_kernel.run("python3", "-c", """import socket
socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b"x", "log")""")
        with pytest.raises(BlockingIOError):
            server.recv(1, socket.MSG_DONTWAIT)


def test_a_file_given_as_input_cannot_be_reopened_for_writing(project):
    if "not available" in project.weir("doctor").stdout:
        pytest.skip("this kernel has no Landlock")
    path = project.write(project.home / "input", "kept")
    with path.open() as file:
        assert project.sh("cat /dev/stdin; echo x >/dev/stdin", stdin=file).stdout == "kept"
    assert path.read_text() == "kept"


def test_settings_that_not_every_user_may_read_are_hidden_unless_granted(project):
    settings = project.base / "etc"
    for name, mode in [("open", 0o644), ("app/key", 0o640), ("vault/a", 0o644), ("vault/b", 0o644)]:
        project.write(settings / name, name + "\n", mode)
    (settings / "vault").chmod(0o710)

    def as_user(*command):
        return project.host(
            "unshare", "-rm", "sh", "-c", 'mount --bind "$0" /usr/local/etc && exec "$@"', settings,
            "unshare", "--map-user=1000", "--map-group=1000", *command).stdout

    def readable():
        script = "cd /usr/local/etc; cat open app/* vault/a vault/b; true"
        return as_user(*project.run_line("sh", "-c", script)).split()

    assert readable() == ["open"]
    assert '"files.read"' in as_user("sh", "-c", '"$0" doctor /usr/local/etc/app/key; true',
                                     project.run_line("true")[0])
    project.write(settings / "app/new", "new\n", 0o600)
    assert readable() == ["open"]
    project.configure(files={"read": ["/usr/local/etc/vault/a", "/usr/local/etc/app/key"]})
    assert readable() == ["open", "app/key", "vault/a"]


@needs_root
@pytest.mark.parametrize("missing", [[], ["mapped-mounts"]], ids=["mapped mounts", "searching"])
def test_root_reads_no_more_than_any_user(project, missing):
    project.without(*missing)
    assert fails(project, "cat /etc/shadow || head -c1 /proc/kpageflags || cat /proc/vmallocinfo")
    assert project.out("head -c4 /etc/passwd") == "root"


@needs_root
def test_root_leaves_no_set_id_file_and_changes_no_device(any_kernel):
    any_kernel.sh("cp /bin/true t; chmod 6755 t; chmod 2755 t; chmod 2755 /dev/fd/3 3<t")
    any_kernel.run("python3", "-c", "import os; os.open('o', os.O_CREAT, 0o4755)")
    assert all(path.stat().st_mode & 0o6000 == 0 for path in any_kernel.root.iterdir())
    assert fails(any_kernel, "touch /dev/null || mknod n c 1 3 || test -w /proc/sys/vm/swappiness")


@needs_root
def test_root_works_in_another_users_folder_as_that_user(project):
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 12345, 12345)
        Path(folder, "roots").touch()
        project.out("touch made new && mv -f new roots", cwd=folder)
        assert os.stat(f"{folder}/made").st_uid == 12345


@needs_root
def test_root_has_no_hold_on_the_hosts_devices(project):
    script = "import os; print(os.fstatvfs(0).f_flag & os.ST_RDONLY)"
    with open("/dev/null") as nothing:
        assert project.run("python3", "-c", script, stdin=nothing).stdout == "1\n"


@also_in_vm
@needs_root
def test_root_unpacks_archives_and_shares_folders(project):
    project.host("tar", "-cf", "a.tar", "--owner=1000", "-C", "/etc", "passwd")
    project.out("tar -xf a.tar && cp -p /etc/group . && git init -q --shared d && cp -a d e")
    nameless = project.run("python3", "-c", "import os; os.chmod('', 0o2700)")
    assert "FileNotFoundError" in nameless.stderr
    assert (project.root / "passwd").stat().st_uid == 0
    assert (project.root / "e/.git/objects").stat().st_mode & 0o2000


@needs_root
def test_a_guarded_folder_that_cannot_be_watched_stops_the_start(project):
    secret = project.write(project.home / "data/theirs/secret", "secret")
    os.chown(secret.parent, 12345, 12345)
    secret.parent.chmod(0o711)
    project.configure(files={"read": ["~/data"], "hide": ["~/data/theirs/secret"]})
    result = project.run("touch", "made")
    assert result.returncode == WEIR_FAILED and str(secret.parent) in result.stderr
    assert not (project.root / "made").exists()
