// The pages as runs of formats 1 and 2 knew them.

seedsCrypto = true;
addHints = () => {};
hintedItems = (element, style, items) => items;

{
  const later = { controls: api.controls };

  api.controls = () => later.controls().map(({ focused, ...control }) => control);
}
