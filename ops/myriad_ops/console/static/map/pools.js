// The server's runs of chips, spread out so that any chip can be looked up at once.

/** A pool with, for each chip, its `job`, its `tenant` and a 0 or 1 in each of `is`. */
export function spreadOut(pool, stretches = []) {
  const trays = pool.chips / pool.tray_chips;
  const spread = {
    ...pool,
    trays,
    // Nothing says which cabinets hold real nodes, so each is drawn by itself.
    cabinetTrays: pool.nodes ? 1 : Math.min(Math.ceil(pool.cabinet_chips / pool.tray_chips), trays),
    job: new Float64Array(pool.chips),
    // For a chip that jobs share, those other than its `job`.
    sharers: new Map(),
    tenant: new Int32Array(pool.chips),
    is: {},
    watts: new Float64Array(trays).fill(NaN),
    celsius: new Float64Array(trays).fill(NaN),
  };
  spread.cabinets = Array.from({ length: Math.ceil(trays / spread.cabinetTrays) }, (_, index) => index);
  for (const [name, edges] of Object.entries(pool.sets)) {
    spread.is[name] = new Uint8Array(pool.chips);
    for (let at = 0; at < edges.length; at += 2) spread.is[name].fill(1, edges[at], edges[at + 1]);
  }
  for (let at = 0; at < pool.jobs.length; at += 4) {
    const [start, length, job, tenant] = pool.jobs.slice(at, at + 4);
    if (spread.job[start]) spread.sharers.set(start, [...(spread.sharers.get(start) ?? []), spread.job[start]]);
    spread.job.fill(job, start, start + length);
    spread.tenant.fill(tenant, start, start + length);
  }
  for (const { first_tray, watts, celsius } of stretches) {
    if (first_tray + watts.length > trays) continue; // Read before the pool shrank.
    spread.watts.set(watts, first_tray);
    spread.celsius.set(celsius, first_tray);
  }
  return spread;
}

const range = (start, stop) => Array.from({ length: stop - start }, (_, index) => start + index);

export const chipsOn = (pool, tray) => range(tray * pool.tray_chips, (tray + 1) * pool.tray_chips);
export const cabinetOf = (pool, tray) => Math.floor(tray / pool.cabinetTrays);
export const trayName = (pool, tray) => `${pool.name}/${pool.nodes?.[tray] ?? `tray-${tray}`}`;
export const placeOf = (pool, tray) => (pool.nodes ? trayName(pool, tray) : `${pool.name}/cabinet-${cabinetOf(pool, tray)}`);

export function traysIn(pool, cabinet) {
  return range(cabinet * pool.cabinetTrays, Math.min((cabinet + 1) * pool.cabinetTrays, pool.trays));
}

/** The pool and the number in `kunlun/tray-3` or `lab/gpu07`, if there is such a tray. */
export function findTray(pools, name) {
  const [poolName, part] = (name ?? "").split("/");
  const pool = pools.find((each) => each.name === poolName);
  const tray = pool?.nodes?.includes(part) ? pool.nodes.indexOf(part) : Number(/^tray-(\d+)$/.exec(part ?? "")?.[1]);
  return pool && tray < pool.trays ? { pool, tray } : null;
}
