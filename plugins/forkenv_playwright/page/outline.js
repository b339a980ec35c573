// The accessibility outline: one line for each element that means something or can be used.
//
// Only the outline's elements get ids, in the order in which they come into it, so hidden tags
// never change an id. 14_1 is element 1 of the frame that is element 14. "clickable" has no role,
// but listens for presses or shows a hand cursor. A styled toggle whose input is hidden is a
// checkbox. Roles and names come from the markup and ARIA, not from Chromium's own tree.

const TAG_ROLES = {
  article: "article", aside: "complementary", button: "button", canvas: "canvas",
  details: "group", dialog: "dialog", fieldset: "group", footer: "contentinfo", form: "form",
  frame: "iframe", h1: "heading", h2: "heading", h3: "heading", h4: "heading", h5: "heading",
  h6: "heading", header: "banner", iframe: "iframe", img: "image", li: "listitem", main: "main",
  meter: "meter", nav: "navigation", ol: "list", optgroup: "group", option: "option",
  output: "status", p: "paragraph", progress: "progressbar", summary: "button", svg: "image",
  table: "table", td: "cell", textarea: "textbox", th: "columnheader", tr: "row", ul: "list",
  video: "video",
};
const INPUT_ROLES = {
  button: "button", checkbox: "checkbox", file: "button", image: "button", number: "spinbutton",
  radio: "radio", range: "slider", reset: "button", search: "searchbox", submit: "button",
};
const PLAIN_INPUTS = new Set(["text", "button", "submit", "checkbox", "radio", "range", "number"]);
const NAMED_BY_CONTENT = new Set(["button", "link", "heading", "option", "tab", "menuitem"]);
const ARIA_STATES = ["checked", "selected", "expanded", "pressed", "disabled", "invalid"];

const isEditingHost = (e) => e.isContentEditable && !e.parentElement?.isContentEditable;

const declaredRole = (element) => element.getAttribute("role")?.match(/[\w-]+/)?.[0];
const isPresentational = (element) => ["none", "presentation"].includes(declaredRole(element));

function roleOf(element) {
  if (isPresentational(element)) return isEditingHost(element) ? "textbox" : null;
  const declared = declaredRole(element);
  if (declared) return declared;
  switch (element.localName) {
    case "a":
      return element.hasAttribute("href") ? "link" : null;
    case "input":
      return INPUT_ROLES[element.type] ?? "textbox";
    case "select":
      return element.multiple || element.size > 1 ? "listbox" : "combobox";
  }
  return isEditingHost(element) ? "textbox" : (TAG_ROLES[element.localName] ?? null);
}

// On a form, `labels` may be a field of that name.
const labelsOf = (element) => (element.labels instanceof NodeList ? [...element.labels] : []);

function labelText(label, control) {
  const parts = [...childrenOf(label)].filter((node) => node !== control);
  const text = (node) => (node.nodeType === Node.TEXT_NODE ? node.data : "");
  return parts.map((node) => (node instanceof Element ? textOf(node) : text(node))).join("");
}

function givenName(element) {
  const attribute = (name) => element.getAttribute(name);
  const root = element.getRootNode();
  const labelledBy = attribute("aria-labelledby")?.split(/\s+/) ?? [];
  const isButton = element.localName === "input" && /^(button|submit|reset)$/.test(element.type);
  const candidates = [
    labelledBy.map((id) => root.getElementById(id)?.textContent ?? "").join(" "),
    attribute("aria-label"),
    labelsOf(element).map((label) => labelText(label, element)).join(" "),
    isButton ? element.value || element.type : null,
    ["option", "optgroup"].includes(element.localName) ? element.label : null,
    attribute("alt"),
    attribute("placeholder"),
  ];
  return candidates.map((name) => squeeze(name ?? "")).find(Boolean) ?? "";
}

/** What a form control holds, or undefined for any other element. */
function valueOf(element) {
  if (element.localName === "select") {
    const values = [...element.selectedOptions].map((option) => option.value);
    return element.multiple ? values : (values[0] ?? null);
  }
  if (element.localName === "textarea") return element.value;
  if (element.localName !== "input") return isEditingHost(element) ? element.innerText : undefined;
  if (element.type === "file") return [...element.files].map((file) => file.name);
  if (/^(checkbox|radio)$/.test(element.type)) return element.checked;
  return /^(button|submit|reset|image)$/.test(element.type) ? undefined : element.value;
}

function propertiesOf(element, focused) {
  const properties = [];
  const add = (name, value) => properties.push(`${name}=${JSON.stringify(value)}`);
  const value = valueOf(element) ?? element.getAttribute("aria-valuenow");
  const isSecret = element.type === "password";
  if (element.localName === "input" && !PLAIN_INPUTS.has(element.type)) add("type", element.type);
  if (typeof value === "boolean") properties.push(value ? "checked" : "unchecked");
  else if (value !== null) add("value", isSecret ? "\u2022".repeat(value.length) : value);
  if (/^h[1-6]$/.test(element.localName)) add("level", Number(element.localName[1]));
  if (element.localName === "a" && element.hasAttribute("href")) {
    add("href", element.getAttribute("href").replace(/^(blob|data):.*/s, "$1:"));
  }
  if (element.localName === "option" && element.selected) properties.push("selected");
  if (element.localName === "details") properties.push(element.open ? "expanded" : "collapsed");
  if (element.matches(":disabled")) properties.push("disabled");
  if (element.readOnly === true) properties.push("readonly");
  if (element.required === true) properties.push("required");
  for (const name of ARIA_STATES) {
    if (element.getAttribute(`aria-${name}`) === "true") properties.push(name);
  }
  if (element.getAttribute("aria-expanded") === "false") properties.push("collapsed");
  if (element === focused) properties.push("focused");
  return properties;
}

function isClickable(element, style, parentStyle) {
  if (element === document.body || element === document.documentElement) return false;
  return (
    listening.has(element) ||
    Boolean(element.onclick || element.onmousedown) ||
    element.getAttribute("tabindex") === "0" ||
    element.getAttribute("draggable") === "true" ||
    (style.cursor === "pointer" && parentStyle.cursor !== "pointer")
  );
}

/** The element's style, or null if the outline leaves it out with all that it holds. */
function outlinedStyle(element) {
  return element.getAttribute("aria-hidden") === "true" ? null : drawnStyle(element);
}

/** A styled checkbox, toggle or file button is often a label whose input is hidden. */
function hiddenControlOf(element) {
  const control = element.localName === "label" && element.control;
  if (!control || !/^(checkbox|radio|file)$/.test(control.type)) return null;
  const isShown = control.checkVisibility({ visibilityProperty: true });
  return isShown && control.getAttribute("aria-hidden") !== "true" ? null : control;
}

/** The role on the element's line, or null if it has no line of its own. */
function outlinedRole(element, style, parentStyle) {
  if (style.visibility !== "visible") return null;
  const role = roleOf(hiddenControlOf(element) ?? element);
  return role ?? (isClickable(element, style, parentStyle) ? "clickable" : null);
}

/** The role of each element that has a line, in the outline's order. */
function outlinedRoles() {
  const roles = new Map();
  const visit = (element, parentStyle) => {
    const style = outlinedStyle(element);
    if (!style) return;
    const role = outlinedRole(element, style, parentStyle);
    if (role) roles.set(element, role);
    if (element.localName === "textarea" || isFrame(element)) return;
    for (const child of childrenOf(element)) {
      if (child.nodeType === Node.ELEMENT_NODE) visit(child, style);
    }
  };
  if (document.documentElement) visit(document.documentElement, {});
  return roles;
}

api.giveIds = () => {
  for (const element of outlinedRoles().keys()) ids.of(element);
};

/** A list of items: runs of text, "\n" between blocks, and nodes, which have items in turn. */
function itemsUnder(element, style, focused) {
  if (element.localName === "textarea" || isFrame(element)) return [];
  return [...childrenOf(element)].flatMap((child) => {
    if (child.nodeType === Node.ELEMENT_NODE) return itemsFor(child, style, focused);
    const shown = child.nodeType === Node.TEXT_NODE && style.visibility === "visible";
    return shown ? [child.data.replace(/\s+/g, " ")] : [];
  });
}

function itemsFor(element, parentStyle, focused) {
  const style = outlinedStyle(element);
  if (!style) return [];
  const items = itemsUnder(element, style, focused);
  const role = outlinedRole(element, style, parentStyle);
  if (!role) {
    const inner = hintedItems(element, style, items);
    return isInline(style) && element.localName !== "br" ? inner : ["\n", ...inner, "\n"];
  }
  const control = hiddenControlOf(element) ?? element;
  const node = { element, role, name: givenName(control), items: joinText(items) };
  const onlyText = node.items.length === 1 && typeof node.items[0] === "string";
  if (!node.name && (NAMED_BY_CONTENT.has(role) || onlyText) && !isEditingHost(element)) {
    node.name = squeeze(textOf(element)) || node.items.find((item) => item.name)?.name || "";
  }
  node.name ||= squeeze(element.getAttribute("title") ?? "");
  if (onlyText && node.items[0] === node.name) node.items = [];
  node.properties = propertiesOf(control, focused);
  addHints(node, control);
  return [node];
}

function joinText(items) {
  const joined = [""];
  for (const item of items) {
    if (typeof item !== "string") joined.push(item, "");
    else if (item === "\n") joined.push("");
    else joined[joined.length - 1] += item;
  }
  return joined.map((item) => (typeof item === "string" ? squeeze(item) : item)).filter(Boolean);
}

/** Without a prefix there are no ids, as what volatile selectors name could shift them. */
const shownId = (element, prefix) => (prefix === null ? "" : `${prefix}${ids.of(element)}`);

function writeLines(items, prefix, indent, lines) {
  for (const item of items) {
    // Text is quoted, so that a page cannot write what looks like a line of the outline.
    if (typeof item === "string") {
      lines.push(`${indent}text ${JSON.stringify(item)}`);
      continue;
    }
    const name = item.name ? [JSON.stringify(item.name)] : [];
    const id = item.element ? [`[${shownId(item.element, prefix)}]`] : [];
    lines.push(indent + [...id, item.role, ...name, ...item.properties].join(" "));
    if (item.element && isFrame(item.element)) lines.push(`${indent}  ${frameMark(item.element)}`);
    writeLines(item.items, prefix, `${indent}  `, lines);
  }
  return lines;
}

api.accessibility = (prefix) => {
  const root = document.documentElement;
  const items = root ? itemsFor(root, {}, focusedElement()) : [];
  return writeLines(joinText(items), prefix, "", []).join("\n");
};
