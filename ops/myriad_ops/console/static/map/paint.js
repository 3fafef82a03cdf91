// Draws one pool on a canvas.

import { themeColour } from "../core/theme.js";
import { chipsOn, traysIn } from "./pools.js";

const DIMMED = 0.16;
const CHIPS_APART_FROM = 7;

/** `view` gives each chip's `colour` and each tray's `label`. With `isLit`, the other chips fade. */
export function paint(canvas, grid, view, isLit) {
  const { pool, width, height } = grid;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const pen = new Pen(canvas.getContext("2d"));

  pool.cabinets.forEach((cabinet, place) => {
    const box = grid.cabinetBox(place);
    pen.box(box, "cabinet", grid.padding + 2);
    if (grid.caption) {
      const name = box.width > 90 ? `cabinet-${cabinet}` : String(cabinet);
      pen.text(name, box.x + grid.padding + 2, box.y + grid.padding + grid.caption / 2 - 2, "soft", grid.isLabelled ? 12 : 10);
    }
    traysIn(pool, cabinet).forEach((tray, slot) => {
      const chips = chipsOn(pool, tray).map((chip) => ({ colour: view.colour(pool, chip), isDim: isLit && !isLit(pool, chip) }));
      if (grid.isLabelled) paintLabelled(pen, grid.trayBox(place, slot), chips, tray, view.label(pool, tray));
      else paintChips(pen, grid.trayBox(place, slot), chips, grid.slit);
    });
  });
}

function paintLabelled(pen, box, chips, tray, label) {
  const [middle, side, left] = [box.y + box.height / 2, Math.round(box.height * 0.54), box.x + 14 + 7 * String(tray).length];
  const start = Math.max(left, box.x + 30);
  const width = Math.min(chips.length * (side + 3) - 3, box.width / 2);
  pen.box(box, "card", 6);
  pen.text(String(tray), box.x + 9, middle, "faint", 11);
  paintChips(pen, { x: start, y: Math.round(middle - side / 2), width, height: side }, chips, 3);
  pen.text(label.text, start + width + 10, middle, label.colour ?? "ink", 12.5, box.x + box.width - start - width - 18);
}

/** Chips are drawn apart where there is room, and otherwise as stretches of one colour. */
function paintChips(pen, { x, y, width, height }, chips, slit) {
  const isApart = width / chips.length >= CHIPS_APART_FROM && height >= 4;
  const gap = isApart ? slit : 0;
  const edge = (index) => Math.round(x + (index * (width + gap)) / chips.length);
  let first = 0;
  chips.forEach(({ colour, isDim }, index) => {
    const next = chips[index + 1];
    if (!isApart && next?.colour === colour && next.isDim === isDim) return;
    const box = { x: edge(first), y, width: edge(index + 1) - edge(first) - gap, height };
    pen.box(box, colour, isApart ? Math.min(height / 5, 4) : 0, isDim ? DIMMED : 1);
    if (colour === "down" && isApart && height >= 9) pen.cross(box);
    first = index + 1;
  });
}

/** Takes the names of theme.css's colours, or `rgb(…)`. */
class Pen {
  #colours = new Map();

  constructor(context) {
    this.context = context;
    this.font = getComputedStyle(document.body).fontFamily;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.textBaseline = "middle";
  }

  #dip(colour, alpha = 1) {
    if (!this.#colours.has(colour)) this.#colours.set(colour, themeColour(colour) || colour);
    this.context.fillStyle = this.#colours.get(colour);
    this.context.globalAlpha = alpha;
    return this.context;
  }

  box({ x, y, width, height }, colour, radius, alpha) {
    const context = this.#dip(colour, alpha);
    if (!radius) return context.fillRect(x, y, width, height);
    context.beginPath();
    context.roundRect(x, y, width, height, radius);
    context.fill();
  }

  /** What is down is told by its shape too, and not by red alone. */
  cross({ x, y, width, height }) {
    const [context, arm] = [this.context, Math.min(width, height) / 5];
    Object.assign(context, { strokeStyle: "#fff", lineWidth: 1.5, lineCap: "round" });
    context.beginPath();
    for (const slope of [1, -1]) {
      context.moveTo(x + width / 2 - arm, y + height / 2 - arm * slope);
      context.lineTo(x + width / 2 + arm, y + height / 2 + arm * slope);
    }
    context.stroke();
  }

  text(text, x, y, colour, size, room = Infinity) {
    const context = this.#dip(colour);
    context.font = `500 ${size}px ${this.font}`;
    let shown = text.slice(0, 80);
    while (shown.length > 1 && context.measureText(shown).width > room) shown = `${shown.slice(0, -2)}…`;
    context.fillText(shown, x, y + 0.5);
  }
}
