// The `pruned_html` observation: the markup of what is drawn, less what only styles or scripts it.

const KEPT_ATTRIBUTES = new Set([
  "action", "alt", "colspan", "contenteditable", "disabled", "for", "href", "id", "label", "max",
  "maxlength", "method", "min", "multiple", "name", "open", "placeholder", "readonly", "required",
  "role", "rowspan", "title", "type",
]);
const WRAPPERS = new Set(["html", "body", "div", "span", "font", "center", "slot", "tbody"]);
const EMPTY_TAGS = new Set(["br", "hr", "img", "input"]);

const escapeHtml = (text) =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll('"', "&quot;");

function prunedAttributes(element, id) {
  const attributes = id ? [["data-id", id]] : [];
  for (const { name, value } of element.attributes) {
    if (KEPT_ATTRIBUTES.has(name) || name.startsWith("aria-")) {
      attributes.push([name, name === "href" ? value.replace(/^(blob|data):.*/s, "$1:") : value]);
    }
  }
  // What a control holds now, where the markup has what it began with.
  const control = hiddenControlOf(element) ?? element;
  if (control.localName === "input" && /^(checkbox|radio)$/.test(control.type)) {
    attributes.push([control.checked ? "checked" : "unchecked", ""]);
  } else if (["input", "option"].includes(control.localName) && control.value) {
    const isSecret = control.type === "password";
    attributes.push(["value", isSecret ? "\u2022".repeat(control.value.length) : control.value]);
  }
  if (element.localName === "option" && element.selected) attributes.push(["selected", ""]);
  const written = ([name, value]) => (value ? ` ${name}="${escapeHtml(value)}"` : ` ${name}`);
  return attributes.map(written).join("");
}

function prunedContent(element, style, roles, prefix) {
  if (isFrame(element)) return `\n${frameMark(element)}\n`;
  if (element.localName === "textarea") return escapeHtml(element.value).replaceAll("\n", "&#10;");
  const parts = [...childrenOf(element)].map((child) => {
    if (child.nodeType === Node.ELEMENT_NODE) return prunedElement(child, roles, prefix);
    if (child.nodeType !== Node.TEXT_NODE || style.visibility !== "visible") return "";
    const keepsLines = style.whiteSpaceCollapse !== "collapse";
    return escapeHtml(keepsLines ? child.data : child.data.replace(/\s+/g, " "));
  });
  return parts.join("");
}

function prunedElement(element, roles, prefix) {
  const style = drawnStyle(element);
  if (!style) return "";
  const tag = element.localName;
  const content = prunedContent(element, style, roles, prefix);
  const edge = style.display.startsWith("inline") || /contents|cell/.test(style.display) ? "" : "\n";
  const isOnlyForLayout = WRAPPERS.has(tag) || tag.includes("-") || element instanceof SVGElement;
  const saysNothing = !content.trim() && !["br", "hr"].includes(tag);
  if (!roles.has(element) && (isOnlyForLayout || saysNothing)) return edge + content + edge;
  const id = roles.has(element) ? shownId(element, prefix) : "";
  const end = EMPTY_TAGS.has(tag) ? "" : `${isFrame(element) ? content : content.trim()}</${tag}>`;
  return `${edge}<${tag}${prunedAttributes(element, id)}>${end}${edge}`;
}

api.pruned_html = (prefix) => {
  const root = document.documentElement;
  const markup = root ? prunedElement(root, outlinedRoles(), prefix) : "";
  return markup.split("\n").map(squeeze).filter(Boolean).join("\n");
};
