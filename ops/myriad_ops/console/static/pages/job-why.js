// Why a job waits. It is asked for apart from the job, since a forecast can take seconds.

import { call } from "../core/api.js";
import { h, prose, update } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { count, counted, duration, sentence, words } from "../core/format.js";
import { href } from "../core/place.js";
import { card, facts, jobLink, named, status } from "../ui/parts.js";
import { loading } from "../ui/states.js";
import { sizesTable } from "./job-sizes.js";

const MOST_BLOCKERS_SHOWN = 12;

export const isWaiting = (job) => ["pending", "recovering"].includes(job.state);

export function waitingCard(id, jobFeed) {
  const waits = () => Boolean(jobFeed.data) && isWaiting(jobFeed.data.job);
  const feed = new Feed(async () => (waits() ? call("ExplainJob", { id }) : null), { isFinal: (why) => !why });
  const content = feed.show((why) => why && explanation(why, jobFeed.data?.details.slurm));
  const element = card({ title: "Why it waits" }, content);
  element.hidden = true;
  jobFeed.watch(() => {
    if (element.hidden !== waits()) return;
    element.hidden = !waits();
    update(content, waits() && loading());
    feed.refresh();
  });
  return element;
}

function explanation(why, slurm) {
  const { refusal, estimated_start_s, assumptions } = why;
  const start = estimated_start_s === undefined ? why.no_estimate_reason && named("Cannot be foreseen", why.no_estimate_reason) : `In about ${duration((estimated_start_s - why.time_s) / (why.clock_speed ?? 1))}`;
  return [
    h("p.large", prose(refusal ? sentence(refusal.message) : why.summary)),
    facts([
      ["Requeued", refusal && why.sent_back && prose(why.sent_back)],
      ["Cause", refusal && words(refusal.cause)],
      ["In Slurm", slurm?.id && [`Job ${slurm.id} `, status(slurm.state), " ", h("a", { href: href(["nodes", slurm.pool]) }, slurm.pool)]],
      // Slurm does not say how many are ahead, and a job that waits for others is in no queue.
      ["Jobs ahead", refusal && !["queue", "dependency", "budget"].includes(refusal.cause) && count(why.jobs_ahead)],
      ["In the way", inTheWay(why)],
      ["Size", why.sizing?.summary],
      ["What would help", refusal?.suggestion && prose(refusal.suggestion)],
      ["Estimated start", start],
      ["Assuming", assumptions.length > 0 && h("small", assumptions.join(" "))],
    ]),
    why.sizing?.choices.length > 0 && sizesTable(why.sizing, why.clock_speed),
  ];
}

function inTheWay({ blocking_jobs, more_blocking_jobs, other_tenants_jobs: hidden, other_tenants_chips }) {
  const links = blocking_jobs.slice(0, MOST_BLOCKERS_SHOWN).map((id) => jobLink(id));
  const more = blocking_jobs.length - links.length + more_blocking_jobs;
  const counts = [
    more > 0 && `${count(more)} more`,
    hidden > 0 && `${counted(hidden, "job")} of ${hidden === 1 ? "another tenant" : "other tenants"} (${counted(other_tenants_chips, "chip")})`,
  ].filter(Boolean);
  const parts = [...links, ...counts];
  const before = (index) => (counts.length && index === parts.length - 1 ? " and " : ", ");
  return parts.length > 0 && parts.map((part, index) => [index > 0 && before(index), part]);
}
