// Colour scales that vary in lightness and from blue to yellow, and never from red to green.

export const POWER = [[244, 244, 205], [168, 220, 188], [72, 178, 192], [44, 128, 186], [48, 82, 172]];
// At 20, 35 … 95 °C. Full load on liquid is still blue, and only throttling is red.
export const HEAT = [[44, 62, 150], [62, 112, 190], [112, 170, 214], [184, 218, 232], [248, 200, 104], [190, 24, 36]];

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
