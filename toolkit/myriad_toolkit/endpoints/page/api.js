// The app's HTTP endpoints, which lie under the page's own path.

import { parse } from "./json.js";

// The server sends something every 15 s, so a stream that is silent for longer is dead.
const LONGEST_SILENCE_MS = 45_000;
// These have the status of a busy app, but last until somebody makes room.
const NO_ROOM = ["storage_quota", "disk_full"];

export class ApiError extends Error {
  /** `status` is 0 if the server did not answer. */
  constructor(message, status, code) {
    super(message);
    Object.assign(this, { status, code });
  }

  get mayPass() {
    return [0, 429, 502, 503, 504].includes(this.status) && !NO_ROOM.includes(this.code);
  }
}

export class Api {
  #token;

  constructor(token) {
    this.#token = token;
  }

  info = () => this.#json("info");
  run = (id) => this.#json(`runs/${id}`);
  cancel = (id) => this.#json(`runs/${id}/cancel`, {});
  decide = (id, decision) => this.#json(`runs/${id}/decide`, decision);
  start = (request) => this.#events("runs", { ...request, stream: true });
  follow = (id) => this.#events(`runs/${id}/events?until_waiting=true`);

  async #json(path, body) {
    const response = await this.#send(path, body, AbortSignal.timeout(LONGEST_SILENCE_MS));
    return response.text().then(parse).catch(unreachable);
  }

  // EventSource can send neither a token nor a body.
  async *#events(path, body) {
    const connection = new AbortController();
    const heard = async (awaited) => {
      const timer = setTimeout(() => connection.abort(), LONGEST_SILENCE_MS);
      return awaited.finally(() => clearTimeout(timer));
    };
    try {
      const response = await heard(this.#send(path, body, connection.signal));
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      for (let unfinished = ""; ; ) {
        const { value, done } = await heard(reader.read().catch(unreachable));
        if (done) unreachable();
        const lines = (unfinished + value).split("\n\n");
        unfinished = lines.pop();
        for (const line of lines) {
          if (line === "data: [DONE]") return;
          const event = parse(line.slice("data: ".length));
          if (event.error) throw new ApiError(event.error.message, brokenOff(event.error));
          yield event;
        }
      }
    } finally {
      connection.abort();
    }
  }

  async #send(path, body, signal) {
    if (!/^[!-~]+$/.test(this.#token)) throw new ApiError("That is not a token.", 401);
    const response = await fetch(`${location.pathname}/${path}`, {
      method: body ? "POST" : "GET",
      headers: { authorization: `Bearer ${this.#token}`, "content-type": "application/json" },
      body: body && JSON.stringify(body),
      signal,
    }).catch(unreachable);
    if (response.ok) return response;
    const { error } = await response.json().catch(() => ({}));
    throw new ApiError(error?.message ?? `The server answered ${response.status}.`, response.status, error?.code);
  }
}

function brokenOff(error) {
  return error.type === "server_error" ? 503 : 400;
}

function unreachable() {
  throw new ApiError("The server cannot be reached.", 0);
}

/** Waits that grow from `firstMs` to `mostMs`. */
export class Pacer {
  #count = 0;
  wake = () => {};

  constructor(firstMs, mostMs) {
    Object.assign(this, { firstMs, mostMs });
  }

  reset() {
    this.#count = 0;
  }

  wait() {
    const delayMs = Math.min(this.firstMs * 1.3 ** this.#count++, this.mostMs);
    return new Promise((resolve) => setTimeout((this.wake = resolve), delayMs));
  }
}
