// The overview's map: the floor, the choice of view, and beside it a legend or the chosen cabinet.

import { call } from "../core/api.js";
import { h, update } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { words } from "../core/format.js";
import { pageSignal, remember } from "../core/place.js";
import { session } from "../core/session.js";
import { card } from "../ui/parts.js";
import { cabinetPanel, trayFacts } from "./cabinet.js";
import { Floor } from "./floor.js";
import { colourJobs } from "./job-colours.js";
import { findTray, spreadOut } from "./pools.js";
import { needsSensors, VIEWS } from "./views.js";

const HEIGHT = 580;

export function clusterMap(query) {
  const offered = session.isAdmin ? Object.keys(VIEWS) : ["job"];
  const state = { by: offered.includes(query.by) ? query.by : "job", tray: query.tray };
  const [buttons, side] = [h(".segments", { role: "group", "aria-label": "Colour by" }), h("aside.side")];
  const feed = new Feed(() => load(state.by));
  const floor = new Floor({ height: HEIGHT, describe: (pool, tray) => trayFacts(feed.data, pool, tray), onChoose: choose });

  function choose(tray) {
    remember({ tray: (state.tray = tray) });
    render();
  }

  function colourBy(by) {
    remember({ by: (state.by = by) });
    render();
    feed.refresh();
  }

  function render() {
    const button = (by) => h("button", { "aria-pressed": String(by === state.by), onclick: () => colourBy(by) }, words(by));
    update(buttons, offered.map(button));
    const { data } = feed;
    // Until the sensors have answered, the view before stays up.
    const isReady = data && (data.hasReadings || !needsSensors(state.by));
    floor.element.ariaBusy = String(!isReady);
    if (!isReady) return;
    const [view, found] = [VIEWS[state.by](data), findTray(data.pools, state.tray)];
    floor.show({ pools: data.pools, view, chosen: state.tray, ...(found && { isLit: null }) });
    update(side, found ? cabinetPanel(data, view, found, choose) : view.legend((isLit) => floor.show({ isLit })));
  }

  feed.watch(render);
  addEventListener("themechange", render, { signal: pageSignal() });
  const head = { title: "Cabinets and trays", basis: "simulated", aside: offered.length > 1 && buttons };
  return card(head, feed.show(() => null), h(".map", floor.element, side));
}

async function load(by) {
  const [floor, readings] = await Promise.all([call("floor"), needsSensors(by) && call("sensors")]);
  const pools = floor.pools.map((pool) => spreadOut(pool, Object.hasOwn(readings, pool.name) ? readings[pool.name] : []));
  return { ...floor, pools, colours: colourJobs(pools), hasReadings: Boolean(readings) };
}
