// The controls that are in sight, each with CSS selectors that should find it in another episode.
//
// A selector matches its element alone, in any frame or shadow root. It is the first of these that
// does: the element's own attribute, unless that looks generated; the element within a container
// that can be named, or that holds something which can, as in `tr:has(a[href="/ada"]) button`; its
// class or tag; its position.

// Attributes that authors write, in the order in which they tend to outlive a page's changes.
const NAMING_ATTRIBUTES = [
  "data-testid", "data-test-id", "data-test", "data-cy", "data-qa", "id", "name", "aria-label",
  "for", "href", "action", "placeholder", "title", "alt", "data-action", "data-name", "data-value",
  "data-id", "type", "role",
];
// Hashes, long numbers and the counters of common frameworks.
const LOOKS_GENERATED =
  /\d{5}|(?<![a-z\d])(?=[a-f]*\d)[a-f\d]{8}|(?=[a-z\d]*\d[a-z]+\d[a-z]+\d)[a-z\d]{8}|^[:«_]r\w+[:»_]|^(ember|mui-|radix-|react-|headlessui-|ui-id-|ext-|yui_|mat-[a-z-]+|cdk-[a-z-]+|_aria_\w+)[\d:]/i;
// Classes that a build makes up, and those that come and go with a state.
const PASSING_CLASS =
  /^(css|sc|jsx|svelte|ng|tw|is|has)-|[:[/]|(^|[-_])(active|focus(ed)?|hover|selected|current|open|checked|visible|unread)$/;
const MOST_SELECTORS = 3;
const MOST_CLUES = 30;

const cssString = (text) =>
  `"${text.replace(/["\\]/g, "\\$&").replace(/[\0-\x1f\x7f]/g, (c) => `\\${c.charCodeAt(0).toString(16)} `)}"`;

function attributeSelector(element, name) {
  const value = element.getAttribute(name);
  if (!value || value.length > 100 || LOOKS_GENERATED.test(value) || /^(blob|data):/.test(value)) return null;
  const isWord = /^[a-z_][\w-]*$/i.test(value);
  if (name === "id" && isWord) return `#${value}`;
  const selector = `[${name}=${isWord ? value : cssString(value)}]`;
  return name.startsWith("data-test") ? selector : CSS.escape(element.localName) + selector;
}

/** What an element's own markup says of it, the most telling first. */
function ownSelectors(element) {
  const tag = CSS.escape(element.localName);
  const byAttribute = NAMING_ATTRIBUTES.map((name) => attributeSelector(element, name));
  // On other fields the attribute is only the text that they start with.
  if (element.matches("button[value], [type=radio][value], [type=checkbox][value], [type=submit][value]")) {
    const group = attributeSelector(element, "name") ?? tag;
    byAttribute.splice(NAMING_ATTRIBUTES.indexOf("name") + 1, 0, `${group}[value=${cssString(element.getAttribute("value"))}]`);
  }
  const classes = [...element.classList].filter((name) => !PASSING_CLASS.test(name) && !LOOKS_GENERATED.test(name));
  const telling = byAttribute.slice(0, -2).filter(Boolean);
  const vague = [...byAttribute.slice(-2).filter(Boolean), ...classes.map((name) => `${tag}.${CSS.escape(name)}`), tag];
  return { telling, vague };
}

/** Finds selectors for the elements of this document. It remembers what each one matched. */
class SelectorSearch {
  #roots = [document, ...shadowRoots()];
  #matches = new Map();
  #anchors = new Map();

  #isOnly(selector, element) {
    if (!this.#matches.has(selector)) {
      this.#matches.set(selector, this.#roots.flatMap((root) => [...root.querySelectorAll(selector)]));
    }
    const found = this.#matches.get(selector);
    return found.length === 1 && found[0] === element;
  }

  /** What tells a container from all others: its own markup, or else something that it holds. */
  #anchorsOf(container) {
    if (!this.#anchors.has(container)) {
      const { telling, vague } = ownSelectors(container);
      const isOnly = (selector) => this.#isOnly(selector, container);
      const own = [...telling, ...vague].find(isOnly);
      this.#anchors.set(container, own ?? this.#byContent(container, vague).find(isOnly));
    }
    return this.#anchors.get(container);
  }

  /** A row is known by its link or its checkbox, wherever it is sorted to. */
  #byContent(container, kinds) {
    const inside = [...container.querySelectorAll("*")].slice(0, MOST_CLUES);
    const clues = inside.flatMap((one) => ownSelectors(one).telling.find((clue) => this.#isOnly(clue, one)) ?? []);
    return clues.slice(0, 1).flatMap((clue) => kinds.toReversed().map((kind) => `${kind}:has(${clue})`));
  }

  /** Selectors that hold no position, the best first. Not all of them match only the element. */
  *#lasting(element) {
    const { telling, vague } = ownSelectors(element);
    yield* telling;
    for (let outer = element.parentElement; outer && outer !== document.body; outer = outer.parentElement) {
      const anchor = this.#anchorsOf(outer);
      const inner = [...telling, vague.at(-1), ...vague];
      if (anchor) yield* inner.map((selector) => `${anchor} ${selector}`);
    }
    yield* vague;
    yield* this.#byContent(element, vague);
  }

  /** The way down from the nearest container that can be named. */
  #byPosition(element) {
    const steps = [];
    for (let node = element; node; node = node.parentElement) {
      const anchor = node !== element && this.#anchorsOf(node);
      if (anchor) return [anchor, ...steps].join(" > ");
      const alike = [...node.parentNode.children].filter((one) => one.localName === node.localName);
      steps.unshift(CSS.escape(node.localName) + (alike.length > 1 ? `:nth-of-type(${alike.indexOf(node) + 1})` : ""));
    }
    return steps.join(" > ");
  }

  /** Some selectors that match only this element, the best first. */
  selectorsOf(element) {
    const found = new Set();
    for (const selector of this.#lasting(element)) {
      if (this.#isOnly(selector, element) && found.add(selector).size === MOST_SELECTORS) break;
    }
    const path = this.#byPosition(element);
    return this.#isOnly(path, element) ? [...found.add(path)] : [...found];
  }
}

/** The element action that uses a control, or null where the very point of a press matters. */
function actionFor(element, role) {
  const control = hiddenControlOf(element) ?? element;
  if (control.matches(":disabled")) return null;
  if (control.localName === "select") return "select";
  if (control.type === "file") return "upload";
  if (["slider", "listbox", "canvas"].includes(role)) return null;
  if (takesText(control)) return isEditor(control) ? null : control.readOnly ? "click_element" : "fill";
  const isArea = role === "clickable" && element.querySelector("canvas, iframe, input, select, textarea, button, a[href]");
  return isArea ? null : "click_element";
}

function contentsOf(control, action) {
  if (action === "select") {
    const options = [...control.options].filter((option) => !option.matches(":disabled"));
    return { value: valueOf(control), options: options.map(({ value, label }) => ({ value, label })) };
  }
  if (action !== "fill") return {};
  const type = control.localName === "textarea" ? "textarea" : control.type;
  return { type, value: type === "password" ? "" : control.value, focused: control === focusedElement() };
}

/** The driver's `controls` says what these fields mean. */
api.controls = () => {
  const [search, controls] = [new SelectorSearch(), []];
  for (const [element, role] of outlinedRoles()) {
    const isUsable = USABLE_ROLES.has(role) || role === "canvas";
    const shown = isUsable && !element.closest("option") && standIns(element).filter((one) => !pointOn(one).error);
    if (!shown?.length) continue;
    const action = actionFor(element, role);
    controls.push({
      kind: role,
      name: seenName(element),
      action,
      // A field's label only gives it the focus, so a field is known by its own box.
      places: (action === "fill" ? shown.slice(0, 1) : shown).flatMap(boxesOf).map(edgesOf),
      selectors: search.selectorsOf(element),
      ...contentsOf(hiddenControlOf(element) ?? element, action),
    });
  }
  return controls;
};

api.matchedSelectors = (selectors) =>
  selectors.filter((selector) => [document, ...shadowRoots()].some((root) => root.querySelector(selector)));
