// Where cabinets and trays go: the largest size at which every pool fits the room.

// From one tray to the next, in pixels.
const PITCHES = [52, 44, 38, 32, 28, 22, 18, 15, 12, 10, 8, 7, 6, 5, 4, 3, 2];
const LABELLED_FROM = 28;
const POOL_HEADING = 40;
const GUTTER = 28;
const MOST_TRAYS_IN_A_COLUMN = 32;

/** One grid for each pool, all at the same scale. */
export function layOut(pools, width, height) {
  let grids;
  for (const pitch of PITCHES) {
    grids = pools.map((pool) => bestGrid(pool, width, pitch));
    if (grids.reduce((total, grid) => total + grid.height + POOL_HEADING, 0) <= height) break;
  }
  return grids;
}

function bestGrid(pool, width, pitch) {
  const least = Math.ceil(pool.cabinetTrays / MOST_TRAYS_IN_A_COLUMN);
  const mayFold = pitch >= LABELLED_FROM && pool.cabinetTrays % 4 === 0;
  const grids = (mayFold ? [1, 2, 4] : [1]).map((folds) => folds * least).map((columns) => new Grid(pool, width, pitch, columns));
  return grids.reduce((best, grid) => (grid.height < best.height ? grid : best));
}

class Grid {
  constructor(pool, width, pitch, columns) {
    Object.assign(this, { pool, width, columns });
    this.isLabelled = pitch >= LABELLED_FROM;
    // Trays of many chips are drawn taller, so that area goes with chips from pool to pool.
    this.pitch = pitch * (pool.tray_chips > 4 && !this.isLabelled ? 2 : 1);
    this.slit = this.isLabelled ? 4 : pitch >= 12 ? 2 : pitch >= 6 ? 1 : 0;
    this.padding = pool.nodes ? (this.isLabelled ? 2 : 0) : this.isLabelled ? 8 : pitch >= 8 ? 4 : pitch >= 6 ? 2 : 0;
    this.caption = pool.nodes ? 0 : this.isLabelled ? 24 : pitch >= 8 ? 16 : 0;
    // Cabinets too small for a caption are numbered by the row, in a gutter.
    this.gutter = this.caption || pool.nodes ? 0 : GUTTER;
    this.gap = Math.min(Math.max(Math.round(pitch * 0.7), 3), pool.nodes ? 6 : 14);
    this.rows = Math.ceil(pool.cabinetTrays / columns);

    const trayWidth = this.isLabelled ? (pool.nodes ? 220 : 130) + Math.min(pool.tray_chips, 8) * pitch * 0.55 : pitch * 4.2;
    // On a phone, a node takes the whole width rather than lose its name.
    const least = Math.min(columns * trayWidth + 2 * this.padding, pool.nodes ? width : Infinity) + this.gap;
    const room = width - this.gutter + this.gap;
    const fitting = Math.floor(room / least);
    const floorRows = Math.ceil(pool.cabinets.length / Math.max(fitting, 1));
    this.across = Math.ceil(pool.cabinets.length / floorRows);
    this.stride = Math.min(room / this.across, least * 2.4);
    this.cabinetWidth = Math.floor(this.stride - this.gap);
    this.cabinetHeight = this.caption + this.rows * this.pitch - this.slit + 2 * this.padding;
    this.height = fitting || pitch === PITCHES.at(-1) ? floorRows * (this.cabinetHeight + this.gap) - this.gap : Infinity;
  }

  /** `place` counts the cabinets that are shown, which need not be all of the pool's. */
  cabinetBox(place) {
    const x = this.gutter + Math.round((place % this.across) * this.stride);
    const y = Math.floor(place / this.across) * (this.cabinetHeight + this.gap);
    return { x, y, width: this.cabinetWidth, height: this.cabinetHeight };
  }

  trayBox(place, slot) {
    const { x, y } = this.cabinetBox(place);
    const stride = (this.cabinetWidth - 2 * this.padding + this.slit) / this.columns;
    return {
      x: Math.round(x + this.padding + Math.floor(slot / this.rows) * stride),
      y: y + this.padding + this.caption + (slot % this.rows) * this.pitch,
      width: Math.floor(stride - this.slit),
      height: this.pitch - this.slit,
    };
  }

  boxOf(tray) {
    const { cabinets, cabinetTrays } = this.pool;
    return this.trayBox(cabinets.indexOf(Math.floor(tray / cabinetTrays)), tray % cabinetTrays);
  }

  /** The nearest tray of the cabinet at a point, or null. */
  trayAt(x, y) {
    const across = Math.floor((x - this.gutter) / this.stride);
    const place = Math.floor(y / (this.cabinetHeight + this.gap)) * this.across + across;
    if (across < 0 || across >= this.across || this.pool.cabinets[place] === undefined) return null;
    const first = this.trayBox(place, 0);
    const within = (index, count) => Math.min(Math.max(Math.floor(index), 0), count - 1);
    const column = within((x - first.x) / (first.width + this.slit), this.columns);
    const slot = within(column * this.rows + within((y - first.y) / this.pitch, this.rows), this.pool.cabinetTrays);
    const tray = this.pool.cabinets[place] * this.pool.cabinetTrays + slot;
    return tray < this.pool.trays ? tray : null;
  }
}
