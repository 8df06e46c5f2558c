/** Follows a session's events, on a connection of their own. */

import { resultOf, type Connection } from "./connection.js";
import { Code, SessionEnded } from "./errors.js";
import type { Link } from "./link.js";
import type { Event, Events } from "./types.js";

async function nextEvent(connection: Connection): Promise<Event> {
  for (;;) {
    const message = await connection.receive();
    if (message.method === "event") {
      const { seq, action } = message.params as Event;
      return { seq, action };
    }
    if (message.id === undefined) continue;
    if (message.error?.code !== Code.cancelled) resultOf(message);
    throw new SessionEnded("the session has ended");
  }
}

export async function follow(link: Link, params: object): Promise<Events> {
  const connection = link.take();
  let isClosed = false;
  const close = () => {
    isClosed = true;
    connection.close();
    link.giveBack(connection);
  };
  try {
    connection.send("events.follow", params);
    resultOf(await connection.receive());
  } catch (error) {
    close();
    throw error;
  }
  return {
    close,
    [Symbol.dispose]: close,
    async *[Symbol.asyncIterator]() {
      try {
        for (;;) yield await nextEvent(connection);
      } catch (error) {
        if (!isClosed && !link.isClosed) throw error;
      } finally {
        close();
      }
    },
  };
}
