import { call } from "../core/api.js";
import { cluster } from "../core/cluster.js";
import { downloadCsv } from "../core/csv.js";
import { h } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { cents, compact, count, figure, sum } from "../core/format.js";
import { href } from "../core/place.js";
import { bar, legend, meter } from "../ui/bars.js";
import { hardwareBadge } from "../ui/hardware-badge.js";
import { card, filter, heading, jobLink, named, tile } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { pager, table } from "../ui/table.js";
import { budgetsCard } from "./budgets.js";

const EVERY_MS = 10_000;
const SPANS = [["", "All time"], ["1", "Last day"], ["7", "Last 7 days"], ["30", "Last 30 days"]];
const MONTHS_OFFERED = 24;
const GROUPINGS = [["", "By tenant"], ["user", "By user"], ["job", "By job"]];
const CSV_FIELDS = ["tenant", "pool", "jobs", "chip_hours", "cost", "unpriced_chip_hours"];
const NAMED_BY = { user: ["user"], job: ["user", "job", "job_name"] };
const WITHIN = { label: "Within quota", colour: "series-0" };
const BORROWED = { label: "Borrowed", colour: "series-1" };
const BY_POOL = "Quotas for single pools are added up here, so a tenant may borrow in one pool and still be under its total.";
const PAST_PRICES = "Each hour costs what its pool cost at that time, so a new price leaves past bills as they were.";
const NO_USE = "No chips were used in this period";

export function usagePage({ period = "", by = "", page }) {
  const feed = new Feed(() => load(datesOf(period), by, page), { everyMs: EVERY_MS });
  const save = h("button", { onclick: () => saveBill(period, by) }, "Download CSV");
  const actions = [filter("period", "Period", [...SPANS, ...latestMonths()]), filter("by", "Rows", GROUPINGS)];
  return [
    heading("Tenants and usage", { lead: "Real jobs are billed in real time, and simulated ones in cluster time.", actions }),
    feed.showIfAny(totals),
    budgetsCard(),
    card({ title: "Chip-hours", basis: hardwareBadge(), aside: save }, feed.show((found) => chipHours(found, by)), h("p.note", PAST_PRICES)),
    card({ title: "Totals by tenant", basis: hardwareBadge() }, feed.show(({ chips }) => tenantTotals(chips))),
    card({ title: "Requests and tokens", basis: "measured" }, feed.show(({ tokens }) => tokenTable(tokens, by))),
    card({ title: "Quotas now", basis: hardwareBadge(), aside: legend([WITHIN, BORROWED]) }, cluster().show(({ tenants }) => quotaTable(tenants)), h("p.note", BY_POOL)),
    card({ title: "Prices now" }, cluster().show(({ pools }) => priceTable(pools))),
  ];
}

function latestMonths() {
  const today = new Date();
  const firsts = Array.from({ length: MONTHS_OFFERED }, (_, back) => new Date(Date.UTC(today.getFullYear(), today.getMonth() - back)));
  return firsts.map((first) => [first.toISOString().slice(0, 7), first.toLocaleDateString("en", { month: "long", year: "numeric", timeZone: "UTC" })]);
}

/** A period is a number of days up to now, or a calendar month. */
const datesOf = (period) => (/^\d+$/.test(period) ? { from_unix_s: Date.now() / 1000 - 86400 * period } : { month: period });
const rowsOf = (dates, by, page_token) => call("GetUsage", { ...dates, by: `BY_${(by || "tenant").toUpperCase()}`, page_token });

async function load(dates, by, page) {
  const whole = rowsOf(dates);
  const [chips, split, tokens] = await Promise.all([whole, by ? rowsOf(dates, by, page) : whole, call("GetModelUsage", { ...dates, by_user: Boolean(by) })]);
  return { chips: chips.usage, rows: split.usage, next: split.next_page_token, tokens: tokens.usage };
}

async function saveBill(period, by) {
  const [dates, rows] = [datesOf(period), []];
  let token;
  do {
    const found = await rowsOf(dates, by, token);
    rows.push(...found.usage);
    token = found.next_page_token;
  } while (token);
  downloadCsv(`usage-${dates.month || "to-date"}.csv`, [...CSV_FIELDS, ...(NAMED_BY[by] ?? [])], rows);
}

function totals({ chips, tokens }) {
  const { chip_hours, unpriced_chip_hours, cost } = added(chips);
  return h(
    ".tiles",
    tile("Chip-hours", figure(chip_hours), "Leased to jobs"),
    tile("Cost", cents(cost), unpriced_chip_hours ? "Of the hours that had a price" : "At the prices of the time"),
    tile("Requests", compact(sum(tokens, (row) => row.requests)), "Measured at the gateway"),
    tile("Tokens", compact(sum(tokens, (row) => row.input_tokens + row.output_tokens)), "Measured, in and out"),
  );
}

export function quotaTable(tenants, { isBrief } = {}) {
  const most = Math.max(1, ...tenants.map((tenant) => Math.max(tenant.quota, tenant.chips_leased)));
  const parts = ({ chips_leased, chips_borrowed }) => [{ ...WITHIN, value: chips_leased - chips_borrowed }, { ...BORROWED, value: chips_borrowed }];
  const columns = {
    Tenant: ({ name, parent }) => [h("a", { href: href(["jobs"], { view: "running", tenant: name }) }, name), parent && h("small", ` in ${parent}`)],
    "Chips in use": (tenant) => h(".meter.wide", bar(parts(tenant), most), h("span", count(tenant.chips_leased))),
    ">Quota": (tenant) => count(tenant.quota),
    ">Borrowed": (tenant) => count(tenant.chips_borrowed),
    ">Limit": !isBrief && ((tenant) => count(tenant.limit)),
    ">Jobs waiting": !isBrief && ((tenant) => count(tenant.jobs_waiting)),
  };
  return table(columns, tenants, (tenant) => tenant.name);
}

/** The cost is null unless some row has one. */
function added(rows) {
  const priced = rows.filter(({ cost }) => cost !== undefined);
  return {
    chip_hours: sum(rows, (row) => row.chip_hours),
    unpriced_chip_hours: sum(rows, (row) => row.unpriced_chip_hours),
    cost: priced.length ? sum(priced, (row) => row.cost) : null,
  };
}

function tenantTotals(rows) {
  if (!rows.length) return empty("usage", NO_USE);
  const whole = sum(rows, (row) => row.chip_hours);
  const tenants = [...new Set(rows.map((row) => row.tenant))].map((tenant) => ({ tenant, ...added(rows.filter((row) => row.tenant === tenant)) }));
  const columns = {
    Tenant: (row) => row.tenant,
    Share: (row) => meter(row.chip_hours / whole, "Share"),
    ">Chip-hours": (row) => figure(row.chip_hours),
    ">Without a price": (row) => figure(row.unpriced_chip_hours),
    ">Cost": (row) => cents(row.cost),
  };
  return table(columns, tenants.sort((a, b) => b.chip_hours - a.chip_hours), (row) => row.tenant);
}

const price = (value) => (value == null ? "No price" : `$${value.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 4 })}`);

function priceTable(pools) {
  const columns = {
    Pool: (pool) => pool.name,
    System: (pool) => pool.system,
    ">For a chip-hour": (pool) => price(pool.price_per_chip_hour),
  };
  return table(columns, pools, (pool) => pool.name);
}

function chipHours({ chips, rows, next }, by) {
  if (!rows.length) return [empty("usage", NO_USE), pager(next)];
  const whole = sum(chips, (row) => row.chip_hours);
  const columns = {
    Job: by === "job" && ((row) => named(jobLink(row.job, row.job_name || row.job), row.job_name && row.job)),
    Tenant: (row) => row.tenant,
    User: by && ((row) => row.user || null),
    Pool: (row) => row.pool,
    Share: (row) => meter(row.chip_hours / whole, "Share"),
    ">Jobs": by !== "job" && ((row) => count(row.jobs)),
    ">Chip-hours": (row) => figure(row.chip_hours),
    ">Mean price": (row) => price(row.cost === undefined ? null : row.cost / (row.chip_hours - row.unpriced_chip_hours)),
    ">Cost": (row) => cents(row.cost),
  };
  return [table(columns, rows), pager(next)];
}

function tokenTable(rows, by) {
  if (!rows.length) return empty("models", "No model was called in this period");
  const columns = {
    Tenant: (row) => row.tenant,
    User: by && ((row) => row.user || null),
    Model: (row) => row.model,
    ">Requests": (row) => count(row.requests),
    ">Tokens in": (row) => count(row.input_tokens),
    ">Tokens out": (row) => count(row.output_tokens),
    ">Cost": (row) => cents(row.cost),
  };
  return table(columns, rows);
}
