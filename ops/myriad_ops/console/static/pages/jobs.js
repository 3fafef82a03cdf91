import { call } from "../core/api.js";
import { h, prose } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { count, date, duration, sentence, words } from "../core/format.js";
import { go, hrefWith } from "../core/place.js";
import { session } from "../core/session.js";
import { meter } from "../ui/bars.js";
import { chip, filter, heading, jobLink, named, status, tabs, tenantFilter } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { pager, table } from "../ui/table.js";

const STATES = ["pending", "running", "recovering", "succeeded", "failed", "cancelled", "rejected"];
const NOTHING = { waiting: "Nothing is waiting", running: "Nothing is running", all: "No jobs" };
const ORDER = { waiting: "Longest wait", running: "Oldest", all: "Newest" };

export function jobsPage({ tenant, state, page, q }) {
  const [view, links] = tabs({ waiting: "Queue", running: "Running", all: "History" });
  const search = view === "all" ? q : undefined;
  const feed = new Feed(() => call("job-rows", { view, tenant, state: state || undefined, search, after: page }));
  const states = filter("state", "State", [["", "Any state"], ...STATES.map((each) => [each, words(each)])]);
  return [
    heading("Jobs", {
      lead: `${ORDER[view]} first. Spans are real time for real jobs, and otherwise cluster time.`,
      actions: [searchForm(search), view === "all" && states, tenantFilter({ everyone: true })],
    }),
    links,
    h(".card", feed.show((found) => listed(view, found, search))),
  ];
}

/** It searches the history, which has the jobs that wait and run too. */
function searchForm(value) {
  const input = h("input", { id: "search", type: "search", value, maxlength: 256, "aria-label": "Search jobs", placeholder: "Id, name or tenant" });
  function onsubmit(event) {
    event.preventDefault();
    go(hrefWith({ view: "all", q: input.value.trim(), page: null }));
  }
  return h("form.search", { role: "search", onsubmit }, input, h("button", "Search"));
}

function listed(view, { rows, total, skipped, next }, search) {
  if (!rows.length && search) return [empty("jobs", `No job matches “${search}”`, next && "The next page searches older jobs."), pager(next)];
  if (!rows.length) return [empty("jobs", NOTHING[view], "To start a job:", "myriad submit job.yaml"), pager(null)];
  const columns = {
    Job: (job) => named(jobLink(job.id, job.name), `${job.id} · ${job.is_real ? "real" : "simulated"} ${job.kind}`),
    Tenant: session.leads && ((job) => job.tenant),
    Owner: (job) => job.owner,
    ">Chips": (job) => count(job.chips),
    ">Restarts": (job) => count(job.restarts),
    ...COLUMNS[view],
  };
  const note = total && `${count(skipped + 1)}–${count(skipped + rows.length)} of ${count(total)}`;
  return [table(columns, rows, (job) => job.id), pager(next, note)];
}

const COLUMNS = {
  waiting: {
    ">Priority": (job) => job.priority,
    ">Waited": (job) => duration(job.waited_s / job.clock_speed),
    Cause: (job) => (job.refusal ? chip(words(job.refusal.cause)) : status(job.state)),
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
