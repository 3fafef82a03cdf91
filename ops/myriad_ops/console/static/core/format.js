// Figures as people read them, in the same forms as the `myriad` command's.

export const NONE = "–";

const formatter = (options) => {
  const format = new Intl.NumberFormat("en-US", options);
  return (value) => (value == null ? NONE : format.format(value));
};

export const count = formatter({ maximumFractionDigits: 0 });
/** Three significant digits, or all that come before the point. */
export const figure = formatter({ maximumSignificantDigits: 3, maximumFractionDigits: 0, roundingPriority: "morePrecision" });
/** For a prediction, whose later digits mean nothing. */
export const estimate = formatter({ maximumSignificantDigits: 3 });
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });

const fourDigits = formatter({ maximumSignificantDigits: 4 });
/** What a job has measured, which may be of any size. */
export const metric = (value) => (value && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e9) ? value.toExponential(3).replace(/\.?0+e/, "e") : fourDigits(value));

export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (share, digits = 0) => (share == null ? NONE : `${(100 * share).toFixed(digits)}%`);
export const offBy = (predicted, measured) => `${predicted > measured ? "+" : ""}${percent(predicted / measured - 1)}`;
export const money = (value) => (value == null ? NONE : `$${value >= 1 && value < 100 ? value.toFixed(2) : figure(value)}`);
/** For a bill, which is exact. */
export const cents = formatter({ style: "currency", currency: "USD" });
export const sentence = (text) => text.replace(/^./, (first) => first.toUpperCase());
export const words = (name) => sentence(name.replaceAll("_", " "));
export const sum = (items, valueOf = (item) => item) => items.reduce((total, item) => total + valueOf(item), 0);

function scaled(value, units) {
  const power = Math.max(0, Math.min(Math.floor(Math.log10(value || 1) / 3), units.length - 1));
  return `${figure(value / 1000 ** power)} ${units[power]}`;
}

export const bytes = (value) => scaled(value, ["B", "kB", "MB", "GB", "TB", "PB"]);
export const watts = (value) => scaled(value, ["W", "kW", "MW", "GW"]);
export const energy = (kwh) => (kwh == null ? NONE : scaled(kwh, ["kWh", "MWh", "GWh"]));

/** Steps are compared in seconds however long they are. */
export function seconds(value) {
  if (value == null) return NONE;
  return value > 0 && value < 0.9995 ? `${figure(value * 1000)} ms` : `${figure(value)} s`;
}

/** In its two largest units, such as `2h 5m`. */
export function duration(value) {
  if (value == null) return NONE;
  if (value < 9.5) return seconds(Math.max(value, 0));
  if (value < 59.5) return `${Math.round(value)} s`;
  const [large, small, smallS, per] =
    value >= 86400 ? ["d", "h", 3600, 24] : value >= 3600 ? ["h", "m", 60, 60] : ["m", "s", 1, 60];
  const rounded = Math.round(value / smallS);
  const rest = rounded % per;
  return `${count(Math.floor(rounded / per))}${large}${rest ? ` ${rest}${small}` : ""}`;
}

/** A span that is still growing: in whole seconds, and after five minutes in whole minutes. */
export const elapsed = (value) => duration(value < 300 ? Math.round(value) : 60 * Math.round(value / 60));
export const ago = (thenS, nowS) => (nowS - thenS < 10 ? "just now" : `${elapsed(nowS - thenS)} ago`);

/** Users' data: text as itself, and anything else as indented JSON. */
export const readable = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
export const date = (unixS) => (unixS ? DATE.format(unixS * 1000) : NONE);

/** Such as `tp4 pp8 dp8 zero1`. Whatever is switched off is left out. */
export function layoutWords(layout) {
  const { micro_batch: mb, sharding, recompute } = layout;
  const degrees = ["tp", "cp", "pp", "dp", "ep", "vp", "mb"]
    .map((name) => [name, { ...layout, mb }[name]])
    .filter(([, degree]) => degree > 1)
    .map(([name, degree]) => name + degree);
  if (sharding && sharding !== "none") degrees.push(sharding);
  if (recompute && recompute !== "none") degrees.push(`recompute:${recompute}`);
  return degrees.join(" ") || "unsplit";
}
