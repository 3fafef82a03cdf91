// The conversation, as this browser keeps it for all its tabs. It holds no key, token or trace.

import { parse } from "./json.js";

const SLOT = `myriad-chat:${location.pathname}`;
// Of those that have ended. A turn that is open is always kept.
const MOST_TURNS = 50;

export function randomId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export const isOpen = ({ state }) => state === "running" || state === "waiting";

/** Each change starts from what is stored just then, so that no tab writes over another's turns. */
export class Memory {
  // Stands in where the storage is denied, as it may be to a framed page.
  #last = { id: randomId(), turns: [] };

  read() {
    try {
      const { id, turns } = parse(localStorage.getItem(SLOT));
      this.#last = { id, turns: turns.filter((turn) => turn.inputs && turn.requestId) };
    } catch {
      // Nothing is stored.
    }
    return this.#last;
  }

  save(record) {
    const { id, turns } = this.read();
    const index = turns.findIndex((each) => each.requestId === record.requestId);
    this.#write(id, index < 0 ? [...turns, record] : turns.with(index, record));
  }

  /** A new conversation, beside which the turns that wait for a person stay. */
  beginAnew() {
    this.#write(randomId(), this.read().turns.filter(isOpen));
  }

  forget({ requestId }) {
    const { id, turns } = this.read();
    this.#write(id, turns.filter((each) => each.requestId !== requestId));
  }

  /** Calls `listener` when another tab has changed it. */
  watch(listener) {
    addEventListener("storage", ({ key }) => key === SLOT && listener());
  }

  #write(id, turns) {
    this.#last = { id, turns };
    for (let most = MOST_TURNS; most >= 0; most = most ? Math.floor(most / 2) : -1) {
      const kept = turns.filter((turn, index) => isOpen(turn) || index >= turns.length - most);
      try {
        return localStorage.setItem(SLOT, JSON.stringify({ id, turns: kept }));
      } catch {
        // The storage is full, or denied. The chat works without it.
      }
    }
  }
}
