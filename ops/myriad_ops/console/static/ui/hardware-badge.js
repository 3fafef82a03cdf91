// Whether the chips that a page speaks of are real or simulated.

import { cluster } from "../core/cluster.js";
import { h, update } from "../core/dom.js";
import { basisBadge } from "./parts.js";

const LABELS = { simulated: "Simulated", real: "Real", mixed: "Real and simulated" };

/** Of all pools, or of those that `isMeant(name)` picks. It is drawn again when any of `feeds` changes. */
export function hardwareBadge({ suffix = "", isMeant = () => true, feeds = [] } = {}) {
  const element = h("span");
  function render() {
    const pools = cluster().data?.pools.filter(({ name }) => isMeant(name)) ?? [];
    const [first, second] = new Set(pools.map(({ driver }) => (driver === "simulated" ? "simulated" : "real")));
    const basis = second ? "mixed" : first;
    update(element, basis && basisBadge(basis, LABELS[basis] + suffix));
  }
  for (const feed of [cluster(), ...feeds]) feed.watch(render);
  return element;
}
