// Describing an element by what an agent sees of it, so that a replay can find it again.

/** The start of a text, cut between words so that a secret in it is either whole or absent. */
const opening = (text, length) =>
  text.length <= length ? text : text.slice(0, length + 1).replace(/\s*\S*$/, "");

function seenName(element) {
  const control = hiddenControlOf(element) ?? element;
  const holdsValue = valueOf(control) !== undefined;
  const name =
    givenName(control) ||
    (holdsValue ? control.getAttribute("name") : squeeze(textOf(element))) ||
    element.getAttribute("title") ||
    element.querySelector("[alt]")?.getAttribute("alt");
  return opening(name ?? "", 120);
}

const kindOf = (element) => roleOf(hiddenControlOf(element) ?? element) ?? element.localName;

function elementsOfKind(kind, visible) {
  const isShown = (element) => standIns(element).length > 0;
  return [...allElements()].filter((e) => kindOf(e) === kind && isShown(e) === visible);
}

function textBeside(element, direction) {
  for (let node = element[direction]; node; node = node[direction]) {
    const text = node.nodeType === Node.ELEMENT_NODE ? textOf(node) : "";
    const words = squeeze(node.nodeType === Node.TEXT_NODE ? node.data : text);
    if (words) return words;
  }
  return "";
}

/** For each of several look-alikes, the text of its row: the most that holds none of the others. */
function rowsOf(elements) {
  const held = new Map();
  for (const element of elements) {
    for (let node = element; node; node = parentOf(node)) held.set(node, (held.get(node) ?? 0) + 1);
  }
  return elements.map((element) => {
    let row = element;
    while (held.get(parentOf(row)) === 1) row = parentOf(row);
    const text = squeeze(textOf(row));
    if (text !== squeeze(textOf(element))) return opening(text, 300);
    const beside = ["previousSibling", "nextSibling"].map((side) => textBeside(row, side));
    return beside.map((words) => opening(words, 120)).join(" | ");
  });
}

/** The driver's `ElementIdentity` says what these fields mean. */
function identify(element) {
  const [kind, name, visible] = [kindOf(element), seenName(element), standIns(element).length > 0];
  const identity = { page: location.pathname, kind, name, visible };
  const alike = elementsOfKind(kind, visible).filter((one) => seenName(one) === name);
  if (alike.length === 1) return identity;
  const rows = rowsOf(alike);
  const row = rows[alike.indexOf(element)];
  const twins = alike.filter((_, index) => rows[index] === row);
  return { ...identity, row, twins: twins.length, index: twins.indexOf(element) };
}

// In these three, what the volatile `selectors` name is no part of any name or row.

api.identify = (element, selectors) => ({
  ...omitting(selectors, () => identify(element)),
  id: ids.given(element),
  edges: edgesOf((standIns(element)[0] ?? element).getBoundingClientRect()),
});

/** This document's path, and the handle and name of each element of a kind. */
api.candidates = (kind, visible, selectors) => {
  const named = (element) => [handles.of(element), seenName(element)];
  const list = () => elementsOfKind(kind, visible).map(named);
  return { page: location.pathname, named: omitting(selectors, list) };
};

/** Each of these handles with its row. */
api.rows = (numbers, selectors) => {
  const elements = numbers.map((handle) => handles.find(handle)).filter(Boolean);
  const rows = omitting(selectors, () => rowsOf(elements));
  return elements.map((element, index) => [handles.of(element), rows[index]]);
};

/** The handle of the control that a press at this point would use, or null. */
api.controlAt = (x, y) => {
  for (let node = elementAt(x, y); node; node = parentOf(node)) {
    if (USABLE_ROLES.has(kindOf(node))) return handles.of(node);
  }
  return null;
};
