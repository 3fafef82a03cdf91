// What the map's colours mean, with totals.

import { h } from "../core/dom.js";
import { count, counted, sum } from "../core/format.js";
import { hrefWith } from "../core/place.js";
import { swatch } from "../ui/bars.js";
import { jobLink } from "../ui/parts.js";
import { placeOf, trayName } from "./pools.js";
import { gradient } from "./scales.js";

const MOST_LISTED = 12;
const HIGHEST_LISTED = 5;

/** Colours repeat, so pointing at an entry calls `light` with its element and its kind's key. */
export function categoryLegend(title, pools, kindOf, light) {
  const chips = new Map();
  for (const pool of pools) {
    for (let chip = 0; chip < pool.chips; chip++) {
      if (pool.is.absent[chip]) continue;
      const kind = kindOf(pool, chip);
      chips.set(kind, (chips.get(kind) ?? 0) + 1);
    }
  }
  const kinds = [...chips.keys()].sort((a, b) => chips.get(b) - chips.get(a));
  const [own, fixed] = [kinds.filter((kind) => !kind.isFixed), kinds.filter((kind) => kind.isFixed)];
  const rest = own.slice(MOST_LISTED);

  function entry(kind) {
    const [on, off] = [(event) => light({ element: event.currentTarget, key: kind.key }), () => light(null)];
    const name = kind.job ? jobLink(kind.job, kind.label) : h("span", { tabindex: "0" }, kind.label);
    Object.assign(name, { onfocus: on, onblur: off });
    const id = kind.job && kind.job !== kind.label && h("small", kind.job);
    return h("li", { "data-key": kind.key, onpointerenter: on, onpointerleave: off }, swatch(kind.colour), name, id, h("b", count(chips.get(kind))));
  }
  return [
    h("h3", own.length || !fixed.some(({ key }) => key === "free") ? title : "Use", h("small", "chips")),
    own.length > 0 && h("ul.key", own.slice(0, MOST_LISTED).map(entry)),
    rest.length > 0 && h("p.more", h("span", `${count(rest.length)} more`), h("b", count(sum(rest, (kind) => chips.get(kind))))),
    h("ul.key", fixed.map(entry)),
  ];
}

const trayLink = (pool, tray, label = trayName(pool, tray)) => h("a", { href: hrefWith({ tray: trayName(pool, tray) }) }, label);

/** The cabinets that hold chips which are not healthy, each leading to the first such tray. */
export function troubleList(pools, kindOf) {
  const cabinets = new Map();
  for (const pool of pools) {
    for (let chip = 0; chip < pool.chips; chip++) {
      const { key, colour } = kindOf(pool, chip);
      if (key === "healthy" || key === "absent") continue;
      const tray = Math.floor(chip / pool.tray_chips);
      const name = placeOf(pool, tray);
      if (!cabinets.has(name)) cabinets.set(name, { link: trayLink(pool, tray, name), colour, chips: 0 });
      cabinets.get(name).chips++;
    }
  }
  const worst = [...cabinets.values()].sort((a, b) => b.chips - a.chips).slice(0, MOST_LISTED);
  return (
    worst.length > 0 && [
      h("h3", pools.some((pool) => pool.nodes) ? "To look at" : "Cabinets to look at", h("small", "chips")),
      h("ul.key", worst.map(({ link, colour, chips }) => h("li", swatch(colour), link, h("b", count(chips))))),
      cabinets.size > worst.length && h("p.more", h("span", `${count(cabinets.size - worst.length)} more`)),
    ]
  );
}

export function scaleLegend(pools, { title, valueOf, format, stops, marks, isSummed }) {
  const trays = pools
    .flatMap((pool) => Array.from({ length: pool.trays }, (_, tray) => ({ pool, tray, value: valueOf(pool, tray) })))
    .filter(({ value }) => !Number.isNaN(value));
  const silent = sum(pools, (pool) => (pool.has_sensors ? (pool.nodes?.length ?? pool.trays) : 0)) - trays.length;
  const total = (some) => sum(some, ({ value }) => value) / (isSummed ? 1 : some.length);
  const row = (name, some) => some.length > 0 && h("li", h("span", name), h("b", format(total(some))));
  const highest = trays.toSorted((a, b) => b.value - a.value).slice(0, HIGHEST_LISTED);
  const tied = trays.filter((each) => each.value === highest.at(-1).value && !highest.includes(each)).length;
  return [
    h("h3", title),
    h(".scale", h("i", { style: { background: gradient(stops) } }), h("", marks.map((mark) => h("span", mark)))),
    h("h3", isSummed ? "Total" : "Mean"),
    h("ul.key", pools.length > 1 && row("All pools", trays), pools.map((pool) => row(pool.name, trays.filter((each) => each.pool === pool)))),
    h("h3", "Highest"),
    h("ul.key", highest.map(({ pool, tray, value }) => h("li", trayLink(pool, tray), h("b", format(value))))),
    tied > 0 && h("p.more", `${count(tied)} more at ${format(highest.at(-1).value)}`),
    silent > 0 && h("p.more", `${counted(silent, "tray")} gave no reading`),
  ];
}
