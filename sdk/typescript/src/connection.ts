/** One connection to the API, which serves one caller at a time. */

import { closeSync, openSync } from "node:fs";
import { connect, type Socket } from "node:net";
import { basename, dirname } from "node:path";
import { fromReply, SessionEnded, type WireError } from "./errors.js";

export type WireBytes = string | { base64: string };

export interface Message {
  id?: number | null;
  method?: string;
  params?: unknown;
  result?: unknown;
  error?: WireError;
}

const NEWLINE = 10;
const CANCEL_MILLISECONDS = 5000;

export function toBuffer(data: string | Uint8Array): Buffer {
  if (typeof data === "string") return Buffer.from(data);
  return Buffer.from(data.buffer, data.byteOffset, data.byteLength);
}

export function toWire(data: Buffer): WireBytes {
  return { base64: data.toString("base64") };
}

export function fromWire(data: WireBytes): Buffer {
  return typeof data === "string" ? Buffer.from(data) : Buffer.from(data.base64, "base64");
}

export function resultOf(reply: Message): unknown {
  if (reply.error) throw fromReply(reply.error);
  return reply.result;
}

function noSession(path: string, error: NodeJS.ErrnoException): Error {
  if (error.code !== "ENOENT" && error.code !== "ECONNREFUSED") return error;
  return new SessionEnded(
    `no session is running at ${path}. \`weir session list\` shows those that are`,
  );
}

/** By way of its folder, since the path may be too long for an address. */
function connectTo(path: string): Socket {
  let folder: number;
  try {
    folder = openSync(dirname(path), "r");
  } catch (error) {
    throw noSession(path, error as Error);
  }
  const socket = connect(`/proc/self/fd/${folder}/${basename(path)}`);
  const closeFolder = () => {
    socket.off("connect", closeFolder).off("close", closeFolder);
    closeSync(folder);
  };
  return socket.on("connect", closeFolder).on("close", closeFolder);
}

export class Connection {
  readonly unanswered = new Set<number>();
  readonly #socket: Socket;
  #lastId = 0;
  #unread: Buffer[] = [];
  #fault?: Error;
  #wake?: () => void;
  #cancelled?: Promise<void>;

  constructor(path: string) {
    this.#socket = connectTo(path)
      .on("data", (data: Buffer) => {
        this.#onData(data);
      })
      .on("error", (error: NodeJS.ErrnoException) => {
        if (error.syscall === "connect") this.#fault = noSession(path, error);
      })
      .on("close", () => {
        this.#fault ??= new SessionEnded("the session has ended");
        this.#wake?.();
      });
  }

  get isReusable(): boolean {
    return !this.unanswered.size && !this.#cancelled && !this.#socket.destroyed;
  }

  #onData(data: Buffer): void {
    if (this.#cancelled) return;
    if (this.#unread.length) this.#socket.pause(); // until the caller has caught up
    this.#unread.push(data);
    this.#wake?.();
  }

  /** Reads up to the first place that `endIn` finds in a piece, where it gives -1 to go on. */
  async #read(endIn: (piece: Buffer, sizeSoFar: number) => number): Promise<Buffer> {
    const pieces: Buffer[] = [];
    for (let size = 0; ; ) {
      let piece;
      while ((piece = this.#unread.shift()) === undefined) {
        if (this.#fault) throw this.#fault;
        this.#socket.resume();
        await new Promise<void>((resolve) => (this.#wake = resolve));
      }
      const end = endIn(piece, size);
      if (end >= 0) {
        if (end < piece.length) this.#unread.unshift(piece.subarray(end));
        const last = piece.subarray(0, end);
        return pieces.length ? Buffer.concat([...pieces, last]) : last;
      }
      pieces.push(piece);
      size += piece.length;
    }
  }

  /** Returns the call's id. */
  send(method: string, params: object = {}): number {
    const id = ++this.#lastId;
    const line = JSON.stringify({ jsonrpc: "2.0", id, method, params });
    if (!this.#cancelled) this.#socket.write(line + "\n");
    this.unanswered.add(id);
    return id;
  }

  /** The next reply or notification. The bytes that follow a `command.output` become its `data`. */
  async receive(): Promise<Message> {
    const line = await this.#read((piece) => piece.indexOf(NEWLINE) + 1 || -1);
    const message = JSON.parse(line.toString()) as Message;
    if (message.method === "command.output") {
      const { size, ...rest } = message.params as { size: number };
      const data = await this.#read((piece, got) => (got + piece.length < size ? -1 : size - got));
      message.params = { ...rest, data };
    } else if (message.id === null) resultOf(message);
    else if (message.id !== undefined) this.unanswered.delete(message.id);
    return message;
  }

  /** Cancels its calls, and closes once they have ended: Weir hangs up when it has answered a
   * client that sends no more. */
  cancel(): Promise<void> {
    if (this.#cancelled || this.#socket.closed) return this.#cancelled ?? Promise.resolve();
    for (const request of [...this.unanswered]) this.send("cancel", { request });
    this.#unread = [];
    this.#socket.end().resume();
    const timer = setTimeout(() => this.#socket.destroy(), CANCEL_MILLISECONDS);
    return (this.#cancelled = new Promise((resolve) => {
      this.#socket.on("close", () => {
        clearTimeout(timer);
        resolve();
      });
    }));
  }

  /** Only a connection that is in use keeps the program running. */
  setInUse(inUse: boolean): void {
    if (inUse) this.#socket.ref();
    else this.#socket.unref();
  }

  close(): void {
    this.#unread = [];
    this.#socket.destroy();
  }
}
