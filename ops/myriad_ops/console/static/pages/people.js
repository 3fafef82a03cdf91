// Tenants as a tree, their users against their limits, and what is reserved for them.

import { call } from "../core/api.js";
import { cluster } from "../core/cluster.js";
import { h } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { cents, count, duration, figure, sum } from "../core/format.js";
import { href } from "../core/place.js";
import { session } from "../core/session.js";
import { inTreeOrder, lineages } from "../core/tenants.js";
import { bar, legend } from "../ui/bars.js";
import { card, chip, heading, named, tenantFilter } from "../ui/parts.js";
import { sortedTable } from "../ui/sorted-table.js";
import { empty } from "../ui/states.js";
import { table } from "../ui/table.js";
import { reservationsCard } from "./reservations.js";

const EVERY_MS = 4000;
const BILL_EVERY_MS = 15_000;
const WITHIN = { label: "Within quota", colour: "series-0" };
const BORROWED = { label: "Borrowed", colour: "series-1" };
const BY_POOL = "Quotas for single pools are added up here, so a tenant may borrow in one pool and still be under its total.";
const NESTED = "A parent's figures include the tenants below it, and its limits hold for them too.";
const ABOVE = "The limits of the tenants above yours hold too.";

export function peoplePage({ tenant }) {
  const feed = new Feed(load, { everyMs: EVERY_MS });
  const isMeant = (lineage) => lineage && (!tenant || lineage.some(({ name }) => name === tenant));
  const tenants = ({ tenants, spec }) => {
    const above = lineages(tenants);
    return [quotaTable(tenants.filter(({ name }) => isMeant(above.get(name))), spec.tenants), h("p.note", notes(tenants, spec.tenants))];
  };
  return [
    heading("People", { lead: "Who uses the chips, and up to what limits.", actions: tenantFilter({ everyone: true }) }),
    card({ title: "Tenants", aside: legend([WITHIN, BORROWED]) }, cluster().show(tenants)),
    card({ title: "Users", aside: "Chip-hours and their cost are this month's" }, feed.show((found) => usersTable(found, isMeant, () => feed.redraw()))),
    reservationsCard(),
  ];
}

/** A bill costs far more to add up than what users hold, so it is asked for more rarely. */
async function load(before) {
  const { rows, month } = await call("user-rows");
  if (!cluster().data) await cluster().refresh();
  if (before?.month === month && performance.now() < before.billedMs + BILL_EVERY_MS) return { ...before, rows };
  return { rows, month, bill: (await call("GetUsage", { month, by: "BY_USER" })).usage, billedMs: performance.now() };
}

function notes(tenants, specs) {
  const isSeen = (name) => tenants.some((each) => each.name === name);
  const said = [
    tenants.some(({ parent }) => isSeen(parent)) && NESTED,
    tenants.some(({ parent }) => parent && !isSeen(parent)) && ABOVE,
    specs.some(({ pool_quota }) => Object.keys(pool_quota).length) && BY_POOL,
  ];
  return said.filter(Boolean).join(" ");
}

/** Without their `specs`, only the main columns. */
export function quotaTable(tenants, specs) {
  const most = Math.max(1, ...tenants.map((tenant) => Math.max(tenant.quota, tenant.chips_leased)));
  const parts = ({ chips_leased, chips_borrowed }) => [{ ...WITHIN, value: chips_leased - chips_borrowed }, { ...BORROWED, value: chips_borrowed }];
  const specOf = new Map(specs?.map((spec) => [spec.name, spec]));
  const term = (name, format) => specs?.some((spec) => spec[name] != null) && ((tenant) => format(specOf.get(tenant.name)?.[name]));
  const byPool = (tenant, name) => Object.entries(specOf.get(tenant.name)?.[name] ?? {}).map(([pool, chips]) => `${pool} ${count(chips)}`).join(", ");
  const name = ({ name, parent, depth }) =>
    h(`.branch.${depth ? "below" : ""}`, { style: { marginLeft: `${18 * Math.max(depth - 1, 0)}px` } }, h("a", { href: href(["people"], { tenant: name }) }, name), !depth && parent && h("small", ` in ${parent}`));
  const columns = {
    Tenant: name,
    "Chips in use": (tenant) => h(".meter.wide", bar(parts(tenant), most), h("span", count(tenant.chips_leased))),
    ">Quota": (tenant) => named(count(tenant.quota), byPool(tenant, "pool_quota")),
    ">Borrowed": (tenant) => count(tenant.chips_borrowed),
    ">Limit": specs && ((tenant) => named(count(tenant.limit), byPool(tenant, "pool_limit"))),
    ">For each user": term("limit_per_user", count),
    ">Longest run": term("max_time_limit", duration),
    ">Highest priority": term("max_priority", count),
    ">Jobs waiting": specs && ((tenant) => count(tenant.jobs_waiting)),
  };
  return table(columns, inTreeOrder(tenants), (tenant) => tenant.name);
}

/** Those with a job now, or with a bill this month. */
function usersOf({ rows, bill }) {
  const keyOf = ({ tenant, user }) => `${tenant}/${user}`;
  const [now, billed] = [new Map(rows.map((row) => [keyOf(row), row])), Map.groupBy(bill, keyOf)];
  return [...new Set([...now.keys(), ...billed.keys()])].sort().map((key) => {
    const lines = billed.get(key) ?? [];
    const { tenant, user, chips = 0, running = 0, waiting = 0 } = now.get(key) ?? lines[0];
    const cost = lines.some((line) => line.cost !== undefined) ? sum(lines, (line) => line.cost ?? 0) : null;
    const isPartlyPriced = cost !== null && lines.some((line) => line.unpriced_chip_hours > 0);
    return { key, tenant, user, chips, running, waiting, cost, isPartlyPriced, chipHours: sum(lines, (line) => line.chip_hours) };
  });
}

/** The limit that leaves a user least room. A parent's counts their chips in all tenants below it. */
function tightestLimit({ tenant }, ownRows, above) {
  const limits = above.get(tenant).filter((spec) => spec.limit_per_user != null);
  const heldUnder = (spec) => sum(ownRows.filter((row) => above.get(row.tenant).includes(spec)), (row) => row.chips);
  const all = limits.map((spec) => ({ of: spec.name, most: spec.limit_per_user, held: heldUnder(spec) }));
  return all.sort((a, b) => a.most - a.held - (b.most - b.held))[0];
}

function usersTable(found, isMeant, redraw) {
  const specs = cluster().data?.spec.tenants ?? [];
  const above = lineages(specs.length ? specs : (cluster().data?.tenants ?? []));
  const all = usersOf(found).filter(({ tenant }) => above.has(tenant));
  const [users, byUser] = [all.filter(({ tenant }) => isMeant(above.get(tenant))), Map.groupBy(all, (row) => row.user)];
  if (!users.length) return empty("people", "Nobody has run a job this month");
  function limit(row) {
    const { of, most, held } = tightestLimit(row, byUser.get(row.user), above) ?? {};
    const used = of && bar([{ label: "Held", value: Math.min(held, most), colour: held < most ? "accent" : "series-1" }], most);
    return of && h(".meter.wide", used, h("span", `${count(held)} of ${count(most)}`, of !== row.tenant && h("small", ` in ${of}`)));
  }
  const jobs = (row, view, label) => h("a", { href: href(["jobs"], { view, tenant: session.leads && row.tenant, owner: row.user }) }, label);
  const number = (key, label, cell = (row) => count(row[key])) => ({ key, label, kind: "number", value: (row) => row[key], cell });
  const columns = [
    { key: "user", label: "User", value: (row) => row.user, cell: (row) => (row.user ? named([jobs(row, "all", row.user), row.user === session.caller.user && chip("You")]) : null) },
    session.leads && { key: "tenant", label: "Tenant", value: (row) => row.tenant, cell: (row) => row.tenant },
    number("chips", "Chips now"),
    specs.some((spec) => spec.limit_per_user != null) && { label: "Against their limit", cell: limit },
    number("running", "Running", (row) => (row.running ? jobs(row, "running", count(row.running)) : "0")),
    number("waiting", "Waiting", (row) => (row.waiting ? jobs(row, "waiting", count(row.waiting)) : "0")),
    number("chipHours", "Chip-hours", (row) => figure(row.chipHours)),
    number("cost", "Cost", (row) => (row.isPartlyPriced ? named(cents(row.cost), "Some hours had no price") : cents(row.cost))),
  ];
  return sortedTable(columns.filter(Boolean), users, { keyOf: (row) => row.key, redraw });
}
