// Strings become text nodes, and the page's policy forbids any other way to make markup.

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  fill(made, ...children);
  return made;
}

export function fill(parent, ...children) {
  parent.replaceChildren(...children.flat().filter(Boolean));
}

/** The second half of a double click does nothing, since the first may have changed the page. */
export function button(label, act, className = "") {
  const onclick = (event) => event.detail > 1 || act();
  return element("button", { type: "button", className, onclick }, label);
}

export function form(className, onSubmit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    onSubmit();
  };
  return element("form", { className, onsubmit }, ...children);
}

/** `order_id` as "Order id". */
export function inWords(name) {
  const words = name.replaceAll("_", " ");
  return words.charAt(0).toUpperCase() + words.slice(1);
}
