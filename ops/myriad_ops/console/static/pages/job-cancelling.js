// Cancelling a job or a sweep, after saying what else would go with it.

import { call } from "../core/api.js";
import { h, prose } from "../core/dom.js";
import { count, counted } from "../core/format.js";
import { ask, tell } from "../ui/dialog.js";

const MOST_NAMED = 5;

/** `noun` is "job" or "sweep". */
export function cancelButton(noun, { id, name, tenant }, feed) {
  const cancel = (validate_only) => call("CancelJobs", { ids: [id], validate_only });
  const tellOfEnd = ({ already_ended: [job] }) => tell("Nothing was cancelled", h("p", `${id} had already ended${job ? ` (${job.state})` : ""}.`));

  async function act() {
    const done = await cancel(false);
    await feed.refresh();
    if (!done.jobs.length) tellOfEnd(done);
  }

  function confirm(foreseen) {
    if (!foreseen.jobs.length) return tellOfEnd(foreseen);
    const what = noun === "job" ? id : `${counted(foreseen.jobs.length, "job")} of ${id}`;
    const text = `This ends ${what}, in the tenant ${tenant}. ${dependentsText(foreseen.dependents)}It cannot be undone.`;
    ask({ title: `Cancel ${name}?`, text, verb: `Cancel the ${noun}`, isDangerous: true, act });
  }
  const onclick = () => cancel(true).then(confirm, (error) => tell("Nothing was cancelled", h("p", prose(error.message))));
  return h("button", { onclick }, `Cancel ${noun}`);
}

function dependentsText(dependents) {
  const more = dependents.length - MOST_NAMED;
  const ids = dependents.slice(0, MOST_NAMED).map(({ id }) => id).join(", ");
  return ids && `It also cancels what was to start afterwards: ${ids}${more > 0 ? ` and ${count(more)} more` : ""}. `;
}
