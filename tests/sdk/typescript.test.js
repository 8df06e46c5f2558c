// The TypeScript SDK, against real sessions. tests/e2e/test_sdk_packages.py runs this in a
// workspace, with $WEIR and $WEIR_FLAGS set.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { copyFileSync, existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import {
  Code,
  NotApplied,
  Refused,
  Session,
  SessionEnded,
} from "../../sdk/typescript/dist/index.js";

const LARGE = randomBytes(2_200_000); // three pieces
const options = {
  policy: `${import.meta.dirname}/policy.dw`,
  flags: process.env.WEIR_FLAGS.split(" "),
};
const session = await Session.start(options);
after(() => session.close());

/** The row of the tool call that `act` makes. */
async function rowOf(act) {
  const events = await session.events();
  await act();
  for await (const { action } of events) if (action.output) return action;
}

async function collect(items) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

test("a command gets its input, folder and environment", async () => {
  const { status, ok, stdout, stderr } = await session.run("cat; pwd; echo $WORD >&2; exit 3", {
    stdin: "é\n",
    cwd: "/usr",
    env: { WORD: "a b" },
  });
  assert.deepEqual([status, ok, stdout, stderr], [3, false, "é\n/usr\n", "a b\n"]);
  assert.equal((await session.run(["echo", "$HOME"])).stdout, "$HOME\n");
  assert.ok((await session.run("exec sleep 60", { timeout: 0.01 })).timedOut);
});

test("large input and output flow at once, even to a slow reader", async () => {
  const result = await session.run(["cat"], { stdin: LARGE, onOutput: () => sleep(1) });
  assert.ok(LARGE.equals(result.stdoutBytes) && !result.truncated);
  assert.equal((await session.run(["head", "-c1"], { stdin: LARGE })).stdoutBytes[0], LARGE[0]);
  const cut = await session.run(["seq", "1000"], { maxOutput: 4 });
  assert.deepEqual([cut.stdout, cut.truncated], ["1\n2\n", true]);
});

test("output comes while the command runs, and splits no character", async () => {
  const texts = [];
  await session.run("mkfifo /tmp/go; printf 'a\\303'; read go < /tmp/go; printf '\\251'", {
    onOutput: ({ text }) => texts.push(text) === 1 && session.run("echo > /tmp/go"),
  });
  assert.deepEqual(texts, ["a", "é"]);
});

test("Python code of any size leaves the input alone", async () => {
  for (const padding of [0, 1_200_000]) {
    const code = `#${"x".repeat(padding)}\nimport os; print('é', os.read(0, 9))`;
    assert.equal((await session.runPython(code, { stdin: "input" })).stdout, "é b'input'\n");
  }
});

test("files of any size go both ways", async () => {
  const huge = Buffer.concat([LARGE, LARGE, LARGE, LARGE]); // two writes
  await session.writeFile("new/file", huge, { parents: true });
  assert.ok(huge.equals(await session.readBytes("new/file")));
  await assert.rejects(session.readBytes("new/file", { maxBytes: 10 }), { code: Code.overLimit });
  await assert.rejects(session.writeFile("read-only", huge, { mode: 0o444 }), /chmod/);
  await session.writeFile("new/file", "");
  await session.writeFile("new/file", "\ufeffé\0", { append: true });
  assert.equal(await session.readText("new/file"), "\ufeffé\0");
  await assert.rejects(session.readText("missing"), { errno: "ENOENT" });
});

test("a refusal is thrown only if it ended the command", async () => {
  const refusal = await session.run("echo before; uname").catch((error) => error);
  assert.ok(refusal instanceof Refused && refusal.message.includes("Use `hostname`"));
  assert.deepEqual(
    [refusal.rule, refusal.retryAfter, refusal.result.stdout],
    ["no-uname", null, "before\n"],
  );
  assert.equal((await session.run("uname || true")).refusals[0].rule, "no-uname");
  await assert.rejects(session.run(["true"], { agent: "intern" }), { rule: "no-intern" });
});

test("a retry gets the first answer", async () => {
  const run = () => session.run("cat /proc/sys/kernel/random/uuid", { callId: "a" });
  const [first, again] = [await run(), await run()];
  assert.ok(first.stdout && first.stdout === again.stdout && again.repeated && !first.repeated);
  const begin = (callId) => session.beginTool("rare", { key: "k" }, { callId });
  assert.deepEqual({ ...(await begin("b")), repeated: true }, await begin("b"));
  await assert.rejects(begin("c"), ({ retryAfter }) => retryAfter > 3500);
});

test("check answers for commands, tools and URLs", async () => {
  assert.equal((await session.check({ command: ["uname"] })).refusal.rule, "no-uname");
  assert.equal((await session.check("uname  -a")).refusal.rule, "no-uname");
  for (const command of ["true; uname", "A=1 uname", "true\nuname", ""])
    await assert.rejects(session.check({ command }), /as a list/);
  assert.ok((await session.check({ tool: "risky" })).needsApproval);
  assert.equal((await session.check({ url: "https://api.test/" })).allowed, false);
});

test("a bad call fails alone", async () => {
  for (const bad of [[], ["\ud800"], [1]]) {
    await assert.rejects(session.run(bad), { name: "WeirError" });
    assert.ok((await session.run(["true"])).ok);
  }
});

test("an abort, or a callback that throws, kills the command", async () => {
  const reason = new Error("enough");
  const controller = new AbortController();
  for (const stop of [() => Promise.reject(reason), () => controller.abort(reason)]) {
    let pid;
    const onOutput = ({ text }) => stop((pid = Number(text)));
    const run = session.run("echo $$; exec sleep 60", { onOutput, signal: controller.signal });
    await assert.rejects(run, reason);
    assert.equal((await session.run(`kill -0 ${pid}`)).ok, false);
  }
  await assert.rejects(session.run("touch ran", { signal: controller.signal }), reason);
  assert.ok(!existsSync("ran"));
});

test("more calls than connections get their own answers, or leave the queue", async () => {
  const paths = Array.from({ length: 600 }, (_, at) => (at % 2 ? "open" : "secret"));
  const checks = paths.map((path) => session.check({ tool: "read", args: { path } }));
  const controller = new AbortController();
  const queued = session.writeFile("ran", "", { signal: controller.signal });
  controller.abort();
  await assert.rejects(queued, { name: "AbortError" });
  const allowed = (await Promise.all(checks)).map((verdict) => verdict.allowed);
  assert.deepEqual(
    allowed,
    paths.map((path) => path === "open"),
  );
  assert.ok(!existsSync("ran"));
});

test("a guard keeps `this`, names the arguments and reports", async () => {
  function read(path, mode) {
    return `${this.folder}/${path} ${mode}`;
  }
  const how = { parameters: ["path", "mode", null], defaults: { mode: "r" }, file: "path" };
  const box = { folder: "box", read: session.tool("read", read, how) };
  assert.deepEqual([box.read.name, box.read.length], ["read", 2]);
  const row = await rowOf(async () =>
    assert.equal(await box.read("a", undefined, "private"), "box/a r"),
  );
  assert.deepEqual([row.input.args, row.input.file], [{ path: "a", mode: "r" }, "./a"]);
  assert.ok(row.output.ok && JSON.stringify(row.output).includes("box/a r"));
  await assert.rejects(box.read("a", "r", 1, 2), TypeError);

  const fail = session.tool("fail", () => Promise.reject(new RangeError("too far")));
  const { output } = await rowOf(() => assert.rejects(fail(), RangeError));
  assert.ok(!output.ok && JSON.stringify(output).includes("RangeError: too far"));
});

test("a misspelt option stops a command or a write", async () => {
  await assert.rejects(session.run("touch typo", { workdir: "/tmp" }), /no option workdir/);
  await assert.rejects(session.run("touch", ["typo"]), /must be an object/);
  await assert.rejects(session.writeFile("typo", "", { apend: true }), /no option apend/);
  await assert.rejects(session.beginTool("t", {}, { agnet: "intern" }), /no option agnet/);
  assert.ok(!(await session.run("test -e typo")).ok);
});

test("a guard takes no misspelt option, and returns a result that it cannot report", async () => {
  assert.throws(() => session.tool("t", assert.fail, { path: "a" }), /no option path/);
  assert.throws(() => session.tool("t", assert.fail, { parameters: ["a"], file: "b" }), /b$/);
  const result = Object.defineProperty([], 0, { get: assert.fail });
  assert.ok((await session.tool("t", () => result)()) === result);
});

test("a burst of calls leaves few connections open", async () => {
  const before = readdirSync("/proc/self/fd").length;
  await Promise.all(Array.from({ length: 64 }, () => session.beginTool("t", {})));
  assert.ok(readdirSync("/proc/self/fd").length <= before + 16);
});

test("an argument cannot slip past a rule by its type", async () => {
  let calls = 0;
  const read = session.tool("read", () => calls++);
  const cycle = [];
  cycle.push(cycle, cycle);
  const odd = [
    Buffer.from("secret"),
    Object("secret"),
    () => "secret",
    NaN,
    1e20,
    2n ** 64n,
    "\ud800",
  ];
  const inputs = [
    ...["secret", ...odd].map((path) => ({ path })),
    { path: "secret", toJSON: () => ({}) },
    Object.defineProperty({}, "path", { value: "secret" }),
    Object.defineProperty({}, "path", { get: () => "open" }),
  ];
  for (const input of inputs) await assert.rejects(read(input), { rule: "no-secret" });
  const inherited = [{ path: "secret" }, Object.assign(Object.create(null), { path: "secret" })];
  for (const input of [
    "secret",
    new Map(),
    new Proxy({}, {}),
    ...inherited.map((o) => Object.create(o)),
  ])
    await assert.rejects(read(input), TypeError);
  await assert.rejects(
    session.tool("read", () => calls++, { defaults: { path: "secret" } })({}),
    Refused,
  );
  assert.equal(calls, 0);
  assert.equal(await read({ other: [odd, cycle] }), 0);
});

test("a generator is decided at its first step, and reported at its last", async () => {
  const count = session.tool("count", function* () {
    yield 1;
    return "end";
  });
  await assert.rejects(count({ path: "secret" }).next(), Refused);
  const whole = await rowOf(async () => assert.deepEqual(await collect(count()), [1]));
  assert.ok(whole.output.ok);
  const items = count();
  assert.equal((await rowOf(() => items.next().then(() => items.return()))).output.ok, false);
});

test("a result past the limit is still returned", async () => {
  const huge = "x".repeat(17 << 20);
  const row = await rowOf(async () =>
    assert.ok((await session.tool("huge", () => huge)()) === huge),
  );
  assert.ok(row.output.ok);
});

test("a tool waits for approval", async () => {
  const risky = session.tool("risky", () => "done");
  async function answered(input, allow, how, meanwhile) {
    const call = risky(input).catch((error) => error);
    let prompt;
    while (!prompt) [prompt] = await session.prompts();
    meanwhile?.();
    await session.answer(prompt.id, allow, how);
    return call;
  }
  assert.match((await answered({ n: 1 }, false, { reason: "not today" })).message, /not today/);
  const input = { n: 2 };
  assert.match((await answered(input, true, {}, () => input.n++)).message, /changed while/);
  assert.equal(await answered({}, true, { seconds: 60, by: "ann" }), "done");
  const [grant] = await session.grants();
  assert.match(grant.by, /ann/);
  await session.revoke(grant.id);
  assert.deepEqual(await session.grants(), []);
});

test("a named session is joined, reloaded and stopped", async () => {
  process.env.XDG_STATE_HOME += "/" + "long".repeat(30);
  const policy = "../reloaded.dw";
  copyFileSync(options.policy, policy);
  await Session.with({ ...options, policy, name: "dev" }, async (owner) => {
    const guest = await Session.connect("dev");
    const events = collect(await guest.events());
    writeFileSync(policy, "");
    assert.ok((await guest.reload()).changed);
    await guest[Symbol.asyncDispose]();
    await events;
    await assert.rejects(guest.run(["true"]), SessionEnded);
    await assert.rejects(owner.run(["true"]), { name: "Refused", rule: null });
    await Session.with("dev", (other) => other.stop());
    await assert.rejects(Session.connect("dev"), /no session is running/);
  });
});

test("a failed start says why", async () => {
  writeFileSync("../bad.dw", "permit (");
  await assert.rejects(Session.start({ policy: "../bad.dw" }), /bad\.dw:1/);
  await assert.rejects(Session.start({ weir: "/no/weir" }), /name it in \$WEIR/);
  await assert.rejects(Session.start({ workspace: "/no/folder" }), /no folder/);
  await assert.rejects(Session.start({ policies: ["../bad.dw"] }), /no option policies/);
  await assert.rejects(Session.start({ policy: [] }), /names no file/);
  await assert.rejects(Session.start("../bad.dw"), /must be an object/);
  const controller = new AbortController();
  const start = Session.start({ ...options, signal: controller.signal });
  controller.abort();
  await assert.rejects(start, { name: "AbortError" });
});

test("a dead session fails every call and runs no tool", async () => {
  await Session.with(options, async (doomed) => {
    let started = 0;
    const onOutput = () => ++started === 3 && process.kill(doomed.info.pid, "SIGKILL");
    const events = collect(await doomed.events());
    const calls = [1, 2, 3].map(() => doomed.run("echo; exec sleep 60", { onOutput }));
    await Promise.all([events, ...calls].map((call) => assert.rejects(call, SessionEnded)));
    await assert.rejects(doomed.tool("tool", assert.fail)(), SessionEnded);
  });
});

test("a session that stops fails the calls that wait for approval", async () => {
  await Session.with(options, async (doomed) => {
    const failed = assert.rejects(doomed.tool("risky", assert.fail)(), SessionEnded);
    while (!(await doomed.prompts()).length);
    process.kill(doomed.info.pid, "SIGTERM");
    await failed;
  });
});

test("a session that is left open neither holds its program nor outlives it", async () => {
  const code = `import { Session } from "${import.meta.resolve("../../sdk/typescript/dist/index.js")}";
    const session = await Session.start();
    await session.run(["true"]);
    console.log(session.info.socket);`;
  const program = spawn(process.execPath, ["--input-type=module", "-e", code]);
  const [said] = await Promise.all([collect(program.stdout), once(program, "exit")]);
  const socket = said.join("").trim();
  assert.match(socket, /api\.sock$/);
  while (existsSync(socket)) await sleep(5);
});

test("a review is tried, rolled back, forked and applied", async () => {
  const workspace = `${process.env.HOME}/reviewed`;
  mkdirSync(workspace);
  const reviewed = await Session.start({ ...options, workspace, review: true });
  try {
    await reviewed.writeFile("kept", "text\n");
    await reviewed.snapshot("good");
    await reviewed.writeFile("mistake", "");
    const fork = await reviewed.fork("other", { label: "good" });
    await assert.rejects(fork.readText("mistake"), { errno: "ENOENT" });
    await fork.close();
    await assert.rejects(Session.connect("other"), SessionEnded);
    await fork.discard();
    await assert.rejects(fork.diff(), /no review named other/);
    assert.equal((await reviewed.restore()).label, (await reviewed.snapshots())[0].label);
    await reviewed.writeFile(".envrc", "");
  } finally {
    await reviewed.close();
  }
  assert.match(Buffer.from((await reviewed.diff("kept")).patch).toString(), /^\+text$/m);
  await assert.rejects(reviewed.apply([]), /names no file/);
  await assert.rejects(reviewed.apply(undefined, { alow: ".envrc" }), TypeError);
  await assert.rejects(reviewed.apply(undefined, { skipConflicts: true }), NotApplied);
  assert.deepEqual(readdirSync(workspace), ["kept"]);
  assert.deepEqual((await reviewed.apply(undefined, { allow: [".envrc"] })).applied, [".envrc"]);
});
