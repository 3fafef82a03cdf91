// The cluster's summary, which the frame and many pages share.

import { call } from "./api.js";
import { Feed } from "./feed.js";

export const FOREVER = new AbortController().signal;
let feed;

/** Those whose trays are real nodes. */
export const realPools = () => cluster().data?.pools.filter(({ driver }) => driver !== "simulated") ?? [];
export const isAllReal = () => realPools().length === cluster().data?.pools.length;

export function cluster() {
  return (feed ??= new Feed(() => call("GetCluster"), { signal: FOREVER }));
}
