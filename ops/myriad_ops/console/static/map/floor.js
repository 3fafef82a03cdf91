// The map as an element: a canvas for each pool, with pointing and the arrow keys.

import { h, update } from "../core/dom.js";
import { counted } from "../core/format.js";
import { pageSignal } from "../core/place.js";
import { layOut } from "./layout.js";
import { paint } from "./paint.js";
import { cabinetOf, findTray, trayName } from "./pools.js";

export class Floor {
  element = h(".floor");
  #tip = h(".tip", { role: "tooltip", hidden: true });
  #canvases = new Map();
  #scene;
  #width;

  /** `describe(pool, tray)` fills the tooltip. With `onChoose(name)`, trays can be chosen. */
  constructor({ height, describe, onChoose }) {
    Object.assign(this, { height, describe, onChoose });
    const signal = pageSignal();
    const observer = new ResizeObserver(() => this.element.clientWidth !== this.#width && this.#draw());
    observer.observe(this.element);
    signal.addEventListener("abort", () => observer.disconnect());
    addEventListener("themechange", () => this.#draw(), { signal });
  }

  /** Any of `pools`, `view`, `chosen` (a tray's name) and `isLit`. The others stay as they were. */
  show(changes) {
    this.#scene = { ...this.#scene, ...changes };
    this.#draw();
  }

  #draw() {
    this.#width = this.element.clientWidth;
    if (!this.#scene?.pools || !this.#width) return;
    const { pools, view, chosen, isLit } = this.#scene;
    if (pools.map((pool) => pool.name).join() !== [...this.#canvases.keys()].join()) {
      this.#canvases = new Map(pools.map((pool) => [pool.name, this.#build()]));
      this.element.replaceChildren(...[...this.#canvases.values()].map((each) => each.element), this.#tip);
    }
    const found = findTray(pools, chosen);
    for (const grid of layOut(pools, this.#width, this.height)) {
      const { pool } = grid;
      const parts = Object.assign(this.#canvases.get(pool.name), { grid });
      const size = `${counted(pool.chips, "chip")} in ${counted(pool.cabinets.length, "cabinet")}`;
      update(parts.heading, h("b", pool.name), " ", h("span", `${pool.system} · ${pool.note ?? size}`));
      parts.canvas.ariaLabel = `Map of ${pool.name}.${this.onChoose ? " The arrow keys choose a tray." : ""}`;
      paint(parts.canvas, grid, view, isLit);
      outline(parts.choice, found?.pool === pool && grid.boxOf(found.tray));
    }
  }

  #build() {
    const parts = { heading: h("h3"), hover: h("i.outline", { hidden: true }), choice: h("i.outline.chosen") };
    const trayUnder = (event) => parts.grid.trayAt(event.offsetX, event.offsetY);
    parts.canvas = h("canvas", {
      role: this.onChoose ? "application" : "img",
      tabindex: this.onChoose && "0",
      onpointermove: (event) => this.#point(parts, trayUnder(event), event),
      onpointerleave: () => this.#point(parts, null),
      onclick: (event) => this.#choose(parts.grid.pool, trayUnder(event)),
      onkeydown: (event) => this.#step(parts.grid.pool, event),
    });
    parts.element = h(".pool", parts.heading, h(".stage", parts.canvas, parts.hover, parts.choice));
    return parts;
  }

  #point({ grid, hover }, tray, event) {
    outline(hover, tray !== null && grid.boxOf(tray));
    this.#tip.hidden = tray === null;
    if (tray === null) return;
    const { pool } = grid;
    update(this.#tip, h("b", trayName(pool, tray)), h("small", `cabinet-${cabinetOf(pool, tray)}`), this.describe(pool, tray));
    const left = Math.min(event.clientX + 14, innerWidth - this.#tip.offsetWidth - 20);
    const top = Math.min(event.clientY + 16, innerHeight - this.#tip.offsetHeight - 8);
    Object.assign(this.#tip.style, { left: `${left}px`, top: `${top}px` });
  }

  #choose(pool, tray) {
    this.onChoose?.(tray === null ? null : trayName(pool, tray));
  }

  #step(pool, event) {
    if (event.key === "Escape") return this.#choose(pool, null);
    const step = { ArrowUp: -1, ArrowDown: 1, ArrowLeft: -pool.cabinetTrays, ArrowRight: pool.cabinetTrays }[event.key];
    if (!step) return;
    event.preventDefault();
    const found = findTray([pool], this.#scene.chosen);
    const tray = found ? found.tray + step : 0;
    if (tray >= 0 && tray < pool.trays) this.#choose(pool, tray);
  }
}

function outline(element, box) {
  element.hidden = !box;
  if (!box) return;
  Object.assign(element.style, { left: `${box.x}px`, top: `${box.y}px`, width: `${box.width}px`, height: `${box.height}px` });
}
