import { call } from "../core/api.js";
import { h, prose } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { bytes, compact, count, counted, date, duration, figure, money, percent, sum, words } from "../core/format.js";
import { href } from "../core/place.js";
import { session } from "../core/session.js";
import { meter } from "../ui/bars.js";
import { card, chip, facts, heading, jobLink, named, status, tabs, tenantFilter } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { pager, table } from "../ui/table.js";

const EVERY_MS = 4000;
const listing = (method) => (tenant, page) => call(method, { tenant, page_token: page });
const VIEWS = {
  endpoints: [withTotals, endpoints],
  routes: [listing("ListRoutes"), routes],
  registry: [listing("ListModels"), registry],
  datasets: [listing("ListDatasets"), datasets],
};

export function modelsPage({ tenant = session.caller.tenant, page }) {
  const [view, links] = tabs({ endpoints: "Endpoints", routes: "Routes", registry: "Registry", datasets: "Data sets" });
  const [load, render] = VIEWS[view];
  const feed = new Feed(() => load(tenant, page), { everyMs: EVERY_MS });
  const lead = ["Endpoints and routes answer as OpenAI's API does, at ", h("code", new URL("v1", location.href).href)];
  return [heading("Models", { lead, actions: tenantFilter({ everyone: false }) }), links, feed.show((found) => render(found, tenant))];
}

async function withTotals(tenant) {
  const [{ endpoints }, { usage }] = await Promise.all([call("ListEndpoints", { tenant }), call("GetModelUsage", { tenant })]);
  const totals = ({ name, tenant }) => usage.find((each) => each.model === name && each.tenant === tenant) ?? { requests: 0, input_tokens: 0, output_tokens: 0 };
  return { endpoints: endpoints.map((each) => ({ ...each, totals: totals(each) })) };
}

const failing = (why) => named(status("failed", "Failing"), prose(why));

function state({ failure, has_answered, source, job_id, replicas, ready_replicas }) {
  if (failure) return failing(failure);
  if (job_id) return replicas ? status(ready_replicas ? "ready" : "starting", `${ready_replicas} of ${replicas} ready`) : status("asleep", "No replicas");
  return has_answered || !["remote", "plugin"].includes(source) ? status("ready", "Served") : status("idle", "Not called yet");
}

function endpoints({ endpoints }, tenant) {
  if (!endpoints.length) return h(".card", empty("models", "No model is being served", "To serve one:", "myriad serve MODEL --name NAME"));
  const ofJob = (cellOf) => endpoints.some((each) => each.job_id) && ((each) => (each.job_id ? cellOf(each) : null));
  const source = ({ name, job_id, source }) => {
    const target = { app: href(["apps", name.replace("app/", "")], { tenant }), route: href(["models"], { view: "routes", tenant }) }[source];
    return job_id ? jobLink(job_id) : target ? h("a", { href: target }, words(source)) : words(source);
  };
  const columns = {
    Name: (each) => named(h("b", each.name), each.version),
    Task: (each) => words(each.task),
    Source: source,
    "~State": state,
    ">Context": endpoints.some((each) => each.context_tokens) && ((each) => count(each.context_tokens)),
    ">Answering": ofJob((each) => count(each.running_requests)),
    ">Queued": ofJob((each) => count(each.waiting_requests)),
    ">Requests": ({ totals }) => count(totals.requests),
    ">Tokens in": ({ totals }) => count(totals.input_tokens),
    ">Tokens out": ({ totals }) => count(totals.output_tokens),
  };
  return h(".card", table(columns, endpoints, (each) => each.name));
}

function routes({ routes }) {
  if (!routes.length) return h(".card", empty("apps", "No routes", "A route is one name that chooses among several models.", "myriad route apply route.yaml"));
  return routes.map(({ name, strategy, models, threshold, quality, cache_s, cache_hits }) => {
    const answered = sum(models, (model) => model.answered);
    const columns = {
      Model: (model) => [h("b", model.name), model.spare && chip("Spare")],
      "~State": (model) => (!model.served ? status("warning", "Not served") : model.failure ? failing(model.failure) : status("ready", "Served")),
      "Share of answers": (model) => meter(answered && model.answered / answered, "Share"),
      ">Answered": (model) => count(model.answered),
      ">Escalated": (model) => count(model.escalated),
      ">Failed": (model) => count(model.failed),
      ">Cost": (model) => money(model.cost),
    };
    const settings = [
      ["Strategy", words(strategy)],
      ["Threshold", threshold !== undefined && figure(threshold)],
      ["Trained to keep", quality && `${percent(quality)} of the best score`],
      ["Cache", cache_s && `${duration(cache_s)}, ${counted(cache_hits, "hit")}`],
    ];
    return card({ title: name, basis: "measured", aside: "Since it was applied, or the server started" }, facts(settings, "inline"), table(columns, models));
  });
}

const reference = (version) => [h("b", version.reference), version.aliases.map(chip)];
const added = (version) => named(date(version.created_unix_s), `by ${version.created_by}`);

function registry({ versions, next_page_token }) {
  if (!versions.length) return h(".card", empty("models", "No models are registered", "To add one:", "myriad model add FOLDER --name NAME"));
  const score = ({ accuracy, eval_loss }) => (accuracy === undefined ? eval_loss && `loss ${figure(eval_loss)}` : `accuracy ${percent(accuracy, 1)}`);
  const origin = ({ tuning, remote, hub_id, base }) =>
    tuning ? named(["Tuned by ", jobLink(tuning.job_id)], [`${tuning.model} on ${tuning.dataset}`, score(tuning.metrics) && `, measured ${score(tuning.metrics)}`]) : (remote ? `${remote.model}, at a provider` : hub_id ?? base ?? "Uploaded");
  const columns = {
    Version: reference,
    Form: (each) => named(each.form === "lora" ? "LoRA" : words(each.form), each.task),
    "~Origin": origin,
    ">Parameters": (each) => compact(each.parameters || null),
    ">Size": (each) => (each.size_bytes ? bytes(each.size_bytes) : null),
    Added: added,
  };
  return h(".card", table(columns, versions, (each) => each.reference), pager(next_page_token));
}

function datasets({ versions, next_page_token }) {
  if (!versions.length) return h(".card", empty("knowledge", "No data sets are registered", "To add one:", "myriad dataset add FILE --name NAME"));
  const columns = {
    Version: reference,
    Form: (each) => words(each.form),
    ">Rows": (each) => count(each.rows),
    ">Labels": (each) => count(each.labels.length || null),
    ">Size": (each) => bytes(each.size_bytes),
    Added: added,
  };
  return h(".card", table(columns, versions, (each) => each.reference), pager(next_page_token));
}
