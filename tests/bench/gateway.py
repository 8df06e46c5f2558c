"""HTTPS to nginx on loopback: through Weir, through mitmproxy, and direct.

The same client, with the same three authorities to trust, goes each way and times itself. Both
gateways verify nginx's certificate. Each benchmark has a new session and a new mitmproxy. A ratio
is how many times faster Weir is than mitmproxy.
"""

import contextlib
import json
import shlex
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import clients
from mocks.certificates import Authority
from mocks.servers import Origin, free_port
from report import EMULATED, medians, peak_megabytes

POLICY = """
permit (principal, action == Action::"shell:exec", resource);
permit (principal, action == Action::"http:request", resource)
when { context.input.host == "bench.test" };
"""
NGINX = """
daemon off; master_process off; pid nginx.pid;
events { worker_connections 8192; }
http {
    access_log off; keepalive_requests 1000000; keepalive_timeout 600;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    server {
        listen 127.0.0.1:%(port)d ssl http2;
        ssl_protocols TLSv1.2 TLSv1.3; ssl_certificate %(pem)s; ssl_certificate_key %(pem)s;
        location /small { return 200 "%(small)s"; }
        location /large { alias large; }
        location /stream { alias large; limit_rate 1k; }
    }
}
"""
CLIENTS = [sys.executable, "clients.py"]


@contextlib.contextmanager
def server(command, port, **how):
    with subprocess.Popen(command, preexec_fn=clients.allow_many_files, **how) as process:
        try:
            deadline = time.monotonic() + 60
            while process.poll() is None and time.monotonic() < deadline:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            else:
                sys.exit(f"{command[0]} did not start")
            yield process
        finally:
            process.kill()


class Way(NamedTuple):
    """One way to the origin, with a shell that runs its clients."""

    shell: subprocess.Popen
    origin: str
    proxy: str = ""

    def ask(self, program, path, *options):
        """The number that a client prints."""
        command = [*program, self.origin + path, "ca.pem", self.proxy, *map(str, options)]
        print(shlex.join(command), "|| exit", file=self.shell.stdin, flush=True)
        return float(self.shell.stdout.readline() or sys.exit(f"{command} failed"))


class Ways(NamedTuple):
    weir: Way
    mitmproxy: Way
    direct: Way
    mitmdump: subprocess.Popen

    def peaks(self):
        """The resident peaks of the broker, shim and gateway together, and of mitmproxy."""
        broker = self.weir.shell.pid
        lists = Path(f"/proc/{broker}").glob("task/*/children")
        ours = [broker, *(child for path in lists for child in path.read_text().split())]
        return sum(map(peak_megabytes, ours)), peak_megabytes(self.mitmdump.pid)


class GatewayBench:
    NAMES = ["requests", "connects", "download", "open", "upload", "first", "vm-network"]

    def __init__(self, weir, base, report):
        self.base = base
        self.root = base / "work"
        self.report = report
        self.env = {"PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin", "HOME": str(base / "home")}
        self.weir = [weir, "run", "--config", base / "weir.json", "--"]
        self.authority = Authority(base / "authority")
        self.names = "bench.test", "127.0.0.1"
        for folder in self.root, base / "home":
            folder.mkdir()
        shutil.copy(weir.parent / "tests/programs/timed_client", self.root)
        shutil.copy(clients.__file__, self.root)
        shutil.copy(clients.ROOTS, self.root / "host-roots.pem")
        with open(base / "large", "wb") as large:
            large.truncate(200_000_000)
        (base / "policy.dw").write_text(POLICY)
        (base / "weir.json").write_text(json.dumps({
            "policy": ["policy.dw"],
            "network": {"routes": {"bench.test": "127.0.0.1"}, "ca": [str(self.authority.path)]},
        }))

    @contextlib.contextmanager
    def nginx(self):
        port = free_port()
        (self.base / "nginx.conf").write_text(
            NGINX % {"port": port, "pem": self.authority.issue(*self.names), "small": "x" * 200})
        with server(["nginx", "-p", self.base, "-c", "nginx.conf", "-e", "stderr"], port,
                    env=self.env):
            yield port

    def mitmdump(self, port):
        settings = [f"confdir={self.base}/mitmproxy", "stream_large_bodies=1m",
                    f"ssl_verify_upstream_trusted_ca={self.authority.path}"]
        return server(["mitmdump", "--quiet", "--listen-host=127.0.0.1", f"--listen-port={port}",
                       *(f"--set={setting}" for setting in settings)], port, env=self.env)

    def shell(self, *wrapper):
        return subprocess.Popen([*wrapper, "sh"], cwd=self.root, env=self.env, text=True,
                                stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def trust_all_but_weir(self):
        (self.root / "ca.pem").write_text(
            self.authority.path.read_text()
            + (self.base / "mitmproxy/mitmproxy-ca-cert.pem").read_text())

    @contextlib.contextmanager
    def ways(self, port, *options):
        """To that port, after one request has gone each way."""
        proxy = free_port()
        with self.mitmdump(proxy) as mitmdump, self.shell() as outside, \
                self.shell(*self.weir[:-1], *options, "--") as inside:
            ways = Ways(Way(inside, f"https://bench.test:{port}"),
                        Way(outside, f"https://127.0.0.1:{port}", f"http://127.0.0.1:{proxy}"),
                        Way(outside, f"https://127.0.0.1:{port}"), mitmdump)
            self.trust_all_but_weir()
            for way in ways[:3]:
                way.ask([*CLIENTS, "first"], "/small")
            yield ways

    def race(self, ways, name, what, path, *options, rounds=5, at_least=None):
        times = medians(lambda way: way.ask(["./timed_client"], path, *options), ways[:3], rounds)
        self.report_times(name, what, times, at_least)

    def report_times(self, name, what, times, at_least=None):
        ours, theirs, direct = (f"{seconds * 1e3:.{int(seconds < 0.1)}f}" for seconds in times)
        detail = f"{what} {ours} ms, mitmproxy {theirs}, direct {direct}"
        self.report.line(name, detail, times[1] / times[0], at_least=at_least)

    def requests(self):
        with self.nginx() as port, self.ways(port) as ways:
            self.race(ways, "requests", "1,000 keep-alive GETs", "/small", 1000, at_least=5)
            self.race(ways, "requests", "1,000 GETs in HTTP/2", "/small", 1000, "http2")
            self.race(ways, "requests", "1,000 POSTs of 1 KB", "/small", 1000, "send=1000")
            self.race(ways, "requests", "1,000 GETs, 16 at once", "/small", 1000, "parallel=16")

    def connects(self):
        with self.nginx() as port, self.ways(port) as ways:
            self.race(ways, "connects", "200 new connections", "/small", 200, "fresh", at_least=2)

    def download(self):
        with self.nginx() as port, self.ways(port) as ways:
            self.race(ways, "download", "200 MB", "/large", 1, at_least=2)

    def vm_network(self):
        """Only Weir's client is emulated."""
        with self.nginx() as port, self.ways(port, *EMULATED) as ways:
            self.race(ways, "vm-network", "1,000 keep-alive GETs", "/small", 1000, rounds=3)
            self.race(ways, "vm-network", "20 new connections", "/small", 20, "fresh", rounds=3)
            self.race(ways, "vm-network", "200 MB", "/large", 1, rounds=1)

    def open(self):
        for what, path in ("idle after a request", "/small"), ("each streaming", "/stream"):
            with self.nginx() as port, self.ways(port) as ways:
                for way in ways.weir, ways.mitmproxy:
                    way.ask([*CLIENTS, "hold"], path)
                    ours, theirs = ways.peaks()
                    print(file=way.shell.stdin, flush=True)
            self.report.line("open", f"1,000 connections, {what}; mitmproxy {theirs:.0f} MB", ours,
                             " MB", at_most=100)

    def upload(self):
        """To a mock, since nginx would either store the body or answer before it has come."""
        sink = Origin(self.authority.server_context(*self.names))
        sink.on("", lambda request: request.reply(sum(map(len, request.pieces()))), streaming=True)
        with contextlib.closing(sink), self.ways(sink.port) as ways:
            ways.weir.ask(["./timed_client"], "/", 1, "send=10000000")
            before, _ = ways.peaks()
            self.race(ways, "upload", "1 GB", "/", 1, "send=1000000000", rounds=1)
            ours, theirs = ways.peaks()
        detail = f"the peak's growth from 10 MB to 1 GB, to {ours:.0f} MB; mitmproxy {theirs:.0f}"
        self.report.line("upload", detail, ours - before, " MB", at_most=5)

    def first(self):
        """Weir makes an authority and starts its gateway, where mitmproxy is running already."""
        def measure(way):
            self.trust_all_but_weir()
            with self.shell(*(self.weir if way is ways.weir else [])) as shell:
                return way._replace(shell=shell).ask([*CLIENTS, "first"], "/small")

        with self.nginx() as port, self.ways(port) as ways:
            self.report_times("first", "a session's first response", medians(measure, ways[:3], 15))
