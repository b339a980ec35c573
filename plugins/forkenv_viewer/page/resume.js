// The command that resumes a step. It names the run where the page now lies.

const YOURSELF = "open";

const shellWord = (text) => (/^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

/** Where a folder that was at `address`, relative to the page, is now. */
function folderAt(address) {
  const base = location.protocol === "file:" ? location.href : index.written;
  const path = new URL(address, base).pathname.replace(/\/$/, "");
  return path.replace(/(%[0-9a-f]{2})+/gi, (bytes) => {
    const numbers = bytes.slice(1).split("%").map((byte) => parseInt(byte, 16));
    return new TextDecoder().decode(new Uint8Array(numbers));
  });
}

const hasMoved = () => folderAt(index.root.address) !== index.root.path;

/** The program that wrote the page need not be on the PATH, and another machine has its own. */
function programWords() {
  if (!index.program) return "forkenv";
  if (!hasMoved()) return shellWord(index.program);
  return `PATH="$PATH":${shellWord(index.program.replace(/\/[^/]*$/, ""))} forkenv`;
}

/** The agents that could go on, as pairs of the flags and a label. The run's own is first. */
function agentChoices(run) {
  const { declaredAgent, frames } = run.content;
  const notes = frames.find((frame) => frame.next?.notes)?.next.notes ?? {};
  const choices = new Map(run.content.actors?.length ? [["", "each actor's declared agent"]] : []);
  if (!choices.size && isText(notes.model) && notes.agent === "model") {
    choices.set(`--agent model --model ${shellWord(notes.model)}`, notes.model);
  }
  const own = index.agents.find((name) => name === notes.agent && name !== "model");
  for (const name of present([own, declaredAgent, frames.some((frame) => frame.true.request) && "relay", "scripted", "random"])) {
    choices.set(`--agent ${shellWord(name)}`, name);
  }
  return [...choices, [YOURSELF, "yourself"]];
}

/** As forkenv names a run's folder, so that the tree calls it by its agent and step. */
function newFolderName() {
  const time = new Date().toISOString().replace(/[-:.Z]/g, "").replace("T", "-");
  return `${time}-${Math.floor(Math.random() * 0x1000000).toString(16).padStart(6, "0")}`;
}

function resumeCommand(frame, agentFlags) {
  const folder = folderAt(addressOfFolder(frame.run));
  const [command, flags] = agentFlags === YOURSELF ? ["open"] : ["resume", agentFlags];
  const words = [programWords(), command, shellWord(folder), "--step", frame.n, ...present([flags])];
  const { manifestFolder } = frame.run.content;
  if (hasMoved() && `${manifestFolder}/`.startsWith(`${index.root.path}/`)) {
    const moved = folderAt(index.root.address) + manifestFolder.slice(index.root.path.length);
    words.push("--manifest-dir", shellWord(moved));
  }
  const home = frame.run.outside ? folderAt(index.root.address) : folder;
  return [...words, "--out", shellWord(`${home}/branches/${newFolderName()}`)].join(" ");
}

let chosenAgent;

function resumeCard(frame) {
  if (frame.stuck) return card("Resume", element("p.faint", frame.stuck));
  const choices = agentChoices(frame.run);
  const agents = menu("The agent that goes on", choices, choices[0][0], (flags) => {
    chosenAgent = flags;
    renew();
  });
  if (choices.some(([flags]) => flags === chosenAgent)) agents.value = chosenAgent;
  const command = element("p.mono.command");
  const renew = () => command.replaceChildren(resumeCommand(frame, agents.value));
  const copy = button("Copy", async () => {
    renew();
    getSelection().selectAllChildren(command);
    await navigator.clipboard.writeText(command.textContent);
    copy.textContent = "Copied";
  });
  renew();
  const { agent } = frame.run;
  const isOwnAgent = !agent || agent === "person" || frame.actor || index.agents.includes((frame.next ?? frame.turn)?.notes?.agent) ||
    choices.some(([, name]) => name === agent || name.endsWith(`:${agent}`));
  return card(
    "Resume from this step",
    element("p.controls", "with", agents, copy),
    command,
    !isOwnAgent && element("p.faint", `To go on with “${agent}”, put its module:callable after --agent.`),
  );
}
