// The sizes that the scheduler weighs for a job that has a range.

import { h } from "../core/dom.js";
import { count, counted, duration, seconds } from "../core/format.js";
import { card } from "../ui/parts.js";
import { table } from "../ui/table.js";

const VERDICTS = {
  chosen: "Chosen",
  slower: "Not enough faster",
  capacity: "Too few chips were free",
  limit: "Past its tenant's limit",
  shared: "Left to other jobs",
  restart: "Not worth a restart now",
  fixed: "It is not resized while it runs",
};

export function sizesCard({ sizing, resizes, state, clock_speed }) {
  if (!sizing || state === "pending") return null;
  const aside = resizes > 0 && `Resized ${counted(resizes, "time")}`;
  return card({ title: "Its size, as last chosen", basis: "estimated", aside }, h("p.large", sizing.summary), sizesTable(sizing, clock_speed));
}

export function sizesTable(sizing, clockSpeed = 1) {
  const columns = {
    Pool: ({ pools }) => pools.join(" + "),
    ">Chips": ({ shares }) => shares.map(count).join(" + "),
    ">A step": ({ step_s }) => (step_s ? seconds(step_s) : null),
    ">To its end": ({ left_s }) => (left_s === undefined ? null : duration(left_s / clockSpeed)),
    "On time": sizing.deadline_s !== undefined && (({ meets_deadline }) => (meets_deadline ? "Yes" : "No")),
    Verdict: ({ verdict }) => h(verdict === "chosen" ? "b" : "span", VERDICTS[verdict] ?? verdict),
  };
  const rows = sizing.choices.toSorted((a, b) => a.pools.join().localeCompare(b.pools.join()));
  return table(columns, rows);
}
