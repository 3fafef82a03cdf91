// The cluster's summary, which the frame and many pages share.

import { call } from "./api.js";
import { Feed } from "./feed.js";

export const FOREVER = new AbortController().signal;
let feed;

export function cluster() {
  return (feed ??= new Feed(() => call("GetCluster"), { signal: FOREVER }));
}
