"""The server of `weir log ui`, as any client sees it."""

import contextlib
import http.client
import json
import os
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
from pathlib import Path
from urllib.parse import urlencode

import pytest
from audited import HOSTILE, LATER, POLICY
from audited import answer as answer_by_command
from conftest import ALLOW_COMMANDS, WEIR, eventually
from mocks.servers import PATIENCE
from network import assert_sanitizers_are_quiet
from sessions import ApiError

pytestmark = pytest.mark.any_user

TOOLS = ALLOW_COMMANDS + 'permit (principal, action == Action::"tool:call", resource);\n'
ASK = TOOLS + """@id("look") @ask
forbid (principal, action == Action::"tool:call", resource) when { context.input.tool == "deploy" };
"""


class Ui:
    def __init__(self, process):
        self.process = process
        line = process.stdout.readline()
        found = re.fullmatch(r"http://127\.0\.0\.1:(\d+)/#token=([0-9a-f]{48})\n", line)
        assert found, line + process.stderr.read()
        self.port, self.token = int(found[1]), found[2]

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE)

    def ask(self, target, body=None, **headers):
        """A header that is None is left out."""
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json",
                   **{name.replace("_", "-"): value for name, value in headers.items()}}
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port,
                                                           PATIENCE)) as connection:
            connection.request("GET" if body is None else "POST", target, body,
                               {name: value for name, value in headers.items() if value})
            response = connection.getresponse()
            response.text = response.read().decode()
        return response

    def get(self, name, status=200, **parameters):
        response = self.ask(f"/api/{name}?{urlencode(parameters, doseq=True)}")
        assert response.status == status, response.text
        return json.loads(response.text)

    def answer(self, status=200, **answer):
        response = self.ask("/api/answer", json.dumps(answer))
        assert response.status == status, response.text
        return json.loads(response.text)

    def prompt(self):
        def prompts():
            return self.get("changes", cursor="0-0")["prompts"]

        eventually(prompts)
        (prompt,) = prompts()
        return prompt


@pytest.fixture
def serve():
    """Starts servers, each of which must end well and have said nothing more."""
    def stop(process):
        process.terminate()
        printed, said = process.communicate(timeout=PATIENCE)
        assert_sanitizers_are_quiet(said)
        assert (process.returncode, printed, said) == (0, "", "")

    def start(project, *options):
        process = project.spawn(WEIR, "log", "ui", *options)
        started.callback(process.kill)
        ui = Ui(process)
        started.callback(stop, process)
        return ui

    with contextlib.ExitStack() as started:
        yield start


@pytest.fixture
def ui(audited, serve):
    return serve(audited.project)


def status_of(ui, data):
    with ui.connect() as connection:
        connection.sendall(data.replace("HOST", f"Host: 127.0.0.1:{ui.port}")
                           .replace("TOKEN", f"Authorization: Bearer {ui.token}").encode())
        return int(connection.makefile("rb").read().split()[1])


def naming(prompt):
    return {"id": prompt["id"], "shown": prompt["shown"]}


def call_tool(client, tool, agent="default", **args):
    """Returns whether it was allowed."""
    try:
        client.call("tool.call", tool=tool, agent=agent, args=args)
    except ApiError:
        return False
    return True


def test_the_page_is_one_document_with_no_data_and_a_strict_policy(ui):
    page = ui.ask("/", Authorization=None)
    assert page.status == 200 and ui.token not in page.text and "coder" not in page.text
    assert not re.search(r'(src|href)="(?!data:|#)|^import |^export ', page.text, re.M)
    policy = dict(it.split(" ", 1) for it in page.headers["Content-Security-Policy"].split("; "))
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert re.fullmatch(r"'sha256-\S+'", policy["script-src"])
    for response in (page, ui.ask("/api/overview"), ui.ask("/nothing")):
        assert response.headers["Cache-Control"] == "no-store"
        assert response.headers["X-Content-Type-Options"] == "nosniff"
        assert "Access-Control-Allow-Origin" not in response.headers


def test_it_listens_only_on_loopback_and_keeps_its_token_to_itself(ui, audited, serve):
    listening = [line.split()[1] for table in Path("/proc/net").glob("tcp*")
                 for line in table.read_text().splitlines()
                 if re.match(rf"\s*\d+: \w+:{ui.port:04X} \S+ 0A ", line)]
    assert listening == [f"0100007F:{ui.port:04X}"]
    assert serve(audited.project).token != ui.token
    files = [path for path in audited.project.base.rglob("*") if path.is_file()]
    for path in [Path(f"/proc/{ui.process.pid}/cmdline"), *files]:
        assert ui.token.encode() not in path.read_bytes()


def test_data_needs_the_token_its_own_host_and_its_own_origin(ui):
    own = f"127.0.0.1:{ui.port}"
    for name in ("overview", "actions", "changes", "action", "why", "budgets", "answer", "other"):
        assert ui.ask(f"/api/{name}?token={ui.token}", Authorization=None).status == 401
    for wrong in ("Bearer", f"Bearer {ui.token[:-1]}", f"Bearer {ui.token}0", f"Bearer {'0' * 48}",
                  f"Basic {ui.token}", ui.token):
        assert ui.ask("/api/overview", Authorization=wrong).status == 401
    for target in ("/", "/api/overview"):
        for host in (f"site.test:{ui.port}", f"127.0.0.1.site.test:{ui.port}", "127.0.0.1",
                     f"localhost.site.test:{ui.port}", f"127.0.0.1:{ui.port - 1}"):
            assert ui.ask(target, Host=host).status == 403
        for origin in ("null", "http://site.test", f"https://{own}", f"http://{own}0",
                       f"http://127.0.0.1:{ui.port - 1}"):
            assert ui.ask(target, Origin=origin).status == 403
        assert ui.ask(target, Origin=f"http://{own}").status == 200
        assert ui.ask(target, Host=f"localhost:{ui.port}").status == 200


def test_a_faulty_request_gets_an_error_and_harms_nothing(ui):
    post = "POST /api/answer HTTP/1.1\r\nHOST\r\nTOKEN\r\nContent-Type: application/json\r\n"
    for data, status in [
        ("nonsense\r\n\r\n", 400),
        ("GET / HTTP/1.0\r\n\r\n", 403),
        ("GET / HTTP/1.1\r\nHOST\r\nHost: site.test\r\n\r\n", 400),
        ("GET /../etc/passwd HTTP/1.1\r\nHOST\r\n\r\n", 404),
        ("OPTIONS /api/answer HTTP/1.1\r\nHOST\r\n\r\n", 401),
        ("GET /api/answer HTTP/1.1\r\nHOST\r\nTOKEN\r\n\r\n", 404),
        ("GET / HTTP/1.1\r\nHOST\r\nCookie: " + "x" * 300_000, 431),
        (post + "Content-Length: 1000000\r\n\r\n" + "x" * 100_000, 413),
        (post + "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 411),
        (post + "Content-Length: 9000\r\n\r\n" + "[" * 9000, 400),
        (post + "\r\n", 400),
    ]:
        assert status_of(ui, data) == status, data[:100]
    for name, parameters, words in [
        ("actions", {"verdict": "denny"}, "did you mean deny?"),
        ("actions", {"since": "whenever"}, "whenever"),
        ("actions", {"colour": "red"}, "no filter called 'colour'"),
        ("actions", {"limit": 2001}, "from 1 to 2000"),
        ("actions", {"before": "-1"}, "whole number"),
        ("actions", {"text": "a\0b"}, "NUL"),
        ("actions", {"agent": ["a"] * 201}, "200 parameters"),
        ("changes", {"cursor": "x"}, "cursor"),
        ("why", {}, "id"),
    ]:
        assert words in ui.get(name, 400, **parameters)["error"]
    for name in ("action", "why"):
        for missing in (1, 2**63 - 1):
            ui.get(name, 404, id=missing)


def test_idle_and_slow_clients_keep_nobody_out(ui):
    with contextlib.ExitStack() as stack:
        for _ in range(200):
            stack.enter_context(ui.connect()).sendall(b"GET / HTT")
        slow = stack.enter_context(ui.connect())
        slow.sendall(b"GET /api/overview HTTP/1.1\r\n")
        assert ui.get("overview")["sessions"]
        for line in (f"Host: localhost:{ui.port}", f"Authorization: Bearer {ui.token}", ""):
            slow.sendall(f"{line}\r\n".encode())
        assert slow.recv(12) == b"HTTP/1.1 200"


def test_it_lists_what_weir_log_does(ui, audited):
    rows = audited.project.actions()
    assert ui.get("actions")["actions"] == rows
    for filters in ({"verdict": "refused"}, {"session": "desk", "action": ["mcp", "tool"]},
                    {"agent": "reviewer"}, {"rule": "post-budget"}, {"text": HOSTILE[2]},
                    {"since": rows[5]["time"], "until": rows[9]["time"]}):
        options = [f"--{name}={value}" for name, values in filters.items()
                   for value in ([values] if isinstance(values, str) else values)]
        assert ui.get("actions", **filters)["actions"] == audited.project.actions(*options) != []

    def page(**parameters):
        answer = ui.get("actions", limit=3, **parameters)
        return answer["actions"], answer["more"]

    assert page() == (rows[-3:], True)
    assert page(before=rows[3]["id"]) == (rows[:3], False)
    assert page(after=0) == (rows[:3], True)
    assert page(after=rows[-4]["id"]) == (rows[-3:], False)

    overview = ui.get("overview")
    sessions = audited.sql("SELECT * FROM sessions ORDER BY time DESC")
    for shown, whole in zip(overview["sessions"], sessions, strict=True):
        assert shown.items() < whole.items() and "isolation" in shown
    assert overview["agents"] == ["coder", "helper", "reviewer"]
    assert {"never-fires", "no-date"} < set(overview["rules"]) and overview["can_answer"]


def test_an_action_comes_with_its_family_and_its_approval(ui, audited):
    rows = {row["id"]: row for row in audited.project.actions()}
    make = audited.project.action(command="make test")
    detail = ui.get("action", id=make["parent"])
    assert detail["children"] == [row for row in rows.values() if row["parent"] == make["parent"]]
    assert detail["session"]["id"] == make["session"]
    assert (detail["ancestors"], detail["approval"]) == ([], None)
    deepest = max(rows.values(), key=lambda row: len(row["input"]["ancestors"]))
    line = [*ui.get("action", id=deepest["id"])["ancestors"], deepest]
    assert [row["parent"] for row in line] == [None] + [row["id"] for row in line[:-1]]
    assert len(line) > 2
    approval = ui.get("action", id=audited.project.action(command="touch wiped")["id"])["approval"]
    assert (approval["by"], approval["reason"]) == ("Lee", "not today")


def test_a_refusal_comes_with_its_rule_and_the_actions_that_decided_it(ui):
    (refused,) = ui.get("actions", rule="post-budget")["actions"]
    why = ui.get("why", id=refused["id"])
    assert why["explained"][0]["text"] == re.search(r'@id\("post-budget.*?};', POLICY, re.S)[0]
    posts = ui.get("actions", text="POST http://api.test", verdict="allow")["actions"]
    assert why["deciding"] == posts and len(posts) == 2


def test_changes_follow_a_session_to_its_death(project, sessions, serve):
    project.policy(TOOLS)
    session = sessions.start()
    client, ui = session.connect(), serve(project)
    cursor = ui.get("actions")["cursor"]

    def changes():
        nonlocal cursor
        answer = ui.get("changes", cursor=cursor)
        cursor = answer["cursor"]
        return answer

    assert changes()["actions"] == []
    call = client.call("tool.call", tool="long", args={"text": "x" * 5000})["action"]
    (row,) = changes()["actions"]
    assert (row["id"], row["state"], row["input"], row["abridged"]) == (call, "running", None, True)
    assert ui.get("action", id=call)["action"]["input"]["args"] == {"text": "x" * 5000}
    client.call("tool.result", action=call, ok=True)
    answer = changes()
    assert [row["state"] for row in answer["actions"]] == ["done"]
    assert not answer["overview_changed"] and not answer["reload"]
    project.run("true", check=True)
    assert changes()["overview_changed"]

    client.call("tool.call", tool="unfinished")
    changes()
    session.kill()
    eventually(lambda: changes()["reload"])
    assert not changes()["reload"]
    assert ui.get("actions")["actions"][-1]["state"] == "unknown"
    assert ui.get("changes", cursor="999999-1")["reload"]


def test_prompts_are_answered_and_the_answer_is_recorded(project, sessions, serve):
    project.policy(ASK)
    client = sessions.start().connect()
    ui, viewer = serve(project), serve(project, "--read-only")
    call = client.send("tool.call", tool="deploy", args={"to": "staging"})
    prompt = ui.prompt()
    cursor = ui.get("actions")["cursor"]
    yes = {**naming(prompt), "allow": True}

    assert not viewer.get("overview")["can_answer"] and viewer.prompt()["id"] == prompt["id"]
    viewer.answer(403, **yes)
    for status, headers in [(401, {"Authorization": None}), (403, {"Origin": "http://site.test"}),
                            (415, {"Content_Type": "text/plain"})]:
        assert ui.ask("/api/answer", json.dumps(yes), **headers).status == status
    for faulty in ({"allow": "no"}, {"allow": None}, {"second": 5}, {"reason": "but"},
                   {"seconds": 1e8}, {"by": "x" * 501}, {"shown": None}):
        ui.answer(400, **{**yes, **faulty})
    assert "no longer waits" in ui.answer(409, **{**yes, "shown": "0" * 64})["error"]
    assert ui.prompt()["id"] == prompt["id"]

    assert ui.answer(**yes, by="Kim") == {"waiting": 1}
    allowed = client.result(call)["action"]
    assert "answered already" in ui.answer(409, **yes)["error"]
    changes = ui.get("changes", cursor=cursor)
    assert (changes["gone"], changes["prompts"]) == ([prompt["action"]], [])
    assert [(row["id"], row["verdict"]) for row in changes["actions"]] == [(allowed, "allow")]
    approval = ui.get("action", id=allowed)["approval"]
    assert (approval["via"], approval["by"], approval["answer"]) == ("ui", "Kim", "allow")

    call = client.send("tool.call", tool="deploy", args={"to": "production"})
    ui.answer(**naming(ui.prompt()), allow=False, reason="not on a Friday")
    with pytest.raises(ApiError, match="not on a Friday"):
        client.result(call)

    call = client.send("tool.call", tool="deploy", args={"to": "test"})
    ui.answer(**naming(ui.prompt()), allow=True, seconds=600, scope="rules")
    client.result(call)
    assert call_tool(client, "deploy", to="anywhere")
    assert project.weir("log", "verify").returncode == 0


def test_an_answer_never_reaches_another_request_with_the_same_id(project, sessions, serve):
    project.policy(ASK)
    session = sessions.start()
    session.connect().send("tool.call", tool="deploy", args={"to": "staging"})
    ui = serve(project)
    seen, cursor = ui.prompt(), ui.get("actions")["cursor"]
    session.kill()
    shutil.rmtree(project.history().parent)
    sessions.start().connect().send("tool.call", tool="deploy", args={"to": "production"})
    assert ui.prompt()["id"] == seen["id"]
    ui.answer(409, **naming(seen), allow=True)
    assert ["args", '{"to":"production"}'] in ui.prompt()["rows"]
    assert ui.get("changes", cursor=cursor)["reload"]


def test_a_prompt_says_what_an_answer_covers_unseen(net, sessions, serve):
    net.origin("api.test")
    net.rules = ALLOW_COMMANDS + """permit (principal, action == Action::"http:request", resource);
        @id("look") @ask forbid (principal, action == Action::"http:request", resource);"""
    net.run_line()
    net.options = ["--config", net.base / "weir.json", "--policy", net.base / "policy.dw"]
    session, ui = sessions.start(), serve(net)
    with session.spawn("curl", "-s", "-d", "x" * 20000, "http://api.test/") as curl:
        prompt = ui.prompt()
        ui.answer(**naming(prompt), allow=False)
        curl.communicate(timeout=PATIENCE)
    assert ["body", "not shown; an answer covers any in its place"] in prompt["rows"]


def test_looking_takes_no_lock(project, sessions, serve):
    project.policy(ASK)
    sessions.start().connect().send("tool.call", tool="deploy")
    ui = serve(project)
    ui.prompt()
    with contextlib.closing(sqlite3.connect(project.history())) as writer:
        writer.execute("BEGIN IMMEDIATE")
        assert ui.prompt()
        for name in ("overview", "actions", "budgets"):
            ui.get(name)


BUDGETS = TOOLS + """
@id("each") @description("Two each.")
forbid (principal, action == Action::"tool:call", resource) when { context.input.tool == "ask" }
when temporal { count_within(1h, Action::"tool:call"::allowed{
  input.tool: "ask", callerPrincipal: principal }) >= 2 };
@id("money")
forbid (principal, action == Action::"tool:call", resource) when { context.input.tool == "pay" }
when temporal { spent_within(cents, 1h, Action::"tool:call"::request{
  input.tool: "pay", input.args.cents: cents }) > 100 };
@id("brief")
forbid (principal, action == Action::"tool:call", resource) when { context.input.tool == "ping" }
when temporal { count_within(1s, Action::"tool:call"::allowed{ input.tool: "ping" }) >= 9 };
"""


def values_of(chart):
    return {(budget["rule"], budget["key"]): [value for _, value in budget["points"]]
            for budget in chart["budgets"]}


def test_budgets_are_charted_as_the_policy_counts_them(project, sessions, serve):
    project.policy(BUDGETS)
    client = sessions.start().connect()
    ui = serve(project)
    assert ui.get("budgets")["budgets"] == []
    assert call_tool(client, "ping") and call_tool(client, "other", "idle")
    assert [call_tool(client, "ask", agent) for agent in "aaba"] == [True, True, True, False]
    assert [call_tool(client, "pay", cents=n) for n in (60, 50, 40)] == [True, False, True]
    eventually(lambda: values_of(ui.get("budgets"))["brief", ""] == [0, 1, 0])
    chart = ui.get("budgets")
    a, b = ("each", 'principal = Agent::"a"'), ("each", 'principal = Agent::"b"')
    assert values_of(chart) == {a: [0, 1, 2], b: [0, 1], ("money", ""): [0, 60, 100],
                                ("brief", ""): [0, 1, 0]}
    money = next(budget for budget in chart["budgets"] if budget["rule"] == "money")
    assert (money["kind"], money["window"], money["limit"]) == ("sum", 3600, 100)
    paid = ui.get("actions", text="pay", verdict="allow")["actions"]
    assert [time for time, _ in money["points"][1:]] == [row["time"] for row in paid]
    assert 3500_000 < chart["holds_for"] <= 3600_001
    assert not chart["partial"] and chart["from"] <= paid[0]["time"] < chart["to"]

    # A later session starts with what the first has spent, under its own limit.
    project.options = []
    project.policy(BUDGETS.replace("> 100", "> 120"))
    later = sessions.start("--name", "later").connect()
    assert call_tool(later, "pay", cents=5) and not call_tool(later, "ask", "a")
    chart = ui.get("budgets", session="later")
    assert values_of(chart) == {a: [2], ("money", ""): [100, 105], ("brief", ""): [0]}
    assert [it["limit"] for it in ui.get("budgets")["budgets"] if it["rule"] == "money"] == [120]
    assert values_of(ui.get("budgets", until=paid[0]["time"]))["money", ""][1] == 60


def test_a_busy_budget_keeps_its_ends_and_its_latest_keys(project, sessions, serve):
    project.policy(BUDGETS.replace("> 100", "> 3000"))
    client = sessions.start().connect()
    for _ in range(30):
        for call in [client.send("tool.call", tool="pay", args={"cents": 1}) for _ in range(100)]:
            client.send("tool.result", action=client.result(call)["action"], ok=True)
        client.call("tool.call", tool="other")
        client.unread.clear()
    assert not call_tool(client, "pay", cents=1)
    for agent in range(20):
        assert call_tool(client, "ask", f"agent{agent}")
    ui = serve(project)
    chart = ui.get("budgets")
    values = values_of(chart)
    money = values["money", ""]
    assert (money[0], money[-1]) == (0, 3000) and money == sorted(money) and len(money) <= 2000
    assert {key for rule, key in values if rule == "each"} == {
        f'principal = Agent::"agent{n}"' for n in range(8, 20)}
    assert chart["partial"] and ui.get("changes", cursor="0-0")["reload"]


def test_no_route_leads_a_sandbox_to_it_even_with_the_token(net, serve):
    net.run("true", check=True)
    ui, other = serve(net), net.origin("other.test")
    other.on("/api/overview", lambda request: request.reply("reached\n"))
    net.tunnel("ui.test", 81, ui.port)
    net.tunnel("control.test", 81, other.port)
    net.route("route.test", ui.port)
    curl = f"curl -s -m 1 -H 'Authorization: Bearer {ui.token}'"
    host = f"-H 'Host: 127.0.0.1:{ui.port}'"
    assert net.out(f"""{curl} {host} http://ui.test:81/api/overview &
                       {curl} http://route.test/api/overview &
                       {curl} -m {PATIENCE} {host} http://control.test:81/api/overview
                       wait""") == "reached"


def open_link(project, serve):
    """Returns a server, and the path that it has given the browser."""
    link = project.base / "link"
    project.install("xdg-open", f'#!/bin/sh\necho "$@" >{link}.new && mv {link}.new {link}\n')
    serve(project).get("overview")
    assert not link.exists()
    ui = serve(project, "--open")
    eventually(link.exists)
    assert ui.token not in link.read_text()
    return ui, link.read_text().strip().removeprefix(f"http://127.0.0.1:{ui.port}")


def test_a_browser_is_opened_with_a_link_that_works_once(audited, serve):
    ui, path = open_link(audited.project, serve)
    assert ui.ask("/open/" + "0" * 48).status == 401
    response = ui.ask(path, Authorization=None)
    assert (response.status, response.headers["Location"]) == (303, f"/#token={ui.token}")
    assert ui.ask(path, Authorization=None).status == 401


@pytest.mark.needs_root
def test_that_link_is_of_no_use_to_another_user(audited, serve):
    ui, path = open_link(audited.project, serve)
    said = subprocess.run(["curl", "-si", f"http://127.0.0.1:{ui.port}{path}"], user=65534,
                          env={"PATH": os.defpath}, capture_output=True, text=True,
                          timeout=PATIENCE)
    assert said.stdout.startswith("HTTP/1.1 401") and ui.token not in said.stdout
    assert ui.ask(path).status == 303


def test_a_start_that_cannot_work_says_why(ui, audited):
    junk = audited.project.write("junk.db", "not a history" * 100)
    for options, words in [(["--port", str(ui.port)], "choose another --port"),
                           (["--port", "65536"], "up to 65535"),
                           (["--history", "missing.db"], "missing.db"),
                           (["--history", junk], "junk.db")]:
        result = audited.log("ui", *options)
        assert (result.returncode, result.stdout) == (2, "") and words in result.stderr


def test_it_outlives_its_history_and_frees_its_port(ui, audited, serve):
    aside = audited.path.parent.rename(audited.project.base / "aside")
    assert "cannot read the history" in ui.get("actions", 500)["error"]
    aside.rename(audited.path.parent)
    assert ui.get("actions")["actions"]
    ui.process.send_signal(signal.SIGINT)
    ui.process.wait(PATIENCE)
    assert serve(audited.project, "--port", str(ui.port)).get("overview")


def test_a_pruned_history_is_shown_as_far_as_it_goes(project, sessions, serve):
    project.run("true", check=True)
    (old,) = project.actions()
    project.weir("log", "prune", "--before", "now", check=True)
    project.policy(BUDGETS)
    assert call_tool(sessions.start().connect(), "other")
    ui = serve(project)
    for name in ("action", "why"):
        ui.get(name, 404, id=old["id"])
    chart = ui.get("budgets")
    assert values_of(chart)["money", ""] == [0] and chart["partial"]


def data_in(html):
    found = re.search(r'<script type="application/json" id="data">(.*?)</script>', html, re.S)
    return json.loads(found[1])


def exported(audited, *options):
    html = audited.log("export", "--format", "html", *options, check=True).stdout
    return html, data_in(html)


def test_an_exported_page_leaves_out_the_sessions_that_were_not_selected(audited):
    html, data = exported(audited, "--session", "desk", "--verdict", "deny")
    (session,) = data["overview"]["sessions"]
    assert session["name"] == "desk" and "task.sh" not in html and "coder" not in html
    assert data["filters"] == f"session {session['id']}; verdict deny"
    assert exported(audited, "--text", "nowhere")[1]["actions"] == []


def test_an_exported_page_tells_of_no_action_that_was_not_selected(project, sessions):
    project.policy(BUDGETS + """
        @id("look") @ask forbid (principal, action, resource)
        when { action == Action::"tool:call" && context.input.tool like "deploy*" };
        @id("after") forbid (principal, action == Action::"tool:call", resource)
        when { context.input.tool == "post" } when temporal {
          formerly within 1h Action::"tool:call"::allowed{ input.args.read: true } };""")
    client = sessions.start().connect()
    call = client.send("tool.call", tool="deploy-private", agent="bob", args={})
    answer_by_command(project, "allow", "--for=10m", "--scope=rules")
    client.result(call)
    assert call_tool(client, "deploy-public", "bob")
    assert call_tool(client, "ask", "private") and call_tool(client, "ask", "ann")
    assert call_tool(client, "fetch", "private", read=True, path="private")
    assert call_tool(client, "pay", "private", cents=60)
    assert call_tool(client, "pay", "ann", cents=30)
    assert not call_tool(client, "pay", "ann", cents=30) and not call_tool(client, "post", "ann")
    project.run("echo", "private", check=True)

    def export(*options):
        return data_in(project.weir("log", "export", "--format=html", *options, check=True).stdout)

    whole, own, granted = export(), export("--agent=ann"), export("--text=deploy-public")
    for part in ("why", "budgets"):
        assert "private" in json.dumps(whole[part])
    assert "private" not in json.dumps([own, granted])
    assert [row["answer"] for row in granted["approvals"]] == ["allow"]
    assert ("each", 'principal = Agent::"ann"') in values_of(own["budgets"])
    assert '"left_out": 1' in json.dumps(own["why"][str(own["actions"][-1]["id"])])


def test_an_exported_page_has_the_servers_answers(ui, audited):
    html, data = exported(audited)
    assert html.count("</script") == 2 and "<!--<img" not in html
    assert "Content-Security-Policy" in html and "connect-src" not in html
    assert data["actions"] == ui.get("actions")["actions"]
    rules = data["overview"]["rules"]
    assert set(rules) == {rule for row in data["actions"] for rule in row["rules"]}
    assert data["overview"] == {**ui.get("overview"), "can_answer": False, "rules": rules}
    assert [files[0]["text"] for files in data["policies"].values()] == [POLICY, POLICY + LATER]
    for policy, files in data["policies"].items():
        assert files == ui.get("policy", policy=policy)["files"]
    ui.get("policy", 404, policy="0" * 64)
    assert data["budgets"] == ui.get("budgets")
    assert data["approvals"] == [ui.get("action", id=row["id"])["approval"]
                                 for row in data["actions"] if row["approval"]] != []
    assert data["why"] == {str(row["id"]): ui.get("why", id=row["id"])
                           for row in data["actions"] if row["verdict"] == "deny"}


def test_more_actions_than_a_page_holds_are_refused_before_any_output(audited):
    with audited.connect() as database:
        database.execute("""
            WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000)
            INSERT INTO record (kind, clock, time, session, link, name, body, note, hash)
            SELECT kind, clock, time, session, link, name, body, note, hash
            FROM n, (SELECT * FROM record WHERE kind = 6 LIMIT 1)""")
    result = audited.log("export", "--format", "html")
    assert (result.returncode, result.stdout) == (2, "")
    assert "at most 20000 actions" in result.stderr and "--since" in result.stderr
