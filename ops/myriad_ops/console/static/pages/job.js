import { call } from "../core/api.js";
import { cluster } from "../core/cluster.js";
import { h, prose } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { count, counted, date, duration, NONE, percent, sentence, sum, words } from "../core/format.js";
import { href } from "../core/place.js";
import { session } from "../core/session.js";
import { placementMap } from "../map/placement.js";
import { bar, breakdown } from "../ui/bars.js";
import { hardwareBadge } from "../ui/hardware-badge.js";
import { basisBadge, card, facts, heading, isOpen, jobLink, status, tile } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { afterCards } from "./job-after.js";
import { cancelButton } from "./job-cancelling.js";
import { changeButtons } from "./job-changes.js";
import { outputsCard } from "./job-files.js";
import { logCard } from "./job-log.js";
import { lossCard } from "./job-loss.js";
import { sizesCard } from "./job-sizes.js";
import { commandCard, specCard } from "./job-spec.js";
import { paceCard, slowCard, stepTiles } from "./job-steps.js";
import { isWaiting, waitingCard } from "./job-why.js";
import { hasEnd } from "./jobs.js";
import { planDetails } from "./plan-details.js";

const MOST_EVENTS_SHOWN = 100;
const LOST_TO = {
  detection: "Noticing a fault",
  waiting: "Waiting for chips",
  restart: "Restarting",
  repeated_work: "Repeated work",
  checkpoints: "Checkpoints",
  slowed: "Running slowed",
  fewer_replicas: "Short of replicas",
};

const hasEnded = (job) => job.end_s !== undefined;
const isReal = (job) => "command" in job.spec || (["finetune", "serve"].includes(job.kind) && !job.spec.simulate);
const hasFolder = (job) => isReal(job) && job.kind !== "serve";
/** A span of cluster time, which for a real job is shown in real time. */
const span = (job, clusterS) => duration(clusterS / (job.clock_speed ?? 1));
const clockOf = (job) => (job.clock_speed ? "real time" : "cluster time");

export function jobPage(id) {
  const feed = new Feed((before) => load(id, before?.events ?? []), { isFinal: ({ isWhole }) => isWhole });
  const former = h("span", "Where it last ran");
  const onMap = h("a", "Show on the map");
  const placement = card({ title: "Placement", basis: hardwareBadge({ isMeant: (pool) => feed.data?.job.placement.some(({ tray }) => tray.startsWith(`${pool}/`)), feeds: [feed] }), aside: [former, onMap] }, placementMap(feed));
  const ofRealJobs = h(".region");
  feed.watch(() => {
    const job = feed.data?.job;
    placement.hidden = !job?.placement.length;
    former.hidden = ["running", "recovering"].includes(job?.state);
    Object.assign(onMap, { hidden: !former.hidden, href: href(["overview"], { job: job?.id }) });
    if (job && isReal(job) && !ofRealJobs.hasChildNodes()) {
      const isOver = () => !feed.data || hasEnded(feed.data.job);
      ofRealJobs.append(lossCard(id, isOver), ...(hasFolder(job) && session.mayChange ? [outputsCard(id)] : []), logCard(id, isOver));
    }
  });
  return [
    feed.show(({ job }) => [top(job, feed), job.state === "failed" && failureCard(job)]),
    waitingCard(id, feed),
    feed.showIfAny(({ job, details }) => (job.state === "rejected" ? refusalCard(job) : summary(job, details))),
    ofRealJobs,
    placement,
    feed.showIfAny(particulars),
  ];
}

function summary(job, details) {
  return [tiles(job), afterCards(job, details), slowCard(job), sizesCard(job), job.spec.command && commandCard(job), paceCard(job, details)];
}

function particulars({ job, events }) {
  const history = h(".stack", job.attempts > 0 && lostCard(job), eventsCard(job, events));
  return job.plan ? [h(".pair", stepCard(job), history), specCard(job, "columns")] : h(".pair", specCard(job), history);
}

async function load(id, known) {
  const job = await call("GetJob", { id });
  const [{ replies, may_have_more }, details] = await Promise.all([call("WatchJob", { id, after_sequence: known.at(-1)?.sequence }), call("job-details", { id })]);
  const events = [...known, ...replies.filter((event) => event.type !== "progress")];
  // What it was to start after may outlive it, and its webhook is called once it has ended.
  const mayChange = job.spec.webhook || details.after.some(({ state, states }) => [state, ...Object.keys(states ?? {})].some(isOpen));
  return { job, details, events, isWhole: hasEnded(job) && !may_have_more && !mayChange };
}

function top(job, feed) {
  const hasOwnCard = isWaiting(job) || ["failed", "rejected"].includes(job.state);
  const by = `submitted by ${job.submitted_by}${job.owner === job.submitted_by ? "" : ` for ${job.owner}`} on ${date(job.submit_unix_s)}`;
  const lines = [!hasOwnCard && job.reason && prose(sentence(job.reason)), job.budget_warning, job.webhook_result && `Webhook: ${job.webhook_result}`];
  return heading(job.name, {
    back: { label: "Jobs", href: href(["jobs"], { view: hasEnded(job) ? "all" : isWaiting(job) ? "waiting" : "running" }) },
    beside: [status(job.state), basisBadge(isReal(job) ? "real" : "simulated")],
    lead: [`${job.id} · ${job.kind} · `, job.sweep && [jobLink(job.sweep), " · "], `${job.tenant} · ${by}`, lines.filter(Boolean).map((line) => [h("br"), line])],
    actions: [changeButtons(job, feed), session.manages(job) && !hasEnded(job) && cancelButton("job", job, feed)],
  });
}

function failureCard({ reason }) {
  return h("section.card.failed", { "aria-label": "Why it failed" }, h("header", h("h2", "Why it failed")), h("p.large.lines", prose(sentence(reason))));
}

function refusalCard({ refusal, reason }) {
  const help = refusal?.suggestion && facts([["What would help", prose(refusal.suggestion)]]);
  return card({ title: "Why it can never run here" }, h("p.large", sentence(refusal?.message ?? reason)), help);
}

function tiles(job) {
  const endS = job.end_s ?? cluster().data?.time_s ?? NaN;
  const hasStarted = job.start_s !== undefined;
  const tookS = job.clock_speed === undefined ? endS - job.start_s : (job.end_unix_s ?? Date.now() / 1000) - job.start_unix_s;
  const measured = job.measured_step === undefined ? "Measured" : `Measured, at step ${count(job.measured_step)}`;
  const chips = (job.state !== "pending" && sum(job.placement, (share) => share.chips)) || job.chips;
  const done = bar([{ label: "Done", value: job.progress, colour: "accent" }], 1);
  return h(
    ".tiles",
    hasEnd(job) && tile("Progress", percent(job.progress, 1), job.output ? `Made ${job.output}` : isReal(job) ? measured : "Simulated", done),
    stepTiles(job),
    job.kind === "serve" && tile("Replicas ready", count(job.ready_replicas)),
    tile("Chips", count(chips), `Priority ${job.spec.priority}, ${job.spec.preemptible ? "" : "not "}preemptible`),
    job.expected_end_unix_s === undefined && tile("Waited", span(job, job.waited_s), `In ${clockOf(job)}`),
    tile(hasEnded(job) ? "Took" : "Since its start", Number.isNaN(tookS) ? NONE : duration(tookS), hasStarted ? `In ${clockOf(job)}, ${counted(job.attempts, "attempt")}${job.retried ? `, retried ${counted(job.retried, "time")}` : ""}` : "It has not started"),
    tile("Effective time", hasStarted ? percent(job.effective_time, 1) : NONE, `${counted(job.restarts, "restart")}, ${counted(job.preemptions, "preemption")}`),
  );
}

function stepCard(job) {
  const { plan, step_s, runner_up } = job;
  const title = isReal(job) ? "Predicted step" : plan.tpot_ms === undefined ? "Step time" : "Time for a token";
  return card({ title, basis: isReal(job) ? "estimated" : "simulated" }, planDetails(plan, { nowS: step_s, runnerUp: runner_up }), job.split && h("p.note", job.split));
}

function lostCard(job) {
  const causes = Object.keys(LOST_TO);
  const parts = Object.entries(job.lost_s)
    .filter(([, lostS]) => lostS > 0)
    .map(([cause, value]) => ({ label: LOST_TO[cause] ?? words(cause), value, colour: `series-${Math.max(causes.indexOf(cause), 0)}` }))
    .sort((a, b) => b.value - a.value);
  const content = parts.length
    ? [h("p.large", h("b", span(job, sum(parts, (part) => part.value))), ` of ${clockOf(job)}`), breakdown(parts, (lostS) => span(job, lostS))]
    : empty("check", "No time lost", "Faults, checkpoints and slow steps would show here.");
  return card({ title: "Lost time", basis: !isReal(job) && "simulated" }, content);
}

function eventsCard(job, events) {
  const entry = ({ sequence, type, time_s, unix_s, message }) =>
    h(`li.${type}`, { "data-key": sequence }, h("b", words(type)), h("small", `${date(unix_s)} · +${span(job, time_s - job.submit_s)}`), h("p", prose(sentence(message))));
  const aside = events.length > MOST_EVENTS_SHOWN && `The newest ${MOST_EVENTS_SHOWN} of ${count(events.length)}`;
  return card({ title: "Events", aside }, h("ol.timeline", events.slice(-MOST_EVENTS_SHOWN).reverse().map(entry)));
}
