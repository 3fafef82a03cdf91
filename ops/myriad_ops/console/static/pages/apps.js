import { call } from "../core/api.js";
import { h } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { count, date, duration, money, readable, words } from "../core/format.js";
import { href } from "../core/place.js";
import { card, filter, heading, named, status, tenantFilter } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { pager, table } from "../ui/table.js";

const EVERY_MS = 10_000;
const STATES = ["running", "waiting", "succeeded", "failed", "rejected", "cancelled"];
const LONGEST_EXCERPT = 140;

export function appsPage(query) {
  const { tenant } = query;
  const feed = new Feed(() => call("ListApps", { tenant }), { everyMs: EVERY_MS });
  const columns = {
    "~App": ({ name, description }) => named(h("a", { href: href(["apps", name], { tenant }) }, name), description),
    ">Live version": (app) => app.version,
    ">Blocks": (app) => count(app.blocks.length),
    "~Calls": (app) => [...new Set(app.blocks.map(({ uses }) => uses).filter(Boolean))].join(", ") || null,
  };
  const render = ({ apps }) => (apps.length ? table(columns, apps, (app) => app.name) : empty("apps", "No apps", "To deploy a workflow or an agent:", "myriad app deploy app.yaml"));
  return [heading("Apps", { lead: "Workflows and agents, and their runs.", actions: tenantFilter({ everyone: false }) }), h(".card", feed.show(render)), runsCard(query)];
}

/** Of one app, or of all. */
export function runsCard({ tenant, state, page }, app) {
  const fields = { app, tenant, state: state ? `RUN_STATE_${state.toUpperCase()}` : null, page_token: page, page_size: 25 };
  const columns = {
    Run: (run) => named(h("a", { href: href(["apps", run.app, run.id], { tenant }) }, run.id), `${app ? "" : `${run.app}, `}version ${run.version}`),
    State: (run) => status(run.state),
    "~Input": (run) => named(excerpt(run.inputs), run.reason.slice(0, LONGEST_EXCERPT)),
    Started: (run) => named(date(run.start_unix_s), `by ${run.started_by}`),
    ">Took": (run) => duration(tookS(run)),
    ">Tokens": (run) => tokensInWords(run),
    ">Cost": (run) => money(run.usage?.cost),
  };
  const render = ({ runs, next_page_token }) => (runs.length ? [table(columns, runs, (run) => run.id), pager(next_page_token)] : empty("jobs", "No runs"));
  const states = filter("state", "State", [["", "Any state"], ...STATES.map((each) => [each, words(each)])]);
  return card({ title: "Runs", basis: "measured", aside: states }, new Feed(() => call("ListRuns", fields)).show(render));
}

export const tookS = ({ start_unix_s, end_unix_s }) => (end_unix_s === undefined ? null : end_unix_s - start_unix_s);
export const tokensOf = ({ usage }) => (usage ? usage.input_tokens + usage.output_tokens : 0);
export const tokensInWords = (work) => `${work.usage_estimated ? "about " : ""}${count(tokensOf(work))}`;

function excerpt(inputs) {
  const text = Object.values(inputs ?? {}).map(readable).join(" · ");
  return text.length > LONGEST_EXCERPT ? `${text.slice(0, LONGEST_EXCERPT)}…` : text;
}
