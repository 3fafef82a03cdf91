// Colour scales whose lightness rises steadily, so that they read the same without colour vision.
// They follow the look of viridis and inferno.

export const VIRIDIS = [[68, 20, 100], [59, 82, 139], [33, 145, 140], [94, 201, 98], [240, 226, 60]];
export const INFERNO = [[40, 22, 96], [112, 30, 118], [188, 55, 84], [243, 125, 32], [250, 232, 110]];

const SHADES = 64;

export function shade(stops, share) {
  const along = (Math.round(Math.min(Math.max(share, 0), 1) * SHADES) / SHADES) * (stops.length - 1);
  const index = Math.min(Math.floor(along), stops.length - 2);
  const mixed = stops[index].map((from, channel) => Math.round(from + (stops[index + 1][channel] - from) * (along - index)));
  return `rgb(${mixed.join(" ")})`;
}

export function gradient(stops) {
  return `linear-gradient(to right, ${stops.map((stop) => `rgb(${stop.join(" ")})`).join(", ")})`;
}
