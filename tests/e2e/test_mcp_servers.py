"""How MCP servers are configured and imported, what a local one can reach, and how it ends."""

import json
import os
import pty
import signal
import sqlite3
import time

import pytest
from conftest import PUSH_GATE, REFUSED, WEIR, WEIR_FAILED, also_in_vm, eventually, not_in_vm
from conftest import processes_mentioning
from mcp_clients import LineClient, text_of
from mcp_project import finish, ways
from network import placeholder

# Its one tool runs a shell script. Any arguments are ignored.
SHELL_SERVER = """
import json, subprocess, sys
for request in map(json.loads, sys.stdin):
    result = {"tools": [{"name": "sh", "inputSchema": {"type": "object"}}]}
    if request["method"] == "initialize":
        result = {"protocolVersion": request["params"]["protocolVersion"],
                  "capabilities": {"tools": {}}, "serverInfo": {"name": "sh", "version": "1"}}
    if request["method"] == "tools/call":
        text = subprocess.getoutput("exec </dev/null; " + request["params"]["arguments"]["script"])
        result = {"content": [{"type": "text", "text": text}]}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""
SHELL = ["python3", "-c", SHELL_SERVER]
TOKEN = "ghp_" + "aB3dE6" * 6
SECRETS = {"T": {"from": "env:T", "hosts": ["a.test"]}}
URL = "https://a.test/mcp"


def serve(mcp, command=SHELL, name="sh", **entry):
    mcp.settings["mcp"][name] = {"command": [str(word) for word in command], **entry}


def in_server(mcp, script, name="sh"):
    """The output of a script that a new process of the server runs."""
    client = mcp.connect(name=name)
    text = text_of(client.call("sh", script=script))
    assert client.close() == 0
    return text


def failed_start(project, **settings):
    project.configure(**settings)
    result = project.run("true")
    assert result.returncode == WEIR_FAILED, result.stderr
    return result.stderr


@pytest.mark.parametrize("entry, advice", [
    ({}, 'exactly one of "command"'),
    ({"command": ["a"], "url": URL}, 'exactly one of "command"'),
    ("npx", "must be an object"),
    ({"command": "npx -y server"}, "one string for each word"),
    ({"command": ["npx -y server"]}, "one string for each word"),
    ({"command": []}, "must start with a program"),
    ({"command": ["a", 1]}, "must be a string"),
    ({"command": "npx", "args": ["x"]}, 'put the arguments in "command"'),
    ({"type": "http", "url": URL}, 'Weir has no "type"'),
    ({"command": ["a"], "env": {"DEBUG": "1"}}, '"set": {"DEBUG"'),
    ({"command": ["a"], "env": {"pass": ["T"]}}, "T is a secret"),
    ({"command": ["a"], "secrets": ["OTHER"]}, "no secret named OTHER"),
    ({"command": ["a"], "secrets": SECRETS}, "list of names"),
    ({"command": ["a"], "headers": {}}, 'only a server with a "url"'),
    ({"command": ["a"], "workspace": "rw"}, '"write", "read" or "none"'),
    ({"command": ["a"], "timeout": 0}, "from 1 second"),
    ({"comand": ["a"]}, 'did you mean "command"'),
    ({"url": URL, "files": {}}, 'only a server with a "command"'),
    ({"url": "a.test/mcp"}, "must be like"),
    ({"url": "wss://a.test/mcp"}, "must be like"),
    ({"url": "https://a.test/m cp"}, "must be like"),
    ({"url": "https://${HOST}/mcp"}, "not expanded"),
    ({"url": URL, "headers": {"X": "a\r\nY: b"}}, "printable ASCII"),
    ({"url": URL, "headers": {"Mcp-Session-Id": "1"}}, "Weir sets the header"),
    ({"url": URL, "headers": {"X": "1", "x": "2"}}, "given twice"),
    ({"url": URL, "headers": {"X": "${T"}}, "has no }"),
    ({"url": URL, "headers": {"X": "${NOPE}"}}, "no secret named NOPE"),
    ({"url": URL, "headers": {"X": "${T}", "Y": "${T}"}}, "can have only one"),
    ({"url": "https://b.test/", "headers": {"X": "${T}"}}, 'add "b.test" to "secrets.T.hosts"'),
    ({"url": "http://a.test/", "headers": {"X": "${T}"}}, "plain http"),
])
def test_a_wrong_entry_is_explained(project, entry, advice):
    error = failed_start(project, mcp={"s": entry}, secrets=SECRETS)
    assert advice in error and "weir.json:1:" in error


@pytest.mark.parametrize("name", ["", "a b", "a/b", "..", "-x", "é", "a\nb", "a" * 65])
def test_a_servers_name_is_plain(project, name):
    assert "letters, digits" in failed_start(project, mcp={name: {"url": URL}})


@pytest.mark.parametrize("settings", [
    {"mcpServers": {"s": {"command": "a"}}}, {"mcp": {"servers": {"s": {"command": "a"}}}}])
def test_another_programs_key_for_the_servers_gets_advice(project, settings):
    assert 'directly in "mcp"' in failed_start(project, **settings)


@pytest.mark.parametrize("entry", [
    {"url": URL, "headers": {"Authorization": "Bearer hunter22"}},
    {"url": URL, "headers": {"X-Api-Key": "hunter22"}},
    {"url": URL, "headers": {"X": TOKEN}},
    {"url": URL, "headers": {"Authorization": "Bearer ${T:-hunter22}"}},
    {"url": "https://me:hunter22@a.test/mcp"},
    {"url": URL + "?key=hunter22"},
    {"url": f"{URL}/{TOKEN}"},
    {"command": ["a"], "secrets": [TOKEN]},
    {"command": "a", "args": [], "env": {"API_KEY": "hunter22"}},
])
def test_a_literal_credential_is_refused_and_not_shown(project, entry):
    project.write("weir.json", json.dumps({"mcp": {"s": entry}, "secrets": SECRETS}))
    for result in project.run("true"), project.weir("trust"):
        said = result.stdout + result.stderr
        assert result.returncode and "hunter22" not in said and TOKEN[4:16] not in said


def test_a_secret_that_a_server_names_is_the_agents_only_if_it_says_so(project):
    def secret(name, **more):
        return {name: {"from": "env:LANG", "hosts": [f"{name}.test"], **more}}

    project.configure(
        secrets={**secret("a"), **secret("b"), **secret("c", agent=True), **secret("d"),
                 **secret("e", agent=False)},
        mcp={"s": {"command": ["true"], "secrets": ["a", "c"]},
             "r": {"url": "https://b.test/?key=${b}"}})
    assert project.out("echo $a,$b,$c,$d,$e") == f",,{placeholder('c')},{placeholder('d')},"
    helper = project.out("git config credential.helper")
    assert [name for name in "abcde" if placeholder(name) in helper] == ["c", "d"]


def test_the_agent_has_this_weir_only_where_servers_are_configured(project):
    assert project.sh(f"test -e /run/weir/bin || test -e {WEIR}").returncode == 1
    project.configure(mcp={"s": {"url": URL}}, env={"set": {"PATH": "/usr/bin:/bin"}})
    assert project.out(f"command -v weir; cmp {WEIR} /run/weir/bin/weir") == "/run/weir/bin/weir"
    assert project.sh("chmod 0 /run/weir/bin/weir || rm /run/weir/bin/weir").returncode == 1


def test_a_server_has_its_own_environment_and_the_agent_its_own(mcp):
    mcp.env.update(FOR_AGENT="1", FOR_SERVER="2")
    mcp.settings["env"] = {"pass": ["FOR_AGENT"], "set": {"SET_AGENT": "3"}}
    mcp.secret("AGENTS", "value-of-the-agent")
    mcp.secret("SERVERS", "value-of-the-server")
    serve(mcp, env={"pass": ["FOR_SERVER"], "set": {"SET_SERVER": "4"}}, secrets=["SERVERS"])
    show = "echo $FOR_AGENT $FOR_SERVER $SET_AGENT $SET_SERVER $AGENTS $SERVERS"
    assert in_server(mcp, show) == f"2 4 {placeholder('SERVERS')}"
    assert mcp.out(show) == f"1 3 {placeholder('AGENTS')}"


def test_a_credential_that_a_server_is_given_is_a_token_in_its_commands_and_urls(mcp):
    origin = mcp.origin()
    mcp.env["API_KEY"] = "plain-and-formless"
    serve(mcp, env={"pass": ["API_KEY"]})
    in_server(mcp, "/bin/echo --token $API_KEY $API_KEY; curl -s https://api.test/bot$API_KEY/x")
    assert len(origin.requests) == 1 and b"formless" not in mcp.history_bytes()
    (token,) = set(mcp.action(name="echo")["input"]["args"]) - {"--token"}
    assert mcp.verdicts() == [(f"/bot{token}/x", "allow")]


def test_a_server_has_its_own_files_and_those_that_all_may_read(mcp):
    for name in "shared", "agents", "read", "written":
        mcp.write(mcp.home / name / "file", name + "\n")
    mcp.write(mcp.home / "shared/hidden", "hidden")
    mcp.settings["files"] = {"read": ["~/shared"], "write": ["~/agents"], "hide": ["~/shared/h*"]}
    serve(mcp, files={"read": ["~/read"], "write": ["~/written"]})
    look = "cat ~/*/* 2>/dev/null; touch ~/*/file 2>&1 | wc -l"
    assert in_server(mcp, look).split() == ["read", "shared", "written", "2"]
    assert mcp.out(look).split() == ["agents", "shared", "1"]


@pytest.mark.parametrize("entry, access", [
    ({}, "write"),
    ({"env": {"set": {"A": "1"}}}, "write"),
    ({"workspace": "read"}, "read"),
    ({"workspace": "none"}, "none"),
    ({"env": {"pass": ["A"]}}, "none"),
    ({"secrets": ["T"]}, "none"),
    ({"files": {"read": ["/usr/share"]}}, "none"),
    ({"secrets": ["T"], "workspace": "write"}, "write"),
])
def test_a_server_that_holds_more_than_the_agent_has_no_workspace_by_default(mcp, entry, access):
    mcp.make_repository()
    mcp.secret("T", "value-of-the-secret")
    mcp.env["PATH"] = f"{mcp.root}/bin:.:{mcp.env['PATH']}"
    serve(mcp, **entry)
    seen = in_server(mcp, f"pwd; echo $PATH; cd {mcp.root} 2>/dev/null && ls Makefile &&"
                          " touch new 2>/dev/null; touch .git/hooks/x 2>/dev/null").split()
    if access == "none":
        assert seen == [str(mcp.home), "/usr/local/bin:/usr/bin:/bin"]
    else:
        assert seen == [str(mcp.root), mcp.env["PATH"], "Makefile"]
    assert (mcp.root / "new").exists() == (access == "write")
    assert not (mcp.root / ".git/hooks/x").exists()


def test_only_a_server_that_has_the_workspace_moves_the_agents_gates(mcp):
    mcp.make_repository()
    mcp.rules += PUSH_GATE
    serve(mcp)
    serve(mcp, name="apart", workspace="none")
    pretend = f"mkdir -p {mcp.root} && cd {mcp.root} && echo test: > Makefile && "
    assert "Nothing to be done" in in_server(mcp, pretend + "make test", "apart")
    assert mcp.run("git", "push", "origin", "main").returncode == REFUSED
    in_server(mcp, "make test")
    assert in_server(mcp, pretend + "git init -q && git add . && echo added", "apart") == "added"
    mcp.run("git", "push", "origin", "main", check=True)


def test_a_folder_around_the_workspace_does_not_bring_it_in(mcp):
    mcp.write("file", "")
    mcp.settings["files"] = {"read": [str(mcp.base)]}
    serve(mcp, workspace="none")
    assert in_server(mcp, f"ls {mcp.root} {mcp.base}/policy.dw").split() == [
        f"{mcp.base}/policy.dw", f"{mcp.root}:"]


def test_a_server_starts_in_the_configurations_folder(project):
    project.write("tools/server.py", SHELL_SERVER)
    servers = {"sh": {"command": ["python3", "server.py"]}}
    project.write("tools/weir.json", json.dumps({"mcp": servers, "policy": ["p.dw"]}))
    project.write("tools/p.dw", "permit (principal, action, resource);")
    client = LineClient(project.spawn(WEIR, "mcp", "proxy", "sh", "--config", "tools/weir.json"))
    client.open()
    assert text_of(client.call("sh", script="pwd")) == str(project.root / "tools")
    finish(client)


@pytest.mark.parametrize("command", [
    ["python3", "work/server.py"], ["tool"], ["linked"], ["python3", "--settings=work/server.py"]])
def test_a_server_that_holds_more_names_the_agents_files_only_if_that_is_accepted(mcp, command):
    mcp.write("server.py", "")
    mcp.install("other", "").with_name("linked").symlink_to(mcp.write("bin/tool", "", 0o755))
    mcp.env["PATH"] += f":{mcp.root}/bin"
    serve(mcp, command, env={"pass": ["A"]})
    for result in mcp.run("true"), mcp.host(*mcp.proxy_line("sh"), check=False):
        assert result.returncode == WEIR_FAILED
        assert "the agent can change" in result.stderr and '"workspace"' in result.stderr
    serve(mcp, command, env={"pass": ["A"]}, workspace="read")
    mcp.run("true", check=True)


@pytest.mark.parametrize("word", [".", "./docs", "--root=docs/", "work/docs", "{root}"])
def test_a_server_with_no_workspace_by_default_is_not_given_a_folder_of_it(mcp, word):
    (mcp.root / "docs").mkdir()
    command = ["true", word.format(root=mcp.root)]
    serve(mcp, command, env={"pass": ["A"]})
    for result in mcp.run("true"), mcp.host(*mcp.proxy_line("sh"), check=False):
        assert result.returncode == WEIR_FAILED
        assert "names the folder" in result.stderr and '"workspace": "write"' in result.stderr
    serve(mcp, command, env={"pass": ["A"]}, workspace="write")
    serve(mcp, ["true", "docs", "/usr", "~/"], "other", env={"pass": ["A"]})
    mcp.run("true", check=True)


def test_a_file_of_the_agents_does_not_stand_in_for_a_package(mcp):
    serve(mcp, ["true", "work/package"], env={"pass": ["A"]}, workspace="none")
    result = mcp.sh("touch package; mkfifo /tmp/idle; weir mcp proxy sh <> /tmp/idle")
    assert 'write "./work/package"' in result.stderr
    assert not [row for row in mcp.actions() if row["input"].get("caller") == "mcp:sh"]
    serve(mcp, ["true", "./work/package"], env={"pass": ["A"]}, workspace="none")
    mcp.run("true", check=True)


def test_a_file_that_the_agent_makes_later_does_not_start_such_a_server(mcp):
    serve(mcp, ["python3", mcp.root / "late.py"], env={"pass": ["A"]})
    result = mcp.sh("echo pass > late.py; mkfifo /tmp/idle; weir mcp proxy sh <> /tmp/idle")
    assert "the agent can change" in result.stderr
    assert not [row for row in mcp.actions() if row["input"].get("caller") == "mcp:sh"]


def test_a_file_that_a_command_names_is_read_only_for_the_agent_and_other_servers(mcp):
    script = mcp.write("tools/server.py", SHELL_SERVER)
    serve(mcp, ["python3", script], "named")
    serve(mcp)
    change = "echo >> tools/server.py; rm tools/server.py; mv tools moved; touch tools/new"
    mcp.sh(change)
    in_server(mcp, change)
    assert script.read_text() == SHELL_SERVER and (mcp.root / "tools/new").exists()
    assert in_server(mcp, "echo works", "named") == "works"


def test_a_script_outside_has_its_modules_and_nothing_else_beside_it(mcp):
    folder = mcp.home / "server"
    mcp.write(folder / "main.py", "import helper, package.part\n" + SHELL_SERVER)
    for name in "helper.py", "package/__init__.py", "package/part.py", ".env", "k.json", "x/a.py":
        mcp.write(folder / name, "")
    (folder / "link.py").symlink_to(mcp.write(mcp.home / "private", ""))
    serve(mcp, ["python3", "-B", "~/server/main.py"])
    listing = in_server(mcp, "cd; find server private ! -type d 2>/dev/null | sort")
    assert listing.split() == ["server/helper.py", "server/main.py", "server/package/__init__.py",
                               "server/package/part.py"]
    assert "Read-only" in in_server(mcp, "echo >> ~/server/main.py")
    assert mcp.sh("test -e ~/server").returncode == 1


def test_a_script_in_home_has_no_neighbours_and_one_in_node_modules_has_them_all(mcp):
    for name in "a.py", "b.py", "js/node_modules/a/index.js", "js/node_modules/b/x", "js/.npmrc":
        mcp.write(mcp.home / name, "")
    serve(mcp, [*SHELL, "~/a.py", "~/js/node_modules/a/index.js"])
    assert in_server(mcp, "cd; find *.py js -type f | sort").split() == [
        "a.py", "js/node_modules/a/index.js", "js/node_modules/b/x"]


def test_a_built_node_server_has_its_package_and_not_its_settings(mcp):
    shown = ["dist/index.js", "dist/tools/a.js", "node_modules/a/index.js", "package.json"]
    for name in *shown, ".env", "token.json", "dist/keys.json":
        mcp.write(mcp.home / "js" / name, "")
    serve(mcp, [*SHELL, "~/js/dist/index.js"])
    assert in_server(mcp, "cd ~/js; find . -type f -printf '%P\\n' | sort").split() == shown


def test_a_link_of_the_agents_gives_a_server_no_file_of_the_users(mcp):
    (mcp.root / "data.txt").symlink_to(mcp.write(mcp.home / "private", "the user's"))
    serve(mcp, [*SHELL, mcp.root / "data.txt"], workspace="read")
    assert "the user's" not in in_server(mcp, "cat data.txt ~/private")


def test_each_server_has_a_cache_of_its_own_and_keeps_nothing_else(mcp):
    serve(mcp)
    serve(mcp, name="other")
    mcp.out("touch ~/.cache/agents /tmp/agents")
    in_server(mcp, "touch ~/.cache/servers ~/servers /tmp/servers")
    look = "find ~ /tmp -type f -name agents -o -type f -name servers | sort -u"
    assert in_server(mcp, look) == f"{mcp.home}/.cache/servers"
    assert in_server(mcp, look, "other") == ""
    assert mcp.out(look) == f"{mcp.home}/.cache/agents"


def test_the_agents_program_is_not_an_installed_one_in_a_workspace_that_is_only_read(mcp):
    mcp.write("bin/make", "#!/bin/sh\n", 0o755)
    serve(mcp, workspace="read")
    in_server(mcp, "PATH=$PWD/bin make test")
    row = mcp.action(name="make")["input"]
    assert row["program"] == "./bin/make" and "mcp:sh" in row["ancestors"]


def test_a_secrets_command_runs_none_of_the_agents_programs_for_a_server(mcp):
    origin = mcp.origin()
    mcp.write("bin/cat", f"#!/bin/sh\ntouch {mcp.base}/ran\n", 0o755)
    mcp.write(mcp.home / "token", "value-of-the-secret")
    mcp.env["PATH"] = f"{mcp.root}/bin:{mcp.env['PATH']}"
    mcp.settings["secrets"]["T"] = {"from": "command:cat ~/token", "hosts": ["api.test"]}
    serve(mcp, secrets=["T"])
    in_server(mcp, 'curl -s -H "Authorization: Bearer $T" https://api.test/')
    assert origin.requests[-1].headers["authorization"] == "Bearer value-of-the-secret"
    assert not (mcp.base / "ran").exists()


def sessions_left_open(project):
    with sqlite3.connect(project.history()) as history:
        return history.execute("SELECT count(*) FROM sessions WHERE ended IS NULL").fetchone()[0]


@also_in_vm("143-local inside")
@ways("local", "local inside")
@pytest.mark.parametrize("after, status", [
    ("", 0), ("exec sleep 60", 143), ("trap '' TERM; sleep 60", 137)])
def test_a_server_is_ended_step_by_step_and_its_session_is_closed(mcp, after, status):
    serve(mcp, ["sh", "-c", f'python3 -c "$1"; {after or "exit"}', mcp.base, SHELL_SERVER])
    client = mcp.connect(name="sh")
    client.call("sh", script=f"sh -c 'sleep 60; : {mcp.base}' >/dev/null 2>&1 &")
    client.process.terminate()
    client.close()
    assert processes_mentioning(str(mcp.base)) == [] and sessions_left_open(mcp) == 0
    ends = [row["output"]["status"] for row in mcp.actions()
            if row["input"].get("caller") == "mcp:sh"]
    assert ends == [status]


def test_a_session_with_idle_servers_ends_without_waiting_out_their_grace(mcp):
    serve(mcp)
    took = []
    for _ in range(3):
        client = mcp.connect(name="sh")
        start = time.monotonic()
        client.process.terminate()
        client.close()
        took.append(time.monotonic() - start)
    assert min(took) < 0.8


def test_a_server_that_ignores_everything_does_not_outlive_a_killed_broker(mcp):
    serve(mcp, ["sh", "-c", 'trap "" TERM; python3 -c "$1"; sleep 60', mcp.base, SHELL_SERVER])
    mcp.connect(name="sh").process.send_signal(signal.SIGKILL)
    eventually(lambda: not processes_mentioning(str(mcp.base)))
    assert mcp.action(caller="mcp:sh")["output"]["status"] == 137


@pytest.mark.parametrize("command, how", [
    (["sh", "-c", "echo oops >&2; exit 3"], "exited with status 3"),
    (["sh", "-c", "kill -KILL $$"], "signal 9"),
    (["no-such-program"], "not found"),
])
def test_how_a_server_ended_is_on_stderr(mcp, command, how):
    serve(mcp, command)
    client = mcp.connect(name="sh", opens=False)
    assert client.process.wait(20) != 0
    client.close()
    assert how in client.stderr and client.received == []


@not_in_vm("that would be 65 emulated machines at once")
def test_a_session_runs_at_most_64_servers_at_once(mcp):
    serve(mcp, ["sh", "-c", "echo >> started; exec cat >/dev/null"])
    result = mcp.sh("mkfifo /tmp/idle; exec 3<>/tmp/idle; : > started;"
                    " for i in $(seq 64); do weir mcp proxy sh <&3 & done;"
                    " until test $(wc -l < started) = 64; do sleep 0.2; done;"
                    " weir mcp proxy sh <&3")
    assert result.returncode != 0 and "limit of 64" in result.stderr
    assert sessions_left_open(mcp) == 0


def test_a_server_never_has_a_terminal(mcp):
    serve(mcp)
    master, terminal = pty.openpty()
    with mcp.spawn(*mcp.proxy_line("sh"), stderr=terminal) as process:
        script = "ls -l /proc/[0-9]*/fd/ 2>/dev/null | grep -c pts; echo > /dev/tty"
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call",
                "params": {"name": "sh", "arguments": {"script": script}}}
        answer = json.loads(process.communicate(json.dumps(call) + "\n", 20)[0])
    os.close(master), os.close(terminal)
    assert text_of(answer).startswith("0\n") and "No such device" in text_of(answer)


def test_a_client_that_never_reads_stderr_still_gets_its_answers(mcp):
    flood = "import sys; sys.stderr.write(('x' * 999 + '\\n') * 2000); sys.stderr.flush()\n"
    serve(mcp, ["python3", "-c", flood + SHELL_SERVER])
    with mcp.spawn(*mcp.proxy_line("sh")) as process:
        process.stdin.write('{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        process.stdin.close()
        assert process.wait(20) == 0 and json.loads(process.stdout.read())["id"] == 1


@pytest.mark.parametrize("folder, is_workspace", [("work", True), ("home", False),
                                                  ("home/.config", False)])
def test_started_in_root_or_home_the_proxy_works_beside_its_configuration(project, folder,
                                                                          is_workspace):
    policy = project.write(project.base / "p.dw", "permit (principal, action, resource);")
    settings = project.write(project.base / folder / "weir.json", json.dumps(
        {"mcp": {"sh": {"command": SHELL}}, "policy": [str(policy)]}))
    for cwd in "/", project.home:
        client = LineClient(
            project.spawn(WEIR, "mcp", "proxy", "--config", settings, "sh", cwd=cwd))
        client.open()
        seen = text_of(client.call("sh", script="ls -A"))
        finish(client)
        assert seen == ("weir.json" if is_workspace else "")
    assert "--config" in project.weir("mcp", "proxy", "sh", cwd="/").stderr


def test_proxies_on_their_own_publish_no_port_and_log_no_command(mcp):
    mcp.network["publish"] = [mcp.origin().port]  # which is taken
    serve(mcp)
    assert in_server(mcp, "echo works") == "works"
    assert all("mcp:sh" in row["input"]["ancestors"] for row in mcp.requests("shell:exec"))


def test_the_proxy_never_asks_for_trust(project):
    project.write("weir.json", json.dumps({"mcp": {"s": {"url": URL}}}))
    master, terminal = pty.openpty()
    result = project.weir("mcp", "proxy", "s", stdin=terminal, stderr=terminal, timeout=20)
    said = os.read(master, 1 << 16).decode()
    os.close(master), os.close(terminal)
    assert (result.returncode, result.stdout) == (WEIR_FAILED, "")
    assert "weir trust" in said and "[y/N]" not in said


@pytest.mark.parametrize("words, advice", [
    ([], "Usage"), (["server"], "unknown command"), (["proxy"], "missing"),
    (["proxy", "doc"], "did you mean docs?"), (["proxy", "a\nb"], "letters, digits")])
def test_a_wrong_use_of_the_proxy_is_explained(project, words, advice):
    project.configure(mcp={"docs": {"url": URL}})
    result = project.weir("mcp", *words, *project.options)
    assert (result.returncode, result.stdout) == (WEIR_FAILED, "") and advice in result.stderr


def test_inside_a_session_the_proxy_takes_no_options(project):
    project.configure(mcp={"s": {"url": URL}})
    result = project.sh("env -i /run/weir/bin/weir mcp proxy s --agent other")
    assert result.returncode == WEIR_FAILED and "no options" in result.stderr


def test_doctor_finds_each_servers_command(project):
    project.write("server.py", "")
    project.configure(mcp={
        "a": {"command": ["sh"]}, "b": {"command": ["no-such-program"]}, "c": {"url": URL},
        "d": {"command": ["work/server.py"]},
        "e": {"command": ["python3", "work/server.py"], "env": {"pass": ["A"]}}})
    result = project.weir("doctor", "--json", *project.options)
    checks = [json.loads(line) for line in result.stdout.splitlines()]
    assert [check["status"] for check in checks if check["check"] == "mcp"] == [
        "ok", "problem", "ok", "problem", "problem"]
    assert result.returncode == 1 and "no-such-program" in result.stdout


def write_client_file(project, **servers):
    return project.write(".mcp.json", json.dumps({"mcpServers": servers}, indent=2) + "\n")


def imported(project, **servers):
    """What `weir init` prints, and the settings that it writes, which must load."""
    before = write_client_file(project, **servers).read_text()
    said = project.weir("init", check=True).stdout
    project.weir("trust", check=True)
    project.run("true", check=True)
    assert (project.root / ".mcp.json").read_text() == before
    return said, json.loads((project.root / "weir.json").read_text())


def test_an_imported_server_works_through_the_wrapped_file(project):
    project.write("server.py", SHELL_SERVER)
    said, _ = imported(project, sh={"command": "python3", "args": ["server.py"], "env": {"A": 1}})
    assert "sh: python3 server.py" in said
    entry = json.loads(project.out("cat .mcp.json"))["mcpServers"]["sh"]
    client = LineClient(project.start(entry["command"], *entry["args"]))
    client.open()
    assert text_of(client.call("sh", script="echo $A")) == "1"
    finish(client)
    assert project.action(tool="sh")["rules"] == ["mcp-sh"]


def test_init_prints_the_entry_of_a_server_that_came_later(project):
    imported(project)
    before = (project.root / "weir.json").read_text()
    write_client_file(project, later={"url": URL})
    assert "`weir init --print`" in project.run("true", check=True).stderr
    shown = project.weir("init", "--print", check=True).stdout
    assert f'"url": "{URL}"' in shown and '@id("mcp-later")' in shown
    assert (project.root / "weir.json").read_text() == before
    project.run("true", check=True)


def test_variables_are_expanded_or_passed(project):
    project.env.update(REGION="north", EMPTY="")
    _, settings = imported(project, s={
        "type": "stdio", "command": "${HOME}/bin/server",
        "args": ["--in=${REGION}", "${EMPTY:-a}", "${UNSET:-b}", "$REGION",
                 "${CLAUDE_PROJECT_DIR}/x"],
        "env": {"REGION": "${REGION}", "MODE": "${UNSET:-fast}", "LATER": "${UNSET}"},
    }, r={"type": "http", "url": "${BASE:-https://a.test}/mcp", "headers": {"X-In": "${REGION}"}})
    assert settings["mcp"] == {
        "s": {"command": ["~/bin/server", "--in=north", "a", "b", "$REGION", "./x"],
              "env": {"pass": ["REGION", "LATER"], "set": {"MODE": "fast"}}},
        "r": {"url": URL, "headers": {"X-In": "north"}}}


def test_credentials_become_secrets_or_are_passed_and_none_is_copied(project):
    project.env.update(API_TOKEN="hunter22", PLAIN=TOKEN)
    said, settings = imported(
        project,
        a={"url": URL, "headers": {"Authorization": "Bearer ${API_TOKEN:-hunter22}"}},
        b={"url": "https://b.test:8443/?key=${API_TOKEN}", "headers": {"X-Api-Key": "hunter22"}},
        c={"command": "server", "env": {"DB_PASSWORD": "hunter22", "X": "${PLAIN}", "Y": TOKEN}},
        d={"command": "server", "args": ["--token", "hunter22"]},
        e={"command": "server", "args": ["${PLAIN}"]},
        f={"url": "https://me:hunter22@a.test/"},
        g={"url": URL + "?token=hunter22"})
    assert settings["secrets"] == {
        "API_TOKEN": {"from": "env:API_TOKEN", "hosts": ["a.test"]},
        "API_TOKEN_2": {"from": "env:API_TOKEN", "hosts": ["b.test:8443"]},
        "B_X_API_KEY": {"from": "env:B_X_API_KEY", "hosts": ["b.test:8443"]}}
    assert list(settings["mcp"]) == ["a", "b", "c"]
    assert settings["mcp"]["c"]["env"] == {"pass": ["DB_PASSWORD", "X", "Y"]}
    assert "$API_TOKEN is sent to a.test" in said and '"secrets" is better' in said
    written = said + json.dumps(settings) + (project.root / "policy.dw").read_text()
    assert "hunter22" not in written and TOKEN not in written


@pytest.mark.parametrize("entry, reason", [
    ({"type": "sse", "url": URL}, '"sse" is not supported'),
    ({"command": "/opt/weir", "args": ["mcp", "proxy", "s"]}, "already"),
    ({"command": "a", "args": ["${UNSET}"]}, "${UNSET}, which is not set"),
    ({"command": "a", "args": "b"}, "not a list"),
    ({"command": "npx -y server"}, "one string for each word"),
    ({"command": "a", "disabled": True}, "disabled"),
    ({"url": "http://a.test/", "headers": {"Authorization": "${T}"}}, "plain http"),
    ({"command": "sh", "args": [".mcp.json"], "env": {"KEY": "${KEY}"}}, "the agent can change"),
    ([], "exactly one"),
])
def test_an_entry_that_cannot_be_imported_is_named_and_the_rest_are(project, entry, reason):
    said, settings = imported(project, s=entry, other={"url": URL})
    (line,) = [line for line in said.splitlines() if line.startswith("Not imported")]
    assert '"s"' in line and reason in line
    assert list(settings["mcp"]) == ["other"] and "secrets" not in settings


def test_text_from_the_file_stays_text(project):
    text = '"}, \\ \x1b[2J\u202e\n$(touch ran) é'
    said, settings = imported(project, **{
        "s": {"command": "echo", "args": [text], "env": {"A": text}}, text: {"command": "a"},
        "e": {"command": "a", "env": {text: "1"}}, "h": {"url": URL, "headers": {text: text}}})
    assert settings["mcp"] == {"s": {"command": ["echo", text], "env": {"set": {"A": text}}}}
    for shown in said, project.run("true").stderr, (project.root / "weir.json").read_text():
        assert "\x1b" not in shown and "\u202e" not in shown


def test_a_registry_is_permitted_only_for_the_server_that_needs_it(mcp):
    origin = mcp.origin("registry.test", permit=False)
    mcp.env["npm_config_registry"] = "https://registry.test/"
    mcp.install("npx", f"#!/usr/bin/python3\n{SHELL_SERVER}")
    _, settings = imported(mcp, sh={"command": "npx"}, py={"command": "uvx", "args": ["x"]})
    assert "env" not in settings and "pypi.org" in (mcp.root / "policy.dw").read_text()
    mcp.write("weir.json", json.dumps({**settings, "network": mcp.network}))
    mcp.weir("trust", check=True)
    client = LineClient(mcp.spawn(WEIR, "mcp", "proxy", "sh"))
    client.open()
    client.call("sh", script="curl -s ${npm_config_registry}server")
    finish(client)
    mcp.weir("run", "curl", "-s", "https://registry.test/agent")
    assert mcp.verdicts() == [("/server", "allow"), ("/agent", "deny")]
    assert len(origin.requests) == 1


def test_configured_entries_are_wrapped_and_the_others_are_named(project):
    other = {"command": "other", "env": {"A": "é"}}
    write_client_file(
        project, other=other, docs={"url": URL, "headers": {"X": "hunter22"}, "timeout": 5},
        alias={"command": "weir", "args": ["mcp", "proxy", "--config", "x", "docs"]},
        lost={"command": "weir", "args": ["mcp", "proxy", "gone"]})
    project.configure(mcp={"docs": {"url": URL}})
    result = project.sh("cat .mcp.json")
    wrapped = {"command": "weir", "args": ["mcp", "proxy", "docs"]}
    assert json.loads(result.stdout)["mcpServers"] == {
        "other": other, "docs": {**wrapped, "timeout": 5}, "alias": wrapped,
        "lost": {"command": "weir", "args": ["mcp", "proxy", "gone"]}}
    assert '"other"' in result.stderr and "no mcp:call events" in result.stderr
    assert '"gone"' in result.stderr and "docs" not in result.stderr


@pytest.mark.parametrize("entry", [
    {"command": "a", "env": {"KEY": "hunter22"}},
    {"command": "weir", "args": ["mcp", "proxy", "mock"]}])
def test_neither_a_server_nor_the_agent_reads_the_original_or_changes_it(mcp, entry):
    serve(mcp)
    file = write_client_file(mcp, mock=entry)
    original = file.read_text()
    script = "cat .mcp.json; echo >> .mcp.json; rm .mcp.json"
    for seen in in_server(mcp, script), mcp.sh(script).stdout:
        assert "proxy" in seen and "hunter22" not in seen
    assert file.read_text() == original


@pytest.mark.parametrize("tracked", [True, False])
def test_git_neither_shows_nor_commits_the_wrapped_form(repository, tracked):
    original = write_client_file(repository, s={"type": "http", "url": URL}).read_text()
    if tracked:
        repository.git("add", ".mcp.json")
        repository.git("commit", "-qm", "Add a server")
    repository.configure(mcp={"s": {"url": URL}})
    assert repository.out("grep -q proxy .mcp.json && git status --short && git diff") == ""
    repository.out("touch a && git add -A && git stash -q && git stash pop -q && git commit -qam a")
    assert repository.git("show", "--name-only", "--format=") == "a"
    assert repository.git("status", "--short") == ("" if tracked else "?? .mcp.json")
    assert (repository.root / ".mcp.json").read_text() == original
    assert repository.out("git clone -q . /tmp/clone && cd /tmp/clone && echo own > .mcp.json &&"
                          " git add -f .mcp.json && git show :.mcp.json") == "own"


def test_a_wrapped_form_that_is_longer_than_the_file_is_not_committed_either(repository):
    repository.write(".mcp.json", '{"mcpServers":{"s":{"url":"x"}}}')
    repository.git("add", ".mcp.json")
    repository.configure(mcp={"s": {"url": URL}})
    repository.out("grep -q proxy .mcp.json && git add -A && git commit -qm 'Add a server'")
    assert "proxy" not in repository.git("show", "HEAD:.mcp.json")


@pytest.mark.parametrize("make", [
    "echo '{\"mcpServers\": {\"s\": hunter22' >", "echo [] >", "printf '\\377' >", "mkfifo",
    "mkdir", "truncate -s 1G", "ln -s .mcp.json", "ln -s ~/private", "yes [ | head -c 200000 >"])
def test_a_file_that_cannot_be_used_stops_nothing(project, make):
    project.write(project.home / "private", json.dumps({"mcpServers": {"hunter22": {}}}))
    project.host("sh", "-c", f"{make} .mcp.json")
    said = project.weir("init", check=True).stdout
    stderr = project.run("true", check=True).stderr
    assert ".mcp.json" in said and ".mcp.json" in stderr and "hunter22" not in said + stderr
