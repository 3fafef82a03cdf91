// The ways to colour the map. Each gives a chip's `colour`, a tray's `label`, and a `legend`.

import { NONE, percent, watts } from "../core/format.js";
import { isDark } from "../core/theme.js";
import { SERIES } from "./job-colours.js";
import { categoryLegend, scaleLegend, troubleList } from "./legends.js";
import { chipsOn } from "./pools.js";
import { HEAT, POWER, shade } from "./scales.js";

const COOLEST_C = 20;
const HOTTEST_C = 95;

// Besides a job or a tenant, a chip is one of these.
const FIXED = {
  other: { label: "Other tenants", colour: "other" },
  occupied: { label: "Slurm's other jobs", colour: "occupied" },
  reserved: { label: "Reserved", colour: "reserved" },
  absent: { label: "No node yet", colour: "card" },
  unknown: { label: "Unknown", colour: "down" },
  down: { label: "Down", colour: "down" },
  ailing: { label: "Ailing, and being emptied", colour: "ailing" },
  unpowered: { label: "Short of power", colour: "unpowered" },
  alarmed: { label: "Alarm, still in service", colour: "alarmed" },
  out: { label: "Out of service", colour: "out" },
  withheld: { label: "Held back", colour: "out" },
  held: { label: "Held by an admin", colour: "out" },
  spare: { label: "Spare", colour: "spare" },
  free: { label: "Free", colour: "free" },
  healthy: { label: "Healthy", colour: "healthy" },
};
const fixed = (key) => FIXED[key] && { key, isFixed: true, ...FIXED[key] };

function healthOf({ is }, chip) {
  if (is.absent[chip]) return "absent";
  if (!is.out[chip]) return is.alarmed?.[chip] ? "alarmed" : "healthy";
  if (!is.down) return "out"; // Only admins are told why.
  return ["unknown", "down", "ailing", "unpowered"].find((name) => is[name][chip]) ?? "held";
}

function useOf(pool, chip, holder) {
  const { is } = pool;
  if (is.absent[chip]) return "absent";
  if (is.down?.[chip]) return is.unknown[chip] ? "unknown" : "down";
  if (pool.job[chip]) return holder;
  if (is.leased[chip]) return "other";
  if (is.out[chip]) return is.down ? "withheld" : "out";
  return ["occupied", "reserved", "spare"].find((name) => is[name][chip]) ?? "free";
}

/** `keyOf(pool, chip)` sorts chips into kinds, and `describe(key)` tells of one that is not fixed. */
function byCategory(floor, title, keyOf, describe) {
  const kinds = new Map();
  const kindOf = (pool, chip) => {
    const key = keyOf(pool, chip);
    if (!kinds.has(key)) kinds.set(key, fixed(key) ?? { key, ...describe(key) });
    return kinds.get(key);
  };
  const kindsOn = (pool, tray) => [...new Set(chipsOn(pool, tray).filter((chip, at) => !at || !pool.is.absent[chip]).map((chip) => kindOf(pool, chip)))];
  return {
    kindOf,
    kindsOn,
    colour: (pool, chip) => kindOf(pool, chip).colour,
    label(pool, tray) {
      const all = kindsOn(pool, tray);
      const notable = all.filter(({ key }) => key !== "free" && key !== "healthy");
      if (!notable.length) return { text: all[0].label, colour: "faint" };
      const tenants = chipsOn(pool, tray).filter((chip) => kindOf(pool, chip).job).map((chip) => floor.tenants[pool.tenant[chip]]);
      return { text: notable.map(({ label }) => label).join(", "), note: [...new Set(tenants)].join(", ") };
    },
    legend: (light) => categoryLegend(title, floor.pools, kindOf, light),
  };
}

function byReading(floor, { valueOf, shareOf, format, stops, ...legend }) {
  const reading = (pool, tray) => (!pool.has_sensors ? "No readings" : Number.isNaN(valueOf(pool, tray)) ? NONE : format(valueOf(pool, tray)));
  return {
    colour(pool, chip) {
      if (pool.is.absent[chip]) return FIXED.absent.colour;
      const share = shareOf(pool, Math.floor(chip / pool.tray_chips));
      return Number.isNaN(share) ? "free" : shade(stops, share);
    },
    label: (pool, tray) => ({ text: reading(pool, tray) }),
    legend: () => scaleLegend(floor.pools, { valueOf, format, stops, ...legend }),
  };
}

export const VIEWS = {
  job: (floor) =>
    byCategory(floor, "Largest jobs", (pool, chip) => useOf(pool, chip, pool.job[chip]), (number) => ({
      label: floor.names[number] ?? `job-${number}`,
      colour: `series-${floor.colours.get(number)}`,
      job: `job-${number}`,
    })),
  tenant: (floor) =>
    byCategory(floor, "Tenants", (pool, chip) => useOf(pool, chip, pool.tenant[chip]), (index) => ({
      label: floor.tenants[index],
      colour: `series-${index % SERIES}`,
    })),
  health(floor) {
    const view = byCategory(floor, "Health", healthOf);
    return { ...view, legend: (light) => [view.legend(light), troubleList(floor.pools, view.kindOf)] };
  },
  power: (floor) =>
    byReading(floor, {
      title: "Share of a tray's full power",
      valueOf: (pool, tray) => pool.watts[tray],
      shareOf: (pool, tray) => pool.watts[tray] / pool.full_tray_watts,
      format: watts,
      // More power stands out more against the page.
      stops: isDark() ? POWER.toReversed() : POWER,
      marks: [0, 0.25, 0.5, 0.75, 1].map((share) => percent(share)),
      isSummed: true,
    }),
  temperature: (floor) =>
    byReading(floor, {
      title: "Each tray's hottest card",
      valueOf: (pool, tray) => pool.celsius[tray],
      shareOf: (pool, tray) => (pool.celsius[tray] - COOLEST_C) / (HOTTEST_C - COOLEST_C),
      format: (celsius) => `${Math.round(celsius)} °C`,
      stops: HEAT,
      marks: [0, 1, 2, 3].map((third) => `${COOLEST_C + (third * (HOTTEST_C - COOLEST_C)) / 3} °C`),
    }),
};

export const needsSensors = (view) => view === "power" || view === "temperature";
