"""What `make sdk` builds: the TypeScript SDK's own tests, the manual's examples on the installed
packages, and the Strands example."""

import re
import sys
import tarfile

import isolations
import manual
import pytest
from conftest import SOURCE, WEIR

PACKAGES = SOURCE / "build" / "sdk"
TOOLS = SOURCE / "sdk" / "typescript" / "node_modules"
PAGE = "reference/sdks"
STRANDS = SOURCE / "examples" / "strands"

pytestmark = [
    pytest.mark.any_user,
    pytest.mark.skipif(not any(PACKAGES.glob("*.tgz")), reason="`make sdk` has not run"),
]


@pytest.fixture
def user(project):
    project.use("node")
    project.env["WEIR"] = str(WEIR)
    return project


def test_the_typescript_sdk(user, isolation):
    user.env["WEIR_FLAGS"] = " ".join(isolations.FLAGS[isolation])
    report = user.host("node", "--test-reporter=tap", SOURCE / "tests/sdk/typescript.test.js",
                       timeout=300).stdout
    assert re.search(r"^# pass [1-9]", report, re.MULTILINE), report


def test_the_manuals_python_runs_on_the_installed_wheel(user):
    (wheel,), (sdist,) = PACKAGES.glob("*.whl"), PACKAGES.glob("*.tar.gz")
    site = user.base / "site"
    user.host(sys.executable, "-m", "pip", "install", "--no-index", "--no-compile",
              "--target", site, wheel)
    installed = {str(path.relative_to(site)) for path in site.glob("weir/*")}
    with tarfile.open(sdist) as archive:
        packed = {name.partition("/")[2] for name in archive.getnames()}
    assert packed > installed > {"weir/py.typed"}

    user.write("policy.dw", *manual.examples("cedar", PAGE))
    user.env["PYTHONPATH"] = str(site)
    for example in manual.examples("python", PAGE):
        result = user.host(sys.executable, "-S", "-W", "error", "-c", example)
        assert (result.stdout.splitlines(), result.stderr) == (manual.promised(example), "")


def test_the_manuals_typescript_compiles_and_runs_on_the_installed_package(user):
    user.write("package.json", '{"type": "module"}')
    user.host(user.use("npm"), "install", "--offline", "--no-audit", *PACKAGES.glob("*.tgz"))
    user.write("policy.dw", *manual.examples("cedar", PAGE))
    examples = {user.write(f"{at}.ts", text): text
                for at, text in enumerate(manual.examples("typescript", PAGE))}
    # The package needs no more of Node's types than this, which is quick too.
    ambient = user.write("ambient.d.ts", "interface AbortSignal {}\n"
                         "declare const console: { log(value: unknown): void };")
    user.host("node", TOOLS / "typescript/bin/tsc", "--strict", "--target", "es2022", "--module",
              "nodenext", "--lib", "es2022", "--skipDefaultLibCheck", ambient, *examples)
    for path, example in examples.items():
        printed = user.host("node", path.with_suffix(".js")).stdout
        assert printed.splitlines() == manual.promised(example)


@pytest.mark.skipif(not (STRANDS / "node_modules" / ".installed").exists(),
                    reason="npm has not installed examples/strands, as `make test` tries to")
def test_a_strands_agent_reads_a_refusal_and_recovers(user):
    user.env.update(AWS_ACCESS_KEY_ID="made-up", AWS_SECRET_ACCESS_KEY="made-up")
    said = user.host("unshare", "--map-root-user", "--net", "node", STRANDS / "agent.js").stdout
    assert re.fullmatch(
        r'model calls: deploy .*\nmodel reads: Error: (?s:.*)deploy-needs-tests(?s:.*)'
        r'model calls: shell {"command":"sh test.sh"}\nmodel reads: 3 tests passed\nexit status 0\n'
        r"model calls: deploy .*\nmodel reads: deployed to staging\n"
        r"model says: It is on staging.\n",
        said), said
