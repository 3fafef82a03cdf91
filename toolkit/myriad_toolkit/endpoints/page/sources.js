// The passages behind an answer, as cards that its marks link to.

import { element } from "./dom.js";

export class Sources {
  #cards = new Map();

  constructor(citations) {
    const cards = (cited) => citations.filter((each) => each.cited === cited).map(this.#card);
    const [cited, others] = [cards(true), cards(false)];
    const count = `${others.length} ${cited.length ? "other " : ""}passage${others[1] ? "s" : ""}`;
    const rest = element(
      "details",
      { className: "others" },
      element("summary", {}, `${count} found, but not cited`),
      others,
    );
    this.element =
      citations.length > 0 &&
      element(
        "section",
        { className: "sources", ariaLabel: "Sources" },
        cited.length > 0 && [element("h2", {}, "Sources"), ...cited],
        others.length > 0 && rest,
      );
  }

  mark = (number) => {
    if (!this.#cards.has(number)) return undefined;
    const { card, name } = this.#cards.get(number);
    // The address's fragment holds the key, so the link must not change it.
    const onclick = (event) => {
      event.preventDefault();
      card.open = true;
      card.parentElement.closest("details")?.toggleAttribute("open", true);
      card.firstChild.focus({ preventScroll: true });
      card.scrollIntoView({ block: "nearest" });
    };
    const labels = { title: name, ariaLabel: `Source ${number}: ${name}` };
    return element("a", { className: "mark", href: location.hash, onclick, ...labels }, `${number}`);
  };

  #card = ({ number, source, place, text: whole }) => {
    // A passage begins with its heading, which its place has already said.
    const [heading] = whole.split("\n", 1);
    const text = (place.endsWith(heading) && whole.slice(heading.length).trim()) || whole;
    const card = element(
      "details",
      { className: "source" },
      element(
        "summary",
        {},
        element("span", { className: "mark" }, `${number}`),
        element("span", { className: "file" }, source),
        element("span", { className: "place" }, place),
        element("span", { className: "glimpse", ariaHidden: "true" }, text.slice(0, 200)),
      ),
      element("blockquote", { dir: "auto" }, text),
    );
    this.#cards.set(number, { card, name: place ? `${source}, ${place}` : source });
    return card;
  };
}
