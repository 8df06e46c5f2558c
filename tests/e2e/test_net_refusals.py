"""A refusal is marked as Weir's, teaches the agent, and shows the operator what to paste."""

import collections
import json
import os
import re
import signal

import pytest
from conftest import eventually, pointer_to
from network import CURL, children, mark, read_response, read_to_end

pytestmark = pytest.mark.any_user
SPENT = 'count_within(1h, Action::"http:request"::allowed{}) >= %d'


def test_with_no_configuration_there_is_no_network(project):
    assert project.out(f"{CURL} -o /dev/null -w '%{{http_code}}' https://api.test/") == "403"


def test_a_refusal_names_its_rule_and_its_row(net):
    origin = net.origin()
    net.rules += """@id("read-only") @description("Open a pull request instead.")
        forbid (principal, action == Action::"http:request", resource)
        when { context.input.method != "GET" };"""
    with net.session() as session:
        text = session.fetch("https://api.test/a", "DELETE")
        typed = session.fetch("https://api.test/a", "DELETE", None, {"Accept": "application/json"})
        peer = session.dial()
        peer.sendall(b"HEAD / HTTP/1.1\r\nHost: api.test\r\nConnection: close\r\n\r\n")
        assert read_to_end(peer).endswith(b"\r\n\r\n")
    assert mark(text) == mark(typed) == (403, "refused")
    assert text.body.decode().splitlines() == [
        "weir: refused `DELETE https://api.test/a`",
        "  rule read-only: Open a pull request instead.",
        pointer_to(net.requests()[0])]
    assert text.headers.get_content_type() == "text/plain"
    assert json.loads(typed.body)["error"].splitlines()[:2] == text.body.decode().splitlines()[:2]
    row = net.requests()[0]
    assert (str(row["id"]), row["state"], row["rules"]) == \
        (text.headers["X-Weir-Action"], "refused", ["read-only"])
    assert origin.connections == 0


def test_an_upstream_cannot_pass_its_refusal_off_as_weirs(net):
    forged = {"X-Weir": "refused", "x-weir-action": "1", "X-Own": "kept"}
    net.origin().on("", lambda request: request.reply("not yours", 403, forged))
    with net.session() as session:
        for response in session.fetch("https://api.test/"), session.http2().fetch("/"):
            assert (mark(response), response.body) == ((403, None), b"not yours")
            assert "x-weir-action" not in response.headers and "x-own" in response.headers
    for row in net.requests():
        assert (row["verdict"], row["output"]["status"], row["output"]["ok"]) == \
            ("allow", 403, False)


def test_a_spent_budget_is_a_429_that_says_when_to_retry(net):
    net.origin()
    net.origin("other.test", permit=False)
    net.forbid("true", "two-an-hour", SPENT % 2)
    with net.session() as session:
        assert [session.fetch("http://api.test/").status for _ in range(2)] == [200, 200]
        spent, hopeless = session.fetch("http://api.test/"), session.fetch("http://other.test/")
    assert mark(spent) == (429, "refused") and b"two-an-hour" in spent.body
    assert 3000 < int(spent.headers["Retry-After"]) <= 3601
    assert mark(hopeless) == (403, "refused") and "Retry-After" not in hopeless.headers


def test_a_budget_is_exact_under_parallel_requests_and_sessions(net):
    origin = net.origin()
    net.forbid("true", "budget", SPENT % 7)
    with net.session() as one:
        peers = [one.dial() for _ in range(15)]
        with net.session() as other:
            client = other.http2()
            streams = []
            for peer in peers:
                peer.sendall(b"POST / HTTP/1.1\r\nHost: api.test\r\nContent-Length: 1\r\n\r\nx")
                streams.append(client.send("/"))
            responses = [*map(read_response, peers), *map(client.wait, streams)]
    assert collections.Counter(response.status for response in responses) == {200: 7, 429: 23}
    assert len(origin.requests) == 7
    assert net.curl("-o /dev/null -w '%{http_code}' http://api.test/") == "429"


def test_the_permit_that_the_operator_is_shown_works_when_pasted(net):
    net.origin(permit=False)
    net.origin("other.test", permit=False)
    net.origin("forbidden.test")
    net.tunnel("db.test", 5432, net.origin("db.test", permit=False).port, permit=False)
    net.forbid('context.input.host == "forbidden.test"')
    urls = "https://api.test/1 https://api.test/2 http://db.test:5432/"
    result = net.sh(f"(for url in {urls} https://forbidden.test/; do {CURL} $url; done) 2>&1")
    permits = re.findall(r"permit \(.*?;", result.stderr, re.S)
    assert len(permits) == 2 and "forbidden.test" not in result.stderr

    net.rules += "\n".join(permits)
    assert net.curl(urls).split() == ["hello"] * 3
    assert "weir: refused" in net.curl("https://other.test/")


def test_a_session_that_was_refused_nothing_adds_nothing_to_stderr(net):
    net.origin()
    assert net.sh(f"{CURL} https://api.test/").stderr == ""


def test_a_path_stays_text_in_refusals_and_the_log(net):
    net.origin(permit=False)
    with net.session() as session:
        response = session.fetch("http://api.test/%1b[2J%0d%0aX-Added:%201%ff")
    assert response.status in (400, 403) and "X-Added" not in response.headers
    for text in response.body.decode(), session.stderr, net.weir("log", "--all").stdout:
        assert "\x1b" not in text and "\nX-Added" not in text


def test_nothing_leaves_while_the_broker_is_stopped_or_after_it_is_killed(net):
    origin = net.origin()
    script = f"{CURL} http://api.test/first; exec 3<>/dev/tcp/api.test/80; echo open; read x; " \
             r"printf 'GET /second HTTP/1.0\r\n\r\n' >&3; echo sent; cat <&3"
    with net.start("bash", "-c", script) as session:
        assert [session.stdout.readline() for _ in range(2)] == ["hello\n", "open\n"]
        family = children(session)
        session.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, session.pid, os.WSTOPPED)
        session.stdin.close()
        assert session.stdout.readline() == "sent\n"
        session.kill()
    eventually(lambda: not any(map(is_alive, family)))
    assert origin.targets() == ["/first"]


def is_alive(process):
    try:
        return (process / "cmdline").read_bytes() != b""
    except OSError:
        return False
