// Where a person asks: a message box, or a form if the app needs more than one text.

import { element, form, inWords } from "./dom.js";
import { asText, parse } from "./json.js";

const WHOLE = /^\s*[+\-]?\d+\s*$/;

/** One button, which sends or, while a run is at work, stops it. */
class Composer {
  #isBusy = false;

  constructor(label, send, stop) {
    const onclick = (event) => {
      if (!this.#isBusy) return;
      event.preventDefault();
      // Neither the second half of a double click, nor Enter in one of the form's fields.
      if (event.detail === 1 || (!event.detail && document.activeElement === this.button)) stop();
    };
    this.label = label;
    this.button = element("button", { className: "primary", onclick }, label);
    this.send = (inputs) => !this.#isBusy && send(inputs);
  }

  set isBusy(isBusy) {
    this.#isBusy = isBusy;
    this.button.textContent = isBusy ? "Stop" : this.label;
    this.button.className = isBusy ? "" : "primary";
  }
}

export class MessageBox extends Composer {
  constructor(app, send, stop) {
    super("Send", send, stop);
    const submit = () => {
      const message = this.input.value.trim();
      if (message && this.send({ [app.chat_input]: message })) this.input.value = "";
      this.input.focus();
    };
    const onkeydown = (event) => {
      // With an input method, Enter picks a word.
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      submit();
    };
    const labels = { placeholder: `Message ${app.name}`, ariaLabel: "Message" };
    this.input = element("textarea", { rows: 1, dir: "auto", onkeydown, ...labels });
    this.element = form("message", submit, this.input, this.button);
    this.name = app.chat_input;
  }

  get typed() {
    return { [this.name]: this.input.value };
  }

  /** Fills in what was typed for another version of the app. */
  takeOver(typed) {
    this.input.value ||= asText(typed[this.name] ?? Object.values(typed)[0] ?? "");
  }
}

export class InputsForm extends Composer {
  constructor(app, send, stop) {
    super("Run", send, stop);
    const { properties = {}, required = [] } = app.inputs;
    const fields = Object.entries(properties).map(([name, schema]) =>
      field(name, schema, required.includes(name)),
    );
    const submit = () => this.send(Object.fromEntries(fields.map((each) => each.entry())));
    this.input = fields[0]?.control ?? this.button;
    this.element = form("inputs", submit, fields.map((each) => each.label), this.button);
    this.fields = fields;
  }

  get typed() {
    return Object.fromEntries(this.fields.map(({ name, control }) => [name, control.value]));
  }

  takeOver(typed) {
    for (const { name, control } of this.fields) {
      if (control.value || typed[name] === undefined) continue;
      control.value = asText(typed[name]);
      control.oninput?.();
    }
  }
}

function field(name, written, required) {
  const schema = written.anyOf?.find((each) => each.type !== "null") ?? written;
  const { control, read, hint } = controlFor(schema);
  control.required = required;
  const notes = [hint, !required && "optional"].filter(Boolean).join(", ");
  const caption = element("span", {}, inWords(name), notes && element("small", {}, ` (${notes})`));
  const label = element("label", { title: schema.description ?? "" }, caption, control);
  const entry = () => [name, control.value === "" ? undefined : read(control.value)];
  return { name, label, control, entry };
}

function controlFor({ type, enum: choices = type === "boolean" ? [true, false] : undefined }) {
  if (choices) {
    const named = (choice) => (typeof choice === "boolean" ? ["No", "Yes"][+choice] : asText(choice));
    const options = choices.map((choice) => new Option(named(choice), asText(choice)));
    const read = (text) => choices.find((choice) => asText(choice) === text);
    return { control: element("select", {}, new Option("", ""), options), read };
  }
  // The arrow keys would round a long integer in a field for numbers.
  if (type === "integer") {
    const control = element("input", { pattern: WHOLE.source, title: "A whole number" });
    return { control, read: exactly };
  }
  if (type === "number") {
    return { control: element("input", { type: "number", step: "any" }), read: exactly };
  }
  const control = element("textarea", { rows: 1, dir: "auto" });
  if (type === "string") return { control, read: String };
  control.oninput = () => control.setCustomValidity(jsonProblem(control.value));
  return { control, read: parse, hint: "JSON" };
}

const exactly = (text) => (WHOLE.test(text) ? parse(`${BigInt(text)}`) : Number(text));

function jsonProblem(text) {
  try {
    if (text) JSON.parse(text);
    return "";
  } catch {
    return 'Write JSON, such as ["a", "b"] or {"name": "value"}.';
  }
}
