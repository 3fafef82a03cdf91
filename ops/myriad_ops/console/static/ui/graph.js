// An app's blocks from left to right, each after those that it waits for.

import { h, svg } from "../core/dom.js";
import { status } from "./parts.js";

const [WIDTH, HEIGHT, ACROSS, DOWN] = [172, 66, 216, 88];

/** With `stateOf(name)`, each block also shows how it has fared in a run. */
export function workflowGraph(blocks, stateOf) {
  const before = predecessors(blocks);
  const places = placed(blocks, before);
  const size = (axis, extent) => Math.max(0, ...[...places.values()].map((place) => place[axis])) + extent;
  const edges = blocks.flatMap(({ name }) =>
    before.get(name).map((need) => {
      const [from, to] = [places.get(need), places.get(name)];
      const [x1, y1, x2, y2] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x - 1, to.y + HEIGHT / 2];
      const bend = x2 - (ACROSS - WIDTH);
      const d = `M${x1} ${y1}H${bend}C${bend + 24} ${y1} ${x2 - 30} ${y2} ${x2 - 6} ${y2}H${x2}m-5 -4l5 4l-5 4`;
      return svg(`path.${name.startsWith(`${need}/`) ? "inner" : ""}`, { d });
    }),
  );
  const node = ({ name, type, uses, when }) => {
    const { x, y } = places.get(name);
    const state = stateOf?.(name);
    const needs = before.get(name).length > 0 && `After ${before.get(name).join(", ")}`;
    const title = [name, uses, when && `When ${when}`, needs].filter(Boolean).join("\n");
    return h(
      `li.block.${stateOf ? (state ?? "unreached") : ""}`,
      { title, style: { left: `${x}px`, top: `${y}px`, width: `${WIDTH}px`, height: `${HEIGHT}px` } },
      h("header", h("small", type), state && status(state)),
      h("", h("b", name.split("/").at(-1)), uses && h("small", ` ${uses}`)),
      when ? h("code", `when ${when}`) : name.includes("/") && h("code", `inside ${name.split("/").at(-2)}`),
    );
  };
  const style = { width: `${size("x", WIDTH)}px`, height: `${size("y", HEIGHT)}px` };
  return h(".graph", { tabindex: "0" }, h("", { style }, svg("svg", { "aria-hidden": "true" }, edges), h("ul", blocks.map(node))));
}

/** What each block follows directly. A need that another need already implies is left out. */
function predecessors(blocks) {
  const names = new Set(blocks.map(({ name }) => name));
  const needs = new Map(
    blocks.map(({ name, needs }) => {
      const outer = name.slice(0, Math.max(name.lastIndexOf("/"), 0));
      const own = needs.map((need) => (names.has(`${outer}/${need}`) ? `${outer}/${need}` : need)).filter((need) => names.has(need));
      return [name, outer ? [...new Set([outer, ...own])] : own];
    }),
  );
  const known = new Map();
  const ancestors = (name) => {
    if (!known.has(name)) known.set(name, new Set(needs.get(name).flatMap((need) => [need, ...ancestors(need)])));
    return known.get(name);
  };
  return new Map([...needs].map(([name, all]) => [name, all.filter((need) => !all.some((other) => ancestors(other).has(need)))]));
}

/** A block takes the row of what it follows if that is free, and an edge keeps its row as it passes. */
function placed(blocks, before) {
  const depths = new Map();
  const depth = (name) => {
    if (!depths.has(name)) depths.set(name, Math.max(-1, ...before.get(name).map(depth)) + 1);
    return depths.get(name);
  };
  const [places, taken] = [new Map(), new Set()];
  for (const { name } of blocks.toSorted((a, b) => depth(a.name) - depth(b.name))) {
    const column = depth(name);
    const reach = Math.max(column + 1, ...blocks.filter((next) => before.get(next.name).includes(name)).map((next) => depth(next.name)));
    const cells = (row) => Array.from({ length: reach - column }, (_, step) => `${column + step},${row}`);
    let row = column ? Math.min(...before.get(name).map((need) => places.get(need).row)) : 0;
    while (cells(row).some((cell) => taken.has(cell))) row++;
    cells(row).forEach((cell) => taken.add(cell));
    places.set(name, { row, x: column * ACROSS, y: row * DOWN });
  }
  return places;
}
