// A frame's pictures, with the next action drawn on them.

const PICTURE_NAMES = {
  screen: "screen",
  marked_screen: "screen with ids",
  camera: "camera",
  depth: "depth, bright is near",
};

const pictureAddress = (frame, stored) =>
  typeof stored === "number" ? textOf(frame, stored) : addressOfFolder(frame.run) + stored;

function pictures(frame, seen) {
  const names = Object.keys(seen.pictures ?? {});
  const draw = (name) => figure(frame, name, seen.pictures[name]);
  if (!names.includes("screen")) return names.length > 0 && element("div.pictures", names.map(draw));
  const others = names.filter((name) => name !== "screen");
  return [draw("screen"), others.map((name) => folded(name, PICTURE_NAMES[name], false, () => draw(name)))];
}

function figure(frame, name, stored) {
  const isScreen = name.endsWith("screen");
  const draw = () => markedPicture(frame, name, stored, isScreen);
  const picture = enlargeable(draw);
  return element("figure", picture, !isScreen && element("figcaption", PICTURE_NAMES[name]));
}

function markedPicture(frame, name, stored, isScreen) {
  const image = withProperties(element("img"), { alt: `The ${PICTURE_NAMES[name]} at step ${frame.n}` });
  const picture = element("div.picture", image);
  image.onload = () => {
    const [width, height] = [image.naturalWidth, image.naturalHeight];
    picture.style.setProperty("--shape", width / height);
    picture.style.setProperty("--width", `${width}px`);
    if (isScreen && frame.next) picture.append(...actionMarks(frame.next, width, height));
  };
  image.onerror = () => picture.replaceWith(notice("warn", `${stored} cannot be loaded. Keep the page with its runs.`));
  image.src = pictureAddress(frame, stored);
  return picture;
}

function actionMarks({ marks = [], elements = [] }, width, height) {
  const pointer = marks.map((path) => {
    const [cx, cy] = path.at(-1);
    return [shape("polyline", { points: path.join(" ") }), shape("circle", { cx, cy, r: width / 45 })];
  });
  const placed = elements.filter((one) => one.box);
  const isInSight = ({ box: [x, y, wide, tall] }) => x < width && y < height && x + wide > 0 && y + tall > 0;
  const boxes = placed.filter(isInSight).map(({ box: [x, y, wide, tall] }) =>
    shape("rect", { x: x - 2, y: y - 2, width: wide + 4, height: tall + 4, rx: 3 }));
  const labels = placed.map((one) => elementLabel(one, isInSight(one), width, height));
  return [shape("svg.marks", { viewBox: `0 0 ${width} ${height}` }, pointer, boxes), ...labels];
}

/** An element's name goes under its box, or above it near the foot of the screen. */
function elementLabel({ name = "element", box: [x, y, wide, tall] }, isInSight, width, height) {
  const label = element("span.tag", isInSight ? name : `${y < 0 ? "↑" : "↓"} ${name}, out of sight`);
  const share = (part, whole) => `${(100 * Math.min(Math.max(part, 0), whole)) / whole}%`;
  if (x + wide / 2 < width / 2) label.style.left = share(x - 2, width);
  else label.style.right = share(width - x - wide - 2, width);
  if (y + tall < 0.85 * height) label.style.top = share(y + tall + 5, height);
  else label.style.bottom = share(Math.min(height - y + 5, 0.9 * height), height);
  return label;
}

/** What `draw` makes, which a click or Enter shows as large as the window. */
function enlargeable(draw) {
  const node = withProperties(element("button.enlarge", draw()), { title: "Enlarge" });
  node.onclick = () => {
    byId("enlarged").replaceChildren(draw());
    byId("enlarged").showModal();
  };
  return node;
}

function preloadPicture(frame) {
  const stored = frame?.true.pictures?.screen;
  if (stored) new Image().src = pictureAddress(frame, stored);
}
