// Node's side of tests/bench/sdks.py.

import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { promisify } from "node:util";
import { Session } from "../../sdk/typescript/dist/index.js";

/** The median seconds of two functions, which take turns. */
async function medians(sides, rounds) {
  const figures = [[], []];
  for (let turn = 0; turn < rounds; turn++) {
    for (const at of turn % 2 ? [1, 0] : [0, 1]) {
      const start = performance.now();
      await sides[at]();
      figures[at].push((performance.now() - start) / 1000);
    }
  }
  return figures.map((seconds) => seconds.sort((a, b) => a - b)[rounds >> 1]);
}

await Session.with({}, async (session) => {
  const timings = [];
  for (const [, argv, rounds] of JSON.parse(process.argv[2])) {
    const native = () =>
      promisify(execFile)(argv[0], argv.slice(1), { encoding: "buffer", maxBuffer: Infinity });
    timings.push(await medians([() => session.run(argv), native], rounds));
  }
  const data = readFileSync("bytes");
  const files = [() => session.readBytes("bytes"), () => session.writeFile("copy", data)];
  console.log(JSON.stringify([...timings, await medians(files, 3)]));
});
