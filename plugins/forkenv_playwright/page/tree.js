// The tree as it is drawn, through shadow roots, and the ids of its elements.

const shadows = new WeakMap();
const attached = new Set();

wrap(Element.prototype, "attachShadow", (call, host) => {
  const root = call();
  shadows.set(host, root); // A closed one can be had only here.
  attached.add(new WeakRef(root));
  return root;
});

// A closed root that comes in markup is hidden from every script. Only DevTools can find it.
let hasNewMarkup = true;

for (const owner of [Element, ShadowRoot].filter(({ prototype }) => prototype.setHTMLUnsafe)) {
  wrap(owner.prototype, "setHTMLUnsafe", (call) => {
    hasNewMarkup = true;
    return call();
  });
}

function takeShadowRootWarning() {
  const warns = hasNewMarkup && document.URL !== "about:blank";
  hasNewMarkup = document.readyState === "loading";
  return warns;
}

api.adoptShadowRoot = (root) => {
  if (!shadows.has(root.host)) attached.add(new WeakRef(root));
  shadows.set(root.host, root);
};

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

/** Gives each element a number of its own, in the order in which they are asked for. */
class Numbering {
  #numbers = new WeakMap();
  #elements = [null];

  of(element) {
    if (!this.#numbers.has(element)) {
      this.#numbers.set(element, this.#elements.push(new WeakRef(element)) - 1);
    }
    return this.#numbers.get(element);
  }

  /** The element's number, or null if it has none yet. */
  given(element) {
    return this.#numbers.get(element) ?? null;
  }

  find(number) {
    const element = this.#elements[number]?.deref();
    return element?.isConnected && element.ownerDocument === document ? element : null;
  }
}

// Ids are the agent's names for the elements of the outline. Nothing else gets one, and they are
// given when an action has ended, so neither hidden tags nor the order of loading can shift them.
const ids = new Numbering();
// Handles are the driver's names for any element. They are never shown or recorded.
const handles = new Numbering();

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

// What volatile selectors name, during a reading that leaves it out.
let omitted = new Set();

function matching(selectors) {
  return [...allElements()].filter((element) => selectors.some((one) => element.matches(one)));
}

function omitting(selectors, read) {
  const named = selectors.length ? matching(selectors) : [];
  omitted = new Set(named.flatMap((element) => [element, ...allElements(element)]));
  try {
    return read();
  } finally {
    omitted = new Set();
  }
}

/** The element's computed style, or null if neither it nor anything in it is drawn. */
function drawnStyle(element) {
  if (UNSEEN.has(element.localName) || omitted.has(element)) return null;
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
const frameMark = (element) => `\0${handles.of(element)}`;

api.handleOf = (element) => handles.of(element);

api.text = () => {
  const root = document.documentElement;
  const text = root ? textOf(root, (frame) => `\n${frameMark(frame)}\n`) : "";
  return text.split("\n").map(squeeze).filter(Boolean).join("\n");
};

function startTag(element) {
  const attributes = [...element.attributes].map(
    ({ name, value }) => ` ${name}="${value.replaceAll("&", "&amp;").replaceAll('"', "&quot;")}"`,
  );
  return `<${element.localName}${attributes.join("")}>`;
}

api.html = () => {
  const root = document.documentElement;
  if (!root) return "";
  const options = { shadowRoots: [...allElements()].map(shadowOf).filter(Boolean) };
  let inner = root.getHTML(options);
  for (const element of omitted) {
    if (omitted.has(parentOf(element))) continue;
    const [start] = element.outerHTML.match(/^<(?:[^>"]|"[^"]*")*>/);
    const end = element.outerHTML === start ? "" : `</${element.localName}>`;
    inner = inner.replace(start + element.getHTML(options) + end, "");
  }
  const doctype = document.doctype ? `<!DOCTYPE ${document.doctype.name}>` : "";
  return `${doctype}${startTag(root)}${inner}</${root.localName}>`;
};
