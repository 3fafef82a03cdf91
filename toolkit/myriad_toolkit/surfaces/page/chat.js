// The conversation with one app.

import { InputsForm, MessageBox } from "./composer.js";
import { fill } from "./dom.js";
import { newConversation, randomId, recall, remember } from "./memory.js";
import { turnView } from "./turn-view.js";
import { Turn } from "./turn.js";

const { anew, column, footer, scroller, turns: log } = Object.fromEntries(
  ["anew", "column", "footer", "scroller", "turns"].map((id) => [id, document.getElementById(id)]),
);

export class Chat {
  #conversation = recall();
  #turns = [];

  constructor(api, app) {
    Object.assign(this, { api, app });
    this.composer = new (app.chat_input ? MessageBox : InputsForm)(app, this.#ask, this.#stop);
  }

  open() {
    if (this.app.chat_input) footer.append(this.composer.element);
    else log.before(this.composer.element);
    anew.textContent = this.app.chat_input ? "New chat" : "Clear";
    anew.onclick = this.#beginAnew;
    addEventListener("keydown", (event) => {
      if (event.key === "Escape" && !event.isComposing) this.#stop();
    });
    this.#conversation.turns.forEach(this.#add);
    this.#refresh();
    if (this.app.chat_input) keepEndInView();
    // A framed page that took the focus would scroll its host.
    if (window.top === window) this.composer.input.focus();
  }

  get #running() {
    return this.#turns.filter((turn) => turn.record.state === "running");
  }

  #ask = (inputs) => {
    // Each filling of a form stands by itself.
    const conversation = this.app.chat_input ? this.#conversation.id : "";
    const record = { inputs, conversation, requestId: randomId(), state: "running", text: "" };
    this.#conversation.turns.push(record);
    const view = this.#add(record);
    this.#refresh();
    // `scrollIntoView` would also scroll a host's page.
    scroller.scrollTop = this.app.chat_input ? scroller.scrollHeight : view.offsetTop - 96;
    return true;
  };

  #add = (record) => {
    const turn = new Turn(this.api, record);
    turn.addEventListener("settled", this.#refresh);
    this.#turns.push(turn);
    const view = turnView(turn, this.app.chat_input, () => this.composer.send(record.inputs));
    // The newest is always next to where it was asked.
    log[this.app.chat_input ? "append" : "prepend"](view);
    turn.proceed();
    return view;
  };

  #stop = () => this.#running.forEach((turn) => turn.stop());

  #beginAnew = () => {
    this.#turns.splice(0).forEach((turn) => turn.leave());
    this.#conversation = newConversation();
    fill(log);
    this.#refresh();
    this.composer.input.focus();
  };

  #refresh = () => {
    remember(this.#conversation);
    this.composer.isBusy = this.#running.length > 0;
    anew.hidden = !this.#turns.length;
  };
}

/** As the text grows, unless the reader has scrolled back. */
function keepEndInView() {
  let lastHeight = 0;
  new ResizeObserver(() => {
    const wasAtEnd = scroller.scrollTop + scroller.clientHeight > lastHeight - 48;
    const isReading = log.contains(document.activeElement) && lastHeight > 0;
    if (wasAtEnd && !isReading) scroller.scrollTop = scroller.scrollHeight;
    lastHeight = scroller.scrollHeight;
  }).observe(column);
}
