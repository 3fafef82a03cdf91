// The planner as a form. Its values go into the address, so a plan can be shared as a link.

import { call } from "../core/api.js";
import { cluster } from "../core/cluster.js";
import { h, update } from "../core/dom.js";
import { once } from "../core/feed.js";
import { remember } from "../core/place.js";
import { session } from "../core/session.js";
import { choice, field } from "../ui/dialog.js";
import { heading } from "../ui/parts.js";
import { empty, failure, loading } from "../ui/states.js";
import { correctionsCards } from "./observations.js";
import { planResults } from "./plan-results.js";

const USUAL = { kind: "train", model: "llama3-8b", chips: "64", precision: "bf16", global_batch: "512", seq_len: "8192", tokens: "100B", input_tokens: "1024", output_tokens: "256", deadline: "", budget: "", on: "" };
// It may wait behind three other plans, of a minute each.
const PATIENCE_S = 270;
const TRAINING = { global_batch: "Global batch", seq_len: "Sequence length", tokens: "Tokens in all" };
const SERVING = { input_tokens: "Tokens in a prompt", output_tokens: "Tokens in a reply" };

export function planPage(query) {
  const top = heading("Plan", { lead: "The fastest ways to run a model on empty hardware, or the cheapest to meet a deadline. Nothing is submitted." });
  if (!session.mayChange) return [top, h(".card", empty("plan", "Planning needs a user's token", "A viewer can still plan on their own machine:", "myriad plan job.yaml"))];
  const results = h(".region", { "aria-live": "polite" });
  const choices = once(() => Promise.all([call("plan-choices"), call("ListModels", { tenant: session.caller.tenant, page_size: 200 })]));
  const holder = h(".card", choices.show(() => null));
  choices.watch(() => {
    if (!choices.data || holder.querySelector("form")) return;
    const form = planForm({ ...USUAL, ...query }, ...choices.data);
    answerIn(results, form);
    holder.append(form);
    if (query.model) form.requestSubmit();
  });
  return [top, holder, results, correctionsCards()];
}

function planForm(values, { models, systems }, { versions }) {
  const input = (name, more) => h("input", { name, value: values[name], required: true, autocomplete: "off", spellcheck: "false", ...more });
  const group = (labels) => h("fieldset", Object.entries(labels).map(([name, label]) => field(label, input(name))));
  const registered = versions.filter(({ form }) => form !== "remote").map(({ name }) => name);

  const [training, serving] = [group(TRAINING), group(SERVING)];
  const [chips, deadline, budget] = [input("chips"), input("deadline", { required: false, placeholder: "such as 30d" }), input("budget", { required: false, placeholder: "such as 5M" })];
  training.append(field("Deadline", deadline), field("Budget in dollars", budget));
  const [on, against] = [hardwareChoice("on", "This cluster", values.on, systems, { withPools: true }), hardwareChoice("against", "Nothing", values.against, systems)];
  const form = h(
    "form.fields",
    field("Kind", choice("kind", ["train", "finetune", "serve"], values.kind)),
    field("Model", input("model", { list: "models" })),
    field("Chips", chips),
    field("Precision", choice("precision", ["bf16", "fp16", "fp8", "fp4"], values.precision)),
    field("Hardware", on),
    training,
    serving,
    field("Compare with", against),
    h("button.primary", "Plan"),
    h("datalist", { id: "models" }, [...new Set([...registered, ...models])].map((value) => h("option", { value }))),
  );

  function enableWhatApplies() {
    const isServing = form.elements.kind.value === "serve";
    [training.disabled, serving.disabled] = [isServing, !isServing];
    chips.disabled = !isServing && Boolean(deadline.value.trim() || budget.value.trim());
    chips.closest("label").hidden = chips.disabled; // The planner finds them.
    against.disabled = !on.value.startsWith("system:");
    against.title = against.disabled ? "Choose a system as the hardware first" : "";
  }
  form.addEventListener("input", enableWhatApplies);
  enableWhatApplies();
  return form;
}

/** A choice that the cluster lacks stays in the list, so that planning says so and uses no other. */
function hardwareChoice(name, nothing, first = "", systems, { withPools } = {}) {
  const select = h("select", { name });
  const option = (value) => h("option", { value, "data-key": value }, value.slice(value.indexOf(":") + 1));
  const group = (label, values) => values.length > 0 && h("optgroup", { label }, values.map(option));
  cluster().watch(() => {
    const chosen = select.length ? select.value : first;
    const pools = withPools ? (cluster().data?.pools ?? []).map((pool) => `pool:${pool.name}`) : [];
    const catalogue = systems.map((system) => `system:${system}`);
    const unknown = /^(pool|system):./.test(chosen) && ![...pools, ...catalogue].includes(chosen) ? [chosen] : [];
    update(select, h("option", { value: "" }, nothing), group("One pool", pools), group("Systems in the catalogue", catalogue), group("Not found", unknown));
    if (select.value !== chosen) select.selectedIndex = Math.max([...select.options].findIndex(({ value }) => value === chosen), 0);
  });
  return select;
}

/** An answer is shown only while the form and the cluster are as they were when it was asked for. */
function answerIn(results, form) {
  const values = () => Object.fromEntries(new FormData(form));
  const notice = (title, hint) => h(".card", empty("plan", title, hint));
  let [asked, shown] = [];

  function content() {
    if (!asked) return notice("No plan yet", "Describe a job to see its layouts, time, memory and cost.");
    if (JSON.stringify(values()) !== JSON.stringify(asked.values)) return notice("The form has changed", "Press Plan to see the layouts of this job.");
    if (asked.clusterEtag && asked.clusterEtag !== cluster().data?.etag) return notice("The cluster has changed", "Press Plan to see the layouts on it as it is.");
    return asked.content;
  }

  function render() {
    const next = content();
    if (next !== shown && !shown?.isEqualNode(next)) results.replaceChildren((shown = next));
  }

  form.onsubmit = async (event) => {
    event.preventDefault();
    const submit = form.querySelector("button");
    asked = { values: values(), content: h(".card", h("p.note", "Searching layouts. This takes a few seconds."), loading()) };
    remember({ against: null, ...asked.values });
    submit.disabled = true;
    render();
    try {
      const answer = await call("plan", question(asked.values), PATIENCE_S);
      await cluster().refresh();
      Object.assign(asked, { clusterEtag: answer.cluster_etag, content: h(".region", planResults(answer)) });
    } catch (error) {
      asked.content = h(".card", failure(error));
    }
    submit.disabled = false;
    render();
  };
  form.addEventListener("input", render);
  cluster().watch(render);
}

function question({ on, against, deadline, budget, ...fields }) {
  const named = (kind) => [on, against].filter((each) => each?.startsWith(`${kind}:`)).map((each) => each.slice(kind.length + 1));
  const [pool] = named("pool");
  const job = { ...fields, model: fields.model.trim(), ...(fields.kind !== "train" && { simulate: true }), ...(pool && { pool }) };
  return { job, deadline: deadline?.trim(), budget: budget?.trim(), systems: [...new Set(named("system"))] };
}
