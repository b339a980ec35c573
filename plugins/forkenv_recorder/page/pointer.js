// Turning the pointer's presses, drags and scrolls on the screen into actions.

import { closeChoices, openChoices } from "./choices.js";
import { byId, hint, place } from "./dom.js";
import { editField, modifiersOf, sendText, takeFocus, typeNear } from "./keyboard.js";
import { act, takes, world } from "./world.js";

const BUTTONS = ["left", "middle", "right"];
const GESTURE_MS = 300;
const SHORTEST_DRAG = 6;
const STRAIGHT_ENOUGH = 3;
const NOTCH_PIXELS = 100;

const screen = byId("screen");
/** The press that is under way, as {button, path, control}. */
let press = null;
/** A click or a scroll that more of its kind may still join. */
let gesture = null;

export function sendGesture() {
  const ended = gesture;
  gesture = null;
  clearTimeout(ended?.timer);
  ended?.send(ended);
}

function holdGesture(held) {
  clearTimeout(gesture?.timer);
  gesture = { ...held, timer: setTimeout(sendGesture, GESTURE_MS) };
}

function pointOf({ clientX, clientY }) {
  const { left, top, width, height } = screen.getBoundingClientRect();
  const pixel = (share, size) => Math.min(Math.max(Math.floor(share * size), 0), size - 1);
  return [pixel((clientX - left) / width, screen.naturalWidth), pixel((clientY - top) / height, screen.naturalHeight)];
}

const distance = (from, to) => Math.hypot(to[0] - from[0], to[1] - from[1]);

/** The smallest control at a point, if an element action can use it, with the box that was hit. */
function controlAt([x, y]) {
  const holds = ([left, top, width, height]) => x >= left && x < left + width && y >= top && y < top + height;
  const hits = (world.screen.controls ?? []).flatMap((control) => control.boxes.filter(holds).map((box) => ({ ...control, box })));
  const [found] = hits.reverse().sort((a, b) => a.box[2] * a.box[3] - b.box[2] * b.box[3]);
  return found?.selector && found.action && byId("mode").value !== "point" ? found : null;
}

/** The corners of a path, without the points that lie on a line between them. */
function corners(path) {
  const [first, last] = [path[0], path.at(-1)];
  const length = distance(first, last);
  const offLine = ([x, y]) => Math.abs((last[0] - first[0]) * (y - first[1]) - (last[1] - first[1]) * (x - first[0])) / length;
  // Going there and back is no straight line, though every point lies on one.
  const beyond = (point) => Math.max(distance(first, point), distance(last, point)) - length;
  const strays = path.map((point) => Math.max(length ? offLine(point) : 0, beyond(point)));
  const most = Math.max(...strays);
  if (most <= STRAIGHT_ENOUGH) return [first, last];
  const at = strays.indexOf(most);
  return [...corners(path.slice(0, at + 1)), ...corners(path.slice(at)).slice(1)];
}

function actHolding(modifiers, action, control) {
  const keys = modifiers.join("+");
  act(keys ? [{ type: "key_down", keys }, action, { type: "key_up", keys }] : action, control);
}

function sendClick({ point: [x, y], button, count, control, modifiers }) {
  const isByElement = control && button === "left" && count === 1;
  const action = isByElement ? { type: "click_element", selector: control.selector } : { type: "click", x, y, button, count };
  actHolding(modifiers, action, control);
}

function sendScroll({ point: [x, y], across, down, modifiers }) {
  const notches = (pixels) => Math.sign(pixels) * Math.round(Math.abs(pixels) / NOTCH_PIXELS);
  const [dx, dy] = [notches(across), notches(down)];
  if (dx || dy) actHolding(modifiers, { type: "scroll", x, y, dx, dy });
}

function click({ button, path: [point], control }, modifiers) {
  if (byId("mode").value === "hover") {
    const [x, y] = point;
    act(control && takes("hover") ? { type: "hover", selector: control.selector } : { type: "move", x, y }, control);
  } else if (control && button === "left" && control.action !== "click_element") {
    (control.action === "fill" ? editField : openChoices)(control);
  } else {
    // A gesture that is still held is an earlier click at this place.
    holdGesture({ point, button, control, modifiers, ...gesture, count: (gesture?.count ?? 0) + 1, send: sendClick });
  }
}

function onPress(event) {
  event.preventDefault();
  const [point, button] = [pointOf(event), BUTTONS[event.button]];
  if (!button || world.ending) return;
  const repeats = gesture?.button === button && gesture.count < 3 && distance(gesture.point, point) < SHORTEST_DRAG;
  if (repeats) clearTimeout(gesture.timer);
  else sendGesture();
  sendText();
  closeChoices();
  takeFocus();
  typeNear(point);
  screen.setPointerCapture(event.pointerId);
  press = { button, path: [point], control: controlAt(point) };
}

function onMove(event) {
  const point = pointOf(event);
  press?.path.push(point);
  const control = !press && controlAt(point);
  byId("highlight").hidden = !control;
  if (control) place(byId("highlight"), control.box);
  if (byId("typing").className === "idle") hint(control ? control.selector : point.join(", "));
}

function onRelease(event) {
  if (!press) return;
  const { button, path } = press;
  path.push(pointOf(event));
  if (path.some((point) => distance(path[0], point) >= SHORTEST_DRAG)) {
    sendGesture();
    actHolding(modifiersOf(event), { type: "drag", path: corners(path), button });
  } else {
    click(press, modifiersOf(event));
  }
  press = null;
  byId("mode").value = "element";
  byId("highlight").hidden = true;
}

function onWheel(event) {
  event.preventDefault();
  if (gesture?.send !== sendScroll) sendGesture();
  sendText();
  closeChoices();
  const { point = pointOf(event), across = 0, down = 0 } = gesture ?? {};
  // A wheel's notch is a whole number of 120s here, however far this browser would scroll for it.
  const pixels = (delta, ticks) => (ticks && ticks % 120 === 0 ? (-ticks / 120) * NOTCH_PIXELS : delta);
  holdGesture({
    point,
    across: across + pixels(event.deltaX, event.wheelDeltaX),
    down: down + pixels(event.deltaY, event.wheelDeltaY),
    modifiers: modifiersOf(event),
    send: sendScroll,
  });
}

export function listenToPointer() {
  Object.assign(screen, { onpointerdown: onPress, onpointermove: onMove, onpointerup: onRelease });
  screen.onpointerleave = () => (byId("highlight").hidden = true);
  screen.onmousedown = screen.oncontextmenu = (event) => event.preventDefault();
  screen.addEventListener("wheel", onWheel, { passive: false });
}
