"""`weir log export`, to a collector."""

import contextlib
import email.utils
import json
import shutil
import socket
import ssl
import threading
import time

import pytest
from audited import answer
from conftest import ALLOW_COMMANDS, WEIR, eventually
from google.protobuf import json_format
from mocks.certificates import Authority
from mocks.collector import (OFFICIAL, OWN, PROTOBUF, PROTOS, Collector, decode, events_in,
                             message)
from mocks.servers import PATIENCE

pytestmark = pytest.mark.any_user
needs_protos = pytest.mark.skipif(not PROTOS.exists(),
                                  reason=f"OpenTelemetry's .proto files are not in {PROTOS}")
in_both_encodings = pytest.mark.parametrize("protocol", ["http/json", "http/protobuf"])


class Sender:
    def __init__(self, project, stack):
        self.project, self.stack = project, stack
        self.env = self.project.env
        self.env["OTEL_EXPORTER_OTLP_PROTOCOL"] = "http/json"
        self.listen()

    def listen(self, **how):
        self.collector = collector = Collector(**how)
        self.stack.callback(collector.close)
        self.stack.callback(lambda: collector.faults and pytest.fail(collector.faults[0]))
        self.url = collector.url
        return collector

    def send(self, *options, status=0):
        """Returns what it said."""
        result = self.project.weir("log", "export", "--endpoint", self.url, *options)
        assert (result.returncode, result.stdout) == (status, ""), result.stderr
        return result.stderr

    def start(self, *options):
        process = self.stack.enter_context(
            self.project.spawn(WEIR, "log", "export", "--endpoint", self.url, *options))
        self.stack.callback(process.kill)
        return process

    def recorded(self, *options):
        """The events as a file has them."""
        text = self.project.weir("log", "export", "--format=otlp", *options, check=True).stdout
        return [event for line in text.splitlines() for event in events_in(decode(line))]

    def history(self):
        """What the collector has, but for the events about the export itself."""
        return [event for event in self.collector.events if "weir.through" not in event]

    def gaps(self):
        return [(event["weir.cause"], event["weir.record"], event["weir.through"])
                for event in self.collector.events if event["name"] == "weir.gap"]

    def has_all(self):
        """Whether the collector has each event, and any repeat is the same as the first."""
        first = {}
        for event in self.history():
            assert first.setdefault(event["log.record.uid"], event) == event
        return list(first.values()) == self.recorded()

    def has(self, body):
        return any(event["body"] == body for event in self.collector.events)


@pytest.fixture
def sender(audited):
    with contextlib.ExitStack() as stack:
        yield Sender(audited.project, stack)


def refuse(status, headers={}, text="no"):
    return lambda request: request.reply({"message": text}, status, headers)


def at_most(size, handler):
    return lambda request: (handler if len(request.body) <= size else refuse(413))(request)


@in_both_encodings
@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_each_run_sends_what_is_new(sender, protocol, compression):
    options = ["--protocol", protocol, "--compression", compression]
    said = sender.send(*options)
    assert said == f"weir: sent {len(sender.recorded())} events to {sender.url}/v1/logs\n"
    assert "sent 0 events" in sender.send(*options)
    assert sender.collector.targets() == ["/v1/logs"]
    sender.project.run("true", check=True)
    sender.send(*options)
    assert sender.collector.events == sender.recorded()
    packing = sender.collector.requests[0].headers["Content-Encoding"]
    assert (packing or "none") == compression


@pytest.mark.parametrize("protos", [OWN, pytest.param(OFFICIAL, marks=needs_protos)])
def test_the_json_is_what_protobufs_own_mapping_gives(sender, protos):
    del sender.env["OTEL_EXPORTER_OTLP_PROTOCOL"]
    sender.send()
    text = sender.project.weir("log", "export", "--format=otlp", check=True).stdout
    assert json.loads(text) == decode(sender.collector.requests[0].body, PROTOBUF, protos)
    json_format.Parse(text, message("ExportLogsServiceRequest", protos)())
    partial = {"partialSuccess": {"rejectedLogRecords": "2", "errorMessage": "old"}}
    response = json_format.ParseDict(partial, message("ExportLogsServiceResponse", protos)())
    assert response.SerializeToString() == b"\x0a\x07\x08\x02\x12\x03old"


def test_passing_failures_are_tried_again_with_the_same_request(sender):
    collector = sender.collector
    for status in (429, 502, 503, 504, None):
        collector.script = [refuse(status) if status else collector.keep]
        said = sender.send("--from=1")
        assert "Trying again" in said and "takes events again" in said
    assert len(collector.requests) == 10 and len({r.body for r in collector.requests}) == 1
    assert sender.has_all()


def test_retry_after_is_obeyed(sender):
    times = []
    sender.collector.script = [
        lambda request: (times.append(time.monotonic()), refuse(429, {"Retry-After": 1})(request)),
        lambda request: (times.append(time.monotonic()), sender.collector.take(request))]
    sender.send()
    assert times[1] - times[0] >= 1
    later = email.utils.formatdate(time.time() + 600, usegmt=True)
    sender.collector.script = [refuse(503, {"Retry-After": later})]
    assert "HTTP 503" in sender.send("--from=1", status=1)
    assert len(sender.collector.requests) == 3


def test_a_collector_that_refuses_all_stops_one_run_loses_nothing(sender):
    collector = sender.collector
    failures = [
        (refuse(400, text="too\x1b[2J old"), "HTTP 400 (too\\x1b[2J old)"),
        (refuse(401), "--header-file"),
        (refuse(404), "port and path"),
        (refuse(500), "HTTP 500"),
        (refuse(307, {"Location": f"{collector.url}/elsewhere"}), "No redirect is followed"),
        (lambda r: r.reply(b"\x08\x03\x12\x04full", 403, {"Content-Type": PROTOBUF}), "(full)"),
        (lambda r: r.reply("<p>Sign in", headers={"Content-Type": "text/html"}), "not in OTLP"),
        (lambda r: r.reply(b"\x0a\x7f", headers={"Content-Type": PROTOBUF}), "not in OTLP"),
        (lambda r: r.reply(b" " * (5 << 20)), "larger than 4 MiB"),
    ]
    for count, (handler, why) in enumerate(failures, 1):
        collector.script = [handler, handler]
        assert why in sender.send(status=1)
        assert len(collector.requests) == 2 * count
        assert [event["name"] for event in collector.read(collector.requests[-1])] == ["weir.stall"]
    collector.script = [lambda request: (collector.keep(request), request.reply(status=204))]
    sender.send()
    assert collector.events == sender.recorded()


def test_following_outlasts_refusals_and_takes_up_a_renewed_token(sender):
    collector = sender.collector
    sender.project.write("headers", "X-Key: old\n")
    collector.script = [refuse(404), refuse(500)]
    collector.otherwise = lambda request: (
        collector.take if request.headers["X-Key"] == "new" else refuse(401))(request)
    process = sender.start("--follow", "--header-file=headers")
    assert "HTTP 500 (no). Trying again" in process.stderr.readline()
    eventually(lambda: len(collector.requests) > 2)
    sender.project.write("headers", "X-Key: new\n")
    eventually(sender.has_all)
    assert [[event["name"] for event in collector.read(request)]
            for request in collector.requests[1:4]] == [["weir.stall"]] * 3
    assert len({request.body for request in collector.requests[:4]}) == 4
    assert not sender.gaps() and process.poll() is None


def test_one_passing_refusal_sets_nothing_aside(sender):
    sender.collector.script = [refuse(500)]
    assert "HTTP 500" in sender.send()
    assert sender.history() == sender.recorded()
    assert len({request.body for request in sender.collector.requests}) == len(
        sender.collector.requests)
    last = sender.recorded()[-1]
    sender.collector.script = [refuse(500)]
    sender.send(f"--from={last['weir.record']}")
    assert sender.history()[-2:] == [last, last] and not sender.gaps()


@pytest.mark.parametrize("status", [400, 403])
@pytest.mark.parametrize("filters", [[], ["--action=shell"]])
def test_an_event_that_is_refused_holds_up_no_other(sender, status, filters):
    collector = sender.collector
    collector.otherwise = lambda request: (
        refuse(status) if b"allowed: touch deployed" in request.body else collector.take)(request)
    said = sender.send(*filters, status=1)
    recorded = sender.recorded(*filters)
    (refused,) = [event for event in recorded if event["body"] == "allowed: touch deployed"]
    assert sender.history() == [event for event in recorded if event != refused]
    ((cause, first, through),) = sender.gaps()
    assert (cause, through) == ("rejected", refused["weir.record"])
    assert f"HTTP {status}" in said and f"--from {first} sends them again" in said
    assert f"--from {first} sends them again" in sender.send(*filters)
    collector.otherwise = collector.take
    assert "--from" not in sender.send(*filters, f"--from={first}") + sender.send(*filters)
    assert refused in collector.events


def test_what_a_collector_will_never_take_can_be_given_up(sender):
    collector = sender.collector
    collector.otherwise = lambda request: (
        collector.take if b"weir.through" in request.body else refuse(400))(request)
    sender.send(status=1)
    after = sender.recorded()[-1]["weir.record"] + 1
    gaps = sender.gaps()
    assert [seq for _, first, last in gaps for seq in range(first, last + 1)] == [*range(1, after)]
    assert len(gaps) < len(sender.recorded()) and f"--from {after} gives them up" in sender.send()
    assert "--from" not in sender.send(f"--from={after}") + sender.send()
    assert "past the end" in sender.send(f"--from={after + 1}", status=2)
    collector.otherwise = collector.take
    sender.project.run("true", check=True)
    sender.send()
    assert sender.history() == [e for e in sender.recorded() if e["weir.record"] >= after]


def test_a_damaged_history_holds_up_no_other(sender, audited):
    fleet = sender.project.base / "fleet"
    fleet.mkdir()
    (fleet / "a.db").write_bytes(b"rubbish" * 1000)
    shutil.copy(audited.path, fleet / "b.db")
    assert "a.db is damaged" in sender.send("--history", fleet, status=2)
    assert sender.collector.events == sender.recorded("--history", fleet / "b.db")
    sender.start("--follow", "--history", fleet)
    sender.project.options = ["--history", fleet / "b.db"]
    sender.project.run("echo", "later", check=True)
    eventually(lambda: sender.has("done (0): echo later"))


@in_both_encodings
def test_a_partial_success_is_reported_and_not_sent_again(sender, protocol):
    collector = sender.collector
    sender.env["OTEL_EXPORTER_OTLP_PROTOCOL"] = protocol
    collector.script = [lambda request: collector.take(
        request, {"partialSuccess": {"rejectedLogRecords": "2", "errorMessage": "too old"}})]
    said = sender.send(status=1)
    assert "rejected 2 of the events in records 1 to" in said and "(too old)" in said
    assert "--from 1 sends them again" in sender.send()
    assert len(collector.requests) == 2
    assert sender.gaps() == [("rejected", 1, sender.recorded()[-1]["weir.record"])]
    collector.script = [lambda request: collector.take(
        request, {"partialSuccess": {"errorMessage": "use gzip"}})]
    assert "warns: use gzip" in sender.send("--from=1")


def test_a_request_that_is_too_large_is_split_and_an_event_cut(sender):
    sender.collector.otherwise = at_most(12000, sender.collector.take)
    sender.send()
    assert sender.collector.events == sender.recorded() and sender.collector.connections == 1
    sender.project.run("echo", "é" * 20000, check=True)
    assert "was sent cut short" in sender.send()
    pairs = list(zip(sender.collector.events, sender.recorded(), strict=True))
    cut = [(sent, whole) for sent, whole in pairs if sent != whole]
    assert cut and all(sent["weir.truncated"] and whole["weir.input"].startswith(sent["weir.input"])
                       for sent, whole in cut)
    sender.collector.otherwise = refuse(413)
    assert "HTTP 413" in sender.send("--from=1", status=1)


def test_kills_at_any_request_lose_nothing(sender):
    collector = sender.collector
    for turn in range(6):
        def kill(request):
            if turn % 2:
                collector.keep(request)
            process.kill()

        handlers = [collector.take, kill]
        collector.otherwise = at_most(12000, lambda request: handlers.pop(0)(request))
        process = sender.start()
        assert process.wait(PATIENCE) == -9
    collector.otherwise = collector.take
    sender.send()
    assert sender.has_all() and len(collector.events) < 2 * len(sender.recorded())


def test_following_outlasts_an_outage(sender):
    listener = socket.socket()
    listener.bind(("127.0.0.1", 0))
    sender.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    assert "goes on after record 0" in sender.send("--retry-for=0", status=1)
    process = sender.start("--follow")
    assert "Trying again" in process.stderr.readline()
    assert "another `weir log export`" in sender.send(status=2)
    assert "another `weir log export`" in sender.send("--forget", status=2)
    sender.project.run("echo", "during", check=True)
    listener.listen()
    sender.listen(listener=listener)
    eventually(lambda: sender.has("done (0): echo during"))
    command = sender.stack.enter_context(sender.project.start("cat"))
    eventually(lambda: sender.has("allowed: cat"))
    command.communicate()
    eventually(sender.has_all)


def test_following_finds_new_and_replaced_histories(sender):
    fleet = sender.project.base / "fleet"
    fleet.mkdir()
    sender.start("--follow", "--history", fleet)
    sender.project.options = ["--history", fleet / "one.db"]
    for word in ("first", "second"):
        for path in fleet.iterdir():
            path.unlink()
        sender.project.run("echo", word, check=True)
        eventually(lambda: sender.has(f"done (0): echo {word}"))
    assert [e["weir.cause"] for e in sender.collector.events if "weir.cause" in e] == ["changed"]


def test_a_stalled_collector_holds_no_transaction(sender, audited):
    arrived, released = threading.Event(), threading.Event()
    sender.collector.script = [lambda request: (arrived.set(), released.wait(PATIENCE))]
    process = sender.start()
    assert arrived.wait(PATIENCE)
    sender.project.run("true", check=True)
    with audited.connect() as database:
        assert database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone() == (0, 0, 0)
    released.set()
    assert process.wait(PATIENCE) == 0


def test_a_history_that_went_back_is_noticed_and_sent_again(sender, audited):
    backup = shutil.copy(audited.path, sender.project.base / "backup")
    sender.project.run("echo", "undone", check=True)
    sender.send()
    last = sender.collector.events[-1]["weir.record"]
    for path in audited.path.parent.glob("history.db-*"):
        path.unlink()
    shutil.copy(backup, audited.path)
    sender.project.run("sh", "-c", "/bin/true; /bin/true", check=True)
    sender.collector.events.clear()
    assert f"no longer has the record {last}" in sender.send(status=1)
    gap, *rest = sender.collector.events
    assert (gap["name"], gap["weir.through"], gap["severity"]) == ("weir.gap", last, (17, "ERROR"))
    assert rest == sender.recorded()
    assert "sent 0 events" in sender.send()


def test_filters_and_names_have_places_of_their_own(sender):
    for options in (["--verdict=deny"], [], ["--cursor=second"]):
        sender.collector.events.clear()
        sender.send(*options)
        sender.send(*options)
        assert sender.collector.events == sender.recorded(*{"--verdict=deny"} & {*options})
    sender.send("--forget")
    assert "nothing to forget" in sender.send("--forget", status=1)
    assert "sent 0 events" in sender.send("--cursor=second")
    assert "sent 0 events" not in sender.send("--verdict=deny")


def test_headers_and_variables_apply_and_no_credential_is_kept(sender):
    sender.env |= {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://me:hush1@{sender.collector.address}/a/?key=hush2",
        "OTEL_EXPORTER_OTLP_HEADERS": "x-team=a%20b, x-key=old",
        "OTEL_RESOURCE_ATTRIBUTES": "deployment.environment.name=ci,host.name=runner",
        "OTEL_SERVICE_NAME": "agents",
        "http_proxy": sender.url,  # a proxy would be sent the whole URL as the target
    }
    sender.project.write("headers", "\ufeff# From the vault\r\nX-Key: hush3 \r\n\r\n")
    result = sender.project.weir("log", "export", "--send", "--header-file=headers",
                                 "--header=X-Tenant: 7", check=True)
    (request,) = sender.collector.requests
    assert request.target == "/a/v1/logs?key=hush2"
    assert [request.headers.get_all(name) for name in ("x-team", "x-key", "x-tenant")] == [
        ["a b"], ["hush3"], ["7"]]
    assert request.headers["Authorization"].startswith("Basic ")
    assert {"service.name": "agents", "host.name": "runner",
            "deployment.environment.name": "ci"}.items() <= sender.collector.events[0].items()
    (cursor,) = (sender.project.base / "state").glob("weir/exports/*/*.json")
    assert "hush" not in result.stderr + cursor.read_text()
    sender.env["OTEL_EXPORTER_OTLP_LOGS_ENDPOINT"] = f"{sender.url}/exact"
    sender.project.weir("log", "export", "--send", check=True)
    assert sender.collector.targets()[-1] == "/exact"


def test_tls_is_verified_both_ways(sender):
    authority = Authority(sender.project.base / "authority")
    tls = authority.server_context("127.0.0.1")
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_verify_locations(authority.path)
    sender.listen(tls=tls)
    assert "--ca" in sender.send(status=1)
    sender.send("--ca", authority.path, "--retry-for=0", status=1)
    assert not sender.collector.requests
    sender.send("--ca", authority.path, "--client-cert", authority.issue("client.test"))
    assert sender.has_all()


def test_bad_settings_say_why_and_send_nothing(sender):
    sender.project.write("headers", "hush\n")
    for option, why in [
        ("--protocol=grpc", "http/protobuf and http/json"),
        ("--compression=zip", "gzip or none"),
        ("--format=csv", "leave out --format"),
        ("--from=0", "the first is 1"),
        ("--retry-for=soon", "number of seconds"),
        ("--ca=none.pem", "cannot read none.pem"),
        ("--header-file=headers", "'Name: value'"),
    ]:
        said = sender.send(option, status=2)
        assert why in said and "hush" not in said
    sender.url = sender.collector.address
    assert "must be a URL" in sender.send(status=2)
    assert sender.collector.connections == 0


def test_pruning_waits_for_a_cursor_and_is_noticed_if_it_does_not(sender):
    project = sender.project
    project.options = history = ["--history", project.base / "plain.db"]

    def run_and_prune(word):
        project.run("echo", word, check=True)
        project.run("true", check=True)
        project.weir("log", "prune", "--before=now", *history, check=True)

    run_and_prune("early")
    sender.send(*history)
    run_and_prune("kept")
    sender.send(*history)
    assert sender.has("done (0): echo kept") and sender.has("pruned")
    cursors = project.base / "state/weir/exports"
    hidden = cursors.rename(project.base / "another user's")
    run_and_prune("dropped")
    hidden.rename(cursors)
    assert "were pruned before they were sent" in sender.send(*history, status=1)
    assert [e["weir.cause"] for e in sender.collector.events if "weir.cause" in e] == ["pruned"]
    assert not sender.has("allowed: echo dropped")
    assert "sent 0 events" in sender.send(*history)

    project.run("echo", "rejected", check=True)
    sender.collector.script = [
        lambda request: request.reply({"partialSuccess": {"rejectedLogRecords": 1}})]
    sender.send(*history, status=1)
    run_and_prune("later")
    sender.send(*history, f"--from={sender.gaps()[-1][1]}")
    assert sender.has("allowed: echo rejected")


def test_events_are_the_same_while_things_happen_and_afterwards(project, sessions):
    project.policy(ALLOW_COMMANDS + """@id("ask") @ask forbid (principal, action, resource)
        when { context.input has program && context.input.program == "cat" };""")
    session = sessions.start()
    with contextlib.ExitStack() as stack:
        sender = Sender(project, stack)
        stack.enter_context(session.spawn("cat"))
        stack.callback(session.kill)
        eventually(lambda: project.weir("approve", "list", "--json").stdout)
        sender.send()
        answer(project, "allow", "--for=1h")
        eventually(lambda: project.running("cat"))
        sender.send()
        (grant,) = {e["weir.approval"] for e in sender.collector.events if "weir.approval" in e}
        project.weir("approve", "revoke", str(grant), "--by=Kim", check=True)
        session.kill()
        eventually(lambda: not project.running("cat"))
        sender.send()
        project.run("true", check=True)
        sender.send()
        assert sender.collector.events == sender.recorded()
    events = sender.collector.events
    assert [(e["body"], e["severity"][1]) for e in events if "cat" in e["body"]] == [
        ("asked: cat", "INFO"), ("held: cat", "INFO"), ("answered allow: cat", "INFO"),
        ("allowed: cat", "INFO"), ("revoked: cat", "INFO"), ("unknown: cat", "WARN")]
    assert sender.has(f"session killed: {events[2]['session.id']}")


def test_a_long_history_goes_in_batches_and_a_filter_finds_distant_outcomes(project, session):
    client = session.connect()
    first = client.call("tool.call", tool="rare", args={})
    for _ in range(2200):
        client.call("tool.call", tool="common", args={})
    with contextlib.ExitStack() as stack:
        sender = Sender(project, stack)
        sender.send("--text=rare")
        client.call("tool.result", action=first["action"], ok=False)
        sender.send("--text=rare")
        assert [e["body"] for e in sender.collector.events] == ["allowed: rare", "done: rare"]
        assert sender.recorded("--text=rare") == sender.collector.events
        sender.listen()
        sender.send()
        assert sender.recorded("--action=tool") == [
            event for event in sender.collector.events if "weir.action" in event]
    assert len(sender.collector.requests) == 5
    assert [e["weir.id"] for e in sender.collector.events if "weir.verdict" in e] == [
        action["id"] for action in project.actions()]
