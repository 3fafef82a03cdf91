// A job's own chips, in the cabinets that it touches.

import { call } from "../core/api.js";
import { h, update } from "../core/dom.js";
import { once } from "../core/feed.js";
import { counted, sum } from "../core/format.js";
import { Floor } from "./floor.js";
import { cabinetOf, findTray, spreadOut } from "./pools.js";

const HEIGHT = 300;
const MOST_RANGES = 12;

export function placementMap(jobFeed) {
  const geometry = once(() => call("floor"));
  const heldOn = (pool, tray) => pool.held.get(tray) ?? 0;
  const summary = (pool, tray) => (heldOn(pool, tray) ? counted(heldOn(pool, tray), "chip") : "");
  const floor = new Floor({ height: HEIGHT, describe: (pool, tray) => h("p", summary(pool, tray) || "Not this job's") });
  const names = h("p.note");
  const view = {
    colour: (pool, chip) => (chip % pool.tray_chips < heldOn(pool, Math.floor(chip / pool.tray_chips)) ? "accent" : "free"),
    label: (pool, tray) => ({ text: summary(pool, tray) }),
  };

  function render() {
    if (!geometry.data || !jobFeed.data) return;
    const pools = touched(geometry.data.pools, jobFeed.data.job.placement);
    floor.show({ pools, view });
    const ranges = pools.flatMap(trayRanges);
    const more = ranges.length - MOST_RANGES;
    update(names, ranges.slice(0, MOST_RANGES).join(", ") || "Its trays have left the cluster.", more > 0 && ` and ${counted(more, "more range")}`);
  }
  geometry.watch(render);
  jobFeed.watch(render);
  return [floor.element, names];
}

/** Such as `kunlun/tray-4..7`, as commands take them. */
function trayRanges({ name, held }) {
  const sorted = [...held.keys()].sort((a, b) => a - b);
  const lasts = sorted.filter((tray) => !held.has(tray + 1));
  return sorted.filter((tray) => !held.has(tray - 1)).map((first, index) => `${name}/tray-${first}${lasts[index] > first ? `..${lasts[index]}` : ""}`);
}

function touched(shapes, placement) {
  const pools = shapes.map((pool) => ({ ...spreadOut(pool), held: new Map() }));
  for (const { tray, chips } of placement) {
    const found = findTray(pools, tray); // The pool may have shrunk since.
    found?.pool.held.set(found.tray, (found.pool.held.get(found.tray) ?? 0) + chips);
  }
  for (const pool of pools) {
    pool.cabinets = [...new Set([...pool.held.keys()].map((tray) => cabinetOf(pool, tray)))].sort((a, b) => a - b);
    const chips = counted(sum([...pool.held.values()]), "chip");
    pool.note = `${chips} on ${counted(pool.held.size, "tray")} in ${counted(pool.cabinets.length, "cabinet")}`;
  }
  return pools.filter((pool) => pool.held.size);
}
