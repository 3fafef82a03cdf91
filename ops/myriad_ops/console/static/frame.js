// What surrounds every page, and the choice of page for an address.

import { cluster, FOREVER, isAllReal, realPools } from "./core/cluster.js";
import { h, update } from "./core/dom.js";
import { count, duration, figure } from "./core/format.js";
import { go, here, href, leavePage } from "./core/place.js";
import { session, signOut } from "./core/session.js";
import { jobsWaiting } from "./core/tenants.js";
import { switchTheme } from "./core/theme.js";
import { accessPage } from "./pages/access.js";
import { alarmsPage } from "./pages/alarms.js";
import { appPage } from "./pages/app.js";
import { appsPage } from "./pages/apps.js";
import { outputsPage } from "./pages/job-files.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { basePage, knowledgePage } from "./pages/knowledge.js";
import { modelsPage } from "./pages/models.js";
import { nodePage } from "./pages/node.js";
import { nodesPage } from "./pages/nodes.js";
import { overviewPage } from "./pages/overview.js";
import { peoplePage } from "./pages/people.js";
import { planPage } from "./pages/plan.js";
import { runPage } from "./pages/run.js";
import { sweepPage } from "./pages/sweep.js";
import { usagePage } from "./pages/usage.js";
import { icon } from "./ui/icons.js";
import { named } from "./ui/parts.js";
import { empty } from "./ui/states.js";

const jobOrSweepPage = (query, id) => (id.startsWith("sweep-") ? sweepPage(id) : jobPage(id));

// A section's pages go by the depth of the path: `apps`, `apps/NAME`, `apps/NAME/RUN`.
const SECTIONS = [
  { group: "Cluster", name: "overview", label: "Overview", key: "o", pages: [overviewPage] },
  { name: "jobs", label: "Jobs", key: "j", pages: [jobsPage, jobOrSweepPage, outputsPage] },
  { name: "nodes", label: "Nodes", key: "n", pages: [nodesPage, nodesPage, nodePage], isOfUse: () => realPools().length > 0 },
  { name: "people", label: "People", key: "e", pages: [peoplePage] },
  { name: "usage", label: "Usage", key: "u", pages: [usagePage] },
  { name: "plan", label: "Plan", key: "p", pages: [planPage] },
  { group: "Build", name: "models", label: "Models", key: "m", pages: [modelsPage] },
  { name: "knowledge", label: "Knowledge", key: "k", pages: [knowledgePage, basePage] },
  { name: "apps", label: "Apps", key: "a", pages: [appsPage, appPage, runPage] },
  { group: "Admin", name: "alarms", label: "Alarms", key: "l", pages: [alarmsPage], isForAdmins: true },
  { name: "access", label: "Access", key: "t", pages: [accessPage], isForLeads: true },
];

export function showFrame() {
  const sections = SECTIONS.filter(({ isForAdmins, isForLeads }) => (isForLeads ? session.leads : session.isAdmin || !isForAdmins));
  const [main, links, banner] = [h("main", { tabindex: -1 }), h("nav", { "aria-label": "Sections" }), h(".banner", { role: "alert" })];
  const skip = h("button.skip", { onclick: () => main.focus() }, "Skip to the page");
  document.body.replaceChildren(skip, h(".frame", sidebar(links), h(".content", banner, main)));

  cluster().watch(() => {
    update(links, sections.map(link));
    update(banner, cluster().error && `${cluster().error.message} What you see may be out of date. Trying again…`);
  }, FOREVER);
  addEventListener("hashchange", () => {
    const focused = document.activeElement.id;
    update(links, sections.map(link));
    cluster().refresh();
    showPage(main);
    scrollTo(0, 0);
    (document.getElementById(focused) ?? main).focus({ preventScroll: true });
  });
  listenForShortcuts(sections);
  showPage(main);
}

function showPage(main) {
  leavePage();
  const { path, query } = here();
  const [name = "overview", ...names] = path;
  const section = SECTIONS.find((each) => each.name === name);
  const page = section?.pages[names.length];
  document.title = [names.at(-1), section?.label, "Myriad"].filter(Boolean).join(" · ");
  main.replaceChildren(h(".page", page ? page(query, ...names) : empty("warning", "There is no such page")));
}

function link({ group, name, label, key, isOfUse }) {
  if (isOfUse && !isOfUse()) return null;
  const isHere = (here().path[0] ?? "overview") === name;
  const waiting = name === "jobs" && jobsWaiting(cluster().data?.tenants ?? []);
  return [
    group && h("span.group", group),
    h(
      "a",
      { href: href([name]), "data-key": name, "aria-current": isHere && "page", title: `Press g, then ${key}` },
      icon(name),
      label,
      waiting > 0 && h("span.count", { title: "Waiting" }, count(waiting)),
    ),
  ];
}

function sidebar(links) {
  const { name, role, tenant } = session.caller;
  const clock = ({ time_s, speed }) =>
    !isAllReal() && h("p.clock", "Cluster time ", h("b", duration(time_s)), speed !== 1 && ` at ${figure(speed)}×`);
  const tool = (name, label, onclick) => h("button.plain", { onclick, title: label, "aria-label": label }, icon(name));
  return h(
    "aside.sidebar",
    h("a.brand", { href: href([]) }, h("img", { src: "console/static/icon.svg", alt: "" }), "Myriad"),
    links,
    cluster().showIfAny(clock, FOREVER),
    h("footer", named(name, `${role} · ${tenant}`), tool("theme", "Light or dark", switchTheme), tool("leave", "Sign out", signOut)),
  );
}

function listenForShortcuts(sections) {
  let previous;
  addEventListener("keydown", ({ key, target, ctrlKey, metaKey, altKey }) => {
    if (ctrlKey || metaKey || altKey || target.closest("input, select, textarea, dialog")) return;
    const section = previous === "g" && sections.find((each) => each.key === key);
    if (section) go(href([section.name]));
    previous = key;
  });
}
