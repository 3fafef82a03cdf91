// A job's folder, one level at a time.

import { call } from "../core/api.js";
import { h, prose } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { bytes, date } from "../core/format.js";
import { href } from "../core/place.js";
import { tell } from "../ui/dialog.js";
import { icon } from "../ui/icons.js";
import { card, heading } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { pager, table } from "../ui/table.js";

const EVERY_MS = 5000;
const ENTRIES_ON_A_JOBS_PAGE = 8;
const MAY_CHANGE = "The job may still write here, and what it writes on other machines arrives later. The download of a file that changes meanwhile fails.";

const folderHref = (id, path) => href(["jobs", id, "outputs"], { path });

export function outputsPage({ path, page }, id, part) {
  if (part !== "outputs") return empty("warning", "There is no such page");
  const feed = folderFeed(id, path, page);
  const step = ({ name, path }) => h("li", h("a", { href: folderHref(id, path) }, name));
  const render = (level) => [
    h("ol.steps", { "aria-label": "Folders above" }, step({ name: id }), level.steps?.map(step)),
    listing(id, level, level.entries),
    pager(level.next),
    level.entries && notes(id, level),
  ];
  return [heading("Outputs", { back: { label: id, href: href(["jobs", id]) } }), h(".card", feed.show(render))];
}

export function outputsCard(id) {
  const render = (level) => {
    const shown = level.entries?.slice(0, ENTRIES_ON_A_JOBS_PAGE);
    return [listing(id, level, shown), shown?.length < level.entries?.length && h("p.note", h("a", { href: folderHref(id) }, "There are more files"))];
  };
  return card({ title: "Outputs", aside: h("a", { href: folderHref(id) }, "Browse") }, folderFeed(id).show(render));
}

/** A folder that is not there may yet be made, so its absence does not end the feed. */
function folderFeed(id, path, after) {
  const absence = (error) => (["no_files", "not_owner"].includes(error.code) ? { absence: error.message } : Promise.reject(error));
  return new Feed(() => call("folder", { id, path, after }).catch(absence), { everyMs: EVERY_MS });
}

function listing(id, { absence }, entries) {
  if (absence) return h("p.note", prose(absence));
  if (!entries.length) return empty("folder", "This folder is empty");
  const name = ({ name, kind, path, link }) =>
    h(".entry", icon(kind === "folder" ? "folder" : "file"), h("", kind === "folder" ? h("a", { href: folderHref(id, path) }, name) : name, link && h("small", ` → ${link}`)));
  const columns = {
    "~Name": name,
    ">Size": (entry) => (entry.kind === "file" ? bytes(entry.size_bytes) : ""),
    ">Changed": (entry) => (entry.kind === "file" ? date(entry.modified_unix_s) : ""),
    ">": (entry) => entry.kind === "file" && h("button", { "aria-label": `Download ${entry.name}`, onclick: () => download(id, entry) }, "Download"),
  };
  return table(columns, entries, (entry) => entry.name);
}

function notes(jobId, { may_change }) {
  return h("p.note", h("code", `myriad pull ${jobId}`), " fetches the whole folder. ", may_change && MAY_CHANGE);
}

/** The browser itself streams the file to disk, so the page never holds it. */
async function download(id, { name, path }) {
  try {
    h("a", { href: (await call("download-ticket", { id, path })).url, download: "" }).click();
  } catch (error) {
    tell(`${name} was not downloaded`, h("p", prose(error.message)));
  }
}
