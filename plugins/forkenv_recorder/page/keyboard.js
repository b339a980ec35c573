// What the person types. Text gathers in a box, and becomes one action when they do something else.

import { byId, hint, place } from "./dom.js";
import { act, world } from "./world.js";

const NOT_KEYS = ["Shift", "Control", "Alt", "AltGraph", "Meta", "CapsLock", "Dead", "Process", "Compose", "Unidentified"];
const FORMS = {
  date: "2030-12-31", time: "23:59", month: "2030-12", week: "2030-W52",
  "datetime-local": "2030-12-31T23:59", color: "#ff8800",
};

const box = byId("typing");
/** The browser's field that the box stands in for. Without one, text goes where the focus is. */
let field = null;
let pointer = [0, 0];

export const modifiersOf = (event) =>
  ["ctrl", "alt", "shift", "meta"].filter((name) => event[`${name}Key`]);

export const takeFocus = () => box.focus({ preventScroll: true });

export function typeNear(point) {
  pointer = point;
}

export function editField(control) {
  field = control;
  box.value = control.value;
  box.placeholder = FORMS[control.type] ?? "";
  box.className = control.type === "password" ? "password" : "";
  place(box, control.boxes[0]);
  takeFocus();
  hint("Your next click, Tab or Enter sends this first. Ctrl+Enter sends only this, and Escape drops it.");
}

export function insertText(text) {
  takeFocus();
  box.setRangeText(text, box.selectionStart, box.selectionEnd, "end");
  box.oninput();
}

export function dropText() {
  field = null;
  Object.assign(box, { value: "", placeholder: "", className: "idle" });
  hint("");
}

/** With `needsFocus`, a field that was not changed is clicked, so that a key can reach it. */
export function sendText(needsFocus = false) {
  const text = box.value;
  const isPassword = byId("password").checked;
  if (text) byId("password").checked = false;
  if (!field && text) act({ type: "type", text }, null, isPassword);
  else if (field && text !== field.value) act({ type: "fill", selector: field.selector, text }, field, isPassword);
  else if (field && needsFocus) act({ type: "click_element", selector: field.selector }, field);
  dropText();
}

/** Whether a key edits the box, and is not for the world. */
function staysInBox(event) {
  const { key } = event;
  if (field) {
    const leaves = field.type === "textarea" ? ["Tab"] : ["Tab", "Enter", "ArrowUp", "ArrowDown"];
    return !leaves.includes(key);
  }
  const isChord = (event.ctrlKey || event.altKey || event.metaKey) && !event.getModifierState("AltGraph");
  if (key === "Backspace" || key === " ") return !isChord && box.value !== "";
  return !isChord && [...key].length === 1;
}

function chordOf(event) {
  const key = event.key === " " ? "space" : event.key.replace(/^Arrow/, "").toLowerCase();
  return [...modifiersOf(event), key].join("+");
}

/** `beforehand` is called for each key, to send what the pointer did before it. */
export function listenToKeys(beforehand) {
  box.onkeydown = (event) => {
    if (event.isComposing || NOT_KEYS.includes(event.key)) return;
    beforehand();
    const isOpen = Boolean(field || box.value);
    if (isOpen && event.key === "Enter" && event.ctrlKey) sendText(true);
    else if (field && event.key === "Escape") dropText();
    else if (staysInBox(event)) return;
    else if (!(event.repeat && document.body.ariaBusy === "true")) {
      sendText(true);
      act({ type: "key", keys: chordOf(event) });
    }
    event.preventDefault();
  };
  box.oninput = () => {
    if (field) return;
    const focused = world.screen.controls?.find((control) => control.focused);
    const isPassword = byId("password").checked || focused?.type === "password";
    box.className = !box.value ? "idle" : isPassword ? "password" : "";
    const { naturalWidth: width, naturalHeight: height } = byId("screen");
    place(box, [Math.min(pointer[0], 0.6 * width), Math.min(pointer[1] + 16, 0.9 * height), 0.4 * width]);
    hint(box.value && "Your next click or key sends this first. Ctrl+Enter sends only this.");
  };
  dropText();
  takeFocus();
}
