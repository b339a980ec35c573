// Where two texts differ.

const MOST_EDITS = 400;
const CONTEXT = 36;

const splitLines = (text) => text.match(/[^\n]*\n|[^\n]+/g) ?? [];
const splitWords = (text) => text.match(/[\p{L}\p{N}]{1,24}|[^]/gu) ?? [];

/** For each of two lists of tokens, its parts as {text, differs}. Part n of one faces part n of the other. */
function differingParts(left, right) {
  const shorter = Math.min(left.length, right.length);
  let [start, end] = [0, 0];
  while (start < shorter && left[start] === right[start]) start++;
  while (end < shorter - start && left.at(-1 - end) === right.at(-1 - end)) end++;
  const both = [left, right];
  const edited = editedPositions(...both.map((tokens) => tokens.slice(start, tokens.length - end)));
  const differsAt = (side, at) => (edited ? edited[side].has(at - start) : at >= start && at < both[side].length - end);
  const [sides, next] = [[[], []], [0, 0]];
  const hasMore = (side) => next[side] < both[side].length;
  while (hasMore(0) || hasMore(1)) {
    const differing = [0, 1].filter((side) => hasMore(side) && differsAt(side, next[side]));
    const differs = differing.length > 0;
    if (sides[0].at(-1)?.differs !== differs) for (const parts of sides) parts.push({ text: "", differs });
    for (const side of differs ? differing : [0, 1]) sides[side].at(-1).text += both[side][next[side]++];
  }
  return sides;
}

/** The positions to take out of `left` and put into `right` (Myers, 1986); null if too many. */
function editedPositions(left, right) {
  // For each diagonal, the furthest point on it, with the edit and the point that led there.
  const furthest = new Map([[1, { x: 0, y: -1 }]]);
  for (let edits = 0; edits <= MOST_EDITS; edits++) {
    for (let diagonal = -edits; diagonal <= edits; diagonal += 2) {
      const [below, above] = [furthest.get(diagonal - 1), furthest.get(diagonal + 1)];
      const inserts = diagonal === -edits || (diagonal !== edits && below.x < above.x);
      const before = inserts ? above : below;
      let x = inserts ? before.x : before.x + 1;
      while (x < left.length && left[x] === right[x - diagonal]) x++;
      const point = { x, y: x - diagonal, before, inserts };
      if (point.x >= left.length && point.y >= right.length) return editsUpTo(point);
      furthest.set(diagonal, point);
    }
  }
  return null;
}

function editsUpTo(last) {
  const [removed, inserted] = [new Set(), new Set()];
  for (let point = last; point.before.before; point = point.before) {
    if (point.inserts) inserted.add(point.before.y);
    else removed.add(point.before.x);
  }
  return [removed, inserted];
}

/** Two texts with their differences marked, and with long equal stretches left out. */
function excerpts(left, right, context = CONTEXT) {
  const sides = differingParts(splitWords(left), splitWords(right));
  return sides.map((parts) => parts.map((part, at) => excerpt(part, at, parts, context)));
}

function excerpt({ text, differs }, at, parts, context) {
  if (differs) return text && element("mark", text);
  if (text.length <= 2 * context) return text;
  const head = at > 0 ? text.slice(0, context) : "";
  const tail = at < parts.length - 1 ? text.slice(-context) : "";
  return [head, element("span.faint", " … "), tail];
}
