// The jobs that one job waits for, and those that wait for it.

import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { card, jobLink, named, stateCounts, status } from "../ui/parts.js";
import { table } from "../ui/table.js";

export function afterCards(job, { after, dependents, more_dependents }) {
  const unlisted = job.spec.after.length - after.length;
  const cards = [
    after.length > 0 && listed("It starts after", after, unlisted > 0 && `And ${count(unlisted)} more.`),
    dependents.length > 0 && listed("Waiting for it", dependents, `${more_dependents ? `And ${count(more_dependents)} more. ` : ""}They are cancelled unless this job succeeds.`),
  ].filter(Boolean);
  return cards.length > 0 && h(".pair", cards);
}

function listed(title, rows, note) {
  const columns = {
    "~Job": ({ id, name }) => named(jobLink(id, name), name !== id && id),
    State: ({ state, states }) => (states ? stateCounts(states) : status(state)),
  };
  return card({ title }, table(columns, rows, ({ id }) => id), note && h("p.note", note));
}
