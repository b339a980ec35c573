// A menu for a list's options and for the files on offer, which the world's screen does not draw.

import { byId, element, place } from "./dom.js";
import { takeFocus } from "./keyboard.js";
import { act } from "./world.js";

const menu = byId("choices");

export function closeChoices() {
  menu.hidden = true;
}

export function openChoices(control) {
  const choices = control.action === "upload" ? fileChoices(control) : optionChoices(control);
  const buttons = choices.map(({ label, isChosen, fields }) => {
    const onclick = () => {
      act({ type: control.action, selector: control.selector, ...fields }, control);
      closeChoices();
      takeFocus();
    };
    return element("button", { onclick, ariaPressed: Boolean(isChosen) }, label || "\u00a0");
  });
  const nothing = control.action === "upload" ? "The task offers no files." : "It has no options.";
  menu.replaceChildren(...(buttons.length ? buttons : [nothing]));
  const [x, y, , height] = control.boxes[0];
  place(menu, [x, y + height]);
  menu.hidden = false;
}

const fileChoices = ({ files }) => files.map((name) => ({ label: name, fields: { files: name } }));

function optionChoices({ options, value: chosen }) {
  // A number is often a row of a database, which another seed gives to something else.
  const nameOf = ({ value, label }) => {
    const isClear = options.filter((other) => [other.label, other.value].includes(label)).length === 1;
    return /^\d+$/.test(value) && isClear ? label : value;
  };
  const isChosen = (option) => [chosen].flat().includes(option.value);
  const toggling = (option) => options.filter((one) => isChosen(one) !== (one === option)).map(nameOf);
  return options.map((option) => ({
    label: option.label,
    isChosen: isChosen(option),
    fields: { value: Array.isArray(chosen) ? toggling(option) : nameOf(option) },
  }));
}
