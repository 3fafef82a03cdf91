// Tenants' monthly budgets, for the pages that show them.

import { cluster } from "../core/cluster.js";
import { h } from "../core/dom.js";
import { cents, date, figure } from "../core/format.js";
import { lineages } from "../core/tenants.js";
import { meter } from "../ui/bars.js";
import { card, status } from "../ui/parts.js";
import { table } from "../ui/table.js";

const STATES = { ok: ["ok", "Within budget"], warning: ["warning", "Nearly spent"], spent: ["critical", "Spent"] };
const AT_THE_END = "A budget counts the tenants below too. Once it is spent, jobs that have started go on, and new ones wait until it renews.";

/** With `isBrief`, only the budgets that are nearly or wholly spent. With `tenant`, those at and below it. */
export function budgetsCard({ isBrief, tenant }) {
  return cluster().showIfAny(({ tenants }) => {
    const above = lineages(tenants);
    const isMeant = (name) => !tenant || above.get(name).some((each) => each.name === tenant);
    const shown = tenants.filter(({ name, budget }) => budget && isMeant(name) && !(isBrief && budget.state === "ok"));
    return shown.length > 0 && card({ title: "Budgets this month" }, budgetTable(shown), h("p.note", AT_THE_END));
  });
}

function budgetTable(tenants) {
  const against = (format, spent, limit) => format(spent) + (limit === undefined ? "" : ` of ${format(limit)}`);
  const columns = {
    Tenant: ({ name }) => name,
    State: ({ budget }) => status(...STATES[budget.state]),
    Used: ({ budget }) => meter(budget.used, "Used"),
    ">Chip-hours": ({ budget }) => against(figure, budget.chip_hours, budget.spec.chip_hours),
    ">Cost": ({ budget }) => against(cents, budget.cost, budget.spec.cost),
    ">Renews": ({ budget }) => date(budget.renews_unix_s),
  };
  return table(columns, tenants, ({ name }) => name);
}
