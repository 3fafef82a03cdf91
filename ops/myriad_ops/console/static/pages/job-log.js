// The end of a real job's log, followed as it grows.

import { call } from "../core/api.js";
import { h } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { card } from "../ui/parts.js";
import { empty } from "../ui/states.js";

const MOST_CHARACTERS = 200_000;
// The server sends chunks of about this size, so one that is smaller is the last.
const FULL_CHUNK_BYTES = 250_000;
const TERMINAL_CODES = /\u001b\[[0-9;?]*[A-Za-z]/g;

export function logCard(id, isOver) {
  const feed = new Feed((before) => load(id, isOver(), before), { isFinal: ({ isWhole }) => isWhole });
  const render = ({ text, isCut }) =>
    text
      ? [
          h(".log", { tabindex: "0", role: "log", "aria-live": "off" }, h("pre", text.replace(TERMINAL_CODES, ""))),
          isCut && h("p.note", "This is the end of the log. ", h("code", `myriad logs ${id}`), " prints all of it."),
        ]
      : empty("jobs", "It has printed nothing");
  return card({ title: "Log" }, feed.show(render));
}

async function load(id, wasOver, before = { text: "", offset: 0 }) {
  const read = async (offset) => (await call("ReadJobLog", { id, offset })).replies[0];
  let { text, offset, isCut } = before;
  let chunk = await read(offset);
  if (chunk && chunk.end_offset - offset > FULL_CHUNK_BYTES) {
    offset = await nearTheEnd(read, offset);
    [text, isCut, chunk] = ["", true, await read(offset)];
  }
  text += chunk?.text ?? "";
  isCut ||= text.length > MOST_CHARACTERS;
  return { text: text.slice(-MOST_CHARACTERS), offset: chunk?.end_offset ?? offset, isCut, isWhole: wasOver && !chunk };
}

/** A log does not say how long it is. Strides that double and then halve find out in a few reads. */
async function nearTheEnd(read, offset) {
  let stride = MOST_CHARACTERS / 2;
  for (; await read(offset + stride); stride *= 2) offset += stride;
  while ((stride /= 2) >= MOST_CHARACTERS / 2) if (await read(offset + stride)) offset += stride;
  return Math.max(offset - MOST_CHARACTERS / 2, 0);
}
