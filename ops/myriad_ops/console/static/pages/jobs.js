import { call } from "../core/api.js";
import { h, prose } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { count, date, duration, sentence, words } from "../core/format.js";
import { hrefWith } from "../core/place.js";
import { session } from "../core/session.js";
import { meter } from "../ui/bars.js";
import { chip, filter, heading, JOB_STATES, jobLink, named, searchForm, stateCounts, status, tabs, tenantFilter } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { pager, rowRange, table } from "../ui/table.js";

const SWEEPS_EVERY_MS = 4000;
const NOTHING = { waiting: "Nothing is waiting", running: "Nothing is running", all: "No jobs" };
const ORDER = { waiting: "Longest wait", running: "Oldest", all: "Newest", sweeps: "Newest" };
const OLDER = "The next page searches older jobs.";

export function jobsPage({ tenant, owner, state, page, q }) {
  const [view, links] = tabs({ waiting: "Queue", running: "Running", all: "History", sweeps: "Sweeps" });
  const search = view === "all" ? q : undefined;
  const wanted = { tenant, owner, after: page };
  const content =
    view === "sweeps"
      ? new Feed(() => call("sweep-rows", wanted), { everyMs: SWEEPS_EVERY_MS }).show(sweeps)
      : new Feed(() => call("job-rows", { ...wanted, view, state: state || undefined, search })).show((found) => listed(view, found, search, owner));
  const states = filter("state", "State", [["", "Any state"], ...JOB_STATES.map((each) => [each, words(each)])]);
  // The history has the jobs that wait and run too.
  const searching = searchForm("Search jobs", "Id, name, owner or tenant", search, { view: "all" });
  return [
    heading("Jobs", {
      lead: `${ORDER[view]} first. Spans are real time for real jobs, and otherwise cluster time.`,
      actions: [searching, view === "all" && states, ownerFilter(owner), tenantFilter({ everyone: true })],
    }),
    links,
    h(".card", content),
  ];
}

function ownerFilter(owner) {
  const { user } = session.caller;
  return filter("owner", "Owner", [["", "Everyone's jobs"], [user, "My jobs"], ...(owner && owner !== user ? [[owner, `Jobs of ${owner}`]] : [])]);
}

const whose = () => ({
  Tenant: session.leads && ((job) => job.tenant),
  Owner: ({ owner }) => named(h("a.quiet", { href: hrefWith({ owner, page: null }) }, owner)),
});

function listed(view, { rows, total, skipped, next }, search, owner) {
  if (!rows.length && search) return [empty("jobs", `No job matches “${search}”`, next && OLDER), pager(next)];
  if (!rows.length && owner) return [empty("jobs", NOTHING[view], `Only the jobs of ${owner} are shown. ${next ? OLDER : ""}`), pager(next)];
  if (!rows.length) return [empty("jobs", NOTHING[view], "To start a job:", "myriad submit job.yaml"), pager(null)];
  const about = (job) => [`${job.id} · ${job.is_real ? "real" : "simulated"} ${job.kind}`, job.sweep && [" · ", jobLink(job.sweep)]];
  const columns = {
    Job: (job) => named(jobLink(job.id, job.name), about(job)),
    ...whose(),
    ">Chips": (job) => count(job.chips),
    ">Restarts": (job) => count(job.restarts),
    ...COLUMNS[view],
  };
  return [table(columns, rows, (job) => job.id), pager(next, total && rowRange(skipped, rows.length, total))];
}

function sweeps({ rows, next }) {
  if (!rows.length) return [empty("jobs", "No sweeps", next ? OLDER : "A sweep makes a job of each combination of its variables."), pager(next)];
  const columns = {
    Sweep: ({ id, name }) => named(jobLink(id, name), name !== id && id),
    ...whose(),
    Variables: ({ variables }) => named(h("code", variables.join(" "))),
    ">Jobs": ({ size }) => count(size),
    "~States": ({ states }) => stateCounts(states),
    ">Submitted": (sweep) => date(sweep.submit_unix_s),
  };
  return [table(columns, rows, ({ id }) => id), pager(next)];
}

function cause({ slurm, refusal, state }) {
  if (slurm?.id) return named(chip(`Slurm job ${slurm.id}`), `${words(slurm.state)} there`);
  return refusal ? chip(words(refusal.cause)) : status(state);
}

const COLUMNS = {
  waiting: {
    ">Priority": (job) => job.priority,
    ">Waited": (job) => duration(job.waited_s / job.clock_speed),
    Cause: cause,
    "~Why it waits": (job) => named(prose(noteOn(job) || "It is being placed."), job.refusal?.suggestion && prose(job.refusal.suggestion)),
  },
  running: {
    Pool: (job) => job.pools.join(" + "),
    ">Priority": (job) => job.priority,
    ">Started": (job) => date(job.start_unix_s),
    Progress: (job) => (hasEnd(job) ? meter(job.progress) : "Until stopped"),
  },
  all: {
    State: (job) => status(job.state),
    ">Submitted": (job) => date(job.submit_unix_s),
    ">Took": (job) => duration(job.took_s),
    "~Note": (job) => h(job.state === "failed" ? "span.problem" : "small", prose(noteOn(job))),
  },
};

/** A waiting job's `reason` is what sent it back to the queue. A rejected one's repeats its refusal. */
const noteOn = ({ state, reason, refusal }) => [state !== "rejected" && reason, refusal?.message].filter(Boolean).map(sentence).join(" ");

/** Whether its progress means anything. */
export const hasEnd = (job) => !["serve", "command"].includes(job.kind) || job.progress > 0;
