// What stands in for content that is absent, on its way, or out of reach.

import { h, prose } from "../core/dom.js";
import { icon } from "./icons.js";

export function loading() {
  return h(".loading", { role: "status", "aria-label": "Loading" }, h("i"), h("i"), h("i"));
}

/** `command` is what would fill the gap. */
export function empty(iconName, title, hint, command) {
  return h(".empty", icon(iconName), h("strong", title), hint && h("p", hint), command && h("code", command));
}

const TITLES = { 400: "That was not understood", 403: "Your token may not see this", 404: "Not found" };

export function failure(error, retry) {
  if (error.status === undefined) reportError(error); // A fault of the page, and not of the call.
  return h(
    ".empty.failure",
    { role: "alert" },
    icon("warning"),
    h("strong", TITLES[error.status] ?? "This could not be loaded"),
    h("p", prose(error.message)),
    retry && error.mayPass && h("button", { onclick: retry }, "Try again"),
  );
}
