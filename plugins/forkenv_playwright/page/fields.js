// What the `fill` action needs to know and do in the page.

const PICKED_TYPES = /^(color|date|datetime-local|month|range|time|week)$/;

function takesText(element) {
  const isField = ["input", "textarea"].includes(element.localName);
  return isField ? typeof valueOf(element) === "string" : element.isContentEditable;
}

/** The field that an element is, labels or wraps, as a code editor wraps one; or null. */
function fieldOf(element) {
  const control = controlOf(element);
  if (takesText(control)) return control;
  const inside = [element, shadowOf(element)].flatMap((root) => (root ? [...allElements(root)] : []));
  const fields = inside.filter(
    (one) => takesText(one) && !one.parentElement?.isContentEditable && one.checkVisibility(),
  );
  if (fields.length === 1) return fields[0];
  // Part of an editor that draws its text itself, and takes keys in a textarea out of sight.
  const drawsElement = (area) => widgetAround(area)?.contains(element);
  return [...element.getRootNode().querySelectorAll("textarea")].find(drawsElement) ?? null;
}

/** An editor keeps the text itself, and may indent or complete what is typed into it. */
const isEditor = (field) => field.isContentEditable || widgetAround(field) !== null;

/** {error}, or the field's {handle}, {is_editor} and {kind}: "picked" for dates, else "typed". */
api.planFill = (element, text) => {
  const control = controlOf(element);
  if (control.localName === "select") return { error: "is a list; use the select action" };
  const field = fieldOf(element);
  if (!field) return { error: `is ${describe(control)}, which takes no text` };
  if (field.matches(":disabled")) return { error: "is disabled" };
  const isInput = field.localName === "input";
  const isNoNumber = field.type === "number" && Number.isNaN(Number(text));
  const isPicked = isInput && (PICKED_TYPES.test(field.type) || isNoNumber);
  // One that is typed into may become writable when it is clicked, as login forms do.
  if (field.readOnly && isPicked) return { error: "is read-only" };
  const kind = isPicked ? "picked" : "typed";
  return { handle: handles.of(field), kind, is_editor: isEditor(field) };
};

/**
 * After the click, select what the field holds. Returns {error}, or whether it {is_editor} and
 * {has_text}. The click may have moved the focus on to another field, as a search overlay does.
 */
api.beginFill = (handle) => {
  if (!focusedElement() || !takesText(focusedElement())) handles.find(handle)?.focus();
  const field = focusedElement() ?? (document.body?.isContentEditable ? document.body : null);
  if (!field || !takesText(field)) return { error: "did not take the focus when it was clicked" };
  if (field.readOnly) return { error: "is read-only" };
  if (isEditor(field)) return { is_editor: true, has_text: true };
  field.select();
  return { is_editor: false, has_text: field.value !== "" };
};

/** Offer text to the focused editor as a paste, leaving the clipboard alone. True if it took it. */
api.offerPaste = (text) => {
  const clipboardData = new DataTransfer();
  clipboardData.setData("text/plain", text);
  const options = { clipboardData, bubbles: true, cancelable: true, composed: true };
  return !(focusedElement() ?? document.body).dispatchEvent(new ClipboardEvent("paste", options));
};
