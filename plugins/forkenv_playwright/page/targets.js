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

api.byHandle = (handle) => handles.find(handle);

/** Call another of these functions on an element. Its result is in a list; null if it is gone. */
api.withHandle = (handle, name, ...args) => {
  const element = handles.find(handle);
  return element && [api[name](element, ...args)];
};

api.idOf = (element) => ids.of(element);

/** The handle of the element with this id, or null. */
api.byId = (id) => {
  if (!ids.find(id)) api.giveIds(); // Nobody may have asked for an outline yet.
  const element = ids.find(id);
  return element && handles.of(element);
};

api.isSelector = (selector) => {
  try {
    document.createDocumentFragment().querySelector(selector);
    return true;
  } catch {
    return false;
  }
};

/** The handle of the first visible match, or else of the first; a string if it is not CSS. */
api.bySelector = (selector) => {
  if (!api.isSelector(selector)) return "is not a CSS selector";
  const matches = matching([selector]);
  return matches.length ? handles.of(matches.find(isVisible) ?? matches[0]) : null;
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

function isSpeck(element) {
  const box = element.getBoundingClientRect();
  return box.width <= 4 || box.height <= 4;
}

/** The widget that is drawn around a control which is kept out of sight, or null. */
function widgetAround(control) {
  if (!control.matches("[type=checkbox], [type=radio], textarea")) return null;
  let widget = parentOf(control);
  if (!widget) return null;
  const isConcealed =
    !isVisible(control) ||
    isSpeck(control) ||
    isSpeck(widget) ||
    getComputedStyle(control).opacity === "0";
  while (widget && isSpeck(widget) && widget.checkVisibility()) widget = parentOf(widget);
  if (!isConcealed || !widget || widget.matches("html, body, form")) return null;
  const controls = widget.querySelectorAll("input:not([type=hidden]), textarea, button, a[href]");
  const takesClicks = control.checkVisibility() || isClickable(widget, getComputedStyle(widget), {});
  return controls.length === 1 && takesClicks ? widget : null;
}

/** What a person could press for an element: itself, its labels, or the widget drawn around it. */
function standIns(element) {
  return [element, ...labelsOf(element), widgetAround(element)].filter((e) => e && isVisible(e));
}

const scrollWindow = scrollBy.bind(window);

/** Scroll until the element's middle is at a fraction of the viewport's height, if it can be. */
function scrollToFraction(element, fraction) {
  const block = { 0: "start", 1: "end" }[fraction] ?? "center";
  element.scrollIntoView({ block, inline: "nearest", behavior: "instant" });
  const further = block === "center" ? (0.5 - fraction) * innerHeight : 0;
  if (further) scrollWindow({ top: further, behavior: "instant" });
}

/** {x, y}, or {error} with `final` if scrolling cannot help. `fraction` is null not to scroll. */
api.aim = (element, mustBeEnabled, fraction) => {
  const refusal = (error) => ({ error, final: true });
  if (mustBeEnabled && (hiddenControlOf(element) ?? element).matches(":disabled")) {
    return refusal("is disabled");
  }
  if (element.localName === "option" && !boxesOf(element).length) {
    return refusal("is an option of a drop-down list; choose it with the select action");
  }
  const shown = standIns(element);
  if (!shown.length) return refusal("is not visible");
  if (fraction !== null) scrollToFraction(shown.find((one) => !isSpeck(one)) ?? shown[0], fraction);
  const points = shown.map(pointOn);
  return points.find((point) => !point.error) ?? points[0];
};

/** Take a point from inside a frame to the document that holds the frame. */
api.aimThrough = (frame, point) => {
  const place = framePlace(frame);
  if (!place) return { error: "is not visible", final: true };
  const [x, y] = [place.x + point.x * place.scaleX, place.y + point.y * place.scaleY];
  const hit = elementAt(x, y);
  if (hit === frame) return { x, y };
  return { error: hit ? `is covered by ${describe(hit)}` : "is outside the viewport" };
};

const controlOf = (element) => (element.localName === "label" && element.control) || element;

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
