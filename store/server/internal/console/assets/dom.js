// Building and updating elements. Strings only ever become text nodes.

export const $ = (selector) => document.querySelector(selector);

const handlers = ['onclick', 'onfocus', 'onpointerenter'];

// h makes an element. Children are nodes, strings, numbers and arrays of them.
// A child or an attribute that is false, null or undefined is left out.
export function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (handlers.includes(name)) element[name] = value;
    else if (isPresent(value)) setAttribute(element, name, value);
  }
  for (const child of children.flat(Infinity).filter(isPresent)) element.append(child);
  return element;
}

const isPresent = (value) => value !== false && value != null;

function setAttribute(element, name, value) {
  // The page's policy refuses the style attribute, but not the style object.
  if (name === 'style') element.style.cssText = value;
  else element.setAttribute(name, value);
}

// render gives parent these children. It changes only what differs, so that the
// focus, a selection and a click under way all outlive an update.
export function render(parent, ...children) {
  patchChildren(parent, h('div', {}, children));
}

function patchChildren(element, model) {
  const wanted = [...model.childNodes];
  let node = element.firstChild;
  for (const want of wanted) {
    const next = node?.nextSibling;
    if (node) patch(node, want);
    else element.append(want);
    node = next;
  }
  while (element.childNodes.length > wanted.length) element.lastChild.remove();
}

function patch(node, model) {
  if (node.nodeName !== model.nodeName) {
    node.replaceWith(model);
  } else if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== model.data) node.data = model.data;
  } else {
    for (const name of node.getAttributeNames()) if (!model.hasAttribute(name)) node.removeAttribute(name);
    for (const { name, value } of model.attributes) if (node.getAttribute(name) !== value) setAttribute(node, name, value);
    for (const name of handlers) node[name] = model[name];
    patchChildren(node, model);
  }
}

// badge is a word with a tone: good, warn, bad, accent or none.
export const badge = (tone, ...text) => h('span', { class: `badge ${tone}` }, text);

export const muted = (...text) => h('span', { class: 'muted' }, text);

// fact is an entry of a dl, or nothing if there is no value.
export const fact = (name, value) => (value ? h('div', {}, h('dt', {}, name), h('dd', {}, value)) : null);
