// Where the reader is. All of it is in the address, so every view can be shared as a link.

let leaving = new AbortController();

/** `#/jobs/job-3?view=all` is `{ path: ["jobs", "job-3"], query: { view: "all" } }`. */
export function here() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  return {
    path: path.split("/").filter(Boolean).map(decoded),
    query: Object.fromEntries(new URLSearchParams(query)),
  };
}

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

export function href(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return `#/${path.map(encodeURIComponent).join("/")}${given.size ? `?${given}` : ""}`;
}

/** This page, with some of its query changed. */
export function hrefWith(changes) {
  const { path, query } = here();
  return href(path, { ...query, ...changes });
}

export function go(target) {
  location.hash = target;
}

/** Notes a change that the page has already shown. */
export function remember(changes) {
  history.replaceState(null, "", hrefWith(changes));
}

/** Aborted when the reader leaves the present page. */
export function pageSignal() {
  return leaving.signal;
}

export function leavePage() {
  leaving.abort();
  leaving = new AbortController();
}
