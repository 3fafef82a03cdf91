// A run that waits for a person. The holder of a token can decide it here.

import { Api } from "./api.js";
import { data } from "./data.js";
import { button, element, fill, form } from "./dom.js";

// A token that was typed in lasts as long as the page, and is stored nowhere.
let decider = null;
// A click that comes sooner after a question has appeared was meant for the one before.
const LEAST_READING_MS = 800;

export function approvalCard(turn) {
  const body = element("div", { className: "decisions" });
  const problem = element("p", { className: "problem", role: "alert" });

  async function show(api, asking = api.run(turn.record.runId)) {
    try {
      const run = await asking;
      problem.textContent = "";
      if (run.state !== "waiting") return turn.note(run);
      // The holder of a link is shown no steps.
      const steps = run.steps.filter((step) => step.type === "approval" && step.state === "waiting");
      if (!steps.length) return fill(body, tokenOffer(show));
      decider = api;
      fill(body, steps.map((step) => decision(step, (made) => decide(api, made))));
    } catch (error) {
      problem.textContent = error.status === 401 ? "The server refuses that token." : error.message;
      if (error.status === 403) fill(body, tokenOffer(show));
    }
  }

  // Whatever comes of it, the questions that wait then are shown afresh.
  async function decide(api, made) {
    body.inert = true;
    await show(api, api.decide(turn.record.runId, made));
    const refusal = problem.textContent;
    if (refusal && body.querySelector(".decision")) await show(api);
    problem.textContent ||= refusal;
    body.inert = false;
  }

  show(decider ?? turn.api);
  return element(
    "section",
    { className: "notice waiting" },
    element("strong", {}, "Waiting for approval"),
    element("p", {}, "A person must decide before this goes on. The answer will appear here."),
    body,
    problem,
    element(
      "p",
      { className: "small" },
      element("code", {}, turn.record.runId),
      button("Withdraw", () => turn.stop(), "quiet"),
    ),
  );
}

/** A framed page asks for no token, since nobody can see whose page it is. */
export function tokenForm(use) {
  if (window.top !== window) return null;
  const input = element("input", { type: "password", required: true, autocomplete: "off" });
  return form(
    "token",
    () => use(new Api(input.value.trim())),
    element("label", {}, "Myriad token", input),
    element("button", {}, "Continue"),
  );
}

function tokenOffer(use) {
  const asking = tokenForm(use);
  return asking && element("details", {}, element("summary", {}, "Decide with a token"), asking);
}

function decision(step, decide) {
  const comment = element("input", { maxLength: 2000 });
  const choose = (approve) => () => decide({ step: step.path, approve, comment: comment.value });
  const buttons = [button("Approve", choose(true), "primary"), button("Reject", choose(false))];
  const disable = (disabled) => buttons.forEach((each) => (each.disabled = disabled));
  disable(true);
  setTimeout(disable, LEAST_READING_MS, false);
  return element(
    "div",
    { className: "decision" },
    element("p", { className: "question", dir: "auto" }, step.reason),
    step.input !== null && data(step.input),
    element("label", {}, "Comment (optional)", comment),
    element("div", { className: "actions" }, buttons),
  );
}
