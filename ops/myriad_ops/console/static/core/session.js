// The token lives in this tab's session storage, and goes when the tab closes.

const KEY = "myriad.token";

export const session = {
  caller: null,
  get token() {
    return sessionStorage.getItem(KEY);
  },
  set token(token) {
    sessionStorage.setItem(KEY, token);
  },
  get isAdmin() {
    return this.caller.role === "admin";
  },
  /** Whether it manages tokens, and may see several tenants. */
  get leads() {
    return ["lead", "admin"].includes(this.caller.role);
  },
  manages(job) {
    return this.caller.manages_jobs || (this.mayChange && job.owner === this.caller.user);
  },
  get mayChange() {
    return this.caller.role !== "viewer";
  },
};

/** Moves `#token=…` out of the address, so that neither history nor a shared link keeps it. */
export function takeTokenFromLink() {
  if (!location.hash.startsWith("#token=")) return false;
  session.token = new URLSearchParams(location.hash.slice(1)).get("token");
  history.replaceState(null, "", "#/");
  return true;
}

/** Reloading drops all that the page has shown and kept. */
export function signOut() {
  sessionStorage.removeItem(KEY);
  location.reload();
}
