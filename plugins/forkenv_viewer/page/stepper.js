// Moving through steps, by the list, the slider or the keys. One run and a pair both use it.

class Stepper {
  /** `rows` are the list's links, one for each step from `first` on. `draw(n)` gives a step's body. */
  constructor({ place, first, rows, draw }) {
    Object.assign(this, { place, first, rows, draw, last: first + rows.length - 1 });
    this.counter = element("b.counter");
    this.slider = withProperties(element("input"), { type: "range", min: first, max: this.last, ariaLabel: "Step" });
    this.slider.oninput = () => this.go(Number(this.slider.value));
    this.body = element("div");
  }

  controls(...more) {
    const arrow = (sign, label, steps) => withProperties(button(sign, () => this.go(this.n + steps)), { ariaLabel: label });
    return element("div.scrubber", arrow("‹", "Previous step", -1), arrow("›", "Next step", 1), this.counter, this.slider, more);
  }

  go(wanted) {
    this.n = Math.max(this.first, Math.min(wanted, this.last));
    this.slider.value = this.n;
    this.counter.textContent = `Step ${this.n} of ${this.last}`;
    markCurrent(byId("steps"), this.rows[this.n - this.first]);
    redraw(this.body, this.draw(this.n));
    writeAddress({ ...this.place, step: this.n });
    keepStepInTree(this.n);
  }
}

/** Texts keep their scroll position and the focus, unless they have a marked line to show. */
function redraw(parent, content) {
  const texts = () => [...parent.querySelectorAll("pre[data-key]")];
  const scrolled = new Map(texts().map((text) => [text.dataset.key, text.scrollTop]));
  const focused = document.activeElement.dataset.key;
  // Pictures have no height until they load, and the page must not jump meanwhile.
  parent.style.minHeight = `${Math.min(parent.offsetHeight, byId("main").scrollTop + scrollY + innerHeight / 2)}px`;
  parent.replaceChildren(...present([content]));
  for (const text of texts()) {
    const marked = text.querySelector("mark") ?? text.querySelector(".target");
    text.scrollTop = marked ? marked.offsetTop - text.clientHeight / 3 : (scrolled.get(text.dataset.key) ?? 0);
    if (text.dataset.key === focused) text.focus({ preventScroll: true });
  }
}

function markCurrent(list, entry) {
  list.querySelector("[aria-current]")?.removeAttribute("aria-current");
  entry?.setAttribute("aria-current", "true");
  entry?.scrollIntoView({ block: "nearest" });
}

const stepRow = (place, n, ...children) => link({ ...place, step: n }, element("span.number", n), children);
const rowSign = (tone, sign, title) => withProperties(element(`b.${tone}`, sign), { title });
