// Calls to the server. Names in CamelCase are the RPCs of protos/, with the same fields.

import { session } from "./session.js";

export class CallError extends Error {
  /** `status` is 0 when the server did not answer. */
  constructor(message, status, code = "") {
    super(message);
    Object.assign(this, { status, code });
  }

  get mayPass() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

export async function call(name, fields = {}) {
  let response, answer;
  try {
    response = await fetch(`console/api/${name}`, {
      method: "POST",
      credentials: "omit",
      headers: { authorization: `Bearer ${session.token}`, "content-type": "application/json" },
      body: JSON.stringify(fields),
    });
    answer = await response.json();
  } catch {
    throw new CallError("The server does not answer.", 0);
  }
  if (response.ok) return answer;
  // A token that was good has been revoked, or has expired. Starting again asks for another.
  if (response.status === 401 && session.caller) location.reload();
  throw new CallError(answer.error?.message ?? response.statusText, response.status, answer.error?.code);
}
