/** The connections to one session. Each call borrows one for itself, so that a slow reader holds
 * up only its own command. */

import { homedir } from "node:os";
import { isAbsolute, resolve } from "node:path";
import { Connection, resultOf } from "./connection.js";
import { Code, SessionEnded, WeirError } from "./errors.js";

/** The session's connections are for all of its clients. */
const MOST_IDLE = 16;

export function socketOf(name: string): string {
  if (name.includes("/")) return resolve(name);
  const state = process.env.XDG_STATE_HOME ?? "";
  return `${isAbsolute(state) ? state : `${homedir()}/.local/state`}/weir/sessions/${name}/api.sock`;
}

/** A session that is ending fails its calls with these codes too. */
function mayMeanTheEnd(error: unknown): boolean {
  return (
    error instanceof WeirError && (error.code === Code.failed || error.code === Code.cancelled)
  );
}

class Turns {
  #free: number;
  readonly #waiting = new Set<(isGiven: boolean) => void>();

  constructor(most: number) {
    this.#free = most;
  }

  async take(signal?: AbortSignal): Promise<void> {
    signal?.throwIfAborted();
    if (this.#free) {
      this.#free--;
      return;
    }
    const isGiven = await new Promise<boolean>((resolve) => {
      const wake = (isGiven: unknown) => {
        this.#waiting.delete(wake);
        signal?.removeEventListener("abort", wake);
        resolve(isGiven === true);
      };
      this.#waiting.add(wake);
      signal?.addEventListener("abort", wake);
    });
    if (!isGiven) signal?.throwIfAborted();
  }

  giveBack(): void {
    const [next] = this.#waiting;
    if (next) next(true);
    else this.#free++;
  }
}

export class Link {
  isClosed = false;
  readonly #idle: Connection[] = [];
  readonly #busy = new Set<Connection>();
  /** Commands and prompts can take long, so they queue apart from the calls that may end them. All
   * are within the session's own limits. */
  readonly #turns = { command: new Turns(128), tool: new Turns(128), other: new Turns(32) };

  constructor(readonly socket: string) {}

  take(): Connection {
    if (this.isClosed) throw new SessionEnded("the session is closed");
    const connection = this.#idle.pop() ?? new Connection(this.socket);
    connection.setInUse(true);
    this.#busy.add(connection);
    return connection;
  }

  giveBack(connection: Connection): void {
    this.#busy.delete(connection);
    if (connection.isReusable && this.#idle.length < MOST_IDLE) {
      connection.setInUse(false);
      this.#idle.push(connection);
    } else connection.close();
  }

  /** What `use` leaves unfinished is cancelled. */
  async borrow<T>(
    kind: "command" | "tool" | "other",
    signal: AbortSignal | undefined,
    use: (connection: Connection) => Promise<T>,
  ): Promise<T> {
    await this.#turns[kind].take(signal);
    let connection: Connection | undefined;
    const cancel = () => void connection?.cancel();
    try {
      signal?.throwIfAborted();
      signal?.addEventListener("abort", cancel);
      return await use((connection = this.take()));
    } catch (error) {
      if (connection?.unanswered.size) await connection.cancel();
      signal?.throwIfAborted();
      if (connection && !connection.unanswered.size && mayMeanTheEnd(error)) {
        connection.send("session.info");
        await connection.receive(); // which then throws SessionEnded
      }
      throw error;
    } finally {
      signal?.removeEventListener("abort", cancel);
      if (connection) this.giveBack(connection);
      this.#turns[kind].giveBack();
    }
  }

  call<T>(method: string, params?: object, signal?: AbortSignal): Promise<T> {
    return this.borrow(method === "tool.call" ? "tool" : "other", signal, async (connection) => {
      connection.send(method, params);
      return resultOf(await connection.receive()) as T;
    });
  }

  close(): void {
    this.isClosed = true;
    for (const connection of [...this.#idle.splice(0), ...this.#busy]) connection.close();
  }
}
