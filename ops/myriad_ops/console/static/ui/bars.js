// Shares of a whole, as bars.

import { h } from "../core/dom.js";
import { percent, sum } from "../core/format.js";

/** `parts` are `{ label, value, colour }`, with a colour named in theme.css. */
export function bar(parts, whole = sum(parts, (part) => part.value)) {
  const drawn = parts.filter(({ value }) => value > 0);
  const label = drawn.map((part) => `${part.label} ${percent(part.value / whole)}`).join(", ") || "None";
  const style = ({ value, colour }) => ({ width: percent(value / whole, 2), background: `var(--${colour})` });
  return h(".bar", { role: "img", "aria-label": label, title: label }, drawn.map((part) => h("i", { style: style(part) })));
}

export function meter(share, label = "Done") {
  return h(".meter", bar([{ label, value: Math.min(share, 1), colour: "accent" }], 1), h("span", percent(share)));
}

export const swatch = (colour) => h(`i.swatch.${colour}`, { style: { backgroundColor: `var(--${colour})` } });

export function legend(parts) {
  return h("ul.legend", parts.map(({ label, colour }) => h("li", swatch(colour), label)));
}

/** One thick bar, and under it each part's figure and share. */
export function breakdown(parts, format) {
  const whole = sum(parts, (part) => part.value);
  const row = ({ label, value, colour }) =>
    h("li", swatch(colour), h("span", label), h("b", format(value)), h("small", percent(whole && value / whole, 1)));
  return h(".breakdown", bar(parts), h("ul", parts.map(row)));
}
