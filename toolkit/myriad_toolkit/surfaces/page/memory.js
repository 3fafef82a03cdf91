// The conversation, as this browser keeps it. It holds no key, token or trace.

const SLOT = `myriad-chat:${location.pathname}`;
const MOST_TURNS = 50;

export function randomId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export function newConversation() {
  return { id: randomId(), turns: [] };
}

export function recall() {
  try {
    const { id, turns } = JSON.parse(localStorage.getItem(SLOT));
    return { id, turns: turns.filter((turn) => turn.inputs && turn.requestId) };
  } catch {
    return newConversation();
  }
}

export function remember({ id, turns }) {
  for (let kept = MOST_TURNS; kept > 0; kept = Math.floor(kept / 2)) {
    try {
      return localStorage.setItem(SLOT, JSON.stringify({ id, turns: turns.slice(-kept) }));
    } catch {
      // The storage is full, or denied to a framed page. The chat works without it.
    }
  }
}
