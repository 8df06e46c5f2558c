"""The page of `weir log ui` and of `weir log export --format html`, in Chromium."""

import contextlib
import json
import shutil
import signal
import urllib.parse

import pytest
from audited import HOSTILE, LATER, POLICY, TOKEN
from browser import CHROMIUM, Browser, served
from conftest import ALLOW_COMMANDS, REFUSED, SOURCE, eventually, forbid

pytestmark = [pytest.mark.any_user,
              pytest.mark.skipif(not CHROMIUM, reason="chromium-headless-shell is not installed")]

ASK = ALLOW_COMMANDS + """@id("ask") @description("Someone must look.") @ask
forbid (principal, action == Action::"shell:exec", resource)
when { context.input.program == "touch" };
"""
TALL = 1000, 1800  # so that every row of `audited` is in view

both_ways = pytest.mark.parametrize("page", ["served", "exported"], indirect=True)


def ids(selector):
    return f"all({json.dumps(selector)}).map((node) => Number(node.dataset.id))"


def row(action):
    return f"#row-{action['id']}"


def cited_in(whole):
    return {id for part in whole["conditions"]
            for id in [*(event["id"] for event in part["events"]), *cited_in(part)]}


def choose(page, name, value):
    """Sets a filter. The list that a `select` drops down is no part of the page."""
    page.value(f"""const control = {page.find(f"#filters [name={name}]")};
        control.value = {json.dumps(value)};
        control.dispatchEvent(new Event("change", {{ bubbles: true }}))""")


def tab_to(page, selector):
    for _ in range(60):
        page.press("Tab")
        if page.value(f"document.activeElement.matches({json.dumps(selector)})"):
            return
    pytest.fail(f"Tab never comes to {selector}")


@pytest.fixture(scope="module")
def chromium():
    with contextlib.closing(Browser()) as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    chromium.show(*TALL)
    chromium.complaints.clear()
    chromium.requests.clear()
    yield chromium
    chromium.visit("about:blank")
    assert chromium.complaints == []
    own = ("http://127.0.0.1:", "file:", "data:")
    assert [address for address in chromium.requests if not address.startswith(own)] == []


@pytest.fixture
def watch(browser, project):
    """Serves the project's history, and opens its page."""
    with contextlib.ExitStack() as servers:
        def start(*options):
            server = servers.enter_context(served(project, *options))
            browser.visit(server.address)
            browser.find("#connection", "Live")
            browser.find("#count", "action")
            return server

        yield start


@pytest.fixture
def page(request, browser, audited, watch):
    if getattr(request, "param", "served") == "served":
        watch()
    else:
        text = audited.log("export", "--format", "html", check=True).stdout
        browser.visit(audited.project.write("report.html", text).as_uri())
        browser.find("#connection", "Exported")
    browser.find(".track")  # the budgets come last, and move the list
    return browser


@both_ways
def test_it_shows_what_was_done_and_refused_and_who_approved(page, audited):
    actions = audited.sql("SELECT * FROM actions")
    assert page.value(ids(".row")) == [action["id"] for action in actions]
    assert page.value(ids(".row.deny")) == [a["id"] for a in actions if a["verdict"] == "deny"]
    families = [action["action"].split(":")[0] for action in actions]
    lanes = [["shell"], ["http", "net"], ["mcp", "tool"], ["fs"]]
    counts = [sum(map(families.count, lane)) for lane in lanes]
    page.find(".mark.file")
    assert all(counts) and page.texts(".lane small") == list(map(str, counts))
    (summary,) = page.texts("#summary")
    for policy in audited.sql("SELECT policy FROM sessions"):
        assert f"namespaces · policy {policy['policy'][:8]}" in summary

    page.click("#summary .link", "touch deployed")
    page.find("#details dd", "Kim (user ")
    assert page.texts(".row[aria-selected=true] .badge") == ["approved"]
    page.click(".row", "touch wiped")
    page.find("#details dd", "not today")
    page.find("#details .rule")  # which comes last, and moves what is below it
    page.click("#details button", "desk")
    page.wait(ids(".row"), [a["id"] for a in actions if a["session"] == actions[-1]["session"]])
    page.press("Escape")
    page.click("#summary .policy button", actions[-1]["policy"][:8])
    page.find("#policy[open]", actions[-1]["policy"])
    assert page.texts("#policy [open] li") == (POLICY + LATER).splitlines()


@both_ways
def test_a_refusal_shows_its_rule_and_the_events_that_decided_it(page, audited):
    (refusal,) = audited.sql("SELECT id FROM refusals WHERE rules LIKE '%post-budget%'")
    (rule,) = json.loads(audited.log("why", "--json", str(refusal["id"])).stdout)["explained"]
    cited = sorted(cited_in(rule))
    assert len(cited) == 2

    choose(page, "rule", "post-budget")  # which the deciding events do not match
    page.wait(ids(".row"), [refusal["id"]])
    page.click(row(refusal))
    page.wait(ids(".row.cited"), cited)
    assert page.value(ids(".ring.cited")) == cited
    assert page.value(ids(".ring.chosen")) == [refusal["id"]]
    assert page.texts(".rule .place") == [f"{rule['file']}:{rule['line']}"]
    assert 'input.method: "POST" }) >= 2\n}' in page.texts(".rule pre")[0]
    page.find(".track.spent.decided", "post-budgetpeak 2 of 2 in 1h")

    page.click(".rule .place button")
    page.find("#policy[open]")
    assert page.texts("#policy .sought") == rule["text"].splitlines()
    page.press("Escape")  # which leaves the action open
    page.wait("one('#policy').open", False)

    page.click(".links.cited .link")
    page.find("#heading h2", f"Action {cited[0]}")
    page.press("Escape")
    page.wait(ids(".row"), [refusal["id"]])


@both_ways
def test_filters_agree_with_the_command_line(page, audited):
    actions = audited.project.actions()
    middle = actions[len(actions) // 2]["time"]
    for filters in [{"verdict": "deny", "action": "http:request"}, {"agent": "reviewer"},
                    {"session": actions[-1]["session"]}, {"rule": "api"}, {"text": "GIT PUSH"},
                    {"since": middle}, {"until": middle}]:
        wanted = audited.project.actions(*(f"--{name}={value}" for name, value in filters.items()))
        assert 0 < len(wanted) < len(actions)
        for name, value in filters.items():
            choose(page, name, value)
        page.wait(ids(".row"), [action["id"] for action in wanted])
        page.click("button", "Clear")
        page.wait("all('.row').length", len(actions))

    choose(page, "since", "2027-02-31")
    page.find("#problem", "2027-02-31")
    choose(page, "since", "")
    page.press("/")
    page.type("no such words")
    page.find("#empty", "No action matches")
    assert page.texts("#problem") == [""]


@both_ways
def test_the_agents_text_stays_text(page, audited):
    (echo,) = audited.sql("SELECT id FROM commands WHERE program = 'echo'")
    (call,) = audited.sql("SELECT id FROM mcp_calls WHERE tool = 'search'")
    for action in (call, echo):
        page.click(row(action))
        page.find("#heading h2", f"Action {action['id']}")
        assert HOSTILE[1] in page.texts("#details")[0]
    assert {"\\u{9b}", "\\u{202e}"} <= set(page.texts("#details .escape"))
    assert page.value("all('img').length") == 0
    shown = page.value("document.body.innerText")
    assert not {"\x1b", "\x9b", "\u202e"} & set(shown) and TOKEN not in shown


def test_the_tree_puts_each_action_under_what_made_it(page, audited):
    levels = {None: 0}
    actions = audited.sql("SELECT * FROM actions")
    for action in actions:
        levels[action["id"]] = levels[action["parent"]] + 1
    page.click("button", "Process tree")
    page.find("[role=tree]")
    rows = page.value("all('.row').map((row) => [Number(row.dataset.id), Number(row.ariaLevel)])")
    assert {None: 0, **dict(rows)} == levels and max(levels.values()) > 2
    parents, latest = {a["id"]: a["parent"] for a in actions}, {0: None}
    for id, level in rows:
        assert latest[level - 1] == parents[id]
        latest[level] = id

    page.click(f"{row(actions[0])} .fold")
    page.wait("all('.row').length", sum(a["session"] != actions[0]["session"] for a in actions) + 1)
    page.press("ArrowRight")
    page.wait("all('.row').length", len(actions))

    (tunnel,) = audited.sql("SELECT * FROM tunnels")
    choose(page, "action", "net:connect")
    page.wait(ids(".row.context"), [actions[0]["id"], tunnel["parent"]])


def test_the_timeline_takes_clicks_and_drags(page, audited):
    (refusal,) = audited.sql("SELECT * FROM refusals WHERE action = 'fs:delete'")
    mark = f'.mark[data-id="{refusal["id"]}"]'
    page.click(mark)
    page.find("#heading h2", f"Action {refusal['id']}")
    page.press("Escape")
    page.find("#summary h2")
    x, y = page.middle(mark)
    page.drag([x - 12, y], [x + 12, y])
    page.find("[name=since].set")
    period = page.value("all('input.set').map(({ name, value }) => `--${name}=${value}`)")
    wanted = [action["id"] for action in audited.project.actions(*period)]
    assert refusal["id"] in wanted and len(wanted) < len(audited.project.actions())
    page.wait(ids(".row"), wanted)


def test_it_works_by_keyboard_and_keeps_its_place_on_a_reload(page, audited):
    first, second, *_ = audited.sql("SELECT id FROM refusals ORDER BY id")
    tab_to(page, "#rows")
    page.press("Home", "Enter")
    page.find(".headline", "task.sh")
    for key, refusal in [("n", first), ("n", second), ("p", first)]:
        page.press(key)
        page.wait(ids(".row[aria-selected=true]"), [refusal["id"]])
    assert page.value("one('#rows').getAttribute('aria-activedescendant')") == row(first)[1:]
    assert page.value("getComputedStyle(one('.cursor')).outlineStyle") == "solid"
    page.press("t")
    tab_to(page, ".close")
    page.press("Enter")
    page.wait("document.activeElement.id", "rows")
    page.press("Enter", "/")
    page.type("push")
    page.wait("location.hash", f"#text=push&tree=1&id={first['id']}")

    page.value("window.isOld = true")
    page.call("Page.reload")
    page.wait("!window.isOld")
    page.find("[role=tree] .row[aria-selected=true]", "git push")
    assert page.value("one('[name=text]').value") == "push"
    controls = {"button", "combobox", "searchbox", "textbox", "tree", "treeitem", "image"}
    nodes = [node for node in page.call("Accessibility.getFullAXTree")["nodes"]
             if not node["ignored"] and node["role"]["value"] in controls]
    assert {node["role"]["value"] for node in nodes} == controls
    assert [node for node in nodes if not node["name"]["value"]] == []


# The elements whose text has less than WCAG's contrast of 4.5 with what lies behind it.
FAINT = r"""
function luminance(colour) {
  const [r, g, b] = colour.match(/[\d.]+/g).map((part) => part / 255)
    .map((part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4));
  return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
}
function behind(node) {
  const colour = getComputedStyle(node).backgroundColor;
  return colour.startsWith("rgba") ? behind(node.parentElement) : colour;
}
all("body *").filter((node) => node.checkVisibility()
  && [...node.childNodes].some((child) => child.data?.trim())).filter((node) => {
  const ink = getComputedStyle(node)[node.tagName === "text" ? "fill" : "color"];
  const ratio = luminance(ink) / luminance(behind(node));
  return Math.max(ratio, 1 / ratio) < 4.5;
}).map((node) => node.outerHTML)
"""


def test_it_is_legible_in_light_and_dark_and_fits_a_phone(page):
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.show(*TALL, scheme)
        page.find("#summary h2")
        assert page.value(FAINT) == []
        page.click(".row.deny", "post-budget")
        page.find(".row.cited")
        assert page.value(FAINT) == []
        backgrounds.add(page.value("getComputedStyle(document.body).backgroundColor"))
        page.press("Escape")
    assert len(backgrounds) == 2
    for width in (360, 900):
        page.show(width, 700)
        page.settle()
        assert page.value("document.documentElement.scrollWidth") <= width
    page.show(zone="Asia/Tokyo")
    page.click(".row:last-child")
    page.find("#details dd", "GMT+9")


def test_actions_and_outcomes_arrive_live(browser, project, sessions, watch):
    project.policy(forbid('context.input.program == "date"'))
    session = sessions.start()
    server = watch()
    browser.find("#empty", "Nothing has been recorded yet")
    with session.spawn("cat") as cat:
        browser.click(".row", "running")
        browser.find("#details dd", "running")
        cat.communicate()
    browser.find(".row", "exit 0")
    browser.find("#details dd", "exit 0")
    assert session.exec("date").returncode == REFUSED
    browser.find(".mark.deny")
    session.connect().send("tool.call", tool=HOSTILE[0] + "\u200b\n", args={})
    browser.find(".row", r"\x1b]0;owned\x07\x1b[2J\u{9b}31m\u{202e}gnp.exe\u{200b}\n")

    server.terminate()
    browser.find("#connection", "Not connected")
    assert len(browser.texts(".row")) == 3


def test_a_prompt_is_shown_whole_and_answered(browser, project, sessions, watch):
    project.policy(ASK)
    session = sessions.start()
    watch()
    name = "x" * 200 + "\u0430"  # which looks like "a"
    with session.spawn("touch", name, name + "1", name + "2") as touch:
        browser.find("#waiting button")
        assert browser.value("document.title").startswith("(1) ")
        tab_to(browser, "#waiting button")
        browser.press("Enter")
        browser.find("#prompt dd", "x\\u{430}2")
        browser.find("#prompt dd", "ask: Someone must look.")
        tab_to(browser, "[name=by]")
        browser.type("Kim")
        browser.press("Enter")  # answers nothing
        tab_to(browser, "[name=grant]")
        browser.press("ArrowDown", "Tab", "Enter")
        assert touch.wait(30) == 0
    browser.find("#details dd", "10m, for this request")

    with session.spawn("touch", "other") as touch:
        browser.click("#waiting button", "touch other")
        browser.click("[name=reason]")
        browser.type("not today")
        x, y = browser.middle("button", "Allow")
        for kind in ("mousePressed", "mouseReleased"):  # the rest of a double click
            browser.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left",
                         clickCount=2)
        browser.click("button", "Refuse")
        assert "not today" in touch.communicate(timeout=30)[1] and touch.returncode == REFUSED
    browser.wait("all('#waiting button, #prompt *, .row.held').length", 0)
    query = """SELECT answer || ' ' || "by" || ' ' || via FROM approvals ORDER BY id"""
    answers = project.weir("log", "sql", query).stdout.splitlines()
    assert answers[-2:] == ["allow Kim ui", "deny Kim ui"]


def test_no_request_takes_the_place_of_one_under_review(browser, project, sessions, watch):
    project.policy(ASK)
    first = sessions.start()
    first.connect().send("command.run", argv=["touch", "seen"])
    server = watch()
    browser.click("#waiting button")
    browser.find("#prompt dd", "touch seen")
    server.send_signal(signal.SIGSTOP)  # as if the tab slept, while the history is begun again
    try:
        first.kill()
        shutil.rmtree(project.history().parent)
        sessions.start().connect().send("command.run", argv=["touch", "unseen"])
        eventually(project.actions)
    finally:
        server.send_signal(signal.SIGCONT)
    browser.find(".row", "touch unseen")
    assert browser.texts("#prompt button") == []


def test_an_idle_budget_falls_and_a_limit_that_was_hit_is_told(browser, project, sessions, watch):
    project.policy(ALLOW_COMMANDS + """@id("brief") forbid (principal, action, resource)
        when temporal { count_within(3s, Action::"shell:exec"::allowed{}) >= 9 };""")
    project.configure(limits={"memory": "32M"})
    session = sessions.start()
    watch()
    assert session.exec("dd", "if=/dev/zero", "of=/dev/null", "bs=64M", "count=999").returncode
    browser.find("#summary .hit", "limits.memory (32M) was hit")
    browser.find(".track", "peak 1 of 9")
    browser.wait("/V36.0H[\\d.]+$/.test(one('.use').getAttribute('d'))")  # it ends on the floor


def test_what_was_only_observed_is_told_from_a_refusal(browser, project, watch):
    project.policy(forbid('context.input.program == "date"', "no-date"))
    project.options.append("--observe")
    project.run("date", check=True)
    watch()
    browser.click(".row.would-deny", "would refuse")
    browser.find(".rule h4", "forbid no-date holds")
    browser.press("Escape")
    browser.find(".tiles", "0 refused1 would refuse")


def test_it_says_that_a_history_was_pruned(browser, project, watch):
    project.run("true", check=True)
    project.weir("log", "prune", "--before", "now", check=True)
    project.run("false")
    watch()
    browser.find("#subject", "pruned up to id")
    assert browser.texts(".row code") == ["false"]


def test_a_read_only_page_shows_a_prompt_and_offers_no_answer(browser, project, sessions, watch):
    project.policy(ASK)
    client = sessions.start().connect()
    client.send("tool.call", tool="pay", args={"cents": 2 ** 53 + 1})
    client.send("command.run", argv=["touch", "x"])
    eventually(lambda: len(project.actions()) == 2)
    watch("--read-only")
    browser.click("#waiting button")
    browser.find("#prompt", "cannot answer")
    assert browser.texts("#prompt button") == []
    browser.click(".row", "pay")
    browser.find("#details dd", str(2 ** 53 + 1))


def test_without_the_token_it_shows_nothing_and_says_why(browser, audited):
    with served(audited.project) as server:
        browser.visit(server.address.split("#")[0])
        browser.find("#problem", "Open the whole address")
        assert browser.texts(".row") == []
        browser.visit(server.address)
        browser.find(".row")
        assert "token" not in browser.value("location.href")


def test_a_long_history_loads_by_pages_and_draws_what_is_in_view(browser, project, sessions, watch):
    project.policy(ALLOW_COMMANDS)
    session = sessions.start()
    client = session.connect()
    for batch in range(3):
        for call in [client.send("tool.call", tool=f"t{batch}.{n}", args={}) for n in range(400)]:
            client.receive(lambda message: message.get("id") == call)
    browser.show()
    watch()
    browser.find("#count", "the latest 1,000 actions")
    browser.find(".row:last-child", "t2.399")
    session.exec("true")
    browser.find(".row:last-child", "true")

    tab_to(browser, "#rows")
    browser.press("Home")
    browser.click("button", "Load earlier")
    browser.wait("one('#count').textContent", "1,201 actions")
    browser.find(".row.cursor", "t0.200")
    browser.press("Home")
    browser.find(".row.cursor", "t0.0")
    assert len(browser.texts(".row")) < 60


def test_the_axis_keeps_order_and_cuts_idle_stretches_short(browser):
    source = urllib.parse.quote((SOURCE / "broker/audit/ui/data/scale.js").read_text())
    faults, burst, ticks = browser.value("""import("data:text/javascript,%s").then((module) => {
      const { makeScale, ticksOf } = module;
      let seed = 1;
      const random = () => (seed = (seed * 48271) %% 2147483647) / 2147483647;
      const faults = Array.from({ length: 300 }, (_, count) => {
        let now = 1.8e12;
        const later = () => (now += Math.floor(1e9 ** random()) - 1);
        const times = Array.from({ length: count + 1 }, later);
        const scale = makeScale(times.toReversed(), 10, 990);
        return times.filter((time, at) => {
          const place = scale.placeOf(time);
          return !(place >= 10 && place <= 990 && Math.abs(scale.timeAt(place) - time) < 1
            && (at === 0 || scale.placeOf(times[at - 1]) <= place));
        });
      }).flat();
      const bursts = makeScale([700, 3700, 8.64e7, 8.64e7 + 3000], 0, 700);
      return [faults, bursts.placeOf(3700), ticksOf(bursts, 110).map(({ time }) => time)];
    })""" % source)
    assert faults == []
    assert burst == pytest.approx(300)  # of 700, for one of two bursts that are a day apart
    assert ticks == [2000, 86_400_000, 86_402_000]
