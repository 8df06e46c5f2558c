"""One small package in each ecosystem's format, served by an Origin as its registry would."""

import base64
import hashlib
import io
import json
import tarfile
import zipfile


def tarball(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


def serve(origin, files, headers={}):
    """Answers GET with those files or 404, and accepts any upload."""
    def answer(request):
        if request.method != "GET":
            request.reply({})
        elif request.path in files:
            request.reply(files[request.path], headers=headers)
        else:
            request.reply({"error": "not found"}, 404)

    origin.on("", answer)


def npm_files(url):
    """@scope/greeting 1.0.0"""
    manifest = {"name": "@scope/greeting", "version": "1.0.0"}
    package = tarball({"package/package.json": json.dumps(manifest),
                       "package/index.js": "console.log('installed')"})
    path = "/@scope/greeting/-/greeting-1.0.0.tgz"
    digest = base64.b64encode(hashlib.sha512(package).digest()).decode()
    version = {**manifest, "dist": {"tarball": f"{url}{path}",
                                    "integrity": f"sha512-{digest}"}}
    return {path: package, "/@scope%2fgreeting": {
        "name": manifest["name"], "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version},
    }}


def serve_npm(origin, host):
    serve(origin, npm_files(f"https://{host}"))


WHEEL_NAME = "greeting-1.0-py3-none-any.whl"
WHEEL = zipped({
    "greeting.py": "print('installed')",
    "greeting-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
    "greeting-1.0.dist-info/WHEEL":
        "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "greeting-1.0.dist-info/RECORD": "",
})
PYPI_FILES = {"/simple/greeting/": f'<!DOCTYPE html><a href="/{WHEEL_NAME}">{WHEEL_NAME}</a>',
              f"/{WHEEL_NAME}": WHEEL}
HTML = {"Content-Type": "text/html"}


def serve_pypi(origin):
    """greeting 1.0"""
    serve(origin, PYPI_FILES, HTML)


def serve_go(origin):
    """example.test/greeting v1.0.0"""
    module, stem = "module example.test/greeting\n", "/example.test/greeting/@v/v1.0.0"
    serve(origin, {
        f"{stem}.info": {"Version": "v1.0.0"},
        f"{stem}.mod": module,
        f"{stem}.zip": zipped({"example.test/greeting@v1.0.0/go.mod": module}),
    })


def serve_crates(origin, host):
    """greeting 1.0.0"""
    manifest = '[package]\nname = "greeting"\nversion = "1.0.0"\n'
    crate = tarball({"greeting-1.0.0/Cargo.toml": manifest, "greeting-1.0.0/src/lib.rs": ""})
    serve(origin, {
        "/config.json": {"dl": f"https://{host}/crates", "api": f"https://{host}"},
        "/gr/ee/greeting": {"name": "greeting", "vers": "1.0.0", "deps": [], "features": {},
                            "cksum": hashlib.sha256(crate).hexdigest()},
        "/crates/greeting/1.0.0/download": crate,
    })
