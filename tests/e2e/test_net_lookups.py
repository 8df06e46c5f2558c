"""Names are looked up only once allowed, and what they resolve to is checked, or else left
to a company's proxy.

Weir runs here in a network namespace of the test's own, which has nothing but loopback. So these
tests, and no others, can permit a name that has no route.
"""

import socket
import types

import pytest
from mocks import websocket
from mocks.resolver import Resolver
from mocks.servers import PATIENCE, Origin, Proxy, Server, echo
from network import CURL, mark, read_to_end

pytestmark = pytest.mark.any_user
SET_UP = """
PATH=$PATH:/usr/sbin:/sbin
ip link set lo up
for name in hosts resolv.conf nsswitch.conf; do mount --bind ../etc/$name /etc/$name; done
[ ! -d /run/nscd ] || mount -t tmpfs none /run/nscd
exec /usr/bin/python3 -ISc '
import socket
test = socket.socket(fileno=0)
dns = socket.socket(type=socket.SOCK_DGRAM)
dns.bind(("127.0.0.1", 53))
web, spare = (socket.create_server(("127.0.0.1", port)) for port in (80, 3128))
socket.send_fds(test, [b"."], [dns.fileno(), web.fileno(), spare.fileno()])
test.recv(1)'
"""


@pytest.fixture
def world(net):
    """Its `resolver` sends every name to its `origin`, on port 80 of its loopback. The socket
    `spare` listens on port 3128 there."""
    net.write("../etc/hosts", "127.0.0.1 localhost\n")
    net.write("../etc/resolv.conf", "nameserver 127.0.0.1\n")
    net.write("../etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n")
    ours, theirs = socket.socketpair()
    ours.settimeout(PATIENCE)
    with net.spawn("unshare", "--map-root-user", "--net", "--mount", "sh", "-ec", SET_UP,
                   stdin=theirs, stderr=None) as holder, ours:
        theirs.close()
        dns, web, spare = (socket.socket(fileno=fd) for fd in socket.recv_fds(ours, 1, 3)[1])
        net.wrapper += ["nsenter", f"--target={holder.pid}", "--user", "--net", "--mount", "--wd",
                        "--preserve-credentials"]
        with spare:
            yield types.SimpleNamespace(resolver=net.keep(Resolver(dns)), spare=spare,
                                        origin=net.keep(Origin(listener=web)))


def test_nothing_is_looked_up_or_dialled_until_a_request_is_allowed(net, world):
    net.use("dig")
    net.network["private"] = ["*.test"]
    net.network["tunnels"] = ["tunnel.test:80"]
    net.permit("api.test")
    net.forbid('context.input.path == "/no"')
    net.out("""getent hosts leak.api.test && dig +short api.test &&
        for kind in TXT MX AAAA ANY; do dig +tries=1 +notcp leak.api.test $kind; done""")
    with net.session() as session:
        session.dial_tls().close()
        assert session.fetch("https://api.test/no").status == 403
        assert session.fetch("http://leak.test/").status == 403
        assert read_to_end(session.dial("tunnel.test", 80)) == b""
        assert (world.resolver.names, world.origin.connections) == ([], 0)

        assert session.fetch("http://api.test/").body == b"hello\n"
        assert set(world.resolver.names) == {"api.test"}


def test_a_name_for_loopback_is_refused_in_any_spelling(net, world):
    names = world.resolver.addresses = {
        "plain.test": ["127.0.0.1"], "mapped.test": ["::ffff:127.0.0.1"], "six.test": ["::1"],
        "zero.test": ["0.0.0.0"]}
    net.network["tunnels"] = ["tunnel.test:80"]
    net.permit("tunnel.test", "net:connect")
    for name in names:
        net.permit(name)
    with net.session() as session:
        for name in names:
            response = session.fetch(f"http://{name}/")
            assert mark(response) == (403, "refused"), name
            assert b"private" in response.body
        assert read_to_end(session.dial("tunnel.test", 80)) == b""
    assert world.origin.connections == 0
    for row in net.requests() + net.connects():
        assert (row["verdict"], row["state"]) == ("allow", "failed") and row["reason"]


@pytest.mark.parametrize("grant", ["git.corp.test", "*.corp.test"])
def test_a_grant_of_a_private_name_covers_no_other(net, world, grant):
    net.network["private"] = [grant]
    net.permit("git.corp.test")
    net.permit("api.test")
    assert net.out(f"""for name in git.corp.test api.test git.corp.test; do
        {CURL} -o /dev/null -w '%{{http_code}} ' http://$name/; done""") == "200 403 200"
    assert len(world.origin.requests) == 2


def test_each_address_that_is_dialled_is_checked(net, world):
    net.permit("api.test")
    world.resolver.default = ["127.0.0.2", "127.0.0.1"]  # nothing listens at the first
    net.network["private"] = ["127.0.0.2/32"]
    with net.session() as session:
        assert mark(session.fetch("http://api.test/")) in [(403, "refused"), (502, "error")]
    assert world.origin.connections == 0

    net.network["private"] = ["127.0.0.0/8"]
    assert net.curl("http://api.test/") == "hello"


def test_a_name_that_does_not_resolve_is_an_error_that_says_so(net, world):
    net.permit("api.test")
    world.resolver.default = []
    with net.session() as session:
        response = session.fetch("https://api.test/")
    assert mark(response) == (502, "error") and b"api.test" in response.body


@pytest.fixture
def proxy(net, world):
    """At proxy.test:3128. It alone can find `proxy.origin`, which is api.test."""
    origin = net.keep(Origin(net.authority.server_context("api.test")))
    proxy = net.keep(Proxy({"api.test:443": origin, "echo.test:7": net.keep(Server(echo))},
                           world.spare))
    proxy.origin = origin
    world.resolver.addresses = {"api.test": [], "echo.test": [], "blocked.test": []}
    net.permit("api.test")
    return proxy


@pytest.mark.parametrize("named_by", ["settings", "variables"])
def test_rules_and_secrets_apply_behind_a_company_proxy(net, proxy, named_by):
    url = "http://user:proxy-password@proxy.test:3128"
    if named_by == "settings":
        net.network["proxy"] = url
    else:
        net.env.update(https_proxy=url, http_proxy=url)
    net.secret("TOKEN", "the-real-token")
    net.forbid('context.input.path == "/no"', "not-there")
    assert "not-there" in net.curl("https://api.test/no")
    assert proxy.connections == 0

    assert net.curl('-H "Authorization: $TOKEN" https://api.test/ http://api.test/') == \
        "hello\nby proxy"
    assert proxy.targets() == ["api.test:443", "http://api.test/"]
    assert all(request.headers["Proxy-Authorization"] for request in proxy.requests)
    (request,) = proxy.origin.requests
    assert request.headers["Authorization"] == "the-real-token"
    assert b"the-real-token" not in proxy.received()
    assert "Proxy-Authorization" not in request.headers
    assert "proxy-password" not in net.out("env") and b"proxy-password" not in net.history_bytes()


def test_a_proxy_that_quotes_a_request_does_not_show_its_password(net, proxy):
    net.network["proxy"] = "http://user:proxy%2Dpassword@proxy.test:3128"
    proxy.on("http://", lambda request: request.reply(request.head, 503))
    page = net.curl("http://api.test/")
    assert "Proxy-Authorization: Basic ****" in page
    assert proxy.requests[0].headers["Proxy-Authorization"][6:20] not in page


def test_an_unusable_proxy_is_not_gone_round(net, proxy):
    net.env["https_proxy"] = "socks9://user:hunter2@proxy.test:3128"
    assert "the proxy's URL is not valid" in net.curl("https://api.test/")
    assert proxy.connections == proxy.origin.connections == 0
    assert b"hunter2" not in net.history_bytes()


def test_tunnels_and_websockets_go_through_the_proxy(net, proxy):
    net.network.update(proxy="http://proxy.test:3128", tunnels=["echo.test:7"])
    net.permit("echo.test", "net:connect")
    proxy.origin.on("", websocket.echo)
    with net.session() as session:
        peer = session.dial("echo.test", 7)
        peer.sendall(b"ping")
        assert peer.recv(4) == b"ping"
        assert session.fetch("https://api.test/", headers=websocket.HANDSHAKE).status == 101
    assert proxy.targets() == ["echo.test:7", "api.test:443"]


def test_a_proxys_refusal_is_an_error_and_no_proxy_goes_round_it(net, world, proxy):
    net.network.update(proxy="http://proxy.test:3128", no_proxy=["corp.test"],
                       private=["git.corp.test"])
    for name in "blocked.test", "git.corp.test", "wiki.corp.test", "loopback.test":
        net.permit(name)
    net.route("routed.test", 80)
    with net.session() as session:
        assert mark(session.fetch("https://blocked.test/")) == (502, "error")
        assert session.fetch("http://git.corp.test/").body == b"hello\n"
        assert session.fetch("http://routed.test/").body == b"hello\n"
        assert mark(session.fetch("http://wiki.corp.test/")) == (403, "refused")
        assert mark(session.fetch("http://loopback.test/")) == (403, "refused")
    assert proxy.targets() == ["blocked.test:443"]
