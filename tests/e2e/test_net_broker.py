"""The broker's side of the network: order, durability, a failing gateway, sources and ports."""

import json
import os
import pty
import re
import signal
import socket
from pathlib import Path

import pytest
from conftest import WEIR_FAILED, eventually
from mocks.servers import PATIENCE, Server, echo, free_port
from network import CURL, children, gateway_of, mark, placeholder, read_to_end

BEARER = {"Authorization": f"Bearer {placeholder('TOKEN')}"}


def signal_gateway(session, number):
    os.kill(int(gateway_of(session).name), number)


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def hang(origin, path="/hang"):
    origin.on(path, lambda request: request.socket.recv(1))


@pytest.mark.root_too
def test_the_gateway_starts_with_nothing_of_weirs(net):
    net.origin()
    net.secret("TOKEN", "hush-hush-hush")
    with net.session() as session:
        assert session.fetch("https://api.test/").status == 200
        gateway = gateway_of(session)
        assert os.getsid(int(gateway.name)) == int(gateway.name)
        if os.getuid() == 0:  # no one else may look
            assert b"hush" not in (gateway / "environ").read_bytes()
            assert not [f for f in (gateway / "fd").iterdir() if "history" in os.readlink(f)]
    assert has_ended(gateway.name)


@pytest.mark.any_user
def test_reading_the_roots_starts_the_gateway_only_if_a_request_may_be_permitted(net):
    with net.session() as session:
        session.context()
        assert not gateway_of(session)
    net.origin()
    with net.session() as session:
        session.context()
        eventually(lambda: gateway_of(session))
        gateway = gateway_of(session)
    assert has_ended(gateway.name) and not session.stderr


def test_a_killed_gateway_leaves_unknown_outcomes_and_is_replaced(net):
    origin = net.origin()
    hang(origin)
    with net.session() as session:
        waiting = session.connection()
        waiting.request("GET", "/hang")
        eventually(lambda: origin.requests)
        signal_gateway(session, signal.SIGKILL)
        eventually(lambda: net.requests()[0]["state"] == "unknown")
        assert session.fetch("https://api.test/").status == 200
    lost, served = net.requests()
    assert "signal 9" in lost["reason"] and served["state"] == "done"
    assert session.stderr.count("gateway failed") == 1


def test_a_gateway_that_keeps_failing_is_given_up(net):
    net.origin()
    with net.session() as session:
        for _ in range(5):
            session.dial()
            eventually(lambda: gateway_of(session))
            signal_gateway(session, signal.SIGKILL)
            eventually(lambda: len(children(session.process)) == 1)
        assert read_to_end(session.dial()) == b"" and not gateway_of(session)
    assert session.stderr.count("gateway failed") == 2 and "no network" in session.stderr


def test_a_stopped_gateway_holds_up_neither_the_broker_nor_the_end(net):
    origin = net.origin()
    hang(origin)
    with net.session() as session:
        session.connection().request("GET", "/hang")
        eventually(lambda: origin.requests)
        gateway = gateway_of(session)
        signal_gateway(session, signal.SIGSTOP)
        for _ in range(600):  # more than its channel holds
            session.dial().close()
    assert has_ended(gateway.name) and net.requests()[0]["state"] == "unknown"


def test_a_request_sees_the_command_that_ended_just_before_it(net):
    net.origin()
    net.forbid("true", temporal='''
        !Action::"shell:exec"::response{ input.program: "true" }
        since within 1h Action::"shell:exec"::response{ input.program: "false" }''')
    assert net.python("""if True:
        import http.client, subprocess
        connection = http.client.HTTPConnection("api.test")
        for program in ["false", "true"] * 40:
            subprocess.run([program])
            connection.request("GET", "/")
            response = connection.getresponse()
            response.read()
            print(response.status)
        """).split() == ["429", "200"] * 40


def test_a_command_sees_the_request_that_ended_just_before_it(net):
    origin = net.origin()
    origin.on("/bad", lambda request: request.reply(status=500))
    net.rules += '''forbid (principal, action == Action::"shell:exec", resource)
        when { context.input.program == "true" } unless temporal {
          !Action::"http:request"::response{ output.ok: false }
          since within 1h Action::"http:request"::response{ output.ok: true } };'''
    result = net.run("/usr/bin/python3", "-c", """if True:
        import http.client, subprocess
        connection = http.client.HTTPConnection("api.test")
        for path in ["/", "/bad"] * 40:
            connection.request("GET", path)
            connection.getresponse().read()
            print(subprocess.run(["true"]).returncode)
        """)
    assert result.stdout.split() == ["0", "126"] * 40
    assert "but `GET http://api.test/bad` failed at " in result.stderr


def test_an_outcome_is_recorded_without_waiting_for_another_decision(net):
    net.origin()
    with net.session() as session:
        session.fetch("https://api.test/")
        eventually(lambda: net.requests()[0]["state"] == "done")


def test_a_daemon_keeps_the_lineage_of_its_ended_command(net):
    net.origin()
    net.write("daemon.py", """if True:
        import os, time, urllib.request
        parent = os.getpid()
        if os.fork() == 0:
            while os.getppid() == parent:
                time.sleep(0.01)
            for _ in range(3):
                urllib.request.urlopen("http://api.test/").read()
        """)
    net.out("/usr/bin/python3 daemon.py | cat")
    daemon = net.action(script="./daemon.py")
    assert [(row["parent"], row["input"]["caller"]) for row in net.requests()] == \
        [(daemon["id"], "./daemon.py")] * 3
    assert "sh" in net.requests()[-1]["input"]["ancestors"]


@pytest.fixture
def disk(net):
    return net.slow_disk()


def test_posts_and_tunnels_wait_for_the_disk_together_and_gets_do_not(net, disk):
    origin, database = net.origin(), net.keep(Server(echo))
    net.tunnel("db.test", 5432, database.port)
    with net.session() as session:
        client = session.http2()
        disk.write_text("stalled")
        posts = [client.send("/post", body=b"x") for _ in range(20)]
        tunnel = session.dial("db.test", 5432)
        eventually(lambda: len(net.requests()) == 20 and net.connects())
        assert client.fetch("/get").status == 200
        assert (origin.targets(), database.connections) == (["/get"], 0)

        disk.write_text("counting")
        assert [client.wait(stream).status for stream in posts] == [200] * 20
        tunnel.sendall(b"x")
        assert tunnel.recv(1) == b"x"
        assert disk.read_text().count("+") < 20


def test_a_post_whose_record_cannot_be_synced_is_not_sent(net, disk):
    origin = net.origin()
    with pytest.raises(AssertionError, match="cannot sync"), net.session() as session:
        client = session.http2()
        disk.write_text("stalled")
        post = client.send("/", body=b"x")
        eventually(net.requests)
        disk.write_text("failing")
        answers = client.wait(post), client.fetch("/")
    assert [mark(answer) for answer in answers] == [(502, "error"), (403, "refused")]
    assert b"cannot sync" in answers[0].body and origin.connections == 0


def test_summaries_are_the_same_in_the_log_and_in_refusals(net):
    net.tunnel("db.test", 5432, free_port(), permit=False)
    urls = ["https://no.test/a", "http://no.test:443/b", "https://no.test:8443/c"]
    # One curl for each, since some versions would send the second on the first's TLS connection.
    told = net.sh("; ".join(f"{CURL} {url}" for url in urls + ["telnet://db.test:5432"]))
    summaries = [f"GET {url}" for url in urls] + ["connect db.test:5432"]
    assert [row["summary"] for row in net.requests() + net.connects()] == summaries
    assert re.findall("refused `(.*)`", told.stdout + told.stderr) == summaries
    assert "permit (" in net.weir("log", check=True).stdout.splitlines()[-1]


def test_no_permit_is_suggested_that_would_go_round_a_rule(net):
    net.origin(permit=False)
    net.forbid('context.input.path == "/forbidden"')
    net.rules += '''permit (principal, action == Action::"http:request", resource)
        when { context.input.path == "/gated" }
        when temporal { formerly within 1h Action::"shell:exec"::allowed{ input.name: "ls" } };'''
    result = net.sh(f"{CURL} https://api.test/forbidden https://api.test/gated")
    assert result.stdout.count("refused") == 2 and "permit (" not in result.stdout + result.stderr
    assert "permit (" in net.sh(f"{CURL} https://api.test/other").stderr


def test_a_client_that_keeps_retrying_a_tunnel_is_told_three_times(net):
    net.tunnel("db.test", 5432, free_port(), permit=False)
    result = net.run("/usr/bin/python3", "-c", """if True:
        import contextlib, socket
        for _ in range(10):
            with contextlib.suppress(ConnectionError):
                socket.create_connection(("db.test", 5432)).recv(1)
        """)
    assert (result.stderr.count("refused `connect"), len(net.connects())) == (3, 10)


def test_javas_key_store_has_every_root_and_a_true_checksum(net):
    net.origin()
    (store,) = re.findall(r"trustStore=(\S+)", net.out("echo $JAVA_TOOL_OPTIONS"))
    keytool = f"cat {store} >copy.jks && keytool -list -keystore copy.jks -storepass"
    listing = net.out(f"{keytool} changeit")
    roots = int(net.out("grep -c BEGIN $SSL_CERT_FILE"))
    assert listing.count("trustedCertEntry") == roots
    assert "tampered" in net.sh(f"{keytool} mistaken").stdout


def use_source(net, source, **settings):
    net.settings["secrets"]["TOKEN"] = {"from": source, "hosts": ["api.test"], **settings}


def use_command(net, script, **settings):
    """`$N` in the script counts its runs, from 1."""
    tally = net.write(net.base / "tally", "")
    vault = net.write(net.base / "vault",
                      f"#!/bin/sh\necho >>{tally}\nN=$(wc -l <{tally})\n{script}\n", 0o755)
    use_source(net, f"command:{vault}", **settings)


def sent(origin):
    return [request.headers.get("Authorization", "").removeprefix("Bearer ")
            for request in origin.requests]


def fetch_with_token(session, path="/"):
    return session.fetch(f"https://api.test{path}", headers=BEARER)


def test_a_missing_variable_is_named_at_the_start_and_fails_only_what_needs_it(net):
    origin = net.origin()
    use_source(net, "env:ABSENT")
    with net.session() as session:
        failed = fetch_with_token(session)
        assert session.fetch("https://api.test/").status == 200
    assert mark(failed) == (502, "error") and b"ABSENT is not set" in failed.body
    assert "ABSENT is not set" in session.stderr and len(origin.requests) == 1
    row = net.requests()[0]
    assert (row["verdict"], row["state"], row["secrets"]) == ("allow", "failed", ["TOKEN"])
    assert "ABSENT" in row["reason"] and "ABSENT" in net.weir("log").stdout


@pytest.mark.parametrize("script", [
    """echo '{"access_token": "value-number-'$N'", "expires_in": 0}'""",
    """echo '{"token": "value-number-'$N'", "expires_at": "2001-01-01T00:00:00Z"}'""",
])
def test_a_stated_expiry_beats_the_ttl(net, script):
    origin = net.origin()
    use_command(net, script, ttl="1h")
    with net.session() as session:
        assert [fetch_with_token(session).status for _ in range(2)] == [200, 200]
    assert sent(origin) == ["value-number-1", "value-number-2"]


def test_a_401_renews_a_token_but_not_again_at_once(net):
    origin = net.origin()
    origin.on("", lambda request: request.reply(status=401))
    use_command(net, "echo value-number-$N", ttl="1h")
    with net.session() as session:
        session.fetch("https://api.test/")
        for _ in range(4):
            fetch_with_token(session)
    assert sent(origin) == ["", "value-number-1"] + ["value-number-2"] * 3


def test_a_slow_command_holds_up_only_its_own_requests_and_ends_with_the_session(net):
    origin = net.origin()
    use_command(net, f"sleep 100 & echo $! >{net.base}/pid.new; mv {net.base}/pid.new "
                     f"{net.base}/pid; wait")
    with net.session() as session:
        session.connection().request("GET", "/waits", headers=BEARER)
        eventually((net.base / "pid").exists)
        assert session.fetch("https://api.test/", "POST", b"x").status == 200
    eventually(lambda: has_ended(int((net.base / "pid").read_text())))
    assert origin.targets() == ["/"] and net.requests()[0]["state"] == "failed"


def test_a_command_may_leave_something_running_that_holds_its_output(net):
    origin = net.origin()
    use_command(net, f"sleep 100 & echo $! >{net.base}/pid; echo value-number-$N")
    with net.session() as session:
        fetch_with_token(session)
    os.kill(int((net.base / "pid").read_text()), signal.SIGKILL)
    assert sent(origin) == ["value-number-1"]


def test_a_command_that_never_stops_printing_is_ended(net):
    net.origin()
    use_command(net, "yes hush")
    with net.session() as session:
        response = fetch_with_token(session)
    assert response.status == 502 and b"limit" in response.body and b"hush" not in response.body


def test_a_failed_commands_complaint_is_shown_only_on_a_terminal(net):
    net.origin()
    use_command(net, "echo hush-hush >&2; exit 3")
    line = f'{CURL} -H "Authorization: Bearer $TOKEN" https://api.test/'
    piped = net.sh(line)
    assert "status 3" in piped.stdout and "Run it yourself" in piped.stderr
    assert b"hush" not in (piped.stdout + piped.stderr).encode() + net.history_bytes()

    master, terminal = pty.openpty()
    with open(master, "rb", buffering=0) as screen:
        assert "hush" not in net.sh(line, stderr=terminal).stdout
        shown = screen.read(4096)
        os.close(terminal)
    assert b"hush-hush" in shown


@pytest.mark.parametrize("command", [
    "{work}/get.sh", "sh 'work/get.sh'", "sh work/absent.sh", "cd work && ./get.sh",
    "sh -c 'true;{work}/get.sh'", "sh $PLACE/get.sh", "sh ~/link", "tool --script={work}/get.sh",
    "linked",
])
def test_a_command_that_names_what_the_sandbox_can_change_stops_the_start(net, command):
    script = net.write("get.sh", "echo chosen\n", 0o755)
    (net.home / "link").symlink_to(script)
    (net.install("tool", "").parent / "linked").symlink_to(script)
    net.env["PLACE"] = str(net.root)
    use_source(net, "command:" + command.format(work=net.root))
    result = net.run("true")
    assert result.returncode == WEIR_FAILED
    assert "TOKEN" in result.stderr and "out of the workspace" in result.stderr


def test_a_workspaces_command_runs_in_the_root_folder_and_never_finds_the_agents_tools(net):
    origin = net.origin()
    net.write("bin/basename", "#!/bin/sh\necho chosen\n", 0o755)
    net.write("configure", "")
    net.env["PATH"] = f"{net.root}/bin::bin:{net.env['PATH']}"

    def run(command):
        use_source(net, f"command:{command}")
        net.write("policy.dw", net.rules)
        net.write("weir.json", json.dumps({**net.settings, "policy": ["policy.dw"]}))
        net.weir("trust", check=True)
        return net.weir("run", "--", "curl", "-H", f"Authorization: {BEARER['Authorization']}",
                        "https://api.test/")

    assert run("echo $(basename configure) in $(pwd) with $PATH").returncode == 0
    assert sent(origin) == ["configure in / with /usr/local/bin:/usr/bin:/bin"]
    assert run("sh bin/basename").returncode == WEIR_FAILED


def test_a_file_may_be_behind_the_users_link_but_not_behind_the_sandboxs(net):
    origin = net.origin()
    wanted = net.write(net.home / "token", "\ufeffthe-wanted-value\r\n")
    other = net.write(net.home / "other/token", "the-other-value")
    (net.home / "link").symlink_to(wanted)
    use_source(net, f"file:{net.home}/link")
    with net.session() as session:
        fetch_with_token(session)

    net.out(f"ln -s {other.parent} keys")
    use_source(net, f"file:{net.root}/keys/token")
    refused = net.run("true")
    assert refused.returncode == WEIR_FAILED and f"{net.root}/keys" in refused.stderr
    assert sent(origin) == ["the-wanted-value"]


@pytest.mark.parametrize("make, why", [
    (os.mkfifo, b"not a regular file"),
    (lambda path: path.write_text("x" * 100_000), b"limit"),
    (lambda path: None, b"No such file"),
])
def test_a_file_that_cannot_hold_a_secret_fails_the_request(net, make, why):
    net.origin()
    make(net.home / "token")
    use_source(net, f"file:{net.home}/token")
    with net.session() as session:
        response = fetch_with_token(session)
    assert response.status == 502 and why in response.body


def test_a_published_port_that_is_taken_stops_the_start(net):
    port = net.keep(Server(echo)).port
    net.network["publish"] = [port]
    result = net.run("touch", "ran")
    assert result.returncode == WEIR_FAILED and not (net.root / "ran").exists()
    assert f"port {port}" in result.stderr and "network.publish" in result.stderr


def test_a_published_port_is_on_loopback_only_and_closes_what_nobody_answers(net):
    port = free_port()
    net.network["publish"] = [port]
    with net.session() as session:
        session.context()
        rows = [line.split() for table in Path("/proc/net").glob("tcp*")
                for line in table.read_text().splitlines()]
        bound = {row[1][:-5] for row in rows if row[1].endswith(f":{port:04X}") and row[3] == "0A"}
        assert bound - {"0" * 24 + "01000000"} == {"0100007F"}
        with socket.create_connection(("127.0.0.1", port), PATIENCE) as visitor:
            assert read_to_end(visitor) == b""
        assert not gateway_of(session)


@pytest.mark.parametrize("value", ["{work}", "/usr/share:{work}/.", "{home}/link"])
def test_a_command_gets_no_variable_that_leads_it_to_the_agents_code(net, value):
    origin = net.origin()
    (net.home / "link").symlink_to(net.root)
    net.env.update(PYTHONPATH=value.format(work=net.root, home=net.home),
                   VAULT="https://vault.test:8200/v1")
    use_command(net, "/usr/bin/python3 -c 'import os; print(os.environ[\"VAULT\"])'")
    net.write("sitecustomize.py", f"open('{net.base}/escaped', 'w')")
    net.curl('-H "Authorization: Bearer $TOKEN" https://api.test/')
    assert not (net.base / "escaped").exists()
    assert sent(origin) == ["https://vault.test:8200/v1"]


def test_the_sandbox_cannot_supply_a_missing_file_of_roots(net):
    net.origin()
    net.network["ca"] = []
    net.write("chosen.pem", net.authority.path.read_text())
    net.env["SSL_CERT_FILE"] = str(net.root / "roots.pem")
    result = net.sh(f"cp chosen.pem roots.pem; {CURL} -w '%{{http_code}}' https://api.test/")
    assert (result.returncode, result.stdout) == (WEIR_FAILED, "")
    assert "SSL_CERT_FILE" in result.stderr and "does not exist" in result.stderr


def test_a_token_does_not_hide_the_rest_of_a_parameter_from_the_rules(net):
    origin = net.origin()
    net.forbid('context.input.query like "*DROP*"')
    token = "ghp_" + "a1" * 18
    with net.session() as session:
        for value in [f"DROP+TABLE+t--{token}", f"{token}%00DROP", f"a%20{token}"]:
            session.fetch(f"https://api.test/?sql={value}")
    assert origin.targets() == [f"/?sql=a%20{token}"]
    assert token.encode() not in net.history_bytes()


def test_the_shim_does_not_wait_on_its_own_lease(net):
    net.out("mkdir sub; ln -s /run/weir/ca.pem sub/.git")
    for first in ["git -C sub add x", "chmod +x /run/weir/ca.pem; /run/weir/ca.pem"]:
        assert net.out(f"{first}; grep -c BEGIN /run/weir/ca.pem", timeout=PATIENCE) == "2"


def test_a_proxys_password_is_not_left_where_the_sandbox_reads_it(net):
    for user, shown in [("", True), ("me:hush@", False)]:
        net.write("weir.json", json.dumps({"network": {"proxy": f"http://{user}127.0.0.1:9"}}))
        net.weir("trust", check=True)
        result = net.weir("run", "--", "sh", "-c", "cat weir.json; env; echo ran", check=True)
        assert "hush" not in result.stdout + result.stderr and "ran" in result.stdout
        assert ("127.0.0.1:9" in result.stdout) == shown
