"""The sandbox's side of the network: names, captured connections, trust files and settings."""

import ipaddress
import os
import resource
import shutil
import socket
import textwrap
import time
from pathlib import Path

import pytest
from conftest import about_the_shims_kernel, not_in_vm
from network import certificates_in, placeholder

BUNDLE = "/run/weir/ca-bundle.pem"
SYSTEM_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"

needs_ipv6 = pytest.mark.skipif(not Path("/proc/net/if_inet6").exists(), reason="no IPv6 here")


def python(net, source, **how):
    return net.python("from socket import *\n" + textwrap.dedent(source), **how)


def is_invented(text):
    return ipaddress.ip_address(text) in ipaddress.ip_network("198.18.0.0/15")


def address_of(net, name):
    return net.out(f"getent ahostsv4 {name}").split()[0]


# Names

LOOKUPS = {
    "glibc": ("getent", {}, "getent ahosts NAME"),
    "python": ("python3", {}, "python3 -c 'import socket; print(socket.gethostbyname(\"NAME\"))'"),
    "dig": ("dig", {}, "dig +short NAME"),
    "node": ("node", {}, "node -e 'dns.lookup(\"NAME\", {family: 4, hints: dns.ADDRCONFIG},"
                         " (_, address) => console.log(address))'"),
    "c-ares": ("node", {}, "node -e 'dns.resolve4(\"NAME\", (_, all) => console.log(...all))'"),
    "go": ("go", {"main.go": """package main
import "net"
func main() { all, _ := net.LookupHost("NAME"); println(all[0]) }
"""}, "CGO_ENABLED=0 go run main.go 2>&1"),
    "java": ("java", {"Main.java": """class Main {
    public static void main(String[] none) throws Exception {
        System.out.println(java.net.InetAddress.getByName("NAME").getHostAddress());
    }
}"""}, "java Main.java"),
}


@pytest.mark.parametrize("resolver", LOOKUPS)
def test_every_resolver_gets_the_same_invented_address_in_every_session(net, resolver):
    tool, files, command = LOOKUPS[resolver]
    net.use(tool)
    for name, text in files.items():
        net.write(name, text.replace("NAME", "Api.Example.test"))
    address = net.out(command.replace("NAME", "Api.Example.test"), timeout=300).split()[0]
    assert is_invented(address)
    assert address == address_of(net, "api.example.test.") != address_of(net, "api")
    assert {row["action"] for row in net.actions()} == {"shell:exec"}


def test_names_that_cannot_exist_fail_at_once(net):
    assert python(net, """
        for name in ["nothing.invalid", "a.1"]:
            try:
                getaddrinfo(name, 80)
            except gaierror as error:
                print(error.errno == EAI_NONAME)
        address = gethostbyname("api.test")
        print(getnameinfo((address, 80), 0)[0] == address)
    """).split() == ["True"] * 3


def test_other_records_are_empty(net):
    net.use("dig")
    for kind in ["AAAA", "TXT", "MX"]:
        reply = net.out(f"dig api.test {kind}")
        assert "status: NOERROR" in reply and "ANSWER: 0" in reply


def test_the_name_server_outlasts_nonsense(net):
    assert is_invented(python(net, """
        for junk in [b"", b"x", bytes(12), b"\\1" * 60000]:
            socket(AF_INET, SOCK_DGRAM).sendto(junk, ("127.0.0.1", 53))
        print(gethostbyname("api.test"))
    """))


def test_udp_and_addresses_that_no_name_has_are_unreachable(net):
    assert python(net, """
        import errno
        named = gethostbyname("api.test")
        for attempt in [lambda: socket(AF_INET, SOCK_DGRAM).sendto(b"x", (named, 443)),
                        lambda: socket(AF_INET, SOCK_DGRAM).connect((named, 443)),
                        lambda: socket().connect(("198.18.0.2", 80))]:
            try:
                attempt()
            except OSError as error:
                print(errno.errorcode[error.errno])
    """).split() == ["ENETUNREACH"] * 3


@pytest.mark.parametrize("bound, dialled", [
    ("127.0.0.1", "localhost"), ("127.0.0.1", "app.localhost"), ("0.0.0.0", "0.0.0.0"),
    ("0.0.0.0", "198.18.0.1"), ("0.0.0.0", socket.gethostname()), ("127.0.0.9", "127.0.0.9"),
    pytest.param("::1", "::1", marks=needs_ipv6),
    pytest.param("::1", "app.localhost", marks=needs_ipv6),
    pytest.param("127.0.0.1", "::ffff:127.0.0.1", marks=needs_ipv6),
])
def test_the_sandboxs_own_servers_need_no_rule(net, bound, dialled):
    assert python(net, f"""
        server = create_server(({bound!r}, 0), family=AF_INET6 if ":" in {bound!r} else AF_INET)
        found = getaddrinfo({dialled!r}, server.getsockname()[1], 0, SOCK_STREAM, 0, AI_ADDRCONFIG)
        for family, _, _, _, address in found:
            client = socket(family)
            if client.connect_ex(address) == 0:
                client.send(b"hello")
                print(server.accept()[0].recv(9).decode())
                break
    """) == "hello"
    assert len(net.actions()) == 1


# Captured connections

GET = """
def get(client, port=80):
    client.settimeout(30)
    client.sendall(f"GET /{port} HTTP/1.1\\r\\nHost: api.test:{port}\\r\\n\\r\\n".encode())
    return client.recv(999).split()[1].decode()
to = gethostbyname("api.test"), 80
mapped = "::ffff:" + to[0], 80
"""


@pytest.mark.parametrize("dial", [
    "client = socket(); client.connect(to); assert os.get_blocking(client.fileno())",
    "client = socket(); client.bind(('', 4321)); client.connect(to)",
    "client = socket(); client.bind(('127.0.0.5', 0)); client.connect(to)",
    "client = socket(); client.connect(to); assert client.connect_ex(to) == errno.EISCONN",
    "client = socket(); client.setblocking(False)\n"
    "while (code := client.connect_ex(to)): assert code in (errno.EINPROGRESS, errno.EALREADY)",
    "client = socket(); client.setsockopt(IPPROTO_TCP, FASTOPEN_CONNECT, 1); client.connect(to)",
    "try: client = socket(AF_INET, SOCK_STREAM, IPPROTO_MPTCP)\n"
    "except OSError: client = socket()\n"
    "client.connect(to)",
    pytest.param("client = socket(AF_INET6); client.setsockopt(IPPROTO_IPV6, IPV6_V6ONLY, 1)\n"
                 "client.connect(mapped)", marks=needs_ipv6),
], ids=["blocking", "bound port", "bound address", "twice", "polling", "fast open", "mptcp", "v6"])
def test_a_connection_is_captured_however_it_is_made(net, dial):
    net.origin()
    source = f"import errno, os\nFASTOPEN_CONNECT = 30\n{GET}\n{dial}\nprint(get(client))"
    assert python(net, source) == "200"
    command, request = net.actions()
    assert (request["input"]["host"], request["input"]["port"]) == ("api.test", 80)
    assert request["parent"] == command["id"]


def test_connections_are_not_mixed_up_by_threads_or_signals(net):
    net.origin()
    python(net, GET + textwrap.dedent("""
        import signal, threading
        def work(first):
            for port in range(first, first + 25):
                get(create_connection((to[0], port)), port)
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.siginterrupt(signal.SIGALRM, False)
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        threads = [threading.Thread(target=work, args=[n]) for n in (1000, 2000, 3000)]
        [thread.start() for thread in threads]
        work(4000)
        [thread.join() for thread in threads]
        signal.setitimer(signal.ITIMER_REAL, 0)
    """))
    seen = [row["input"] for row in net.requests()]
    assert len(seen) == 100 and all(each["path"] == f"/{each['port']}" for each in seen)


def test_a_burst_of_connections_loses_no_handshake(net):
    net.origin()
    assert python(net, GET + textwrap.dedent("""
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (2100, 2100))
        clients = [socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK) for _ in range(2000)]
        for client in clients:
            client.connect_ex(to)
        print(get(clients[0]), get(clients[-1]))
        names, values = (line.split() for line in open("/proc/net/netstat").readlines()[:2])
        print(*(values[names.index(name)] for name in ["ListenDrops", "TCPSynRetrans"]))
    """)).split() == ["200", "200", "0", "0"]


def test_the_shims_listener_drops_what_it_did_not_dial(net):
    net.origin()
    assert python(net, GET + textwrap.dedent("""
        first = create_connection(to)
        print(create_connection(first.getpeername(), 30).recv(1), get(first))
    """)) == "b'' 200"
    assert len(net.actions()) == 2


@not_in_vm("the test cannot reach the shim to lower its limit")
def test_a_shim_with_no_descriptor_left_waits_for_one(net):
    origin = net.origin()
    source = "from socket import *" + GET + textwrap.dedent("""
        client = socket()
        for fast_open_option in (30, 34):  # so that the handshake waits for the first write
            client.setsockopt(IPPROTO_TCP, fast_open_option, 1)
        client.connect(to)
        open("/run/weir/ca.pem").close()
        from subprocess import DEVNULL, Popen
        for trust_file in range(3):  # the shim's pidfds take the numbers that those had
            Popen(["sleep", "30"], stdout=DEVNULL, stderr=DEVNULL)
        input("dialled\\n")
        print(get(client))
    """)
    with net.start("/usr/bin/python3", "-uc", source) as session:
        assert session.stdout.readline() == "dialled\n"
        children = Path(f"/proc/{session.pid}/task/{session.pid}/children").read_text()
        shim = int(children.split()[0])
        limits = resource.prlimit(shim, resource.RLIMIT_NOFILE)
        resource.prlimit(shim, resource.RLIMIT_NOFILE, (12, limits[1]))  # the least for its poll
        busy_before = int(Path(f"/proc/{shim}/schedstat").read_text().split()[0])
        print(file=session.stdin, flush=True)
        time.sleep(0.5)
        busy = int(Path(f"/proc/{shim}/schedstat").read_text().split()[0]) - busy_before
        assert not origin.requests
        resource.prlimit(shim, resource.RLIMIT_NOFILE, limits)
        assert session.communicate()[0] == "200\n"
    assert busy < 50e6  # nanoseconds


# Trust files

def test_the_trust_files_are_empty_until_one_is_opened(net):
    sizes = "stat -c %s /run/weir/ca.pem /run/weir/ca-bundle.pem /run/weir/cacerts.jks"
    script = f"echo $({sizes}); wc -c <{BUNDLE}; cat /run/weir/ca* >/dev/null; {sizes}"
    before, size, *after = net.out(script).splitlines()
    assert before == "0 0 0"
    assert after[1] == size and all(int(each) > 0 for each in after)


def test_the_systems_bundle_has_its_own_roots_and_the_sessions(net):
    script = f"cat /run/weir/ca.pem; echo @; env -i cat {SYSTEM_BUNDLE}"
    own, bundle = net.sh(script, check=True).stdout.split("@")
    assert len(certificates_in(own)) == 2
    usual = certificates_in(Path(SYSTEM_BUNDLE).read_text())
    assert certificates_in(bundle) == certificates_in(own) | usual


def test_an_open_that_will_not_wait_works_when_it_is_tried_again(net):
    assert "BEGIN CERTIFICATE" in python(net, f"""
        import contextlib, os
        while True:
            with contextlib.suppress(BlockingIOError):
                print(os.read(os.open({BUNDLE!r}, os.O_NONBLOCK), 999))
                break
    """, timeout=20)


def test_running_a_trust_file_does_not_stall_the_session(net):
    script = f"chmod +x {BUNDLE}; python3 -c 'import os; os.execv(\"{BUNDLE}\", [\"x\"])'; echo on"
    assert net.out(script, timeout=20) == "on"


@about_the_shims_kernel
def test_without_leases_the_trust_files_are_filled_before_the_command_starts(net):
    net.without("leases")
    assert int(net.run("stat", "-c%s", BUNDLE, check=True).stdout) > 0


def test_nothing_is_created_in_a_run_folder_that_is_the_hosts(net):
    (net.base / "run").mkdir()
    net.wrapper += ["unshare", "--map-root-user", "--mount", "sh", "-c",
                    'mount --bind ../run /run && exec "$@"', "sh"]
    net.settings["files"] = {"write": ["/run"]}
    result = net.sh("echo $SSL_CERT_FILE; getent hosts api.test", check=True)
    assert is_invented(result.stdout.split()[0])
    assert "will not trust the gateway" in result.stderr
    assert list((net.base / "run").iterdir()) == []


# The host's settings

@pytest.fixture
def etc(net):
    """A folder that Weir takes for /etc, on a machine whose name has a domain."""
    folder = net.base / "etc"
    net.write(folder / "nsswitch.conf", "hosts: files dns\n")
    net.write(folder / "hosts", "127.0.0.1 localhost\n")
    net.write(folder / "resolv.conf", "nameserver 127.0.0.53\nsearch corp.test\n")
    (folder / "ssl/certs").mkdir(parents=True)
    shutil.copy(SYSTEM_BUNDLE, folder / "ssl/certs")
    net.wrapper += ["unshare", "--map-root-user", "--mount", "--uts", "--net", "sh", "-c",
                    'hostname box.corp.test && mount --bind ../etc /etc && exec "$@"', "sh"]
    return folder


def replace(path, text=None, link=None):
    new = path.with_name("new")
    new.symlink_to(link) if link else new.write_text(text)
    new.rename(path)


@pytest.mark.parametrize("kind", ["file", "link", "missing"])
def test_names_resolve_with_no_search_whatever_the_hosts_resolv_conf(net, etc, kind):
    if kind == "link":
        replace(etc / "resolv.conf", link="../run/systemd/resolve/stub-resolv.conf")
    elif kind == "missing":
        (etc / "resolv.conf").unlink()
    before = sorted(etc.rglob("*"))
    assert address_of(net, "db") == address_of(net, "db.") != address_of(net, "db.corp.test")
    assert net.sh("getent hosts nothing.invalid").stdout == ""
    assert address_of(net, "box.corp.test") == "127.0.0.1"
    assert sorted(etc.rglob("*")) == before


@pytest.mark.parametrize("how", [{"text": "# vpn\n"}, {"link": "/run/vpn"}], ids=["file", "link"])
def test_the_session_goes_on_when_the_host_replaces_its_settings(net, etc, how):
    script = f"""echo ready; read _
        until grep -qs 127.0.0.1 /etc/resolv.conf && [ "$(readlink {SYSTEM_BUNDLE})" = {BUNDLE} ]
        do sleep 0.01; done
        getent hosts api.test"""
    with net.start("timeout", "30", "sh", "-c", script) as session:
        assert session.stdout.readline() == "ready\n"
        replace(etc / "resolv.conf", **how)
        replace(etc / "ssl/certs/ca-certificates.crt", **how)
        output, errors = session.communicate("\n")
    assert (session.returncode, errors) == (0, "")
    assert is_invented(output.split()[0])


def test_the_session_goes_on_when_a_covered_folder_becomes_a_link(net, etc):
    with net.start("sh", "-c", "echo ready; read _") as session:
        assert session.stdout.readline() == "ready\n"
        (etc / "ssl").rename(etc / "tls")
        (etc / "ssl").symlink_to("tls")
        assert session.communicate("\n") == ("", "")
    assert session.returncode == 0


def test_hosts_keeps_only_loopback_names_that_lead_nowhere_else(net, etc):
    net.write(etc / "hosts", "127.0.0.1\tlocalhost DB.test mine a.svc.test # old\r\n"
                             "192.0.2.7 intranet\n::1 ip6-localhost\n127.0.1.1 ssh.test")
    net.network["routes"] = {"db.test:5432": "127.0.0.1:1", "*.svc.test": "127.0.0.1"}
    net.network["tunnels"] = ["ssh.test:22"]
    assert net.out("cat /etc/hosts") == "127.0.0.1 localhost mine\n::1 ip6-localhost"
    assert is_invented(address_of(net, "intranet")) and is_invented(address_of(net, "db.test"))


def test_an_ordinary_hosts_file_is_not_covered(net, etc):
    text = "# Mine\n127.0.0.1\tlocalhost\n::1 localhost\nfe00::0 ip6-localnet\nff02::1 ip6-allnodes"
    net.write(etc / "hosts", text)
    assert net.out("cat /etc/hosts") == text


# Variables and secrets

def environment(net):
    return dict(line.split("=", 1) for line in net.run("env", check=True).stdout.splitlines())


def test_variables_name_the_trust_files_and_no_proxy(net):
    net.env.update(https_proxy="http://127.0.0.1:1", CURL_CA_BUNDLE="/elsewhere")
    net.settings["env"] = {"set": {"PIP_CERT": "mine.pem"}}
    seen = environment(net)
    assert seen["SSL_CERT_FILE"] == seen["CURL_CA_BUNDLE"] == seen["GIT_SSL_CAINFO"] == BUNDLE
    assert (seen["NODE_EXTRA_CA_CERTS"], seen["PIP_CERT"]) == ("/run/weir/ca.pem", "mine.pem")
    assert not [name for name in seen if "proxy" in name.lower()]


def test_java_is_given_options_only_if_requests_can_be_permitted(net):
    assert "JAVA_TOOL_OPTIONS" not in environment(net)
    net.route("api.test", 1)
    ours = "-Djavax.net.ssl.trustStore=/run/weir/cacerts.jks"
    assert environment(net)["JAVA_TOOL_OPTIONS"] == ours
    net.settings["env"] = {"set": {"JAVA_TOOL_OPTIONS": "-Xmx1g"}}
    assert environment(net)["JAVA_TOOL_OPTIONS"] == f"{ours} -Xmx1g"


def test_secrets_appear_as_placeholders(net):
    token = net.secret("TOKEN", "real-token")
    net.secret("KEY", "real-key", placeholder="sk-made-up-0123456789abcdef")
    aws = net.secret("AWS_SECRET_ACCESS_KEY", "real-aws-key")
    net.env.update(AWS_ACCESS_KEY_ID="real-id", AWS_SESSION_TOKEN="real-session")
    seen = environment(net)
    assert (seen["TOKEN"], seen["KEY"]) == (token, "sk-made-up-0123456789abcdef")
    assert seen["AWS_ACCESS_KEY_ID"] == seen["AWS_SECRET_ACCESS_KEY"] == aws
    assert "real-" not in str(seen) and "AWS_SESSION_TOKEN" not in seen


@pytest.mark.parametrize("place", ["work/token", "data/token"])
def test_a_secrets_file_is_hidden_wherever_it_lies(net, place):
    path = net.write(net.base / place, "real-token\n")
    (net.base / "link").symlink_to(path)
    net.write(net.base / "data/other", "other\n")
    net.settings["files"] = {"read": ["data"]}
    net.settings["secrets"]["TOKEN"] = {"from": "file:link", "hosts": ["api.test"]}
    assert net.sh(f"cat ../data/other {path}; mv {path} moved; cat moved").stdout == "other\n"
    assert path.read_text() == "real-token\n"


def test_the_roots_that_weir_itself_is_given_cannot_be_changed(net):
    roots = Path(shutil.copy(net.authority.path, net.root / "roots.pem"))
    net.env["SSL_CERT_FILE"] = os.path.relpath(roots, net.root)
    assert net.sh("echo x >>roots.pem || mv roots.pem old").returncode != 0
    assert roots.read_text() == Path(net.authority.path).read_text()


@pytest.mark.parametrize("url, user, secret", [
    ("https://forge.test/a.git", "x-access-token", "FORGE"),
    ("https://me@Forge.test:8443/a.git", "me", "FORGE"),
    ("https://a.b.corp.test", "x-access-token", "CORP"),
    ("https://one.test", "x-access-token", "CORP"),
    ("https://[2001:db8::1]:444", "x-access-token", "CORP"),
    ("https://one.test:444", None, None),
    ("https://corp.test", None, None),
    ("https://forge.test.other.test", None, None),
    ("http://forge.test", None, None),
    ("https://aws.test", None, None),
])
def test_git_is_given_the_placeholder_for_a_secrets_hosts(net, url, user, secret):
    net.secret("FORGE", "real-forge", hosts=["forge.test"])
    net.secret("CORP", "real-corp", hosts=["*.corp.test", "one.test:443", "[2001:db8::1]:444"])
    net.secret("AWS_SECRET_ACCESS_KEY", "real-aws-key", hosts=["aws.test"])
    net.env["AWS_ACCESS_KEY_ID"] = "real-id"
    result = net.sh("GIT_TERMINAL_PROMPT=0 git credential fill", input=f"url={url}\n")
    answer = dict(line.split("=", 1) for line in result.stdout.splitlines())
    assert answer.get("username") == user
    assert answer.get("password") == (secret and placeholder(secret))
