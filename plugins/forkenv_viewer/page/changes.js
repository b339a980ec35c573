// Where two states differ, as rows of a path and both values.

const MOST_ROWS = 40;
const SHORT_VALUE = 60;

const areNumbers = (value) =>
  Array.isArray(value) && value.length > 4 && value.every((item) => typeof item === "number");

/** Each differing leaf, as {path, was, now}. A short, flat list, or a list of numbers, is one leaf. */
function changesBetween(was, now, path = "") {
  const [before, after] = [JSON.stringify(was), JSON.stringify(now)];
  if (before === after) return [];
  const areAlike = isObject(was) && isObject(now) && Array.isArray(was) === Array.isArray(now);
  const isShortList =
    Array.isArray(was) && Math.max(before.length, after?.length) <= SHORT_VALUE && !`${before}${after}`.includes("{");
  if (!areAlike || isShortList || (areNumbers(was) && areNumbers(now))) {
    return [{ path: path || "state", was, now }];
  }
  const own = (value, key) => (Object.hasOwn(value, key) ? value[key] : undefined);
  const keys = new Set([...Object.keys(was), ...Object.keys(now)]);
  return [...keys].flatMap((key) => changesBetween(own(was, key), own(now, key), path ? `${path}.${key}` : key));
}

/** The changes of state between two frames, as those that matter and those that are volatile. */
function stateChanges(from, to) {
  const between = (key) => changesBetween(valueIn(from, from[key] ?? from.state), valueIn(to, to[key] ?? to.state));
  // What the task's author chose to record says more than a browser's forms and tokens.
  const isDeclared = ({ path }) => to.run.content.declaredState.some((key) => `${path}.`.startsWith(`${key}.`));
  const all = between("state").sort((a, b) => isDeclared(b) - isDeclared(a));
  if (!("steady" in from && "steady" in to)) return { steady: all, volatile: [] };
  const paths = between("steady").map((change) => `${change.path}.`);
  const exact = new Set(paths);
  // Leaving out what is volatile may make a list short enough to be one leaf.
  const matters = ({ path }) =>
    exact.has(`${path}.`) || paths.some((other) => other.startsWith(`${path}.`) || path.startsWith(other));
  return { steady: all.filter(matters), volatile: all.filter((change) => !matters(change)) };
}

/** Both values as text. Numbers get the fewest digits that still tell them apart. */
function bothValues({ was, now }) {
  const written = (digits) =>
    [was, now].map((value) => JSON.stringify(value, (_, item) => rounded(item, digits)) ?? "");
  const [before, after] = [4, 8, 17].map(written).find(([left, right]) => left !== right);
  const isLong = Math.max(before.length, after.length) > SHORT_VALUE;
  return isLong && before && after ? excerpts(before, after) : [[before], [after]];
}

/** Of a text with many lines, such as a state command's, those that went and those that came. */
function changedLines({ path, was, now }) {
  const sides = differingParts(...[was, now].map((text) => splitLines(`${text}\n`)));
  const lines = (tag, sign, text) => splitLines(text).map((line) => element(`${tag}.line`, sign, line.slice(0, -1)));
  const hunks = sides[0].map((part, at) => part.differs && [lines("del", "− ", part.text), lines("ins", "+ ", sides[1][at].text)]);
  return element("p.mono.change", element("b", path), hunks);
}

function changeRow(change) {
  const texts = [change.was, change.now];
  const isLines = texts.every((text) => typeof text === "string") && texts.some((text) => text.trim().includes("\n"));
  if (isLines && texts.every((text) => text.length < LONGEST_SHOWN)) return changedLines(change);
  const [was, now] = bothValues(change);
  const row = element("p.mono.change", element("b", change.path), " ");
  if (change.was === undefined) return filled(row, [], ["added ", element("ins", now)]);
  if (change.now === undefined) return filled(row, [], ["removed ", element("del", was)]);
  return filled(row, [], [element("del", was), " → ", element("ins", now)]);
}

/** `draw` turns a list of changes into elements. What is of little interest is folded away. */
function changeList(key, { steady, volatile }, draw) {
  const isNumbers = (change) => areNumbers(change.was) && areNumbers(change.now);
  const plain = steady.filter((change) => !isNumbers(change));
  const fold = (kind, noun, changes) =>
    changes.length > 0 && folded(`${key} ${kind}`, counted(changes.length, noun), false, () => draw(changes));
  return [
    plain.length > 0 && draw(plain.slice(0, MOST_ROWS)),
    fold("more", "more change", plain.slice(MOST_ROWS)),
    fold("numbers", "numeric array", steady.filter(isNumbers)),
    fold("volatile", "volatile field", volatile),
  ];
}

/** JSON with a line for each key, where a list of plain values takes just one. */
function pretty(value, round = (item) => item, indent = "") {
  if (!isObject(value)) return JSON.stringify(round(value));
  const items = Object.values(value);
  if (Array.isArray(value) && items.every((item) => !isObject(item))) {
    const line = `[${items.map((item) => pretty(item, round)).join(", ")}]`;
    if (line.length <= SHORT_VALUE || areNumbers(value)) return line;
  }
  if (!items.length) return "{}";
  const label = (key) => (Array.isArray(value) ? "" : `${JSON.stringify(key)}: `);
  const lines = Object.entries(value).map(([key, item]) => `${indent}  ${label(key)}${pretty(item, round, `${indent}  `)}`);
  const [open, close] = Array.isArray(value) ? "[]" : "{}";
  return `${open}\n${lines.join(",\n")}\n${indent}${close}`;
}

/** A robot's numbers are given to the millimetre or milliradian. */
function prettyValue(frame, number) {
  const toThousandths = (item) => (typeof item === "number" ? Number(item.toFixed(3)) : item);
  return pretty(valueIn(frame, number), frame.run.content.ground ? toThousandths : undefined);
}
