// A robot's world from above. The robot sets out towards -x, which is to the right; -y is up.

const MAP_WIDTH = 560;
const MAP_MARGIN_M = 0.35;
const LONGEST_WHOLE_M = 3;
const OVERHEAD_M = 0.25;

/** Where a frame's robot is, as {x, y, yaw}. */
function poseOf(frame) {
  if (!frame.pose) {
    const { x, y, yaw, posture } = valueIn(frame, frame.state);
    frame.pose = { x, y, yaw, posture };
  }
  return frame.pose;
}

const hasMap = (frame) => Boolean(frame.run.content.ground) && "state" in frame;

/** `journeys` are one or two of {frames, now}. */
function robotMap(journeys) {
  const { ground } = journeys[0].now.run.content;
  const caption = ["From above; the squares are 0.5 m.", "Straight lines join the places where actions ended."];
  if (ground.xml_path) caption.push("What the MJCF file holds is not drawn.");
  return element("figure.map", enlargeable(() => mapDrawing(journeys, ground)), element("figcaption", caption.join(" ")));
}

function mapDrawing(journeys, { scene, goal }) {
  const { boxes = [], slopes = [], spheres = [] } = scene ?? {};
  const waypoints = goal?.waypoints ?? [];
  const places = journeys.flatMap(({ frames }) => frames.map(poseOf).map(({ x, y }) => [x, y]));
  const view = mapView([...places, ...present([boxes, slopes, spheres, waypoints, goal]).flatMap(corners)]);
  return shape(
    "svg.ground", { viewBox: `0 0 ${MAP_WIDTH} ${view.height}`, role: "img", "aria-label": "A map of the robot's path" },
    mapGrid(view),
    boxes.map((box) => block(view, box, box.size, boxWords(box))),
    slopes.map((slope) => block(view, slope, footprint(slope), `${slope.angle_deg}° slope`)),
    spheres.map((ball) => disc("obstacle", view, ball, ball.radius, ball.fixed === false ? "loose ball" : "ball")),
    waypoints.map((point, at) => disc("waypoint", view, point, point.radius ?? 0.25, `waypoint ${at + 1}`)),
    goal && disc("goal", view, goal, goal.radius ?? 0.25, "goal"),
    journeys.map((journey, side) => journeyDrawing(view, journey, side ? "second" : "first")),
  );
}

/** What of a thing the map must hold. A long wall may run off its edge. */
function corners({ position: [x, y], size, radius = 0.25 }) {
  const [wide, tall] = (size ?? [radius, radius]).map((half) => (half > LONGEST_WHOLE_M / 2 ? 0 : half));
  return [[x - wide, y - tall], [x + wide, y + tall]];
}

/** The scale, in pixels a metre, and the conversion of a place, such that all the points fit. */
function mapView(points) {
  const extent = (axis) => {
    const values = points.map((point) => point[axis]);
    return [Math.min(...values) - MAP_MARGIN_M, Math.max(...values) + MAP_MARGIN_M];
  };
  const [[lowX, highX], [lowY, highY]] = [extent(0), extent(1)];
  const scale = Math.min(MAP_WIDTH / (highX - lowX), (0.85 * MAP_WIDTH) / (highY - lowY));
  const height = Math.max(scale * (highY - lowY), 0.4 * MAP_WIDTH);
  const at = ([x, y]) => [
    MAP_WIDTH / 2 - scale * (x - (lowX + highX) / 2),
    height / 2 + scale * (y - (lowY + highY) / 2),
  ];
  return { scale, height, at };
}

function mapGrid({ scale, height, at }) {
  const [square, [originX, originY]] = [scale / 2, at([0, 0])];
  const lines = [];
  for (let x = originX % square; x < MAP_WIDTH; x += square) lines.push(`M${x} 0V${height}`);
  for (let y = originY % square; y < height; y += square) lines.push(`M0 ${y}H${MAP_WIDTH}`);
  return shape("path.grid", { d: lines.join("") });
}

function boxWords({ position, size, fixed }) {
  const [bottom, top] = [position[2] - size[2], position[2] + size[2]];
  if (fixed === false) return "loose, at its start";
  return bottom > OVERHEAD_M ? `${rounded(bottom, 2)} m clear` : `${rounded(top, 2)} m high`;
}

/** The half-extents, seen from above, of a box that is tilted about an axis. */
function footprint({ size, angle_deg: degrees, axis = [0, 1, 0] }) {
  const [cos, sin] = [Math.cos((degrees * Math.PI) / 180), Math.sin((degrees * Math.PI) / 180)];
  const [x, y, z] = axis.map((part) => part / Math.hypot(...axis));
  const rotation = [
    [cos + x * x * (1 - cos), x * y * (1 - cos) - z * sin, x * z * (1 - cos) + y * sin],
    [x * y * (1 - cos) + z * sin, cos + y * y * (1 - cos), y * z * (1 - cos) - x * sin],
  ];
  return rotation.map((row) => row.reduce((sum, part, column) => sum + Math.abs(part) * size[column], 0));
}

function block(view, { position, size }, half, words) {
  const [[x, y], wide, tall] = [view.at(position), half[0] * view.scale, half[1] * view.scale];
  const kind = position[2] - size[2] > OVERHEAD_M ? "obstacle.overhead" : "obstacle";
  const left = Math.max(x - wide, 0);
  const middle = (left + Math.min(x + wide, MAP_WIDTH)) / 2;
  return [
    shape(`rect.${kind}`, { x: x - wide, y: y - tall, width: 2 * wide, height: 2 * tall }),
    shape("text.label", { x: middle, y: Math.min(y + tall + 16, view.height - 8) }, words),
  ];
}

function disc(kind, view, { position }, radius, words) {
  const [[cx, cy], r] = [view.at(position), radius * view.scale];
  return [shape(`circle.${kind}`, { cx, cy, r }), shape("text.label", { x: cx, y: cy + r + 16 }, words)];
}

function journeyDrawing(view, { frames, now }, side) {
  const place = (frame) => view.at([poseOf(frame).x, poseOf(frame).y]);
  const line = (kind, some) => shape(`polyline.${kind}`, { points: some.map(place).join(" ") });
  const [x, y] = place(now);
  const stops = frames.map((frame) => {
    const [cx, cy] = place(frame);
    return shape("circle.stop", { cx, cy, r: 3.5 }, shape("title", {}, `step ${frame.n}`));
  });
  const turned = `translate(${x} ${y}) rotate(${(-poseOf(now).yaw * 180) / Math.PI})`;
  return shape(
    `g.${side}`, {},
    line("ahead", frames.filter((frame) => frame.n >= now.n)),
    line("behind", frames.filter((frame) => frame.n <= now.n)),
    stops,
    shape("path.robot", { d: "M16 0L-11 11L-5 0L-11 -11Z", transform: turned }),
  );
}
