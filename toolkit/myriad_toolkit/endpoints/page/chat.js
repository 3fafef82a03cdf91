// The conversation with one app, whichever version of it is live.

import { ApiError } from "./api.js";
import { InputsForm, MessageBox } from "./composer.js";
import { asText } from "./json.js";
import { isOpen, Memory, randomId } from "./memory.js";
import { turnView } from "./turn-view.js";
import { Turn } from "./turn.js";

const LOOK_FOR_VERSIONS_MS = 30_000;

const { anew, column, footer, scroller, turns: log } = Object.fromEntries(
  ["anew", "column", "footer", "scroller", "turns"].map((id) => [id, document.getElementById(id)]),
);

export class Chat {
  #memory = new Memory();
  #conversationId = this.#memory.read().id;
  /** `{ turn, view, isElsewhere }` by request id. Another tab may have asked it. */
  #shown = new Map();

  /** `introduce(app)` shows what a version says about itself. */
  constructor(api, app, introduce) {
    Object.assign(this, { api, introduce });
    this.#use(app);
  }

  open() {
    anew.onclick = this.#beginAnew;
    addEventListener("keydown", (event) => {
      if (event.key === "Escape" && !event.isComposing) this.#stop();
    });
    const look = () => document.hidden || this.#followLiveVersion();
    document.addEventListener("visibilitychange", look);
    addEventListener("focus", look);
    setInterval(look, LOOK_FOR_VERSIONS_MS);
    this.#memory.watch(this.#catchUp);
    this.#memory.read().turns.forEach((record) => this.#add(record));
    this.#refresh();
    keepEndInView(() => this.app.chat_input);
    // A framed page that took the focus would scroll its host.
    if (window.top === window) this.composer.input.focus();
  }

  /** What has been typed is kept, as far as the version has a place for it. */
  #use(app) {
    const [former, formerApp] = [this.composer, this.app];
    if (app.version === formerApp?.version) return;
    this.app = app;
    this.introduce(app);
    if (former && asText(app.inputs) === asText(formerApp.inputs)) return;
    const hadFocus = former?.element.contains(document.activeElement);
    this.composer = new (app.chat_input ? MessageBox : InputsForm)(app, this.#ask, this.#stop);
    former?.element.remove();
    if (app.chat_input) footer.append(this.composer.element);
    else log.before(this.composer.element);
    if (former) this.composer.takeOver(former.typed);
    if (hadFocus) this.composer.input.focus();
    if (former && !app.chat_input !== !formerApp.chat_input) log.append(...[...log.children].reverse());
    anew.textContent = app.chat_input ? "New chat" : "Clear";
    this.#refresh();
  }

  async #followLiveVersion() {
    try {
      this.#use(await this.api.info());
    } catch (error) {
      if (!(error instanceof ApiError)) throw error; // The next message says what is wrong.
    }
  }

  /** Inputs that the server has refused, as the live version takes them, if it does. */
  #refit = async (record) => {
    await this.#followLiveVersion();
    const { chat_input: name, version } = this.app;
    if (record.version === version) return undefined;
    record.version = version;
    if (name && record.conversation) return { [name]: Object.values(record.inputs)[0] };
    // A changed form is for its user to look over.
    this.composer.takeOver(record.inputs);
    throw new ApiError("The app has changed, so this was not sent. Check it and send it again.", 409);
  };

  get #running() {
    const own = [...this.#shown.values()].filter((each) => !each.isElsewhere);
    return own.map((each) => each.turn).filter((turn) => turn.isAtWork);
  }

  #ask = (inputs) => {
    const { chat_input: isChat, version } = this.app;
    // Each filling of a form stands by itself.
    const conversation = isChat ? this.#memory.read().id : "";
    const record = { inputs, conversation, version, requestId: randomId(), state: "running", text: "" };
    this.#memory.save(record);
    const view = this.#add(record);
    this.#refresh();
    // `scrollIntoView` would also scroll a host's page.
    scroller.scrollTop = isChat ? scroller.scrollHeight : view.offsetTop - 96;
    return true;
  };

  #add(record, isElsewhere = false) {
    const turn = new Turn(this.api, record, this.#refit);
    turn.addEventListener("settled", () => this.#keep(turn));
    turn.addEventListener("outdated", () => this.#followLiveVersion());
    turn.proceed();
    const view = turnView(turn);
    this.#shown.set(record.requestId, { turn, view, isElsewhere });
    // The newest is always next to where it was asked.
    log[this.app.chat_input ? "append" : "prepend"](view);
    return view;
  }

  #keep({ record }) {
    if (!this.#shown.has(record.requestId)) return;
    if (record.isDismissed && record.state === "cancelled") {
      this.#memory.forget(record);
      this.#remove(record);
    } else {
      this.#memory.save(record);
    }
    this.#refresh();
  }

  #remove({ requestId }) {
    this.#shown.get(requestId).view.remove();
    this.#shown.delete(requestId);
  }

  #catchUp = () => {
    const { id, turns } = this.#memory.read();
    const stored = new Map(turns.map((record) => [record.requestId, record]));
    for (const { turn } of [...this.#shown.values()]) {
      const theirs = stored.get(turn.record.requestId);
      if (theirs) turn.compareWith(theirs);
      // Two tabs that write at the same moment can still miss each other.
      else if (isOpen(turn.record)) this.#memory.save(turn.record);
      else if (id !== this.#conversationId) this.#remove(turn.record);
    }
    this.#conversationId = id;
    for (const record of turns) {
      if (!this.#shown.has(record.requestId)) this.#add(record, true);
    }
    this.#refresh();
  };

  #stop = () => this.#running.forEach((turn) => turn.stop());

  // A turn leaves the page only once its run has ended, or its answer would reach nobody.
  #beginAnew = () => {
    for (const turn of this.#running) {
      turn.record.isDismissed = true;
      this.#memory.save(turn.record);
      turn.stop();
    }
    this.#memory.beginAnew();
    this.#catchUp();
    this.composer.input.focus();
  };

  #refresh() {
    this.composer.isBusy = this.#running.some((turn) => !turn.record.isDismissed);
    anew.hidden = !this.#shown.size;
  }
}

/** As the text grows, unless the reader has scrolled back. */
function keepEndInView(isWanted) {
  let lastHeight = 0;
  new ResizeObserver(() => {
    const wasAtEnd = scroller.scrollTop + scroller.clientHeight > lastHeight - 48;
    const isReading = log.contains(document.activeElement) && lastHeight > 0;
    if (isWanted() && wasAtEnd && !isReading) scroller.scrollTop = scroller.scrollHeight;
    lastHeight = scroller.scrollHeight;
  }).observe(column);
}
