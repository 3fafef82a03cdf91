// The map as an element: a canvas for each pool, with pointing and the arrow keys.

import { h, update } from "../core/dom.js";
import { counted } from "../core/format.js";
import { pageSignal } from "../core/place.js";
import { layOut } from "./layout.js";
import { paint } from "./paint.js";
import { cabinetOf, chipsOn, findTray, trayName, traysIn } from "./pools.js";

// A job that would need more is large enough to see.
const MOST_RINGS = 48;
// In pixels. Rings that would be closer than this are drawn as one.
const RING_WIDTH = 9;

export class Floor {
  element = h(".floor");
  #tip = h(".tip", { role: "tooltip", hidden: true });
  #canvases = new Map();
  #scene;
  #width;
  #pointer;

  /** `describe(pool, tray)` fills the tooltip. With `onChoose(name)`, trays can be chosen. */
  constructor({ height, describe, onChoose }) {
    Object.assign(this, { height, describe, onChoose });
    const signal = pageSignal();
    const observer = new ResizeObserver(() => this.element.clientWidth !== this.#width && this.#draw());
    observer.observe(this.element);
    signal.addEventListener("abort", () => observer.disconnect());
    addEventListener("themechange", () => this.#draw(), { signal });
  }

  /** Any of `pools`, `view`, `chosen` (a tray's name), `isLit` and `isRinged`. The others stay. */
  show(changes) {
    this.#scene = { ...this.#scene, ...changes };
    this.#draw();
  }

  /** False if nothing is ringed. */
  scrollToRing() {
    const ring = this.element.querySelector(".ring");
    ring?.scrollIntoView({ block: "nearest" });
    return Boolean(ring);
  }

  #draw() {
    this.#width = this.element.clientWidth;
    if (!this.#scene?.pools || !this.#width) return;
    const { pools, view, chosen, isLit, isRinged } = this.#scene;
    if (pools.map((pool) => pool.name).join() !== [...this.#canvases.keys()].join()) {
      this.#canvases = new Map(pools.map((pool) => [pool.name, this.#build()]));
      this.element.replaceChildren(...[...this.#canvases.values()].map((each) => each.element), this.#tip);
    }
    const found = findTray(pools, chosen);
    for (const grid of layOut(pools, this.#width, this.height)) {
      const { pool } = grid;
      const parts = Object.assign(this.#canvases.get(pool.name), { grid });
      const chips = counted(pool.chips - pool.is.absent.filter(Boolean).length, "chip");
      const size = pool.nodes ? `${chips} on ${counted(pool.nodes.length, "node")}` : `${chips} in ${counted(pool.cabinets.length, "cabinet")}`;
      update(parts.heading, h("b", pool.name), " ", h("span", `${pool.system} · ${pool.note ?? size}`));
      parts.canvas.ariaLabel = `Map of ${pool.name}.${this.onChoose ? " The arrow keys choose a tray." : ""}`;
      paint(parts.canvas, grid, view, isLit);
      outline(parts.choice, found?.pool === pool && grid.boxOf(found.tray));
      const boxes = isRinged ? ringBoxes(grid, isRinged) : [];
      update(parts.rings, boxes.length <= MOST_RINGS && boxes.map((box) => h("i.outline.ring", { style: inPixels(box) })));
    }
    this.#showTip();
  }

  #build() {
    const parts = { heading: h("h3"), hover: h("i.outline", { hidden: true }), choice: h("i.outline.chosen"), rings: h("") };
    const trayUnder = (event) => parts.grid.trayAt(event.offsetX, event.offsetY);
    parts.canvas = h("canvas", {
      role: this.onChoose ? "application" : "img",
      tabindex: this.onChoose && "0",
      onpointermove: ({ offsetX, offsetY, clientX, clientY }) => this.#point({ parts, offsetX, offsetY, clientX, clientY }),
      onpointerleave: () => this.#point(null),
      onclick: (event) => this.#choose(parts.grid.pool, trayUnder(event)),
      onkeydown: (event) => this.#step(parts.grid, event),
    });
    parts.element = h(".pool", parts.heading, h(".stage", parts.canvas, parts.rings, parts.hover, parts.choice));
    return parts;
  }

  #point(pointer) {
    if (this.#pointer) this.#pointer.parts.hover.hidden = true;
    this.#pointer = pointer;
    this.#showTip();
  }

  /** Also after each drawing, since what lies under a pointer at rest can change. */
  #showTip() {
    const { parts, offsetX, offsetY, clientX, clientY } = this.#pointer ?? {};
    const tray = parts?.element.isConnected ? parts.grid.trayAt(offsetX, offsetY) : null;
    if (parts) outline(parts.hover, tray !== null && parts.grid.boxOf(tray));
    this.#tip.hidden = tray === null;
    if (tray === null) return;
    const { pool } = parts.grid;
    update(this.#tip, h("b", trayName(pool, tray)), !pool.nodes && h("small", `cabinet-${cabinetOf(pool, tray)}`), this.describe(pool, tray));
    const left = Math.min(clientX + 14, innerWidth - this.#tip.offsetWidth - 20);
    const top = Math.min(clientY + 16, innerHeight - this.#tip.offsetHeight - 8);
    Object.assign(this.#tip.style, { left: `${left}px`, top: `${top}px` });
  }

  #choose(pool, tray) {
    this.onChoose?.(tray === null ? null : trayName(pool, tray));
  }

  #step({ pool, across }, event) {
    if (event.key === "Escape") return this.#choose(pool, null);
    const [down, right] = pool.nodes ? [across, 1] : [1, pool.cabinetTrays];
    const step = { ArrowUp: -down, ArrowDown: down, ArrowLeft: -right, ArrowRight: right }[event.key];
    if (!step) return;
    event.preventDefault();
    const found = findTray([pool], this.#scene.chosen);
    const tray = found ? found.tray + step : 0;
    if (tray >= 0 && tray < pool.trays) this.#choose(pool, tray);
  }
}

/** One box for each run of trays, down a cabinet's column, that have a ringed chip. */
function ringBoxes(grid, isRinged) {
  const [{ pool }, boxes] = [grid, []];
  for (const tray of pool.cabinets.flatMap((cabinet) => traysIn(pool, cabinet))) {
    if (!chipsOn(pool, tray).some((chip) => isRinged(pool, chip))) continue;
    const [box, above] = [grid.boxOf(tray), boxes.at(-1)];
    if (above?.x === box.x && box.y > above.y && box.y - above.y - above.height <= RING_WIDTH) above.height = box.y + box.height - above.y;
    else boxes.push(box);
  }
  return boxes;
}

const inPixels = ({ x, y, width, height }) => ({ left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px` });

function outline(element, box) {
  element.hidden = !box;
  if (box) Object.assign(element.style, inPixels(box));
}
