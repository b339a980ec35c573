// Finding the element that an action names, and a point at which the pointer would reach it.

function describe(element) {
  const id = element.getAttribute("id");
  const classes = [...element.classList].slice(0, 3).map((name) => `.${name}`);
  const text = squeeze(textOf(element)).slice(0, 60);
  const tag = `<${element.localName}${id ? `#${id}` : ""}${classes.join("")}>`;
  return text ? `${tag} ${JSON.stringify(text)}` : tag;
}

const boxesOf = (element) => [...element.getClientRects()].filter((b) => b.width && b.height);
const isVisible = (element) =>
  boxesOf(element).length > 0 && element.checkVisibility({ visibilityProperty: true });

api.byId = (id) => {
  for (const element of allElements()) if (ids.get(element) === id) return element;
  return null;
};

/** Call another of these functions on an element. Its result is in a list; null if it is gone. */
api.withId = (id, name, ...args) => {
  const element = api.byId(id);
  return element && [api[name](element, ...args)];
};

/** The id of the first visible match, or else of the first; a string if the selector is not CSS. */
api.bySelector = (selector) => {
  try {
    document.createDocumentFragment().querySelector(selector);
  } catch {
    return "is not a CSS selector";
  }
  const matches = [...allElements()].filter((element) => element.matches(selector));
  return matches.length ? idOf(matches.find(isVisible) ?? matches[0]) : null;
};

function elementAt(x, y) {
  let element = document.elementFromPoint(x, y);
  for (let inner; element && (inner = shadowOf(element)?.elementFromPoint(x, y)); element = inner) {
    if (inner.getRootNode() !== shadowOf(element)) break;
  }
  return element;
}

function reaches(hit, element) {
  const control = element.closest("button, a[href]");
  for (let node = hit; node; node = parentOf(node)) {
    if (node === element || node.control === element) return true;
  }
  // Text that is slotted into a shadow tree is reported as its host's.
  const isSlotted = hit && hit === element.getRootNode().host && element.querySelector("slot");
  return Boolean(isSlotted) || (hit !== null && hit === control);
}

const SPOTS = [0.5, 0.2, 0.8].flatMap((y) => [0.5, 0.2, 0.8].map((x) => [x, y]));

/** {x, y} in this frame's viewport, or {error}. */
function pointOn(element) {
  let cover = null;
  for (const box of boxesOf(element)) {
    const [left, top] = [Math.max(box.left, 0), Math.max(box.top, 0)];
    const width = Math.min(box.right, innerWidth) - left;
    const height = Math.min(box.bottom, innerHeight) - top;
    for (const [across, down] of width > 0 && height > 0 ? SPOTS : []) {
      const [x, y] = [left + width * across, top + height * down];
      const hit = elementAt(x, y);
      if (reaches(hit, element)) return { x, y };
      cover ??= hit;
    }
  }
  return { error: cover ? `is covered by ${describe(cover)}` : "is outside the viewport" };
}

api.aim = (element, mustBeEnabled, scroll) => {
  if (mustBeEnabled && element.matches(":disabled")) return { error: "is disabled" };
  if (element.localName === "option" && !boxesOf(element).length) {
    return { error: "is an option of a drop-down list; choose it with the select action" };
  }
  // A styled checkbox is often hidden, and stood for by its label.
  const shown = [element, ...labelsOf(element)].find(isVisible);
  if (!shown) return { error: "is not visible" };
  if (scroll) shown.scrollIntoView({ block: "center", inline: "nearest", behavior: "instant" });
  return pointOn(shown);
};

/** Take a point from inside a frame to the document that holds the frame. */
api.aimThrough = (frame, point) => {
  const [box, style] = [frame.getBoundingClientRect(), getComputedStyle(frame)];
  const [scaleX, scaleY] = [box.width / frame.offsetWidth, box.height / frame.offsetHeight];
  const x = box.left + (frame.clientLeft + parseFloat(style.paddingLeft) + point.x) * scaleX;
  const y = box.top + (frame.clientTop + parseFloat(style.paddingTop) + point.y) * scaleY;
  const hit = elementAt(x, y);
  if (hit === frame) return { x, y };
  return { error: hit ? `is covered by ${describe(hit)}` : "is outside the viewport" };
};

const controlOf = (element) => (element.localName === "label" && element.control) || element;

/** Why text cannot be filled in, or null. */
api.whyNotFill = (element) => {
  const control = controlOf(element);
  if (control.localName === "select") return "is a list; use the select action";
  const takesText = typeof valueOf(control) === "string" || control.isContentEditable;
  if (!takesText) return `is ${describe(control)}, which takes no text`;
  return control.readOnly ? "is read-only" : null;
};

/** Choose options by value or else by label. Returns why not, or null. */
api.select = (element, wanted) => {
  const list = controlOf(element);
  if (list.localName !== "select") return `is ${describe(list)}, not a <select>`;
  if (!list.multiple && wanted.length !== 1) return "takes exactly one option";
  const options = [...list.options].filter((option) => !option.matches(":disabled"));
  const find = (key, text) => options.find((option) => option[key] === text);
  const chosen = wanted.map((text) => find("value", text) ?? find("label", text));
  if (chosen.includes(undefined)) {
    const labels = JSON.stringify(options.slice(0, 30).map((option) => option.label));
    return `has no option ${JSON.stringify(wanted[chosen.indexOf(undefined)])}; it has ${labels}`;
  }
  list.focus();
  for (const option of list.options) option.selected = chosen.includes(option);
  list.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
  list.dispatchEvent(new Event("change", { bubbles: true }));
  return null;
};

api.isFileInput = (element) => controlOf(element).type === "file";
