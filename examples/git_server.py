"""git_server.py FOLDER PEM: serves FOLDER's repositories over HTTPS, on a free port of loopback.

PEM holds the server's certificate and key. Every request must have $GIT_TOKEN as its password.
The port is printed once the server listens.
"""

import base64
import hmac
import io
import os
import ssl
import subprocess
import sys
from email.message import Message
from http.client import parse_headers
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Answer(NamedTuple):
    body: bytes
    status: int
    headers: dict[str, str]


def has_token(headers: Message, token: str) -> bool:
    try:
        pair = base64.b64decode(headers.get("Authorization", "").removeprefix("Basic "))
    except ValueError:
        return False
    return hmac.compare_digest(pair.partition(b":")[2], token.encode())


def answer(folder: str, token: str, method: str, target: str, headers: Message,
           body: bytes) -> Answer:
    """Passes a request that has the token to git's own CGI program."""
    if not has_token(headers, token):
        return Answer(b"That is not the token.\n", 401, {"WWW-Authenticate": 'Basic realm="git"'})
    path, _, query = target.partition("?")
    variables = {
        "PATH": os.environ["PATH"],
        "GIT_PROJECT_ROOT": folder,
        "GIT_HTTP_EXPORT_ALL": "1",
        "REMOTE_USER": "agent",
        "REQUEST_METHOD": method,
        "PATH_INFO": path,
        "QUERY_STRING": query,
        "CONTENT_TYPE": headers.get("Content-Type", ""),
        "HTTP_CONTENT_ENCODING": headers.get("Content-Encoding", ""),
        "HTTP_GIT_PROTOCOL": headers.get("Git-Protocol", ""),
    }
    backend = subprocess.run(["git", "http-backend"], input=body, env=variables, cwd=folder,
                             stdout=subprocess.PIPE)
    output = io.BytesIO(backend.stdout)
    fields = dict(parse_headers(output).items())
    status = int(fields.pop("Status", "200").split()[0])
    return Answer(output.read(), status, fields)


class Handler(BaseHTTPRequestHandler):
    """Takes no chunked body, which git uses for a push of more than 1 MB."""

    def do_GET(self) -> None:
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body, status, fields = answer(sys.argv[1], os.environ["GIT_TOKEN"], self.command,
                                      self.path, self.headers, sent)
        self.send_response_only(status)
        for name, value in {**fields, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET


def main() -> None:
    if len(sys.argv) != 3 or "GIT_TOKEN" not in os.environ:
        sys.exit(__doc__)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(sys.argv[2])
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        print(server.server_port, flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
