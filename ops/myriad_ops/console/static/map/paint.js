// Draws one pool on a canvas.

import { themeColour } from "../core/theme.js";
import { chipsOn, traysIn } from "./pools.js";

const DIMMED = 0.16;
const CHIPS_APART_FROM = 7;
const CROSSED_FROM = 9;
const SIGN = 15;

/** `view` gives each chip's `colour` and each tray's `label`. With `isLit`, the other chips fade. */
export function paint(canvas, grid, view, isLit) {
  const { pool, width, height } = grid;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const pen = new Pen(canvas.getContext("2d"));
  const nameLength = Math.max(0, ...(pool.nodes ?? []).map((name) => name.length));

  pool.cabinets.forEach((cabinet, place) => {
    const box = grid.cabinetBox(place);
    if (grid.padding) pen.box(box, "cabinet", grid.padding + 2);
    if (grid.caption) {
      const name = box.width > 90 ? `cabinet-${cabinet}` : String(cabinet);
      pen.text(name, box.x + grid.padding + 2, box.y + grid.padding + grid.caption / 2 - 2, "soft", grid.isLabelled ? 12 : 10);
    } else if (grid.gutter && place % grid.across === 0) {
      pen.text(String(cabinet), grid.gutter - 6 - pen.measure(String(cabinet), 10), box.y + 7, "faint", 10);
    }
    traysIn(pool, cabinet).forEach((tray, slot) => {
      const chips = chipsOn(pool, tray).map((chip) => ({ colour: view.colour(pool, chip), isDim: isLit && !isLit(pool, chip) }));
      if (grid.isLabelled) paintLabelled(pen, grid.trayBox(place, slot), chips, pool.nodes ? (pool.nodes[tray] ?? "").padEnd(nameLength) : String(tray), view.label(pool, tray));
      else paintChips(pen, grid.trayBox(place, slot), chips, grid.slit);
    });
    if (!grid.slit && grid.pitch > 2) engrave(pen, box, grid.pitch);
  });
  if (!grid.isLabelled) markTrouble(pen, grid, view);
}

/** Real gaps between such thin trays would shimmer, so faint lines stand for them. */
function engrave(pen, { x, y, width, height }, pitch) {
  for (let down = pitch; down < height; down += pitch) pen.box({ x, y: y + down - 1, width, height: 1 }, "card", 0, 0.17);
}

/** One tray that is down can be three pixels among half a million, so it gets a sign. */
function markTrouble(pen, grid, view) {
  const { pool } = grid;
  pool.cabinets.forEach((cabinet, place) => {
    const down = traysIn(pool, cabinet).filter((tray) => view.colour(pool, tray * pool.tray_chips) === "down");
    if (!down.length) return;
    const { x, y, width, height } = grid.trayBox(place, down[Math.floor(down.length / 2)] % pool.cabinetTrays);
    if (height >= CROSSED_FROM) return;
    const middle = Math.min(Math.max(y + height / 2, SIGN / 2), grid.height - SIGN / 2);
    const around = (side) => ({ x: x + (width - side) / 2, y: middle - side / 2, width: side, height: side });
    pen.box(around(SIGN), "card", SIGN);
    pen.box(around(SIGN - 3), "down", SIGN);
    pen.cross(around(SIGN - 4));
  });
}

function paintLabelled(pen, box, chips, name, label) {
  const [middle, side, left] = [box.y + box.height / 2, Math.round(box.height * 0.54), box.x + Math.min(14 + 7 * name.length, box.width / 3)];
  const start = Math.max(left, box.x + 30);
  const width = Math.min(chips.length * (side + 3) - 3, box.width / 2 + 30 - (start - box.x));
  pen.box(box, "card", 6);
  pen.text(name, box.x + 9, middle, "faint", 11, start - box.x - 11);
  paintChips(pen, { x: start, y: Math.round(middle - side / 2), width, height: side }, chips, 3);
  const [from, to] = [start + width + 10, box.x + box.width - 10];
  const room = to - from - pen.text(label.text, from, middle, label.colour ?? "ink", 12.5, to - from);
  const noteWidth = label.note ? pen.measure(label.note, 11.5) : Infinity;
  if (noteWidth + 12 < room) pen.text(label.note, to - noteWidth, middle, "faint", 11.5);
}

/** Chips are drawn apart where there is room, and otherwise as stretches of one colour. */
function paintChips(pen, { x, y, width, height }, chips, slit) {
  const isApart = width / chips.length >= CHIPS_APART_FROM && slit > 0;
  const gap = isApart ? slit : 0;
  const edge = (index) => Math.round(x + (index * (width + gap)) / chips.length);
  let first = 0;
  chips.forEach(({ colour, isDim }, index) => {
    const next = chips[index + 1];
    if (!isApart && next?.colour === colour && next.isDim === isDim) return;
    const box = { x: edge(first), y, width: edge(index + 1) - edge(first) - gap, height };
    pen.box(box, colour, isApart ? Math.min(height / 5, 4) : 0, isDim ? DIMMED : 1);
    if (colour === "down" && height >= CROSSED_FROM) pen.cross(box);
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

  measure(text, size) {
    this.context.font = `500 ${size}px ${this.font}`;
    return this.context.measureText(text).width;
  }

  /** Cuts the text to fit `room`, and returns the width that it took. */
  text(text, x, y, colour, size, room = Infinity) {
    let shown = text.slice(0, 80);
    while (this.measure(shown, size) > room && shown.length > 1) shown = `${shown.slice(0, -2)}…`;
    this.#dip(colour).fillText(shown, x, y + 0.5);
    return this.measure(shown, size);
  }
}
