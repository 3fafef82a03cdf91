import { call } from "../core/api.js";
import { h } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { date } from "../core/format.js";
import { href, hrefWith } from "../core/place.js";
import { session } from "../core/session.js";
import { ask } from "../ui/dialog.js";
import { workflowGraph } from "../ui/graph.js";
import { card, chip, heading, named, status } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { runsCard } from "./apps.js";

const EVERY_MS = 10_000;

export function appPage(query, name) {
  const { tenant, version } = query;
  const feed = new Feed(() => call("GetApp", { name, tenant, version }), { everyMs: EVERY_MS });
  const runs = runsCard(query, name);
  feed.watch(() => (runs.hidden = !feed.data));
  return [
    feed.show((app) => [top(app, tenant), card({ title: "Workflow", aside: `Version ${app.version}` }, workflowGraph(app.blocks))]),
    runs,
    feed.showIfAny((app) => card({ title: "Versions" }, versions(app, feed))),
  ];
}

function top({ name, description, url }, tenant) {
  const chat = h("a.button", { href: url, target: "_blank", rel: "noreferrer" }, "Open its chat page");
  return heading(name, {
    back: { label: "Apps", href: href(["apps"], { tenant }) },
    beside: chip(`app/${name}`),
    lead: description,
    actions: session.mayChange && /^https?:\/\//.test(url) && chat,
  });
}

function versions({ name, tenant, versions }, feed) {
  const makeLive = (version) =>
    ask({
      title: `Make version ${version} of ${name} the live one?`,
      text: "New runs will use it. Those that have begun keep theirs.",
      verb: "Make it live",
      act: () => call("RollBackApp", { name, tenant, version }).then(() => feed.refresh()),
    });
  const columns = {
    Version: ({ version }) => h("a", { href: hrefWith({ version }) }, `Version ${version}`),
    Deployed: (each) => named(date(each.deployed_unix_s), `by ${each.deployed_by}`),
    ">": ({ version, live }) => (live ? status("active", "Live") : session.mayChange && h("button", { onclick: () => makeLive(version) }, "Make live")),
  };
  return table(columns, versions, (each) => each.version);
}
