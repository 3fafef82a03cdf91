// Which of the few colours each job gets. A job keeps its own for as long as it is on the map.

export const SERIES = 8;

let given = new Map();

/** Largest first, each takes the least used colour that none of its neighbours has. */
export function colourJobs(pools) {
  const jobs = new Map();
  for (const pool of pools) {
    let before;
    for (const number of pool.job) {
      if (!number) continue;
      if (!jobs.has(number)) jobs.set(number, { number, chips: 0, neighbours: new Set() });
      const job = jobs.get(number);
      job.chips++;
      if (before && before !== job) {
        job.neighbours.add(before.number);
        before.neighbours.add(number);
      }
      before = job;
    }
  }
  given = new Map([...given].filter(([number]) => jobs.has(number)));
  const used = Array(SERIES).fill(0);
  for (const [number, colour] of given) used[colour] += jobs.get(number).chips;
  for (const { number, chips, neighbours } of [...jobs.values()].sort((a, b) => b.chips - a.chips)) {
    if (given.has(number)) continue;
    const beside = new Set([...neighbours].map((neighbour) => given.get(neighbour)));
    const [colour] = [...used.keys()].sort((a, b) => beside.has(a) - beside.has(b) || used[a] - used[b]);
    given.set(number, colour);
    used[colour] += chips;
  }
  return given;
}
