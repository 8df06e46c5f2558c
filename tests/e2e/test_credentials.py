"""Credentials, in the formats and places that are common, never reach what Weir keeps."""

import json
import random
import shlex
import string

import pytest
from conftest import ALLOW_COMMANDS
from mcp_project import ways
from test_approval import answer, prompts
from test_hook import hooks  # noqa: F401
from test_net_git import forge  # noqa: F401

pytestmark = pytest.mark.any_user

ALNUM = string.ascii_letters + string.digits
HEX = "0123456789abcdef"
UPPER = string.ascii_uppercase + "234567"

# Each is recognised wherever it stands. {N} is that many random characters.
FORMATS = [
    "ghp_{36}", "gho_{36}", "ghs_{36}", "github_pat_{22}_{59}", "glpat-{20}", ("AKIA{16}", UPPER),
    "xoxb-1234567890-1234567890-{24}", "xoxe.xoxp-1-{60}", "sk-ant-api03-{93}AA", "sk-proj-{48}",
    "sk-{48}", ("sk-or-v1-{64}", HEX), "xai-{80}", "gsk_{52}", "pplx-{48}", "r8_{37}", "npm_{36}",
    "pypi-AgEIcHlwaS5vcmc{60}", ("rubygems_{48}", HEX), "AIza{35}", "ya29.{60}", "sk_live_{24}",
    "hf_{34}", "dckr_pat_{27}", ("dop_v1_{64}", HEX), "SG.{22}.{43}", "hvs.{90}", "tskey-auth-{40}",
    ("shpat_{32}", HEX), "lin_api_{40}", "ntn_{46}", ("sbp_{40}", HEX), "sntrys_{60}", "ATATT3{90}",
    ("dapi{32}", HEX), "glsa_{32}_{8}", ("pul-{40}", HEX), "dp.pt.{43}", "lsv2_pt_{32}_{10}",
    ("AGE-SECRET-KEY-1{58}", UPPER), "tvly-{32}", "nvapi-{64}", "figd_{40}",
    "eyJhbGciOiJIUzI1NiJ9.eyJ{30}.{43}",
    "-----BEGIN OPENSSH PRIVATE KEY-----\n{70}\n{70}\n-----END OPENSSH PRIVATE KEY-----",
]

# Where a password of no known format is recognised by what stands around it.
COMMANDS = [
    "git clone https://me:{20}@git.test/a.git", "git clone https://{40}@git.test/a.git",
    "git -c 'http.extraHeader=Authorization: Basic {40}' fetch",
    "psql postgres://me:{12}@db.test/app", "psql 'host=db.test user=me password={12} dbname=a'",
    "redis-cli -u redis://:{12}@db.test", "redis-cli -a {12}", "redis-cli --pass {12}",
    "mysql -p{12}", "mysqladmin -p{12} status", "mongosh -u me -p {12}", "sqlcmd -P {12}",
    "psql -c \"ALTER USER me WITH PASSWORD '{12}'\"",
    "mysql -e \"CREATE USER me IDENTIFIED BY '{12}'\"",
    "java -Ddb.password={12} -jar a.jar", "java -jar a.jar 'jdbc:sqlserver://db;password={12};a=b'",
    "keytool -list -storepass {12}", "openssl rsa -passin pass:{12}", "ldapsearch -w {12}",
    "curl -u me:{12} https://a.test", "curl -H 'Authorization: Bearer {30}' https://a.test",
    "curl -H 'X-Api-Key: {30}' https://a.test", "curl -H 'api-key: {32}' https://a.test",
    "curl -H 'Ocp-Apim-Subscription-Key: {32}' https://a.test",
    "curl -H 'Cookie: a=b; session={30}' https://a.test", "curl -b session={30} https://a.test",
    "curl -d 'grant_type=password&client_secret={30}&a=b' https://a.test",
    "curl --json '{\"user\":\"me\",\"password\":\"{12}\"}' https://a.test",
    "curl -F token={30} https://a.test", "wget --http-password={12} https://a.test",
    "http -a me:{12} a.test", "docker login -u me -p {12}", "docker run -e DB_PASSWORD={12} a",
    "docker build --build-arg NPM_TOKEN={30} .", "env AWS_SECRET_ACCESS_KEY={40} aws s3 ls",
    "env ENCRYPTION_KEY={32} STRIPE_KEY={32} a", "aws configure set aws_secret_access_key {40}",
    "az storage ls --connection-string 'AccountName=a;AccountKey={86}==;b=c'",
    "npm config set //registry.test/:_authToken {36}", "npm i --//registry.test/:_authToken={36}",
    "kubectl create secret generic a --from-literal=password={12}", "kubectl --token {40} get pods",
    "helm install a --set db.auth.password={12},b=c", "terraform apply -var db_password={12}",
    "gh secret set A -b {30}", "sshpass -p {12} ssh a.test", "cargo login {32}", "vault login {28}",
    "unzip -P {12} a.zip", "7z x -p{12} a.7z", "gpg --passphrase {12} -d a",
    "python3 -c 'Client(api_key=\"{30}\")'", "node -e 'connect({password: \"{12}\"})'",
    "sh -c 'echo \"machine a.test login me password {12}\" > .netrc'",
    "sh -c 'echo \"Bearer {40}\"'",
]
URLS = [
    "/a?access_token={30}", "/a?b=c&api_key={30}", "/a?key={30}", "/a?sv=1&sig={40}%3D",
    "/a?X-Amz-Signature={64}&X-Amz-Security-Token={80}", "/cb?code={30}&state=a",
    "/a?next=https%3A%2F%2Fme%3A{20}%40b.test", "/a?b=c%3Dghp_{36}",
    "/a;jsessionid={32}", "/a?private_token={20}",
    "/bot123456789:AA{33}/getMe", "/services/T0123ABCD/B0123ABCDEF/{24}",
    "/api/webhooks/123456789012345678/{68}",
]
ARGUMENTS = [
    '{"password": "{12}"}', '{"a": {"apiKey": "{30}"}}', '{"tokens": ["{30}"]}',
    '{"headers": {"Authorization": "Bearer {30}", "X-Api-Key": "{30}"}}',
    '{"headers": [["Authorization", "Bearer {30}"]]}',
    '{"env": [{"name": "DB_PASSWORD", "value": "{12}"}]}',
    '{"Tags": [{"Key": "api_token", "Value": "{12}"}]}',
    '{"argv": ["deploy", "--password", "{12}"]}', '{"credentials": "{30}"}',
    '{"argv": ["curl", "-u", "me:{12}"]}', '{"command": ["mysql", "-p{12}"]}',
    '{"url": "https://me:{12}@a.test/?token={20}"}', '{"content": "A=b\\nDB_PASSWORD={12}\\n"}',
    '{"content": "db:\\n  password: {12}\\n"}', '{"body": "{\\"client_secret\\":\\"{30}\\"}"}',
]


class Made:
    """Fills in forms, and knows which form each random part went into."""

    def __init__(self):
        self.random = random.Random(1)
        self.parts = {}

    def fill(self, form, place=""):
        text, alphabet = form if isinstance(form, tuple) else (form, ALNUM)
        for size in range(8, 100):
            while f"{{{size}}}" in text:
                part = "".join(self.random.choices(alphabet, k=size - 1)) + "7"
                self.parts[part] = f"{place} {form}"
                text = text.replace(f"{{{size}}}", part, 1)
        return text

    def all(self, forms, place=""):
        return [self.fill(form, place) for form in forms]

    def assert_none_kept(self, project):
        files = [path for path in (project.base / "state").rglob("*") if path.is_file()]
        kept = b"".join(path.read_bytes() for path in files)
        leaks = sorted({form for part, form in self.parts.items() if part.encode() in kept})
        assert not leaks, "\n".join(leaks)


def test_commands_and_urls(net):
    made = Made()
    net.origin()
    lines = made.all(COMMANDS)
    for program in {line.split()[0] for line in lines} - {"sh"}:
        net.write(f"fake/{program}", "#!/bin/true\n", 0o755)
    urls = made.all(URLS) + [f"/{key}/a?b={key}" for key in made.all(FORMATS[:-1], "URL")]
    net.write("run.sh", "\n".join([
        shlex.join(["curl", "-gs", *(f"https://api.test{url}" for url in urls)]),
        shlex.join(["/bin/true", *made.all(FORMATS, "argument")]),
        f"curl -s https://{made.fill(('dop_v1_{50}', HEX), 'host')}.api.test",
        "PATH=$PWD/fake:$PATH", *lines,
        *(shlex.join(["/bin/true", "-c", line]) for line in made.all(COMMANDS, "quoted"))]))
    net.out("sh run.sh")
    assert len(net.requests()) == len(urls) + 1
    assert len(net.requests("shell:exec")) > 2 * len(COMMANDS)
    made.assert_none_kept(net)


def test_a_value_that_weir_was_given_as_a_credential_is_known_anywhere(net):
    made = Made()
    secret, passed, fixed = made.all(["{20}", "{21}", "{22}"])
    net.origin()
    net.secret("API_TOKEN", secret)
    net.env["NPM_TOKEN"] = passed
    net.settings["env"] = {"pass": ["NPM_TOKEN"],
                           "set": {"DB_PASSWORD": fixed, "A_PASSWORD": "postgres"}}
    net.out(f"/bin/true {secret} $NPM_TOKEN $DB_PASSWORD postgres\n"
            "curl https://api.test/$NPM_TOKEN")
    assert net.action(program="true")["summary"].count("<secret:") == 3
    made.assert_none_kept(net)


@ways("local")
def test_tool_calls(mcp):
    made = Made()
    client = mcp.connect()
    calls = [json.loads(text) for text in made.all(ARGUMENTS)]
    calls += [{"text": f"use {key} now"} for key in made.all(FORMATS)]
    for arguments in calls:
        client.call("echo", **arguments)
    mcp.disconnect()
    assert len(mcp.calls()) >= len(calls)
    made.assert_none_kept(mcp)


def on_files(effect, access, glob, annotations=""):
    return (f'{annotations} {effect} (principal, action == Action::"fs:{access}", resource)'
            f' when {{ context.input.path like "{glob}" }};\n')


def test_names_of_files_folders_programs_and_refs(net, forge):  # noqa: F811
    made = Made()
    folder, program, script, called, written, read, ref = (
        made.fill("ghp_{36}", place) for place in "cwd program script name write read ref".split())
    net.env["NPM_TOKEN"] = made.fill("{24}", "known")
    net.settings["env"] = {"pass": ["NPM_TOKEN"]}
    net.rules += "".join(on_files("permit", access, "./a/*") for access in ("write", "read"))
    net.write(f"a/{read}", "")
    net.write(f"{folder}/b.sh", "/bin/true")
    net.write(f"{script}.sh", "#!/bin/sh\n/bin/true", 0o755)
    net.write("run.sh", f"""set -e; (cd {folder}; sh b.sh); cp /bin/true {program}; ./{program}
        ./{script}.sh; (exec -a {called} /bin/true); : > a/{written}.txt; : > a/$NPM_TOKEN
        cat a/{read}; git push -q origin main:{ref}""")
    net.out("bash run.sh")
    paths = [row["input"]["path"] for row in net.actions("--action", "fs")]
    assert len(set(paths)) == 3 and all(path.startswith("./a/<secret:") for path in paths)
    made.assert_none_kept(net)


def test_a_token_in_a_files_name_does_not_hide_it_from_a_rule(project):
    made = Made()
    project.policy(ALLOW_COMMANDS + on_files("forbid", "write", "*.pem")
                   + on_files("permit", "read", "*.key"))
    weak = "shop2027dev"
    project.configure(env={"set": {"DB_PASSWORD": weak}})
    project.write("ya29.aaaaaaaaaaaaaaaaaaaaaaaa.key", "")
    for name in made.all(["ghp_{36}.pem", "ya29.{30}.pem"]):
        assert project.run("touch", name).returncode and not (project.root / name).exists()
    project.out(f"cat *.key; mkdir {weak}; cd {weak}; /bin/true")
    assert project.action(program="true")["input"]["cwd"] == f"./{weak}"
    assert project.actions("--action", "fs:read")[0]["summary"].endswith(".key")
    made.assert_none_kept(project)


def test_prompts_and_answers(net):
    made = Made()
    net.origin()
    net.rules += on_files("forbid", "write", "./a/*", '@id("look") @ask')
    net.rules += '@id("post") @ask forbid (principal, action == Action::"http:request", resource);'
    net.write("a/b", "")
    body = made.fill('{"password": "{12}", "note": "ghp_{36}"}', "body")
    name = made.fill("ghp_{36}", "rename")
    net.write("run.py", f"import os; os.rename('run.py', 'a/{name}')")
    for command in ["curl", "-sd", body, "https://api.test"], ["/usr/bin/python3", "run.py"]:
        with net.start(*command) as process:
            answer(net, "deny", *prompts(net), "--by", made.fill("ghp_{36}", "by"),
                   "--reason", made.fill("use password={12} instead"))
            process.communicate(timeout=60)
    made.assert_none_kept(net)


def test_hooks(hooks):  # noqa: F811
    made = Made()
    for line in made.all(COMMANDS[::8]):
        output = made.fill("A=b\nDB_PASSWORD={12}\nghp_{36}\n", "output")
        hooks.passes(hooks.command(line))
        hooks.passes(hooks.command(line, after=True, tool_response={"stdout": output}))
    hooks.passes(hooks.event("Write", {"file_path": made.fill("ghp_{36}", "file"),
                                       "content": made.fill("API_KEY={30}")}))
    assert hooks.outcomes()[0] == ("done", True)
    made.assert_none_kept(hooks.project)


def test_the_apis_calls(session):
    made = Made()
    client = session.connect()
    for text in made.all(ARGUMENTS):
        call = client.call("tool.call", tool=made.fill("ghp_{36}", "tool"), args=json.loads(text))
        client.call("tool.result", action=call["action"],
                    error=made.fill("cannot reach postgres://me:{12}@db.test"))
    client.call("command.run", argv=["true", made.fill("--token={30}")],
                env={"A": made.fill("{30}", "env")}, stdin=made.fill("{30}", "stdin"))
    assert len(session.project.actions()) == len(ARGUMENTS) + 1
    made.assert_none_kept(session.project)
