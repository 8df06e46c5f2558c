/** The connections to one session. Each call borrows one for itself, so that a slow reader holds
 * up only its own command. */

import { homedir } from "node:os";
import { isAbsolute, resolve } from "node:path";
import { Connection, resultOf } from "./connection.js";
import { SessionEnded } from "./errors.js";

/** Of each kind, so that commands and prompts which take long leave room for the calls that end
 * them. */
const MOST_CALLS = 128;

export function socketOf(name: string): string {
  if (name.includes("/")) return resolve(name);
  const state = process.env.XDG_STATE_HOME ?? "";
  return `${isAbsolute(state) ? state : `${homedir()}/.local/state`}/weir/sessions/${name}/api.sock`;
}

class Turns {
  #free = MOST_CALLS;
  readonly #waiting = new Set<(isGiven: boolean) => void>();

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
  readonly #turns = { command: new Turns(), tool: new Turns(), other: new Turns() };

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
    if (connection.isReusable) {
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
