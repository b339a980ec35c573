// What a page shows only through styles and icons, or names only for the eye, put into the outline.
// Hints change no id, and are no part of the identity by which a replay finds an element.
//
// A class "selected", "checked" or "active" gives that word. A field or an icon button without a
// name gets its tooltip, loose label or hidden text, or else name="q" or icon="trash". A rating
// without text gets its label or classes, as in rating="star-rating Three".

const STATE_CLASS = /^(?:is-|.*--)?(selected|checked|active)$/;
const ICON_CLASS = /^(?:fa|bi|mdi|lucide|[a-z]*icon)-(?!(?:solid|regular|brands|fw|sm|lg|\dx)$)(.+)/;
const RATING_CLASS = /(^|[-_])(rating|stars)($|[-_])/i;
const TOOLTIPS = ["data-tooltip", "data-tooltip-content", "data-original-title", "data-bs-original-title"];
const LONGEST_HINT = 80;

const classOf = (element) => squeeze(element.getAttribute("class") ?? "");
const hint = (name, value) => `${name}=${JSON.stringify(opening(value, LONGEST_HINT))}`;
const withDescendants = (element) => [element, ...allElements(element)].filter((e) => !omitted.has(e));

function stateHints(element) {
  const aria = (name) => element.getAttribute(`aria-${name}`);
  const states = [...element.classList].map((name) => name.match(STATE_CLASS)?.[1]);
  return [
    // What a field holds, or what ARIA says, is surer than a class.
    ...states.filter((state) => state && !aria(state) && valueOf(element) === undefined),
    aria("checked") === "false" && valueOf(element) === undefined && "unchecked",
    (aria("checked") === "mixed" || element.indeterminate === true) && "mixed",
    aria("current") && aria("current") !== "false" && "current",
  ].filter(Boolean);
}

/** A label that stands just before a field, but is tied to none. */
function looseLabel(field) {
  const alone = field.parentElement?.childElementCount === 1;
  const before = (alone ? field.parentElement : field).previousElementSibling;
  return before?.localName === "label" && !before.control ? textOf(before) : "";
}

/** For a control that has no name: its tooltip, its icon's title, or text for screen readers. */
function hintedName(element, role) {
  const parts = withDescendants(element);
  const candidates = [
    ...TOOLTIPS.map((name) => element.getAttribute(name)),
    valueOf(element) !== undefined && looseLabel(element),
    ...(["button", "link", "menuitem"].includes(role) ? parts : []).flatMap((part) => [
      ...["aria-label", "alt", "title"].map((name) => part.getAttribute(name)),
      !part.childElementCount && !["script", "style"].includes(part.localName) && part.textContent,
    ]),
  ];
  return opening(candidates.map((name) => squeeze(name || "")).find(Boolean) ?? "", LONGEST_HINT);
}

/** For one that has not even that: the name of the field, or of the icon. */
function markupHints(element) {
  if (valueOf(element) !== undefined) {
    return element.getAttribute("name") ? [hint("name", element.getAttribute("name"))] : [];
  }
  const icons = withDescendants(element).filter((part) => part.checkVisibility());
  const names = icons.flatMap((part) => [...part.classList].map((name) => name.match(ICON_CLASS)?.[1]));
  return names.filter(Boolean).slice(0, 1).map((name) => hint("icon", name));
}

/** Pages draw a rating from its classes, as in "stars three", or from those of each star. */
function ratingHints(element) {
  if (![...element.classList].some((name) => RATING_CLASS.test(name))) return [];
  if (squeeze(textOf(element))) return [];
  const counts = new Map();
  for (const star of element.children) counts.set(classOf(star), (counts.get(classOf(star)) ?? 0) + 1);
  const stars = [...counts].map(([classes, count]) => `${count} of ${classes || "no class"}`);
  const label = element.getAttribute("aria-label") ?? element.getAttribute("title");
  return [hint("rating", label ?? classOf(element)), ...(counts.size > 1 ? [hint("stars", stars.join(", "))] : [])];
}

function addHints(node, control) {
  const { element, role } = node;
  const showsNoName = valueOf(control) !== undefined || !squeeze(textOf(element));
  const isUnnamed = !node.name && USABLE_ROLES.has(role) && showsNoName;
  if (isUnnamed) node.name = hintedName(control, role);
  const hints = [
    ...(isUnnamed && !node.name ? markupHints(control) : []),
    ...stateHints(control),
    ...ratingHints(element),
  ];
  node.properties = [...new Set([...node.properties, ...hints])];
}

/** The line of a rating that has no role. It gets no id, since the ids would otherwise shift. */
function hintedItems(element, style, items) {
  const properties = style.visibility === "visible" ? ratingHints(element) : [];
  return properties.length ? [{ role: "group", properties, items: joinText(items) }] : items;
}
