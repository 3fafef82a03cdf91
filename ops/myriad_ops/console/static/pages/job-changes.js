import { call } from "../core/api.js";
import { h } from "../core/dom.js";
import { session } from "../core/session.js";
import { ask, field } from "../ui/dialog.js";

/** An owner changes a job that waits, and an admin one that runs. */
export function changeButtons(job, feed) {
  const button = (label, open) => h("button", { onclick: () => open(job, feed) }, label);
  if (job.state === "pending") return session.manages(job) && button("Change", change);
  return job.state === "running" && session.isAdmin && [button("Time limit", extend), button("Requeue", requeue)];
}

const hoursOf = ({ spec }) => (spec.time_limit ? String(+(spec.time_limit / 3600).toFixed(4)) : "");
const hoursField = (job, note, required) => field("Time limit in hours", h("input", { name: "hours", type: "number", min: "0.001", step: "any", value: hoursOf(job), required }), note);
const timeLimit = (hours) => `${Math.round(hours * 3600)}s`;
const update = (job, feed, changes) => call("UpdateJob", { id: job.id, changes }).then(() => feed.refresh());

function change(job, feed) {
  const fields = [
    field("Priority", h("input", { name: "priority", type: "number", value: String(job.spec.priority), required: true }), "It preempts colleagues' jobs only if a lead sets it."),
    hoursField(job, "A shorter one may let it fill a gap.", false),
  ];
  const act = ({ priority, hours }) =>
    update(job, feed, { ...(+priority !== job.spec.priority && { priority: +priority }), ...(hours && hours !== hoursOf(job) && { time_limit: timeLimit(hours) }) });
  ask({ title: `Change ${job.name}`, text: "It keeps its age in the queue.", fields, verb: "Change the job", act });
}

function extend(job, feed) {
  const fields = [hoursField(job, "The whole limit, counted from the start of this attempt.", true)];
  ask({ title: `Time limit of ${job.name}`, fields, verb: "Set the limit", act: ({ hours }) => update(job, feed, { time_limit: timeLimit(hours) }) });
}

function requeue(job, feed) {
  const act = () => call("RequeueJob", { id: job.id }).then(() => feed.refresh());
  ask({ title: `Requeue ${job.name}?`, text: "It stops, waits again, and goes on from its last checkpoint.", verb: "Requeue the job", isDangerous: true, act });
}
