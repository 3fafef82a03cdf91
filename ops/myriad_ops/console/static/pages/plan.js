// The form for `myriad plan`. Its values go into the address, so a plan can be shared as a link.

import { call } from "../core/api.js";
import { h, update } from "../core/dom.js";
import { once } from "../core/feed.js";
import { remember } from "../core/place.js";
import { session } from "../core/session.js";
import { choice, field } from "../ui/dialog.js";
import { heading } from "../ui/parts.js";
import { empty, failure, loading } from "../ui/states.js";
import { planResults } from "./plan-results.js";

const USUAL = { kind: "train", model: "llama3-8b", chips: "64", precision: "bf16", global_batch: "512", seq_len: "8192", tokens: "100B", input_tokens: "1024", output_tokens: "256" };
// It may wait behind three other plans, of a minute each.
const PATIENCE_S = 270;
const TRAINING = { global_batch: "Global batch", seq_len: "Sequence length", tokens: "Tokens in all" };
const SERVING = { input_tokens: "Tokens in a prompt", output_tokens: "Tokens in a reply" };

export function planPage(query) {
  const top = heading("Plan", { lead: "The fastest ways to run a model on empty hardware. Nothing is submitted." });
  if (!session.mayChange) return [top, h(".card", empty("plan", "Planning needs a user's token", "A viewer can still plan on their own machine:", "myriad plan job.yaml"))];
  const results = h(".region", { "aria-live": "polite" }, h(".card", empty("plan", "No plan yet", "Describe a job to see its layouts, time, memory and cost.")));
  const choices = once(() => Promise.all([call("plan-choices"), call("ListModels", { tenant: session.caller.tenant, page_size: 200 })]));
  const holder = h(".card", choices.show(() => null));
  choices.watch(() => {
    if (!choices.data || holder.querySelector("form")) return;
    const form = planForm({ ...USUAL, ...query }, ...choices.data, results);
    holder.append(form);
    if (query.model) form.requestSubmit();
  });
  return [top, holder, results];
}

function planForm(values, { models, systems, pools }, { versions }, results) {
  const input = (name, more) => h("input", { name, value: values[name], required: true, autocomplete: "off", spellcheck: "false", ...more });
  const group = (labels) => h("fieldset", Object.entries(labels).map(([name, label]) => field(label, input(name))));
  const options = (name, kind, names) => names.map((each) => h("option", { value: `${kind}:${each}`, selected: values[name] === `${kind}:${each}` }, each));
  const catalogue = (name) => h("optgroup", { label: "Systems in the catalogue" }, options(name, "system", systems));
  const registered = versions.filter(({ form }) => form !== "remote").map(({ name }) => name);

  const [training, serving, submit] = [group(TRAINING), group(SERVING), h("button.primary", "Plan")];
  const against = h("select", { name: "against" }, h("option", { value: "" }, "Nothing"), catalogue("against"));
  const form = h(
    "form.fields",
    field("Kind", choice("kind", ["train", "finetune", "serve"], values.kind)),
    field("Model", input("model", { list: "models" })),
    field("Chips", input("chips")),
    field("Precision", choice("precision", ["bf16", "fp16", "fp8", "fp4"], values.precision)),
    field("Hardware", h("select", { name: "on" }, h("option", { value: "" }, "This cluster"), h("optgroup", { label: "One pool" }, options("on", "pool", pools)), catalogue("on"))),
    training,
    serving,
    field("Compare with", against),
    submit,
    h("datalist", { id: "models" }, [...new Set([...registered, ...models])].map((value) => h("option", { value }))),
  );

  form.onchange = () => {
    const isServing = form.elements.kind.value === "serve";
    [training.disabled, serving.disabled] = [isServing, !isServing];
    against.disabled = !form.elements.on.value.startsWith("system:");
    against.title = against.disabled ? "Choose a system as the hardware first" : "";
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    const given = Object.fromEntries(new FormData(form));
    remember({ against: null, ...given });
    submit.disabled = true;
    update(results, h(".card", h("p.note", "Searching layouts. This takes a few seconds."), loading()));
    const wanted = question(given);
    update(results, await call("plan", wanted, PATIENCE_S).then((answer) => planResults(answer, wanted), (error) => h(".card", failure(error))));
    submit.disabled = false;
  };
  form.onchange();
  return form;
}

function question({ on, against, ...job }) {
  const named = (kind) => [on, against].filter((each) => each?.startsWith(`${kind}:`)).map((each) => each.slice(kind.length + 1));
  const [pool] = named("pool");
  return { job: { ...job, model: job.model.trim(), ...(job.kind !== "train" && { simulate: true }), ...(pool && { pool }) }, systems: named("system") };
}
