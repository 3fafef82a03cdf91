import { call } from "../core/api.js";
import { cluster } from "../core/cluster.js";
import { h } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { compact, count, figure, money, sum } from "../core/format.js";
import { href } from "../core/place.js";
import { bar, legend, meter } from "../ui/bars.js";
import { card, filter, heading, tile } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { table } from "../ui/table.js";

const EVERY_MS = 10_000;
const SPANS = [["", "All time"], ["1", "Last day"], ["7", "Last 7 days"], ["30", "Last 30 days"]];
const WITHIN = { label: "Within quota", colour: "series-0" };
const BORROWED = { label: "Borrowed", colour: "series-1" };
const BY_POOL = "Quotas for single pools are added up here, so a tenant may borrow in one pool and still be under its total.";

export function usagePage({ days }) {
  const feed = new Feed(() => load(86400 * Number(days)), { everyMs: EVERY_MS });
  return [
    heading("Tenants and usage", { lead: "Chips are counted in cluster time, and tokens in wall time.", actions: filter("days", "Period", SPANS) }),
    feed.showIfAny(totals),
    card({ title: "Quotas now", basis: "simulated", aside: legend([WITHIN, BORROWED]) }, cluster().show(({ tenants }) => quotaTable(tenants)), h("p.note", BY_POOL)),
    card({ title: "Chip-hours", basis: "simulated" }, feed.show(({ chips }) => chipHours(chips))),
    card({ title: "Requests and tokens", basis: "measured" }, feed.show(({ tokens }) => tokenTable(tokens))),
  ];
}

async function load(spanS) {
  const since_s = spanS > 0 ? Math.max((await call("GetCluster")).time_s - spanS, 0) : 0;
  const [chips, tokens] = await Promise.all([call("GetUsage", { since_s }), call("GetModelUsage", spanS > 0 ? { last: `${spanS}s` } : {})]);
  return { chips: chips.usage, tokens: tokens.usage };
}

function totals({ chips, tokens }) {
  const priced = chips.filter(({ cost }) => cost !== undefined);
  const unpriced = priced.length < chips.length ? "Simulated, where a pool has a price" : "Simulated, at the pools' prices";
  return h(
    ".tiles",
    tile("Chip-hours", figure(sum(chips, (row) => row.chip_hours)), "Simulated"),
    tile("Cost", money(priced.length ? sum(priced, (row) => row.cost) : null), unpriced),
    tile("Requests", compact(sum(tokens, (row) => row.requests)), "Measured at the gateway"),
    tile("Tokens", compact(sum(tokens, (row) => row.input_tokens + row.output_tokens)), "Measured, in and out"),
  );
}

export function quotaTable(tenants, { isBrief } = {}) {
  const most = Math.max(1, ...tenants.map((tenant) => Math.max(tenant.quota, tenant.chips_leased)));
  const parts = ({ chips_leased, chips_borrowed }) => [{ ...WITHIN, value: chips_leased - chips_borrowed }, { ...BORROWED, value: chips_borrowed }];
  const columns = {
    Tenant: ({ name }) => h("a", { href: href(["jobs"], { view: "running", tenant: name }) }, name),
    "Chips in use": (tenant) => h(".meter.wide", bar(parts(tenant), most), h("span", count(tenant.chips_leased))),
    ">Quota": (tenant) => count(tenant.quota),
    ">Borrowed": (tenant) => count(tenant.chips_borrowed),
    ">Limit": !isBrief && ((tenant) => count(tenant.limit)),
    ">Jobs waiting": !isBrief && ((tenant) => count(tenant.jobs_waiting)),
  };
  return table(columns, tenants, (tenant) => tenant.name);
}

function chipHours(rows) {
  if (!rows.length) return empty("usage", "No chips were used in this period");
  const whole = sum(rows, (row) => row.chip_hours);
  const columns = {
    Tenant: (row) => row.tenant,
    Pool: (row) => row.pool,
    Share: (row) => meter(row.chip_hours / whole, "Share"),
    ">Jobs": (row) => count(row.jobs),
    ">Chip-hours": (row) => figure(row.chip_hours),
    ">Cost": (row) => money(row.cost),
  };
  return table(columns, rows);
}

function tokenTable(rows) {
  if (!rows.length) return empty("models", "No model was called in this period");
  const columns = {
    Tenant: (row) => row.tenant,
    Model: (row) => row.model,
    ">Requests": (row) => count(row.requests),
    ">Tokens in": (row) => count(row.input_tokens),
    ">Tokens out": (row) => count(row.output_tokens),
  };
  return table(columns, rows);
}
