// How a turn looks.

import { approvalCard } from "./approval.js";
import { brief, data } from "./data.js";
import { button, element, fill } from "./dom.js";
import { isOpen } from "./memory.js";
import { prose } from "./prose.js";
import { Sources } from "./sources.js";

const ENDINGS = { failed: "That did not work", rejected: "Rejected", cancelled: "Stopped", outdated: "Not sent" };
const CUT_OFF_BY = { length: "its length limit", content_filter: "its provider's content filter" };

export function turnView(turn) {
  const { record } = turn;
  const answer = element("div", { className: "answer" });
  const after = element("div");
  const status = element("p", { className: "status", role: "status" });
  const problem = element("div", { className: "problem", role: "alert" });
  let drawn = {};
  let sources;

  // Only what has changed is drawn again, which keeps the focus, the selection and open cards.
  function draw() {
    const [{ state, text }, { phase }] = [record, turn];
    if (phase !== drawn.phase) {
      sources = new Sources(record.citations ?? []);
      fill(after, cutOffNotice(record), sources.element, ending(turn));
    }
    if (phase !== drawn.phase || text !== drawn.text) {
      fill(answer, record.data === undefined ? prose(text, sources.mark) : data(record.data, sources.mark));
    }
    if (turn.problem !== drawn.problem) {
      const isHalted = turn.problem && !turn.isFollowing;
      fill(problem, turn.problem, isHalted && button("Try again", () => turn.tryAgain()));
      if (turn.problem && !isHalted) problem.scrollIntoView({ block: "nearest" });
    }
    drawn = { phase, text, problem: turn.problem };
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
  const asked = element("div", { className: "asked", dir: "auto" }, brief(record.inputs));
  return element("article", { className: "turn" }, asked, answer, after, problem, status);
}

function activity({ record, steps, trouble, isStopping, isFollowing }) {
  if (!isOpen(record) || !isFollowing) return "";
  if (isStopping) return "Stopping";
  if (trouble || record.state === "waiting") return trouble;
  const paths = [...steps];
  const innermost = paths.filter((path) => !paths.some((other) => other.startsWith(`${path}/`)));
  const names = innermost.slice(0, 3).map((path) => path.replaceAll("/", " › "));
  return names.length ? `Working on ${names.join(", ").replaceAll("_", " ")}` : "Working";
}

function cutOffNotice({ cutOff }) {
  const why = `The model's reply was ended by ${CUT_OFF_BY[cutOff]}, so this may be incomplete.`;
  return cutOff && element("section", { className: "notice cut-off" }, element("strong", {}, "Cut off"), why);
}

function ending(turn) {
  const { state, reason, text } = turn.record;
  if (state === "waiting") return approvalCard(turn);
  if (state === "succeeded" && !text.trim() && turn.record.data === undefined) {
    return element("p", { className: "small" }, "Done, with no answer to show.");
  }
  if (!ENDINGS[state]) return null;
  return element(
    "section",
    { className: `notice ${state}` },
    element("strong", {}, ENDINGS[state]),
    state !== "cancelled" && prose(reason, () => undefined),
    state === "failed" && button("Try again", () => turn.tryAgain()),
  );
}
