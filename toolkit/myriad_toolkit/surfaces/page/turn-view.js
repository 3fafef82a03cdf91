// How a turn looks.

import { approvalCard } from "./approval.js";
import { brief, data } from "./data.js";
import { button, element, fill } from "./dom.js";
import { prose } from "./prose.js";
import { Sources } from "./sources.js";

const ENDINGS = { failed: "That did not work", rejected: "Rejected", cancelled: "Stopped" };

export function turnView(turn, chatInput, askAgain) {
  const { record } = turn;
  const answer = element("div", { className: "answer" });
  const after = element("div");
  const status = element("p", { className: "status", role: "status" });
  let drawn = {};
  let sources;

  // Only what has changed is drawn again, which keeps the focus, the selection and open cards.
  function draw() {
    const [{ state, text }, { phase }] = [record, turn];
    if (phase !== drawn.phase) {
      sources = new Sources(record.citations ?? []);
      fill(after, sources.element, ending(turn, askAgain));
    }
    if (phase !== drawn.phase || text !== drawn.text) {
      fill(answer, record.data === undefined ? prose(text, sources.mark) : data(record.data));
    }
    drawn = { phase, text };
    answer.ariaBusy = state === "running";
    const doing = activity(turn);
    if (status.textContent !== doing) status.textContent = doing;
  }

  let frame = 0;
  turn.addEventListener("changed", () => {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(draw);
  });
  draw();
  const question = record.inputs[chatInput] ?? brief(record.inputs);
  const asked = element("div", { className: "asked", dir: "auto" }, question);
  return element("article", { className: "turn" }, asked, answer, after, status);
}

function activity({ record, steps, trouble, isStopping, isOpen }) {
  if (!isOpen) return "";
  if (isStopping) return "Stopping";
  if (trouble || record.state === "waiting") return trouble;
  const paths = [...steps];
  const innermost = paths.filter((path) => !paths.some((other) => other.startsWith(`${path}/`)));
  const names = innermost.slice(0, 3).map((path) => path.replaceAll("/", " › "));
  return names.length ? `Working on ${names.join(", ").replaceAll("_", " ")}` : "Working";
}

function ending(turn, askAgain) {
  const { state, reason, text } = turn.record;
  if (state === "waiting") return approvalCard(turn);
  if (state === "succeeded" && !text.trim() && turn.record.data === undefined) {
    return element("p", { className: "small" }, "Done, with nothing to show.");
  }
  if (!ENDINGS[state]) return null;
  return element(
    "section",
    { className: `notice ${state}` },
    element("strong", {}, ENDINGS[state]),
    state !== "cancelled" && prose(reason, () => undefined),
    state === "failed" && button("Try again", askAgain),
  );
}
