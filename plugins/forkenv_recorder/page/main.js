// Drawing what the command says, and the controls around the screen.

import { closeChoices } from "./choices.js";
import { byId, element } from "./dom.js";
import { dropText, insertText, listenToKeys, sendText, takeFocus } from "./keyboard.js";
import { listenToPointer, sendGesture } from "./pointer.js";
import { act, ask, keepLooking, takes, world } from "./world.js";

const BROWSER_BUTTONS = ["back", "forward", "new_tab", "close_tab"];

/** A handler that first sends what the person did on the screen, and then gives the keys back to it. */
const inOrder = (work) => (event) => {
  event.preventDefault();
  sendGesture();
  sendText();
  closeChoices();
  work();
  takeFocus();
};

async function drawScreen({ picture, structured }) {
  const screen = byId("screen");
  screen.src = picture;
  await screen.decode();
  byId("world").style.setProperty("--shape", screen.naturalWidth / screen.naturalHeight);
  byId("world").style.setProperty("--width", `${screen.naturalWidth}px`);
  if (document.activeElement !== byId("address")) byId("address").value = structured?.url ?? "";
  const tab = ({ title, url }, index) => element(
    "button",
    { type: "button", ariaCurrent: index === structured.active_tab, onclick: inOrder(() => act({ type: "switch_tab", index })) },
    title || url,
  );
  byId("tabs").replaceChildren(...(structured?.tabs?.length > 1 ? structured.tabs.map(tab) : []));
}

function stepRow({ number, words, replies, refused }) {
  const undo = () => {
    dropText();
    sendGesture();
    ask("back", { step: number - 1 });
    takeFocus();
  };
  const title = `Go back to before step ${number}`;
  return element(
    "li", {},
    element("span", {}, String(number)),
    element(
      "div", {},
      element("p", {}, words),
      ...replies.map((reply) => element("p", { className: "good" }, `Reply: ${reply}`)),
      ...refused.map((why) => element("p", { className: "bad" }, `Refused: ${why}`)),
    ),
    world.canGoBack && !world.ending && element("button", { onclick: undo, title, ariaLabel: title }, "↶"),
  );
}

function drawTask() {
  document.title = `${world.task} · forkenv ${world.command}`;
  byId("command").textContent = world.command;
  byId("task").textContent = world.task;
  byId("instruction").textContent = world.instruction;
  byId("browser").hidden = !takes("goto");
  for (const type of BROWSER_BUTTONS) byId(type).hidden = !takes(type);
  byId("asking").hidden = !takes("ask_user");
  byId("check").hidden = !world.canCheck;
  const secret = (name) => element("button", { onclick: () => insertText(`\${env:${name}}`) }, `Type $${name}`);
  byId("secrets").replaceChildren(...world.secrets.map(secret));
}

function drawSteps() {
  byId("count").textContent = `Step ${world.steps.length}${world.maxSteps ? ` of at most ${world.maxSteps}` : ""}`;
  byId("steps").replaceChildren(...world.steps.map(stepRow));
  byId("steps").lastChild?.scrollIntoView({ block: "nearest" });
}

function say(message) {
  Object.assign(byId("message"), { hidden: !message, textContent: message?.text ?? "", className: message?.tone ?? "" });
}

world.onAnswer = async (answer, name) => {
  const isFirst = answer.task && !byId("task").textContent;
  if (isFirst) drawTask();
  if (answer.screen) await drawScreen(answer.screen);
  if (answer.steps && (name !== "look" || answer.screen)) drawSteps();
  if (name !== "look") say(answer.message);
  if (answer.ending) {
    say({ text: answer.ending });
    Object.assign(byId("toml"), { hidden: !answer.toml, textContent: answer.toml ?? "" });
    byId("tools").hidden = byId("browser").inert = byId("stage").inert = true;
  }
};

const finish = (success) => inOrder(() => ask("finish", { success, answer: byId("answer").value || undefined }));

for (const type of BROWSER_BUTTONS) byId(type).onclick = inOrder(() => act({ type }));
byId("browser").onsubmit = inOrder(() => act({ type: "goto", url: byId("address").value.trim() }));
byId("chord").onsubmit = inOrder(() => act({ type: "key", keys: byId("keys").value.trim() }));
byId("asking").onsubmit = inOrder(() => act({ type: "ask_user", question: byId("question").value }));
byId("wait").onclick = inOrder(() => act({ type: "wait", seconds: 1 }));
byId("check").onclick = inOrder(() => ask("check"));
byId("leave").onclick = inOrder(() => ask("leave"));
byId("password").onchange = takeFocus;
byId("finish").onclick = finish(true);
byId("decline").onclick = finish(false);
listenToPointer();
listenToKeys(() => {
  sendGesture();
  closeChoices();
});
keepLooking();
