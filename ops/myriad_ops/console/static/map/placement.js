// A job's own chips, in the cabinets that it touches.

import { call } from "../core/api.js";
import { cluster } from "../core/cluster.js";
import { h, update } from "../core/dom.js";
import { once } from "../core/feed.js";
import { counted, sum } from "../core/format.js";
import { href } from "../core/place.js";
import { Floor } from "./floor.js";
import { cabinetOf, findTray, spreadOut } from "./pools.js";

const HEIGHT = 300;
const MOST_RANGES = 12;

export function placementMap(jobFeed) {
  // The pools' sizes are asked for again whenever they, or the job's trays, may have changed.
  const sizesAndTrays = () => JSON.stringify([cluster().data?.pools.map(({ name, chips }) => [name, chips]), jobFeed.data?.job.placement.map(({ tray }) => tray)]);
  let askedFor;
  const geometry = once(async () => {
    const key = (askedFor = sizesAndTrays());
    return jobFeed.data?.job.placement.length ? { key, pools: (await call("floor")).pools } : undefined;
  });
  const heldOn = (pool, tray) => pool.held.get(tray)?.size ?? 0;
  const summary = (pool, tray) => (heldOn(pool, tray) ? counted(heldOn(pool, tray), "chip") : "");
  const floor = new Floor({ height: HEIGHT, describe: (pool, tray) => h("p", summary(pool, tray) || "Not this job's") });
  const names = h("p.note");
  const view = {
    colour: (pool, chip) => (pool.held.get(Math.floor(chip / pool.tray_chips))?.has(chip % pool.tray_chips) ? "accent" : "free"),
    label: (pool, tray) => ({ text: summary(pool, tray) }),
  };

  function render() {
    const key = sizesAndTrays();
    if (key !== askedFor) geometry.refresh();
    if (geometry.data?.key !== key) return;
    const pools = touched(geometry.data.pools, jobFeed.data.job.placement);
    floor.show({ pools, view });
    const ranges = pools.flatMap(trayRanges);
    const more = ranges.length - MOST_RANGES;
    update(names, ranges.length ? ranges.slice(0, MOST_RANGES).map((range, index) => [index > 0 && ", ", range]) : "Its trays have left the cluster.", more > 0 && ` and ${counted(more, "more range")}`);
  }
  geometry.watch(render);
  jobFeed.watch(render);
  cluster().watch(() => sizesAndTrays() !== askedFor && render());
  return [floor.element, names];
}

/** Such as `kunlun/tray-4..7`, as commands take them. */
function trayRanges({ name, held, nodes }) {
  if (nodes) return [...held.keys()].map((tray) => h("a", { href: href(["nodes", name, nodes[tray]]) }, `${name}/${nodes[tray]}`));
  const sorted = [...held.keys()].sort((a, b) => a - b);
  const lasts = sorted.filter((tray) => !held.has(tray + 1));
  return sorted.filter((tray) => !held.has(tray - 1)).map((first, index) => `${name}/tray-${first}${lasts[index] > first ? `..${lasts[index]}` : ""}`);
}

function touched(shapes, placement) {
  const pools = shapes.map((pool) => ({ ...spreadOut(pool), held: new Map() }));
  for (const { tray, slots } of placement) {
    const found = findTray(pools, tray); // The pool may have shrunk since.
    found?.pool.held.set(found.tray, new Set([...(found.pool.held.get(found.tray) ?? []), ...slots]));
  }
  for (const pool of pools) {
    pool.cabinets = [...new Set([...pool.held.keys()].map((tray) => cabinetOf(pool, tray)))].sort((a, b) => a - b);
    const chips = counted(sum([...pool.held.values()], (slots) => slots.size), "chip");
    pool.note = pool.nodes ? `${chips} on ${counted(pool.held.size, "node")}` : `${chips} on ${counted(pool.held.size, "tray")} in ${counted(pool.cabinets.length, "cabinet")}`;
  }
  return pools.filter((pool) => pool.held.size);
}
