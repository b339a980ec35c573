// The two things that we draw otherwise than the browser would.

const DROP_DOWN = "select:not([multiple], [size]):is(:active, :open)";

const ourStyles = new CSSStyleSheet();
ourStyles.replaceSync(`
  /* A blinking caret would make two equal pages differ. */
  :root { caret-animation: manual }

  /* The native list is a window of its own, which shows in screenshots but takes no clicks from
     DevTools. So a list that the pointer opens is drawn in the page. */
  ${DROP_DOWN}, ${DROP_DOWN}::picker(select) { appearance: base-select !important }
  :where(${DROP_DOWN}) { min-height: 0; padding: 0 4px; font: 13.33px Arial, sans-serif }
`);

// Added when first needed, and again if the page has replaced its adopted sheets.
for (const type of ["focusin", "pointerdown"]) {
  const adopt = (event) => {
    const root = event.composedPath()[0].getRootNode?.() ?? document;
    for (const { adoptedStyleSheets: sheets } of [document, root]) {
      if (sheets && !sheets.includes(ourStyles)) sheets.push(ourStyles);
    }
  };
  addEventListener(type, adopt, true);
}
