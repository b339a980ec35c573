// The tree as it is drawn, through shadow roots, and the ids of its elements.

const shadows = new WeakMap();
const attached = new Set();

wrap(Element.prototype, "attachShadow", (call, host) => {
  const root = call();
  shadows.set(host, root); // A closed one can be had only here.
  attached.add(new WeakRef(root));
  return root;
});

const shadowOf = (element) => shadows.get(element) ?? element.shadowRoot;

function shadowRoots() {
  for (const reference of attached) if (!reference.deref()) attached.delete(reference);
  return [...attached].map((reference) => reference.deref()).filter((r) => r.host.isConnected);
}

function* allElements(root = document) {
  for (const element of root.querySelectorAll("*")) {
    yield element;
    const shadow = shadowOf(element);
    if (shadow) yield* allElements(shadow);
  }
}

function childrenOf(element) {
  const assigned = element.localName === "slot" ? element.assignedNodes() : [];
  if (assigned.length) return assigned;
  if (element.localName === "details" && !element.open) {
    return [...element.children].filter((child) => child.localName === "summary").slice(0, 1);
  }
  return (shadowOf(element) ?? element).childNodes;
}

const parentOf = (node) => node.assignedSlot ?? node.parentElement ?? node.parentNode?.host;

// Elements are numbered when the page comes to rest, and not when it is observed. An id thus
// depends on the actions alone, and replay finds the same ones however often either run looked.
const ids = new WeakMap();
let lastElementId = 0;

function idOf(element) {
  if (!ids.has(element)) ids.set(element, ++lastElementId);
  return ids.get(element);
}

function numberElements() {
  for (const element of allElements()) idOf(element);
}

// An element that only a listener makes clickable looks like any other from outside.
const PRESSES = new Set(["click", "dblclick", "mousedown", "mouseup", "pointerdown", "pointerup"]);
const listening = new WeakSet();

wrap(EventTarget.prototype, "addEventListener", (call, target, [type]) => {
  if (PRESSES.has(type) && target instanceof Element) listening.add(target);
  return call();
});

const UNSEEN = new Set(["head", "script", "style", "template", "noscript", "title", "defs"]);
const isFrame = (element) => ["iframe", "frame"].includes(element.localName);
const isInline = (style) => style.display === "inline" || style.display === "contents";
const squeeze = (text) => text.replace(/\s+/g, " ").trim();

/** The element's computed style, or null if neither it nor anything in it is drawn. */
function drawnStyle(element) {
  if (UNSEEN.has(element.localName)) return null;
  const style = getComputedStyle(element);
  return style.display === "none" ? null : style;
}

function focusedElement() {
  let element = document.activeElement;
  while (element && shadowOf(element)?.activeElement) element = shadowOf(element).activeElement;
  return element === document.body ? null : element;
}

/** The visible text under an element. `onFrame` gives what stands for a frame. */
function textOf(element, onFrame = () => "") {
  const style = drawnStyle(element);
  if (!style || element.localName === "textarea") return "";
  if (isFrame(element)) return onFrame(element);
  if (element.localName === "br") return "\n";
  const keepsLines = style.whiteSpaceCollapse !== "collapse";
  let text = "";
  for (const child of childrenOf(element)) {
    if (child.nodeType === Node.ELEMENT_NODE) text += textOf(child, onFrame);
    else if (child.nodeType === Node.TEXT_NODE && style.visibility === "visible") {
      text += keepsLines ? child.data : child.data.replace(/\s+/g, " ");
    }
  }
  if (isInline(style)) return text;
  return /^inline|cell/.test(style.display) ? ` ${text} ` : `\n${text}\n`;
}

/** The line that the driver replaces with a frame's own outline or text. */
const frameMark = (element) => `\0${idOf(element)}`;

api.idOf = idOf;

api.text = () => {
  const root = document.documentElement;
  const text = root ? textOf(root, (frame) => `\n${frameMark(frame)}\n`) : "";
  return text.split("\n").map(squeeze).filter(Boolean).join("\n");
};

api.html = () => {
  const root = document.documentElement;
  if (!root) return "";
  const attributes = [...root.attributes].map(
    ({ name, value }) => ` ${name}="${value.replaceAll("&", "&amp;").replaceAll('"', "&quot;")}"`,
  );
  const roots = [...allElements()].map(shadowOf).filter(Boolean);
  const inner = root.getHTML({ shadowRoots: roots });
  const doctype = document.doctype ? `<!DOCTYPE ${document.doctype.name}>` : "";
  return `${doctype}<${root.localName}${attributes.join("")}>${inner}</${root.localName}>`;
};
