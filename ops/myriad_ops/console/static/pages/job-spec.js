// What a job asked for.

import { h } from "../core/dom.js";
import { bytes, count, date, duration } from "../core/format.js";
import { card, facts } from "../ui/parts.js";

const FORMATS = {
  ...Object.fromEntries(["duration", "time_limit", "checkpoint_interval", "grace", "step_timeout", "start_timeout", "deadline"].map((key) => [key, duration])),
  memory: bytes,
  gpu_memory: bytes,
  deadline_unix_s: date,
  // These may hold keys, and a screen is often shared.
  env: (values) => Object.keys(values).join(" "),
  webhook: (url) => url.replace(/^(\w+:\/\/)(?:[^/?#]*@)?([^/?#]*).*/s, "$1$2/…"),
  files: (digests) => Object.keys(digests).join(" "),
};

function text(key, value) {
  if (Object.hasOwn(FORMATS, key)) return FORMATS[key](value);
  if (typeof value !== "object") return Number.isInteger(value) ? count(value) : String(value);
  if (Array.isArray(value)) return value.map((item) => text("", item)).join(typeof value[0] === "object" ? "; " : " ");
  const parts = Object.entries(value).map(([name, part]) => [name, text(key === "adapters" ? "" : name, part)]);
  return parts.filter(([, part]) => part).map(([name, part]) => `${name}: ${part}`).join(", ");
}

export function specCard({ spec }, form) {
  const { name, tenant, kind, simulate, command, after, workload, model, ...rest } = spec;
  const fields = { model: model?.name ?? model ?? "", ...rest };
  return card({ title: "Spec" }, facts(Object.entries(fields).map(([key, value]) => [key, text(key, value)]), form));
}

/** As it was written: text for a shell, or a list. */
export function commandCard({ spec: { command: words }, variables }) {
  const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);
  const isText = words.length === 3 && words[0] === "/bin/sh" && words[1] === "-c";
  const given = Object.entries(variables).sort().map(([name, value]) => [name, h("code", value)]);
  return card({ title: "Command" }, h("pre.code", { tabindex: "0" }, isText ? words[2].trim() : words.map(quoted).join(" ")), given.length > 0 && facts(given, "inline"));
}
