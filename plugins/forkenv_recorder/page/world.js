// Asking the command, one request after another, and what it last said.

const LOOK_AGAIN_MS = 1000;

export const world = { actionTypes: [], screen: {}, onAnswer: null };
let queue = Promise.resolve();
let unanswered = 0;

async function post(name, request) {
  const body = JSON.stringify({ ...request, screen: world.screen.number });
  try {
    const response = await fetch(name, { method: "POST", body });
    return response.ok ? await response.json() : { message: { tone: "bad", text: await response.text() } };
  } catch {
    return { ending: "forkenv has stopped. Its terminal says why, and where the run is." };
  }
}

export function ask(name, request = {}) {
  const isSeen = name !== "look";
  if (isSeen) document.body.ariaBusy = ++unanswered > 0;
  queue = queue.then(async () => {
    if (!world.ending) {
      const answer = await post(name, request);
      Object.assign(world, answer);
      await world.onAnswer(answer, name);
    }
    if (isSeen) document.body.ariaBusy = --unanswered > 0;
  });
  return queue;
}

/** One step. `control` is what it acts on, if the driver named that. */
export function act(actions, control, isPassword = false) {
  const name = control?.name ? ` ${JSON.stringify(control.name)}` : "";
  const notes = control ? { on: control.kind + name, field: control.type } : {};
  if (isPassword) notes.field = "password";
  ask("act", { actions: [actions].flat(), notes });
}

/** A desktop changes by itself. */
export async function keepLooking() {
  if (!unanswered && (!document.hidden || !world.task)) await ask("look");
  if (!world.ending) setTimeout(keepLooking, LOOK_AGAIN_MS);
}

export const takes = (type) => world.actionTypes.includes(type);
