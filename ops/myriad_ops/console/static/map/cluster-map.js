// The overview's map: the floor, the choice of view, and beside it a legend, a search or a cabinet.

import { call } from "../core/api.js";
import { h, update } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { words } from "../core/format.js";
import { pageSignal, remember } from "../core/place.js";
import { session } from "../core/session.js";
import { hardwareBadge } from "../ui/hardware-badge.js";
import { card } from "../ui/parts.js";
import { cabinetPanel, missingTray, trayFacts } from "./cabinet.js";
import { Floor } from "./floor.js";
import { colourJobs } from "./job-colours.js";
import { JobSearch } from "./job-search.js";
import { findTray, spreadOut } from "./pools.js";
import { needsSensors, VIEWS } from "./views.js";

const HEIGHT = 580;

export function clusterMap(query) {
  const offered = session.isAdmin ? Object.keys(VIEWS) : ["job"];
  const isOfUse = (by) => !needsSensors(by) || (feed.data?.pools.some((pool) => pool.has_sensors) ?? true);
  const state = { by: offered.includes(query.by) ? query.by : "job", tray: query.tray, job: query.job, search: query.search };
  const [buttons, panel] = [h(".segments", { role: "group", "aria-label": "Colour by" }), h(".panel")];
  const feed = new Feed(() => load(state.by));
  const search = new JobSearch(state, change);
  const chooseTray = (tray) => change({ tray });
  const floor = new Floor({ height: HEIGHT, describe: (pool, tray) => trayFacts(shown, pool, tray), onChoose: chooseTray });
  let shown, view, pointedAt, scrolledTo;

  function change(changes) {
    remember(changes);
    Object.assign(state, changes);
    render();
    if ("by" in changes) feed.refresh();
    if ("job" in changes) search.feed.refresh();
  }

  /** An entry of the legend that is removed under the pointer gets no event to say so. */
  function highlight() {
    const isPointedAt = pointedAt?.element.isConnected && ((pool, chip) => view.kindOf(pool, chip).key === pointedAt.key);
    const isFound = search.chipTest(shown.pools);
    return { isLit: isPointedAt || isFound, isRinged: isFound };
  }

  function point(entry) {
    pointedAt = entry;
    floor.show(highlight());
  }

  function side(data) {
    const found = findTray(data.pools, state.tray);
    if (found) return cabinetPanel(data, view, found, chooseTray);
    if (state.tray) return missingTray(state.tray, chooseTray);
    return search.text ? search.panel(data.pools) : view.legend(point);
  }

  function render() {
    const button = (by) => h("button", { "aria-pressed": String(by === state.by), onclick: () => change({ by }) }, words(by));
    if (!isOfUse(state.by)) state.by = "job";
    update(buttons, offered.filter(isOfUse).map(button));
    element.ariaLabel = element.querySelector("h2").textContent = titleOf(feed.data?.pools ?? []);
    const { data } = feed;
    // Until the sensors have answered, the view before stays up.
    const isReady = data && (data.hasReadings || !needsSensors(state.by));
    floor.element.ariaBusy = String(!isReady);
    if (!isReady) return;
    [shown, view] = [data, VIEWS[state.by](data)];
    update(panel, side(data));
    floor.show({ pools: data.pools, view, chosen: state.tray, ...highlight() });
    if (state.job && state.job !== scrolledTo && floor.scrollToRing()) scrolledTo = state.job;
  }

  const head = { title: titleOf([]), basis: hardwareBadge(), aside: offered.length > 1 && buttons };
  const element = card(head, feed.show(() => null), h(".map", floor.element, h("aside.side", search.element, panel)));
  feed.watch(render);
  // With nothing to find, its rounds change nothing.
  search.feed.watch(() => search.text && render());
  addEventListener("themechange", render, { signal: pageSignal() });
  return element;
}

function titleOf(pools) {
  if (!pools.some((pool) => pool.nodes)) return "Cabinets and trays";
  return pools.every((pool) => pool.nodes) ? "Nodes" : "Cabinets and nodes";
}

async function load(by) {
  const [floor, readings] = await Promise.all([call("floor"), needsSensors(by) && call("sensors")]);
  const pools = floor.pools.map((pool) => spreadOut(pool, Object.hasOwn(readings, pool.name) ? readings[pool.name] : []));
  return { ...floor, pools, colours: colourJobs(pools), hasReadings: Boolean(readings) };
}
