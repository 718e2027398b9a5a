// Build and update elements. Strings only ever become text, never markup.

const SVG = "http://www.w3.org/2000/svg";
const CONTROL = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

/** Spell out terminal escapes and direction overrides, as the commands do. */
export function printable(text) {
  return String(text).replace(/\r\n?/g, "\n").replace(CONTROL, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
  });
}

export const html = (tag, ...rest) => fill(document.createElement(tag), ...rest);
export const svg = (tag, ...rest) => fill(document.createElementNS(SVG, tag), ...rest);

function fill(element, attributes = {}, ...children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodes(children));
  return element;
}

function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child !== false && child !== "" && child != null)
    .map((child) => (child instanceof Node ? child : document.createTextNode(printable(child))));
}

/** Change only what differs, so that a refresh keeps focus, selection and scrolling. */
export function update(parent, ...children) {
  const wanted = nodes(children);
  const present = [...parent.childNodes];
  wanted.forEach((node, index) => {
    if (index < present.length) morph(present[index], node);
    else parent.append(node);
  });
  for (const extra of present.slice(wanted.length)) extra.remove();
}

/** Leave the common start alone, so that a selection in a growing text stays. */
function rewrite(node, text) {
  const old = node.data;
  let same = text.startsWith(old) ? old.length : 0;
  while (same < old.length && old[same] === text[same]) same++;
  node.replaceData(same, old.length - same, text.slice(same));
}

function morph(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) {
    old.replaceWith(fresh);
  } else if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) rewrite(old, fresh.data);
  } else if (!old.isEqualNode(fresh)) {
    for (const name of old.getAttributeNames()) {
      if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    update(old, [...fresh.childNodes]);
  }
}
