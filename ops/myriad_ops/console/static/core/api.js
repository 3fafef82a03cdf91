// Calls to the server. Names in CamelCase are the RPCs of protos/, with the same fields,
// except that enums come back as lower-case words, and the text in `x_json` as the value `x`.

import { session } from "./session.js";

// A connection that has died in silence would otherwise freeze the page, with no word of it.
const USUAL_PATIENCE_S = 45;

class CallError extends Error {
  /** `status` is 0 when the server did not answer. */
  constructor(message, status, code = "") {
    super(message);
    Object.assign(this, { status, code });
  }

  get mayPass() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

export async function call(name, fields = {}, patienceS = USUAL_PATIENCE_S) {
  let response, answer;
  try {
    response = await fetch(`console/api/${name}`, {
      method: "POST",
      credentials: "omit",
      headers: { authorization: `Bearer ${session.token}`, "content-type": "application/json" },
      body: JSON.stringify(fields),
      signal: AbortSignal.timeout(1000 * patienceS),
    });
    answer = parse(await response.text());
  } catch {
    throw new CallError("The server does not answer.", 0);
  }
  if (response.ok) return answer;
  // A token that was good has been revoked, or has expired. Starting again asks for another.
  if (response.status === 401 && session.caller) location.reload();
  throw new CallError(answer.error?.message ?? response.statusText, response.status, answer.error?.code);
}

/** A long integer in a user's data, such as an account that someone approves, keeps its digits. */
function parse(text) {
  if (!JSON.rawJSON || !/[:,[]-?\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (key, value, { source }) => (/^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? JSON.rawJSON(source) : value));
}
