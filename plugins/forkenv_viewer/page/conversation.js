// An installed agent's request as a conversation, and what a command did.

const REPLIES_IN_SIGHT = 2;
const LONG_PASSAGE = 600;
const PART_NAMES = {
  system: "System", tools: "Tool", user: "User", assistant: "Model", thinking: "Model's reasoning",
  tool_calls: "Calls", tool_results: "Result",
};

/** The passages that end with the one of number `last`, as {part, tool, text}. */
function passagesTo(frame, last) {
  const found = [];
  for (let at = last ?? null; at !== null; ) {
    const [before, part, tool, number] = frame.run.content.passages[at];
    found.push({ part, tool, text: textOf(frame, number) });
    at = before;
  }
  return found.reverse();
}

const isModels = ({ part }) => ["assistant", "thinking", "tool_calls"].includes(part);
const isChanged = (passage) => "other" in passage && passage.other !== passage.text;
const passageTitle = ({ part, tool }) => element("h3", PART_NAMES[part] ?? part, tool && [" ", element("span.verbatim", tool)]);

function argumentLines(json) {
  const entries = Object.entries(JSON.parse(json));
  const line = ([name, value]) => [entries.length > 1 && element("span.faint", `${name}: `), isText(value) ? value : inWords(value), "\n"];
  return entries.map(line);
}

function passageBody(key, { part, text }, shown = text.slice(0, LONGEST_SHOWN)) {
  if (part === "tool_calls") return scrollingText(key, argumentLines(text));
  if (part === "tool_results" || text.length > LONG_PASSAGE) return scrollingText(key, text ? shown : element("span.faint", "(empty)"));
  return element(part === "thinking" ? "p.thinking" : "p", shown);
}

/** What was true beside what the model was sent. */
function editedPassage(key, { part, tool, true: truth, sent }) {
  const [was, now] = excerpts(truth, sent, RESPONSE_CONTEXT * 2);
  const side = (title, parts) => element("div", element("h3.warn", title), scrollingText(`${key} ${title}`, parts));
  return element("div.passage.edited", passageTitle({ part, tool }), element("div.pair", side("True", was), side("◆ Sent to the model", now)));
}

/** `other` in a passage is what was true or, if `isBeside`, what the run beside it has there. */
function passageBlock(key, passage, isBeside) {
  const differs = isChanged(passage);
  if (differs && !isBeside) return editedPassage(key, { ...passage, true: passage.other, sent: passage.text });
  const marked = differs ? excerpts(passage.text, passage.other, Infinity)[0] : undefined;
  const classes = present([isModels(passage) && "models", differs && "edited"]);
  return filled(element("div.passage", passageTitle(passage), passageBody(key, passage, marked)), classes, []);
}

/** `other` is {frame, request}, with whose passages these are paired by their places. */
function conversationParts(key, frame, request, other, isBeside) {
  const section = (name) => {
    const own = passagesTo(frame, request[name]);
    if (!other?.request) return own;
    const theirs = passagesTo(other.frame, other.request[name]);
    return own.map((passage, at) => ({ ...passage, other: theirs[at]?.text ?? "" }));
  };
  const blocks = (name, passages) => passages.map((passage, at) => passageBlock(`${key} ${name} ${at}`, passage, isBeside));
  const fold = (name, label, passages, showsChanges) => {
    const changed = passages.filter(isChanged);
    const remark = changed.length > 0 && element("span.warn", ` · ${changed.length} ${isBeside ? "different" : "edited"}`);
    const whole = passages.length > 0 && folded(name, [label, remark], false, () => blocks(name, passages));
    return [whole, showsChanges && blocks(`${name} changed`, changed)];
  };
  const [tools, turns] = [section("tools"), section("turns")];
  const replies = [...turns.keys()].filter((at) => isModels(turns[at]) && !(at && isModels(turns[at - 1])));
  const start = replies.length > REPLIES_IN_SIGHT ? replies.at(-REPLIES_IN_SIGHT) : 0;
  return [
    fold("system", "System prompt", section("system"), true),
    fold("tools", counted(tools.length, "tool"), tools, true),
    fold("earlier", counted(start, "earlier message"), turns.slice(0, start), false),
    blocks("latest", turns.slice(start)),
  ];
}

const replyBlocks = (turn) => passagesTo(turn.frame, turn.reply).map((passage, at) => passageBlock(`reply ${turn.frame.n} ${at}`, passage));

/** Only an intervention of the user's own can add or remove passages, and then they cannot be paired. */
function areAlike(frame, ...requests) {
  const [left, right] = requests.map((request) =>
    String(["system", "tools", "turns"].map((name) => passagesTo(frame, request?.[name]).map(({ part }) => part))));
  return left === right;
}

/** Once the program has ended, it is the last request with the reply to it. */
function conversationCards(frame, before) {
  const last = frame.true.request ? frame : before;
  if (!last?.true.request) return observationCards(frame);
  const [truth, sent] = [last.true.request, shownAt(last).request];
  if (!areAlike(last, truth, sent)) return observationCards(frame);
  const printed = (seen) => ({ ...seen, request: undefined });
  const title = last === frame ? "Conversation, as the model is sent it next" : "Conversation, at the program's end";
  const hasOutput = frame.true.ending || frame.shown?.ending || [frame.true, shownAt(frame)].some((seen) => modalityText(frame, seen, "text"));
  const [plain, edited] = [frame.true, shownAt(frame)].map((seen) => JSON.stringify([seen.texts, seen.ending]));
  return [
    card(
      [title, sent.model && chip(sent.model)],
      conversationParts("sent", last, sent, { frame: last, request: truth }, false),
      last !== frame && replyBlocks(frame.turn),
    ),
    hasOutput && observationCards({ ...frame, true: printed(frame.true), shown: plain !== edited && printed(frame.shown) }, "The program"),
  ];
}

const commandLines = (turn) => turn?.commands?.map((command) => element("p.mono.action", element("span.faint", "$ "), command));

function fileLines({ files = [] }) {
  const tone = { added: "good", removed: "bad" };
  const line = ([what, path, about]) =>
    element("p.mono.change", element(`span.${tone[what] ?? "warn"}`, what), " ", element("b", path), element("span.faint", ` ${about.replace(/, [0-9a-f]{16}$/, "")}`));
  const rest = files.slice(MOST_ROWS);
  return files.length > 0 && [
    element("h3", "Changed files"),
    files.slice(0, MOST_ROWS).map(line),
    rest.length > 0 && folded("files", counted(rest.length, "more file"), false, () => rest.map(line)),
  ];
}

const hostLines = ({ hosts, refusedHosts }) => [
  hosts && element("p.note", element("b", "reached"), " ", hosts.join(", ")),
  refusedHosts && element("p.note.bad", element("b", "was not allowed to reach"), " ", refusedHosts.join(", ")),
];
