"""The sandbox holds a placeholder. The secret goes only to its hosts, and never comes back."""

import base64
import gzip
import hashlib
import json
import random
import re
import threading
import urllib.parse
import zlib

import brotli
import pytest
import zstandard
from conftest import WEIR_FAILED, also_in_vm, eventually
from mocks import websocket
from mocks.servers import PATIENCE
from network import CURL, mark, placeholder, read_to_end

pytestmark = pytest.mark.any_user

SECRET = "Zq8/real+secret=value-0123456789"
STARS = b"*" * len(SECRET)
HELD = placeholder("TOKEN")
BEARER = {"authorization": f"Bearer {HELD}"}


@pytest.fixture
def origin(net):
    """api.test, which is the one host of the secret TOKEN."""
    net.secret("TOKEN", SECRET)
    return net.origin()


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def tokens(origin):
    return [request.headers["Authorization"] for request in origin.requests]


def test_the_placeholder_is_swapped_in_authorization(net, origin):
    net.out(f"""for version in --http1.1 --http2; do
        {CURL} $version -H "Authorization: Bearer $TOKEN" https://api.test/
        {CURL} $version -u "agent:$TOKEN" https://api.test/
        {CURL} $version -u "$TOKEN:" https://api.test/
        {CURL} $version https://api.test/; done""")
    assert tokens(origin) == \
        [f"Bearer {SECRET}", basic("agent", SECRET), basic(SECRET, ""), None] * 2
    assert [row["secrets"] for row in net.requests()] == [["TOKEN"], ["TOKEN"], ["TOKEN"], []] * 2


def test_it_is_swapped_nowhere_else_in_a_request(net, origin):
    headers = {"X-Api-Key": HELD, "Cookie": f"key={HELD}", "User-Agent": HELD, **BEARER}
    with net.session() as session:
        session.fetch(f"https://api.test/{HELD}?key={HELD}", "POST", HELD.encode(), headers)
    assert origin.received().count(HELD.encode()) == 6
    assert origin.received().count(SECRET.encode()) == 1


def test_a_secret_can_have_a_header_a_parameter_and_a_placeholder_of_its_own(net, origin):
    own = net.secret("KEY", "k&y=real/1234567890", header="X-Api-Key", query="key",
                     placeholder="sk-made-up-0123456789abcdef")
    net.curl('-H "x-api-KEY: $KEY" -H "X-Other: $KEY" "https://api.test/?a=$KEY&key=$KEY&b=1"')
    net.curl('-H "X-Api-Key: $TOKEN" "https://api.test/?key=$TOKEN"')
    first, second = origin.requests
    assert (first.headers["X-Api-Key"], first.headers["X-Other"]) == ("k&y=real/1234567890", own)
    assert urllib.parse.parse_qsl(first.query) == \
        [("a", own), ("key", "k&y=real/1234567890"), ("b", "1")]
    assert (second.headers["X-Api-Key"], second.query) == (HELD, f"key={HELD}")
    assert b"1234567890" not in net.history_bytes()


def test_it_goes_neither_over_plain_http_nor_to_another_host(net, origin):
    others = [net.origin(name) for name in ("other.test", "sub.api.test", "api.test.other.test")]
    origin.on("/away", lambda request: request.reply("", 307, {"Location": "https://other.test/"}))
    net.curl('-H "Authorization: $TOKEN" http://api.test/ http://api.test:443/ '
             'https://sub.api.test/ https://api.test.other.test/')
    net.curl('--location-trusted -H "Authorization: $TOKEN" https://api.test/away')
    assert tokens(origin) == [HELD, HELD, SECRET]
    assert [tokens(other) for other in others] == [[HELD]] * 3
    assert [row["input"]["path"] for row in net.requests() if row["secrets"]] == ["/away"]


@also_in_vm
def test_a_wildcard_covers_only_the_names_below_it(net):
    net.secret("TOKEN", SECRET, ["*.api.test"])
    origins = [net.origin(name) for name in ("eu.api.test", "api.test", "notapi.test")]
    net.curl('-H "Authorization: $TOKEN" https://eu.api.test https://api.test https://notapi.test')
    assert list(map(tokens, origins)) == [[SECRET], [HELD], [HELD]]


def test_no_source_of_a_secret_can_be_read_from_inside(net, origin):
    net.write("token.txt", "real-secret-from-a-file\n")
    net.settings["secrets"]["FILED"] = {"from": "file:work/token.txt", "hosts": ["api.test"]}
    origin.on("", lambda request: request.reply(request.head))
    seen = net.out(f"""
        {CURL} -v -H "Authorization: $TOKEN" https://api.test/ 2>&1
        {CURL} -v -u "agent:$FILED" https://api.test/ 2>&1
        env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline
        find . ~ /tmp /run /dev/shm -type f -exec cat {{}} +; true""")
    sent = basic("agent", "real-secret-from-a-file")
    assert tokens(origin) == [SECRET, sent] and f"TOKEN={HELD}" in seen
    for text in SECRET, "real-secret-from-a-file", sent:
        assert text not in seen and text.encode() not in net.history_bytes()


def test_a_secret_cannot_also_be_passed_in(net, origin):
    net.settings["env"] = {"pass": ["TOKEN"]}
    result = net.sh("echo $TOKEN")
    assert result.returncode == WEIR_FAILED or result.stdout == f"{HELD}\n"
    assert SECRET not in result.stdout + result.stderr


def test_an_echo_is_scrubbed_from_headers_and_in_any_spelling(net, origin):
    spellings = [SECRET, urllib.parse.quote(SECRET, safe=""), SECRET.replace("/", "\\/"),
                 base64.b64encode(SECRET.encode()).decode()]
    origin.on("", lambda request: request.reply("\n".join(spellings), 401, {
        "X-Echo": request.headers["Authorization"], "Location": f"/?key={spellings[1]}"}))
    with net.session() as session:
        for response in (session.fetch("https://api.test/", headers=BEARER),
                         session.http2().fetch("/", BEARER)):
            assert response.headers["x-echo"] == f"Bearer {STARS.decode()}"
            assert re.fullmatch(r"/\?key=\*+", response.headers["location"])
            lines = response.body.decode().splitlines()
            assert list(map(len, lines)) == list(map(len, spellings))
            assert all(re.fullmatch(r"\*+.?=?", line) for line in lines), lines


def test_an_echo_is_scrubbed_from_a_later_response_that_was_sent_no_secret(net, origin):
    origin.on("/stored", lambda request: request.reply(SECRET))
    net.curl('-H "Authorization: $TOKEN" https://api.test/')
    assert net.curl("https://api.test/stored http://api.test/stored") == STARS.decode() * 2


CODINGS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": lambda data: brotli.compress(data, quality=1),
    "zstd": zstandard.compress,
}


@pytest.mark.parametrize("coding", CODINGS)
def test_a_compressed_echo_is_scrubbed(net, origin, coding):
    packed = CODINGS[coding](f"{'.' * 100_000}<{SECRET}>".encode())
    origin.on("", lambda request: request.reply(packed, headers={"Content-Encoding": coding}))
    assert net.curl('--compressed -H "Authorization: $TOKEN" https://api.test/') == \
        f"{'.' * 100_000}<{STARS.decode()}>"


@pytest.mark.parametrize("coding", ["mirror", "gzip, gzip"])
def test_a_response_that_cannot_be_unpacked_is_withheld(net, origin, coding):
    packed = gzip.compress(gzip.compress(SECRET.encode()))
    origin.on("", lambda request: request.reply(packed, 200, {"Content-Encoding": coding}))
    answer = net.curl('-H "Authorization: $TOKEN" https://api.test/')
    assert origin.requests and answer.endswith("cannot search for secrets")


def test_a_file_that_is_stored_compressed_keeps_its_bytes_unless_it_has_the_secret(net, origin):
    noise = random.Random(1).randbytes(1_000_000)
    files = {"small": gzip.compress(b"plain"), "large": gzip.compress(noise),
             "early": gzip.compress(SECRET.encode() + noise),
             "late": gzip.compress(noise + SECRET.encode())}
    origin.on("", lambda request: request.reply(files[request.path[1:]], 200,
                                                {"Content-Encoding": "gzip"}))
    origin.on("/text", lambda request: request.reply(SECRET, 200, {"Content-Encoding": "utf-8"}))
    with net.session() as session:
        for name in "small", "large":
            response = session.fetch(f"https://api.test/{name}")
            assert (response.body, response.headers["Content-Encoding"]) == (files[name], "gzip")
        response = session.fetch("https://api.test/early")
        assert (response.body, response.headers["Content-Encoding"]) == (STARS + noise, None)
        assert session.fetch("https://api.test/text").body == STARS
        peer = session.dial_tls()
        peer.sendall(b"GET /late HTTP/1.1\r\nHost: api.test\r\n\r\n")
        assert len(read_to_end(peer)) < len(noise)


def test_a_signed_path_is_never_sent_other_than_it_was_written(net, origin):
    with net.session() as session:
        response = session.fetch("https://api.test/d/../one", "PUT", b"x",
                                 {"Authorization": "AWS4-HMAC-SHA256 Credential=own"})
    assert response.status == 400 and b"S3" in response.body and not origin.requests


def test_a_compression_bomb_takes_bounded_memory(net, origin):
    bomb = zstandard.compress(bytes(100_000_000))
    origin.on("/bomb", lambda request: request.reply(bomb, 200, {"Content-Encoding": "zstd"}))
    with net.session() as session:
        connection = session.connection()
        connection.request("GET", "/bomb", headers={"Accept-Encoding": "zstd", **BEARER})
        response = connection.getresponse()
        assert session.fetch("https://api.test/").status == 200
        assert response.read(1000) == bytes(1000)
        session.assert_memory_is_bounded()


def test_an_echo_split_across_chunks_is_scrubbed(net, origin):
    confirmed = threading.Semaphore(0)
    cuts = range(1, len(SECRET))

    def pieces():
        yield b"<" + SECRET[:1].encode()
        for cut in cuts:
            assert confirmed.acquire(timeout=PATIENCE)
            following = b"<" + SECRET[:cut + 1].encode() if cut + 1 in cuts else b""
            yield SECRET[cut:].encode() + b">" + following

    origin.on("", lambda request: request.reply_in_chunks(pieces()))
    with net.session() as session:
        connection = session.connection()
        connection.request("GET", "/", headers=BEARER)
        response = connection.getresponse()
        for cut in cuts:
            assert response.read(1) == b"<"
            confirmed.release()
            # The first three bytes may go ahead, so that a stream is never held up for them.
            assert response.read(len(SECRET) + 1)[3:] == STARS[3:] + b">", cut


def test_an_echo_in_websocket_frames_is_scrubbed(net, origin):
    secret = SECRET.encode()
    greeting = (websocket.frame(websocket.TEXT, b"<" + secret + b">")
                + websocket.frame(websocket.TEXT, b"<" + secret[:9], final=False)
                + websocket.frame(websocket.PING, b"between")
                + websocket.frame(websocket.CONTINUATION, secret[9:] + b">"))
    origin.on("", lambda request: websocket.echo(request, greeting))
    assert net.python("""
import asyncio, base64, os, websockets

async def talk():
    async with websockets.connect(f"wss://agent:{os.environ['TOKEN']}@api.test/") as peer:
        await peer.send("mine")
        for _ in range(3):
            print(await peer.recv())

asyncio.run(talk())""").split() == [f"<{STARS.decode()}>"] * 2 + ["mine"]
    assert tokens(origin) == [basic("agent", SECRET)]
    assert "deflate" not in origin.requests[0].headers.get("Sec-WebSocket-Extensions", "")


def test_a_rotated_file_is_used_at_once_and_its_old_value_still_scrubbed(net, origin):
    source = net.write(net.base / "token", "first-real-value\n")
    net.settings["secrets"]["TOKEN"]["from"] = f"file:{source}"
    origin.on("", lambda request: request.reply("first-real-value"))
    with net.session() as session:
        session.fetch("https://api.test/", headers=BEARER)
        source.write_text("second-real-value\n")
        assert session.fetch("https://api.test/", headers=BEARER).body == b"*" * 16
    assert tokens(origin) == ["Bearer first-real-value", "Bearer second-real-value"]


def use_vault(net, ttl):
    """Has TOKEN come from a command, which gives a new value each time. Returns its tally."""
    tally = net.write(net.base / "tally", "")
    vault = net.write(net.base / "vault",
                      f"#!/bin/sh\necho >>{tally}\necho from-the-vault-$(wc -l <{tally})\n", 0o755)
    net.settings["secrets"]["TOKEN"].update({"from": f"command:{vault}", "ttl": ttl})
    return lambda: len(tally.read_text())


def test_a_vault_is_asked_once_and_only_for_an_allowed_request(net, origin):
    times_asked = use_vault(net, "1h")
    net.forbid('context.input.path == "/no"')
    with net.session() as session:
        client = session.http2()
        assert (client.fetch("/no", BEARER).status, times_asked()) == (403, 0)
        for stream in [client.send("/", BEARER) for _ in range(10)]:
            client.wait(stream)
    assert (tokens(origin), times_asked()) == (["Bearer from-the-vault-1"] * 10, 1)


def test_a_vaults_token_is_refreshed_when_it_expires(net, origin):
    use_vault(net, "1s")
    with net.session() as session:
        client = session.http2()
        eventually(lambda: client.fetch("/", BEARER) and len(set(tokens(origin))) > 1)
    assert (tokens(origin)[0], tokens(origin)[-1]) == \
        ("Bearer from-the-vault-1", "Bearer from-the-vault-2")


@pytest.mark.parametrize("command", ["echo half-a-real-secret; exit 1", "true",
                                     r"printf 'half-a-real-secret\r\nX-Added: 1'"])
def test_a_source_that_fails_sends_nothing_and_says_so(net, origin, command):
    vault = net.write(net.base / "vault", f"#!/bin/sh\n{command}\n", 0o755)
    net.settings["secrets"]["TOKEN"]["from"] = f"command:{vault}"
    with net.session() as session:
        response = session.fetch("https://api.test/", headers=BEARER)
    assert mark(response) == (502, "error") and b"TOKEN" in response.body
    assert b"half-a-real" not in response.body + net.history_bytes()
    assert origin.connections == 0


AWS = {"AccessKeyId": "ASIAREALKEYID0123456", "SecretAccessKey": "real/secret+access/key/01234567",
       "SessionToken": "real-session-token-0123456789"}
AWS_CLIENT = """
import botocore.config, botocore.session

def client(service):
    settings = botocore.config.Config(retries={"max_attempts": 0})
    return botocore.session.get_session().create_client(
        service, "eu-west-1", endpoint_url="https://aws.test", config=settings)

s3 = client("s3")
s3.put_object(Bucket="bucket", Key="a key/with+odd//%characters", Body=b"x" * 200_000)
s3.head_object(Bucket="bucket", Key="key", VersionId="a b/c")
client("dynamodb").list_tables(Limit=3)
client("lambda").get_alias(FunctionName="arn:aws:lambda:eu-west-1:1:function:f", Name="live")
"""


def is_signed(request):
    """Whether botocore, given the real key, signs what arrived in the same way."""
    from botocore import auth, awsrequest, credentials

    key_id, region, service, names, signature = re.fullmatch(
        r"AWS4-HMAC-SHA256 Credential=(\w+)/\d+/(.+)/(.+)/aws4_request, ?"
        r"SignedHeaders=(.+), ?Signature=(\w+)", request.headers["Authorization"]).groups()
    signed = awsrequest.AWSRequest(request.method, f"https://aws.test{request.target}",
                                   {name: request.headers[name] for name in names.split(";")},
                                   request.body)
    signed.context["timestamp"] = request.headers["X-Amz-Date"]
    signer = (auth.S3SigV4Auth if service == "s3" else auth.SigV4Auth)(
        credentials.Credentials(key_id, AWS["SecretAccessKey"]), service, region)
    expected = signer.signature(
        signer.string_to_sign(signed, signer.canonical_request(signed)), signed)
    hashes = None, "UNSIGNED-PAYLOAD", hashlib.sha256(request.body).hexdigest()
    if request.headers["Content-Encoding"] == "aws-chunked":  # as newer versions upload to S3
        hashes = ["STREAMING-UNSIGNED-PAYLOAD-TRAILER"]
    return (key_id, signature, signed.headers["X-Amz-Security-Token"]) == \
        (AWS["AccessKeyId"], expected, AWS["SessionToken"]) and \
        request.headers["X-Amz-Content-SHA256"] in hashes


@pytest.fixture
def aws(net):
    net.settings["env"] = {"set": {"AWS_EC2_METADATA_DISABLED": "true"}}
    return net.origin("aws.test")


def test_botocores_requests_are_signed_with_the_real_key(net, aws):
    source = net.write(net.base / "aws.json", json.dumps({"Version": 1, **AWS}))
    net.settings["secrets"]["AWS"] = {"type": "aws", "from": f"command:cat {source}",
                                      "hosts": ["aws.test"]}
    aws.on("", lambda request: request.reply("" if "bucket" in request.path else {}))
    net.python(AWS_CLIENT)
    assert list(map(is_signed, aws.requests)) == [True] * 4
    assert b"weir_placeholder" not in aws.received()


def test_a_key_from_the_environment_signs_and_is_scrubbed(net, aws):
    net.secret("AWS_SECRET_ACCESS_KEY", AWS["SecretAccessKey"], ["aws.test"])
    net.env.update(AWS_ACCESS_KEY_ID=AWS["AccessKeyId"], AWS_SESSION_TOKEN=AWS["SessionToken"])
    aws.on("", lambda request: request.reply(request.head))
    seen = net.curl("--aws-sigv4 aws:amz:eu-west-1:sts -d Action=GetCallerIdentity "
                    "-u $AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY https://aws.test/; env")
    assert list(map(is_signed, aws.requests)) == [True]
    for value in AWS["SecretAccessKey"], AWS["SessionToken"]:
        assert value not in seen and value.encode() not in net.history_bytes()


def test_a_signature_over_each_chunk_is_refused_as_unsupported(net, aws):
    held = net.secret("AWS_SECRET_ACCESS_KEY", AWS["SecretAccessKey"], ["aws.test"])
    net.env["AWS_ACCESS_KEY_ID"] = AWS["AccessKeyId"]
    with net.session() as session:
        response = session.fetch("https://aws.test/bucket/key", "PUT", b"chunks", {
            "X-Amz-Date": "20300101T000000Z",
            "X-Amz-Content-SHA256": "STREAMING-AWS4-HMAC-SHA256-PAYLOAD",
            "Authorization": f"AWS4-HMAC-SHA256 Credential={held}/20300101/eu-west-1/s3/"
                             f"aws4_request, SignedHeaders=host, Signature={'0' * 64}"})
    assert mark(response)[1] == "refused" and b"support" in response.body
    assert aws.connections == 0
