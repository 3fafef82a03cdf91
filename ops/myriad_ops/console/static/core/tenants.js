// The tree of tenants, as far as the reader sees it.

import { sum } from "./format.js";

/** For each name, that tenant and then those above it. */
export function lineages(tenants) {
  const byName = new Map(tenants.map((tenant) => [tenant.name, tenant]));
  const from = (tenant) => (tenant ? [tenant, ...from(byName.get(tenant.parent))] : []);
  return new Map(tenants.map((tenant) => [tenant.name, from(tenant)]));
}

/** A parent's figures include its children's, so only the topmost tenants are added up. */
export function jobsWaiting(tenants) {
  const names = new Set(tenants.map(({ name }) => name));
  return sum(tenants, ({ parent, jobs_waiting }) => (names.has(parent) ? 0 : jobs_waiting));
}

/** Each before its children, and with its `depth`. */
export function inTreeOrder(tenants) {
  const names = new Set(tenants.map(({ name }) => name));
  const children = Map.groupBy(tenants, ({ parent }) => (names.has(parent) ? parent : null));
  const under = (parent, depth) => (children.get(parent) ?? []).flatMap((tenant) => [{ ...tenant, depth }, ...under(tenant.name, depth + 1)]);
  return under(null, 0);
}
