import { call } from "../core/api.js";
import { cluster } from "../core/cluster.js";
import { h, prose } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { count, date, words } from "../core/format.js";
import { session, signOut } from "../core/session.js";
import { ask, choice, field, tell } from "../ui/dialog.js";
import { filter, heading, named, status, tabs, tenantFilter } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { pager, table } from "../ui/table.js";

const EVERY_MS = 5000;
const LIFETIMES_DAYS = { Never: null, "In a day": 1, "In 30 days": 30, "In a year": 365 };
const SUSPENDED =
  "A restore has suspended these tokens, and apps' links, since a backup cannot know what was revoked after it. " +
  "Revoke those that should go, and let the rest work again with `myriad token confirm --all`.";

const isOwn = (token) => token.id === session.caller.token_id;

export function accessPage({ tenant, page, show }) {
  const [view, links] = tabs({ tokens: "Tokens", ...(session.isAdmin && { audit: "Audit log" }) });
  const [method, only, choices] =
    view === "tokens"
      ? ["ListTokens", { include_ended: show === "all" }, [["", "Not ended"], ["all", "Ended ones too"]]]
      : ["ListAuditEntries", { failed_only: show === "failed" }, [["", "All calls"], ["failed", "Refused or failed"]]];
  const feed = new Feed(() => call(method, { tenant, page_token: page, page_size: 50, ...only }), { everyMs: EVERY_MS });
  const actions = [filter("show", "Show", choices), tenantFilter({ everyone: true }), view === "tokens" && h("button.primary", { onclick: () => create(feed) }, "New token")];
  return [heading("Access", { lead: "Who may call this server, and what they have done.", actions }), links, h(".card", feed.show((found) => (view === "tokens" ? tokens(found, feed) : audit(found))))];
}

function tokens({ tokens, next_page_token }, feed) {
  if (!tokens.length) return empty("access", "No tokens");
  const columns = {
    Token: (token) => named(h("b", token.name), isOwn(token) ? `${token.id}, yours` : token.id),
    User: (token) => token.user,
    Tenant: (token) => token.tenant,
    Role: (token) => words(token.role),
    State: (token) => (token.state === "suspended" ? status("warning", "Suspended") : status(token.state)),
    Created: (token) => named(date(token.created_unix_s), token.created_by && `by ${token.created_by}`),
    Expires: (token) => (token.expires_unix_s ? date(token.expires_unix_s) : "Never"),
    ">": (token) => ["active", "suspended"].includes(token.state) && h("button", { onclick: () => revoke(token, feed) }, "Revoke"),
  };
  const notice = tokens.some((token) => token.state === "suspended") && h("p.note", prose(SUSPENDED));
  return [table(columns, tokens, (token) => token.id), notice, pager(next_page_token)];
}

function revoke(token, feed) {
  const [text, verb, then] = isOwn(token)
    ? ["This is the token that you are signed in with. You will need another to come back.", "Revoke it and sign out", signOut]
    : ["Whoever holds it is shut out at once.", "Revoke the token", () => feed.refresh()];
  const act = () => call("RevokeToken", { id: token.id }).then(then);
  ask({ title: `Revoke ${token.name}?`, text: `${text} This cannot be undone.`, verb, isDangerous: true, act });
}

function create(feed) {
  async function act({ name, user, tenant, role, expires }) {
    const days = LIFETIMES_DAYS[expires];
    const { token } = await call("CreateToken", { name, user, tenant, role: `ROLE_${role.toUpperCase()}`, expires_in: days && `${days * 86400}s` });
    feed.refresh();
    tell("Copy the token now", h("p", "Only its hash is stored, so it cannot be shown again."), h("pre.code.secret", token));
  }
  const fields = [
    field("Name", h("input", { name: "name", required: true, autocomplete: "off" }), "Shown on its jobs, and in the audit log."),
    field("User", h("input", { name: "user", autocomplete: "off" }), "The person who owns its jobs. It may be left empty."),
    field("Tenant", choice("tenant", (cluster().data?.tenants ?? []).map(({ name }) => name))),
    field("Role", choice("role", ["viewer", "user", "lead", ...(session.isAdmin ? ["admin"] : [])], "user"), "A viewer reads, a user runs jobs, a lead manages a tenant, and an admin all of them."),
    field("Expires", choice("expires", Object.keys(LIFETIMES_DAYS))),
  ];
  ask({ title: "New token", fields, verb: "Create", act });
}

function audit({ entries, next_page_token }) {
  if (!entries.length) return empty("access", "Nothing has been recorded");
  const columns = {
    When: (entry) => date(entry.unix_s),
    Who: (entry) => named(entry.caller || "No known token", entry.tenant),
    "~Action": (entry) => named(h("code", entry.action), entry.subject),
    Outcome: ({ outcome, calls }) => [outcome === "OK" ? status("ok", "OK") : status("failed", words(outcome.toLowerCase())), calls > 1 && ` × ${count(calls)}`],
    From: (entry) => named(entry.peer, entry.request_id),
  };
  return [table(columns, entries, (entry) => entry.sequence), pager(next_page_token)];
}
