"""Package managers install from a mock registry, and their uploads are known on the wire."""

import json
import subprocess

import pytest
from mocks import packages

PUBLISHING = 'context.input.effect == "package:publish"'


def uploads(origin):
    return [request for request in origin.requests if request.method != "GET"]


def effects(net):
    return [verdict for verdict in net.verdicts("effect") if verdict[0] == "package:publish"]


def test_a_first_npm_install_works_after_weir_init(net):
    net.use("npm")
    registry = net.origin("registry.npmjs.org")
    packages.serve_npm(registry, "registry.npmjs.org")
    net.write("package.json", '{"dependencies": {"@scope/greeting": "1.0.0"}}')
    net.init()
    script = "npm install --silent && node -e 'require(\"@scope/greeting\")'"
    assert net.weir("run", "--", "sh", "-c", script, check=True).stdout == "installed\n"
    assert "/@scope%2fgreeting" in registry.targets()
    request = net.action(path="/@scope/greeting")
    assert request["input"]["caller"] == "npm"
    assert "package:install" in request["input"]["ancestor_effects"]
    assert effects(net) == []


def test_npm_publish_is_decided_on_the_wire(net):
    net.use("npm")
    registry = net.origin("npm.test")
    packages.serve_npm(registry, "npm.test")
    net.secret("NPM_TOKEN", "the-registrys-real-token", ["npm.test"])
    net.write("package.json", '{"name": "@scope/new", "version": "1.0.0"}')
    net.write(".npmrc", "registry=https://npm.test/\n//npm.test/:_authToken=${NPM_TOKEN}\n"
                        "update-notifier=false\n")
    net.out("npm publish")
    net.forbid(PUBLISHING, "no-publishing")
    assert "no-publishing" in net.out("! npm publish 2>&1")
    (upload,) = uploads(registry)
    assert upload.headers["Authorization"] == "Bearer the-registrys-real-token"
    assert effects(net) == [("package:publish", "allow"), ("package:publish", "deny")]


def test_a_pypi_upload_is_known_whatever_sends_it(net):
    net.use("twine")
    registry = net.origin("pypi.test")
    packages.serve_pypi(registry)
    (net.root / packages.WHEEL_NAME).write_bytes(packages.WHEEL)
    net.out("twine upload --non-interactive --repository-url https://pypi.test/legacy/ "
            "-u __token__ -p made-up *.whl")
    assert packages.WHEEL in uploads(registry)[0].body

    net.forbid(PUBLISHING, "no-publishing")
    form = f"-F :action=file_upload -F name=greeting -F content=@{packages.WHEEL_NAME}"
    assert "no-publishing" in net.curl(f"{form} https://pypi.test/legacy/")
    assert len(uploads(registry)) == 1
    assert effects(net) == [("package:publish", "allow"), ("package:publish", "deny")]


def test_uv_installs_from_an_index(net):
    net.use("uv")
    packages.serve_pypi(net.origin("pypi.test"))
    assert net.out("""
        uv pip install -q --python /usr/bin/python3 --target . --index-url \\
            https://pypi.test/simple greeting && /usr/bin/python3 -m greeting""") == "installed"
    assert set(net.verdicts("caller")) == {("uv", "allow")}


def test_go_downloads_a_module_with_its_own_resolver(net):
    net.use("go")
    packages.serve_go(net.origin("go.test"))
    module = json.loads(net.out("""
        GODEBUG=netdns=go GOPROXY=https://go.test GOSUMDB=off GOFLAGS=-modcacherw \\
            go mod download -json example.test/greeting@v1.0.0"""))
    assert module["Sum"].startswith("h1:")
    assert net.verdicts("caller") == [("go", "allow")] * 3


def use_cargo(net):
    """Behind rustup, cargo is found through the real home, which the project does not have."""
    if net.use("cargo").with_name("rustup").exists():
        path = subprocess.run(["rustup", "which", "cargo"], capture_output=True, text=True).stdout
        folder = path.rpartition("/")[0] or pytest.skip("rustup has no toolchain for this user")
        net.env["PATH"] = f"{folder}:{net.env['PATH']}"
    # Before Rust 1.68, sparse registries must be asked for.
    unstable = {"RUSTC_BOOTSTRAP": "1", "CARGO_UNSTABLE_SPARSE_REGISTRY": "true"}
    net.settings["env"] = {"set": unstable}


@pytest.mark.root_too
def test_cargo_fetches_from_a_sparse_registry_and_its_upload_is_known(net):
    use_cargo(net)
    registry = net.origin("crates.test")
    packages.serve_crates(registry, "crates.test")
    net.write(".cargo/config.toml", '[registries.mock]\nindex = "sparse+https://crates.test/"\n')
    net.write("src/lib.rs", "")
    net.write("Cargo.toml", '[package]\nname = "user"\nversion = "1.0.0"\n[dependencies]\n'
                            'greeting = { version = "1", registry = "mock" }\n')
    net.out("cargo fetch")
    assert "/crates/greeting/1.0.0/download" in registry.targets()

    net.forbid(PUBLISHING, "no-publishing")
    assert "no-publishing" in net.out("! cargo publish --no-verify --registry mock --token x 2>&1")
    assert uploads(registry) == []
