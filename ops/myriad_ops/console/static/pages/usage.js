// Bills for chips and tokens, as `myriad usage` gives them.

import { call } from "../core/api.js";
import { cluster } from "../core/cluster.js";
import { downloadCsv } from "../core/csv.js";
import { h, prose } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { cents, compact, count, figure, sum } from "../core/format.js";
import { hrefWith } from "../core/place.js";
import { meter } from "../ui/bars.js";
import { tell } from "../ui/dialog.js";
import { hardwareBadge } from "../ui/hardware-badge.js";
import { card, filter, heading, jobLink, named, tenantFilter, tile } from "../ui/parts.js";
import { sortedTable } from "../ui/sorted-table.js";
import { empty } from "../ui/states.js";
import { pager, table, tableOf } from "../ui/table.js";
import { budgetsCard } from "./budgets.js";

const EVERY_MS = 10_000;
const SPANS = [["", "All time"], ["1", "Last day"], ["7", "Last 7 days"], ["30", "Last 30 days"]];
const MONTHS_OFFERED = 24;
const LARGEST_PAGE = 200;
const GROUPINGS = [["", "By tenant"], ["user", "By user"], ["job", "By job"]];
const SPLITS = [["", "Months together"], ["yes", "Each month apart"]];
const CHIP_FIELDS = ["pool", "jobs", "chip_hours", "cost", "unpriced_chip_hours"];
const TOKEN_FIELDS = ["model", "requests", "input_tokens", "output_tokens", "cost"];
const NAMED_BY = { user: ["user"], job: ["user", "job", "job_name"] };
const PAST_PRICES = "Each hour costs what its pool cost at that time, so a new price leaves past bills as they were.";
const NO_USE = "No chips were used in this period";

export function usagePage({ period = "", by = "", monthly, tenant, page }) {
  const scope = () => ({ ...datesOf(period), tenant, monthly: Boolean(monthly) });
  const feed = new Feed(() => load(scope(), by, page), { everyMs: EVERY_MS });
  const saving = (label, save) => h("button", { onclick: () => save(scope(), by).catch((error) => tell("Nothing was downloaded", h("p", prose(error.message)))) }, label);
  const actions = [filter("period", "Period", [...SPANS, ...latestMonths()]), filter("monthly", "Months", SPLITS), filter("by", "Rows", GROUPINGS), tenantFilter({ everyone: true })];
  return [
    heading("Usage and bills", { lead: "Real jobs are billed in real time, and simulated ones in cluster time.", actions }),
    feed.showIfAny(totals),
    budgetsCard({ tenant }),
    monthly && card({ title: "Totals by month", basis: hardwareBadge() }, feed.show(({ chips }) => monthTotals(chips))),
    card({ title: "Chip-hours", basis: hardwareBadge(), aside: saving("Download CSV", saveBill) }, feed.show((found) => chipHours(found, by, monthly, () => feed.redraw())), h("p.note", PAST_PRICES)),
    card({ title: "Totals by tenant", basis: hardwareBadge() }, feed.show(({ chips }) => tenantTotals(chips))),
    card({ title: "Requests and tokens", basis: "measured", aside: saving("Download tokens as CSV", saveTokens) }, feed.show(({ tokens }) => tokenTable(tokens, by, monthly))),
    card({ title: "Prices now" }, cluster().show(({ pools }) => priceTable(pools))),
  ];
}

const monthName = (month) => new Date(`${month}-01`).toLocaleDateString("en", { month: "long", year: "numeric", timeZone: "UTC" });

function latestMonths() {
  const today = new Date();
  const months = Array.from({ length: MONTHS_OFFERED }, (_, back) => new Date(Date.UTC(today.getFullYear(), today.getMonth() - back)).toISOString().slice(0, 7));
  return months.map((month) => [month, monthName(month)]);
}

/** A period is a number of days up to now, or a calendar month. */
const datesOf = (period) => (/^\d+$/.test(period) ? { from_unix_s: Date.now() / 1000 - 86400 * period } : { month: period });
const rowsOf = (scope, by, paging) => call("GetUsage", { ...scope, by: `BY_${(by || "tenant").toUpperCase()}`, ...paging });
const tokensOf = async (scope, by) => (await call("GetModelUsage", { ...scope, by_user: Boolean(by) })).usage;

async function load(scope, by, page_token) {
  const whole = rowsOf(scope);
  const [chips, split, tokens] = await Promise.all([whole, by ? rowsOf(scope, by, { page_token }) : whole, tokensOf(scope, by)]);
  return { chips: chips.usage, rows: split.usage, next: split.next_page_token, tokens };
}

/** With the columns of the `myriad` command's files, in their order. */
function saveSheet(name, { month, from_unix_s, monthly }, fields, namedBy, rows) {
  const header = [...(monthly ? ["month"] : []), "tenant", ...(namedBy ?? []), ...fields];
  const period = from_unix_s ? `since-${new Date(1000 * from_unix_s).toISOString().slice(0, 10)}` : month || "to-date";
  downloadCsv(`${name}-${period}.csv`, header, rows.map((row) => header.map((field) => row[field])));
}

async function saveBill(scope, by) {
  const rows = [];
  let page_token;
  do {
    const found = await rowsOf(scope, by, { page_token, page_size: LARGEST_PAGE });
    rows.push(...found.usage);
    page_token = found.next_page_token;
  } while (page_token);
  saveSheet("usage", scope, CHIP_FIELDS, NAMED_BY[by], rows);
}

async function saveTokens(scope, by) {
  saveSheet("tokens", scope, TOKEN_FIELDS, by ? NAMED_BY.user : [], await tokensOf(scope, by));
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

/** The cost is null unless some row has one. */
function added(rows) {
  const priced = rows.filter(({ cost }) => cost !== undefined);
  return {
    chip_hours: sum(rows, (row) => row.chip_hours),
    unpriced_chip_hours: sum(rows, (row) => row.unpriced_chip_hours),
    cost: priced.length ? sum(priced, (row) => row.cost) : null,
  };
}

function shareOf(rows) {
  const whole = sum(rows, (row) => row.chip_hours) || 1;
  return (row) => meter(row.chip_hours / whole, "Share");
}

const totalColumns = (rows) => ({
  Share: shareOf(rows),
  ">Chip-hours": (row) => figure(row.chip_hours),
  ">Without a price": (row) => figure(row.unpriced_chip_hours),
  ">Cost": (row) => cents(row.cost),
});

function monthTotals(rows) {
  if (!rows.length) return empty("usage", NO_USE);
  const months = [...Map.groupBy(rows, (row) => row.month)].map(([month, its]) => ({ month, ...added(its) }));
  const link = ({ month }) => h("a", { href: hrefWith({ period: month, monthly: null, page: null }) }, monthName(month));
  return table({ Month: link, ...totalColumns(rows) }, months.sort((a, b) => b.month.localeCompare(a.month)), (row) => row.month);
}

/** Each row has a tenant's own jobs. Choosing a tenant takes in those below it. */
function tenantTotals(rows) {
  if (!rows.length) return empty("usage", NO_USE);
  const tenants = [...Map.groupBy(rows, (row) => row.tenant)].map(([name, its]) => ({ name, ...added(its) }));
  // A tenant that has been removed keeps its bills.
  const exists = (name) => cluster().data?.tenants.some((each) => each.name === name);
  const link = ({ name }) => (exists(name) ? h("a", { href: hrefWith({ tenant: name, by: "user", page: null }) }, name) : name);
  return table({ Tenant: link, ...totalColumns(rows) }, tenants.sort((a, b) => b.chip_hours - a.chip_hours), (row) => row.name);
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

function chipHours({ chips, rows, next }, by, monthly, redraw) {
  if (!rows.length) return [empty("usage", NO_USE), pager(next)];
  const text = (key, label) => ({ key, label, value: (row) => row[key], cell: (row) => (row[key] ? named(row[key]) : null) });
  const number = (key, label, format) => ({ key, label, kind: "number", value: (row) => row[key], cell: (row) => format(row[key]) });
  const meanPrice = ({ cost, chip_hours, unpriced_chip_hours }) => price(cost === undefined ? null : cost / (chip_hours - unpriced_chip_hours) || 0);
  const columns = [
    by === "job" && { label: "Job", cell: (row) => named(jobLink(row.job, row.job_name || row.job), row.job_name && row.job) },
    monthly && text("month", "Month"),
    text("tenant", "Tenant"),
    by && text("user", "User"),
    text("pool", "Pool"),
    { label: "Share", cell: shareOf(chips) },
    by !== "job" && number("jobs", "Jobs", count),
    number("chip_hours", "Chip-hours", figure),
    { label: "Mean price", kind: "number", cell: meanPrice },
    number("cost", "Cost", cents),
  ].filter(Boolean);
  // Jobs come from the server a page at a time, and to sort one page would mislead.
  return by === "job" ? [tableOf(columns, rows), pager(next)] : sortedTable(columns, rows, { redraw });
}

function tokenTable(rows, by, monthly) {
  if (!rows.length) return empty("models", "No model was called in this period");
  const columns = {
    Month: monthly && ((row) => row.month),
    Tenant: (row) => row.tenant,
    User: by && ((row) => (row.user ? named(row.user) : null)),
    Model: (row) => row.model,
    ">Requests": (row) => count(row.requests),
    ">Tokens in": (row) => count(row.input_tokens),
    ">Tokens out": (row) => count(row.output_tokens),
    ">Cost": (row) => cents(row.cost),
  };
  return table(columns, rows);
}
