// Building the page's elements. Recorded text only ever becomes text nodes.

const byId = (id) => document.getElementById(id);
const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `spec` is a tag and its classes, as in "p.faint". Children that are null or false are left out. */
function element(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  return filled(document.createElement(tag), classes, children);
}

function shape(spec, attributes, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return filled(node, classes, children);
}

function filled(node, classes, children) {
  if (classes.length) node.classList.add(...classes);
  for (const child of present(children)) node.append(child);
  return node;
}

const withProperties = (node, properties) => Object.assign(node, properties);
const card = (title, ...children) => element("section", element("h2", title), children);
const notice = (tone, ...children) => element(`p.notice.${tone}`, children);
const chip = (words) => element("span.chip", words);
const button = (label, onclick) => withProperties(element("button", label), { onclick });

function table(head, rows) {
  const row = (tag, cells) => element("tr", cells.map((cell) => element(tag, cell)));
  const body = rows.map((cells) => row("td", cells));
  return element("div.table", element("table", row("th", head), body));
}

/** `options` are pairs of a value and its label. */
function menu(label, options, chosen, onChoice) {
  const items = options.map(([value, words]) => withProperties(element("option", words), { value }));
  const node = withProperties(element("select", items), { ariaLabel: label, value: chosen ?? "" });
  node.onchange = () => onChoice(node.value);
  return node;
}

const unfolded = new Map();

/** A part that stays as the reader left it from step to step. It is built when first opened. */
function folded(key, label, isOpenAtFirst, build) {
  const node = element("details", element("summary", label));
  const fill = () => node.children.length === 1 && node.append(...present([build()]));
  node.open = unfolded.get(key) ?? isOpenAtFirst;
  if (node.open) fill();
  node.firstChild.onclick = (event) => {
    if (event.target.closest("a")) return;
    unfolded.set(key, !node.open);
    fill();
  };
  return node;
}

/** Text that scrolls by itself. `key` lets it keep its place and the focus from step to step. */
function scrollingText(key, ...children) {
  const node = withProperties(element("pre", children), { tabIndex: 0 });
  node.dataset.key = key;
  return node;
}

/** The name of a combination of factors has no spaces, and may be broken after a "," or a "=". */
const breakable = (name) => String(name).split(/(?<=[,=])/).map((part, at) => [at > 0 && element("wbr"), part]);

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const percent = (share) => `${(share * 100).toFixed(1)}%`;
const isObject = (value) => typeof value === "object" && value !== null;

function rounded(value, digits = 4) {
  if (typeof value !== "number" || Number.isInteger(value)) return value;
  return Math.abs(value) >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits));
}

/** Any recorded value in one line. */
const inWords = (value) => (isObject(value) ? JSON.stringify(value) : String(rounded(value)));
