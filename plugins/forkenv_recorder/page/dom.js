// Building the page's elements. The world's text only ever becomes text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

/** Lay a node over [x, y, width, height] of the world's screen. The size may be left out. */
export function place(node, [x, y, width, height]) {
  const { naturalWidth, naturalHeight } = byId("screen");
  const share = (part, whole) => (part === undefined ? "" : `${(100 * part) / whole}%`);
  Object.assign(node.style, {
    left: share(x, naturalWidth),
    top: share(y, naturalHeight),
    width: share(width, naturalWidth),
    height: share(height, naturalHeight),
  });
}

export const hint = (text) => byId("hint").replaceChildren(text);
