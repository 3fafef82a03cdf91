// Building and updating elements. A string only ever becomes a text node or an attribute's value.

const SVG = "http://www.w3.org/2000/svg";
const HANDLERS = ["onclick", "onchange", "onpointerenter", "onpointerleave", "onfocus", "onblur"];

/** `h("a.quiet", { href }, "text", child)`. Children that are null, false or "" are left out. */
export function h(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag || "div"), classes, content);
}

export function svg(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElementNS(SVG, tag), classes, content);
}

/** The server's messages put commands and fields in backticks. */
export const prose = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));

function fill(element, classes, content) {
  element.classList.add(...classes.filter(Boolean));
  const attributes = content[0]?.constructor === Object ? content.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) element[name] = value;
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(content));
  return element;
}

function present(content) {
  return content.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
}

/** Makes `parent` hold `content`, changing only what differs, so focus and selections survive. */
export function update(parent, ...content) {
  const fresh = present(content).map((child) => (child instanceof Node ? child : new Text(child)));
  fresh.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName || old.dataset?.key !== node.dataset?.key) old.replaceWith(node);
    else if (old instanceof Text) old.data === node.data || (old.data = node.data);
    else updateElement(old, node);
  });
  while (parent.childNodes.length > fresh.length) parent.lastChild.remove();
}

function updateElement(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    // Whether a <details> is open is the reader's choice.
    if (value === old.getAttribute(name) || name === "open") continue;
    if (name === "style") old.style.cssText = fresh.style.cssText;
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = fresh[name];
  update(old, [...fresh.childNodes]);
}
