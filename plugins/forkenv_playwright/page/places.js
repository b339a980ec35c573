// Where things are in this document's viewport, as [left, top, right, bottom].

const USABLE_ROLES = new Set([
  "button", "checkbox", "clickable", "combobox", "link", "listbox", "menuitem", "menuitemcheckbox",
  "menuitemradio", "option", "radio", "searchbox", "slider", "spinbutton", "switch", "tab",
  "textbox", "treeitem",
]);

const edgesOf = (box) => [box.left, box.top, box.right, box.bottom];

/** Where a frame's own viewport lies, and its scale, if the frame is drawn. */
function framePlace(frame) {
  if (!isVisible(frame)) return null;
  const [box, style] = [frame.getBoundingClientRect(), getComputedStyle(frame)];
  const [scaleX, scaleY] = [box.width / frame.offsetWidth, box.height / frame.offsetHeight];
  const x = box.left + (frame.clientLeft + parseFloat(style.paddingLeft)) * scaleX;
  const y = box.top + (frame.clientTop + parseFloat(style.paddingTop)) * scaleY;
  return { x, y, scaleX, scaleY, edges: edgesOf(box), id: ids.given(frame) };
}

api.framePlace = framePlace;

/** The id and the place of each element of the outline that the pointer could use now. */
api.marks = (prefix) => {
  const marks = [];
  for (const [element, role] of outlinedRoles()) {
    const id = shownId(element, prefix);
    if (!USABLE_ROLES.has(role)) continue;
    const shown = standIns(element).find((one) => !pointOn(one).error);
    if (shown) marks.push([id, edgesOf(shown.getBoundingClientRect())]);
  }
  return marks;
};

/** The places of all that is drawn by the elements that match, overflow included. */
api.placesOfSelectors = (selectors) =>
  matching(selectors).flatMap((element) => {
    const content = new Range();
    content.selectNodeContents(element);
    return [element.getBoundingClientRect(), content.getBoundingClientRect()].map(edgesOf);
  });

// The pieces of the text that `locatableText` gave last: each a node and where it starts.
let textPieces = [];

/** The visible text and the fields' values, with a line for each block, as the agent reads it. */
api.locatableText = () => {
  let text = "";
  textPieces = [];
  const addPiece = (node, piece) => {
    textPieces.push({ node, start: text.length, piece });
    text += piece;
  };
  const visit = (element) => {
    const style = drawnStyle(element);
    if (!style) return;
    let edge = /^inline|cell/.test(style.display) ? " " : "\n";
    if (isInline(style)) edge = element.localName === "br" ? "\n" : "";
    if (!/\s$/.test(text) || edge === "\n") text += edge;
    if (["input", "textarea"].includes(element.localName)) addPiece(element, element.value);
    else {
      for (const child of childrenOf(element)) {
        if (child.nodeType === Node.ELEMENT_NODE) visit(child);
        else if (child.nodeType === Node.TEXT_NODE && style.visibility === "visible") {
          const piece = child.data.replace(/\s+/g, " ");
          addPiece(child, /\s$/.test(text) ? piece.trimStart() : piece);
        }
      }
    }
    if (!/\s$/.test(text) || edge === "\n") text += edge;
  };
  if (document.documentElement) visit(document.documentElement);
  return text;
};

/** The offset in a text node's data of an offset in its piece, in which spaces are collapsed. */
function offsetInNode({ node, piece }, offset) {
  const letters = piece.slice(0, offset).replace(/\s/g, "").length;
  const through = [...node.data.matchAll(/\S/g)][letters - 1];
  return through ? through.index + 1 : 0;
}

/** The places of spans of that text, each [start, end]. */
api.placesOfText = (spans) =>
  spans.flatMap(([start, end]) =>
    textPieces
      .filter((one) => one.start < end && one.start + one.piece.length > start)
      .flatMap((one) => {
        if (one.node.nodeType === Node.ELEMENT_NODE) return boxesOf(one.node).map(edgesOf);
        const range = new Range();
        range.setStart(one.node, offsetInNode(one, Math.max(start - one.start, 0)));
        range.setEnd(one.node, offsetInNode(one, end - one.start));
        return [...range.getClientRects()].map(edgesOf);
      }),
  );
