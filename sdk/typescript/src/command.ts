/** Runs one command: feeds its input and gathers its output. */

import { StringDecoder } from "node:string_decoder";
import {
  fromWire,
  resultOf,
  toBuffer,
  toWire,
  type Connection,
  type Message,
  type WireBytes,
} from "./connection.js";
import { Code, Refused, WeirError, type WireRefusal } from "./errors.js";
import type { Output, Result, RunOptions } from "./types.js";

export const PIECE_BYTES = 1 << 20;
const MAX_OUTPUT = 64 << 20;

interface Reply {
  status: number;
  stdout: WireBytes;
  stderr: WireBytes;
  truncated: boolean;
  action: number | null;
  refusals: WireRefusal[];
  refused: boolean;
  timed_out: boolean;
  cancelled: boolean;
  repeated?: boolean;
  limits?: string[];
}

class Stream {
  readonly pieces: Buffer[] = [];
  room: number;
  #decoder?: StringDecoder;

  constructor(
    readonly name: Output["stream"],
    readonly options: RunOptions,
  ) {
    this.room = options.maxOutput ?? MAX_OUTPUT;
  }

  add(data: Buffer, isLast = false): unknown {
    if (this.room > 0) this.pieces.push(data.subarray(0, this.room));
    this.room -= data.length;
    if (!this.options.onOutput) return;
    this.#decoder ??= new StringDecoder();
    const text = isLast ? this.#decoder.end(data) : this.#decoder.write(data);
    return (data.length || text) && this.options.onOutput({ stream: this.name, data, text });
  }
}

function toResult(reply: Reply, stdout: Stream, stderr: Stream): Result {
  const stdoutBytes = Buffer.concat(stdout.pieces);
  const stderrBytes = Buffer.concat(stderr.pieces);
  let stdoutText: string | undefined, stderrText: string | undefined;
  return {
    status: reply.status,
    ok: reply.status === 0,
    get stdout(): string {
      return (stdoutText ??= stdoutBytes.toString());
    },
    get stderr(): string {
      return (stderrText ??= stderrBytes.toString());
    },
    stdoutBytes,
    stderrBytes,
    truncated: reply.truncated || stdout.room < 0 || stderr.room < 0,
    timedOut: reply.timed_out,
    action: reply.action,
    refusals: reply.refusals.map((refusal) => new Refused(refusal)),
    repeated: reply.repeated ?? false,
    limits: reply.limits ?? [],
  };
}

export async function run(
  connection: Connection,
  argv: readonly string[],
  options: RunOptions,
): Promise<Result> {
  const { timeout, cwd, env, agent, callId, onOutput } = options;
  if (Number.isNaN(timeout)) throw new RangeError("the timeout is not a number");
  const streams = { stdout: new Stream("stdout", options), stderr: new Stream("stderr", options) };
  let rest = toBuffer(options.stdin ?? "");
  const nextPiece = () => {
    const piece = rest.subarray(0, PIECE_BYTES);
    rest = rest.subarray(PIECE_BYTES);
    return toWire(piece);
  };
  const request = connection.send("command.run", {
    argv,
    timeout,
    cwd,
    env,
    agent,
    call_id: callId,
    // Weir keeps, for a retry, only output that it has not streamed.
    stream: callId === undefined || onOutput !== undefined,
    buffered: onOutput === undefined,
    raw: true,
    stdin: rest.length ? nextPiece() : undefined,
    keep_stdin: rest.length > 0,
  });
  let message: Message;
  do {
    if (rest.length && connection.unanswered.size === 1)
      connection.send("command.input", { request, data: nextPiece(), close: !rest.length });
    message = await connection.receive();
    if (message.method === "command.output") {
      const { stream, data } = message.params as { stream: Output["stream"]; data: Buffer };
      await streams[stream].add(data);
    } else if (message.error) rest = Buffer.alloc(0); // it reads no more; its own reply says why
  } while (message.id !== request);
  while (connection.unanswered.size) await connection.receive();

  const reply = resultOf(message) as Reply;
  await streams.stdout.add(fromWire(reply.stdout), true);
  await streams.stderr.add(fromWire(reply.stderr), true);
  if (reply.cancelled) throw new WeirError("the command was cancelled", Code.cancelled);
  const result = toResult(reply, streams.stdout, streams.stderr);
  const refusal = reply.refusals.at(-1);
  if (reply.refused && refusal) throw new Refused(refusal, result);
  return result;
}
