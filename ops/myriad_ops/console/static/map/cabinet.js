// One tray and its cabinet, in words. With the arrow keys, this is the map without the picture.

import { h } from "../core/dom.js";
import { counted, watts } from "../core/format.js";
import { href } from "../core/place.js";
import { session } from "../core/session.js";
import { swatch } from "../ui/bars.js";
import { icon } from "../ui/icons.js";
import { jobLink, named } from "../ui/parts.js";
import { cabinetOf, chipsOn, placeOf, trayName, traysIn } from "./pools.js";
import { VIEWS } from "./views.js";

export function trayFacts(floor, pool, tray) {
  const [jobs, chips] = [VIEWS.job(floor), chipsOn(pool, tray)];
  const kinds = jobs.kindsOn(pool, tray);
  const troubles = VIEWS.health(floor).kindsOn(pool, tray).filter(({ key }) => key !== "healthy" && !kinds.some((kind) => kind.key === key));
  const row = (kind) => {
    const held = chips.filter((chip) => jobs.kindOf(pool, chip) === kind);
    const about = () => [kind.label !== kind.job && kind.job, floor.tenants[pool.tenant[held[0]]]].filter(Boolean).join(" · ");
    const name = kind.job ? named(jobLink(kind.job, kind.label), about()) : h("span", kind.label);
    return h("li", swatch(kind.colour), name, h("b", counted(held.length, "chip")));
  };
  const reading = (name, value) => h("li", h("span", name), h("b", value));
  return h(
    "ul.key",
    kinds.map(row),
    chips.flatMap((chip) => pool.sharers.get(chip) ?? []).map((number) => h("li", swatch("free"), named(jobLink(`job-${number}`, floor.names[number]), "On a shared chip"))),
    troubles.map(({ colour, label }) => h("li", swatch(colour), h("span", label))),
    pool.watts[tray] >= 0 && [reading("Power", watts(pool.watts[tray])), reading("Hottest card", `${pool.celsius[tray]} °C`)],
  );
}

export function panelHeader(title, close) {
  return h("header", h("h2", title), h("button.plain", { "aria-label": "Close", onclick: close }, icon("close")));
}

/** For a tray that was chosen before its pool shrank, or that a link names wrongly. */
export function missingTray(name, choose) {
  return [panelHeader(name, () => choose(null)), h("p.note", "The cluster has no such tray.")];
}

export function cabinetPanel(floor, view, { pool, tray }, choose) {
  const cabinet = cabinetOf(pool, tray);
  const paintOf = (colour) => ({ background: colour.startsWith("rgb") ? colour : `var(--${colour})` });
  const slot = (each) =>
    h(
      "button",
      { "aria-pressed": String(each === tray), tabindex: "-1", onclick: () => choose(trayName(pool, each)) },
      h("small", each),
      h("span.chips", chipsOn(pool, each).map((chip) => h("i", { style: paintOf(view.colour(pool, chip)) }))),
      h("span", view.label(pool, each).text),
    );
  const target = placeOf(pool, tray);
  const diagnose = session.isAdmin && h("a", { href: href(["alarms"], { target }) }, "Diagnose");
  return h(
    ".cabinet",
    h("", { "aria-live": "polite" }, panelHeader(trayName(pool, tray), () => choose(null)), trayFacts(floor, pool, tray)),
    pool.nodes
      ? pool.nodes[tray] && h("h3", h("a", { href: href(["nodes", pool.name, pool.nodes[tray]]) }, "Its devices and jobs"), diagnose)
      : [h("h3", target.split("/")[1], diagnose), h(".slots", traysIn(pool, cabinet).map(slot))],
  );
}
