// Waiting for the answers of sockets and workers, and keeping late answers from the page.
//
// A channel is a socket, a worker or one request. A page that sends on one has asked a question,
// which is answered once something has come back and the channel has been silent for a moment.
// The driver waits for requests itself, and only tells us when it has given up on one.
//
// A question with no answer within the patience is overdue. Under the controlled clock its answer
// is then held back until the agent waits. If it were handed over on arrival, what the agent's
// next action meets would depend on how long the agent had thought.

const SILENCE = 100;
const LONGEST_CHAIN = 300;
const ACTIONS_UNTIL_FORGOTTEN = 10;

const questions = new Map();
const openChannels = new Set();
const openSockets = new Set();
// Kinds of message that got no answer, in any page of this episode. They are not waited for again
// until one is answered. The value says whether even a long wait was in vain.
let unanswered = {};
let learned = {};
let turn = 0;
let lastResponseAt = -Infinity;
let isAnsweringInput = false;
let isAnsweringPush = false;
let onNews = () => {};

for (const type of ["pointerdown", "pointerup", "keydown", "keyup", "input"]) {
  addEventListener(type, () => (isAnsweringInput = true), true);
}

function learn(question, value) {
  for (const kind of question.kinds) unanswered[kind] = learned[kind] = value;
}

function handOver(question) {
  question.holds = false;
  for (const deliver of question.held.splice(0)) real.postTask(deliver);
}

function forgetQuestion(channel) {
  const question = questions.get(channel);
  questions.delete(channel);
  if (question) handOver(question);
  onNews();
}

/** `about` has a `name` for the record, and a `kind` of message or the `url` of a request. */
function ask(channel, about) {
  begun++;
  // The agent has moved on to something new, and its answer may come by any channel.
  if (isAnsweringInput) questions.forEach(handOver);
  const earlier = questions.get(channel);
  const isHeard = earlier && earlier.heardAt !== null;
  const kinds = earlier && !earlier.overdue && !isHeard ? earlier.kinds : new Set();
  if (about.kind) kinds.add(about.kind);
  // Each answer may set off the next question, for ever.
  const goesOn = isHeard && !isAnsweringInput && real.now() - earlier.heardAt < SILENCE;
  const chain = goesOn ? earlier.chain : { length: 0, since: real.now() };
  const isEndless = ++chain.length > LONGEST_CHAIN || real.now() - chain.since > config.longPatience;
  forgetQuestion(channel);
  questions.set(channel, {
    ...about,
    kinds,
    turn,
    chain,
    // A channel that never falls silent has answered with its first message.
    silence: isHeard && earlier.overdue ? 0 : (earlier?.silence ?? SILENCE),
    heardAt: null,
    deadline: null,
    overdue: isEndless,
    hadLongWait: false,
    holds: false,
    held: [],
  });
}

/** Something has come unasked. What the page sends straight back, such as a pong, is no question. */
function answerPush() {
  isAnsweringPush = true;
  real.postTask(() => (isAnsweringPush = false));
}

/** Something has come. Returns whether it is held back; then `deliver` is called later. */
function holdsBack(channel, deliver) {
  const question = questions.get(channel);
  if (!question) {
    answerPush();
    return false;
  }
  question.heardAt = real.now();
  learn(question, null);
  onNews();
  if (question.holds) question.held.push(deliver);
  return question.holds;
}

/** Nothing more will come on this channel. */
function closeChannel(channel) {
  openChannels.delete(channel);
  openSockets.delete(channel);
  if (!questions.get(channel)?.held.length) forgetQuestion(channel);
}

function giveUp(question) {
  question.overdue = true;
  if (question.heardAt === null) {
    question.holds = config.controlled;
    learn(question, question.hadLongWait);
  }
}

function giveUpOnChore(chore, name) {
  ask(chore, { name });
  questions.get(chore).overdue = true;
  chore.then(() => forgetQuestion(chore));
}

/** Take the driver's word on which action this is, and on what it has given up or wants now. */
function reviewQuestions(order) {
  turn = order.turn;
  unanswered = { ...order.unanswered, ...learned };
  for (const [channel, question] of questions) {
    const age = turn - question.turn;
    if (question.deadline === null && !question.overdue) {
      const known = [...question.kinds].map((kind) => unanswered[kind] ?? null);
      question.turn = turn;
      question.deadline = real.now() + config.patience;
      if (known.length && !known.includes(null)) {
        question.hadLongWait = !known.includes(false);
        giveUp(question);
        if (question.hadLongWait) handOver(question);
      }
    } else if (question.overdue && age > (question.hadLongWait ? 1 : ACTIONS_UNTIL_FORGOTTEN)) {
      forgetQuestion(channel);
    }
    if (order.overdue_urls.includes(question.url) && !question.overdue) giveUp(question);
    if (order.collect && question.overdue) {
      handOver(question);
      if (question.heardAt !== null) question.heardAt = real.now();
      if (!question.hadLongWait || question.heardAt !== null) {
        question.deadline = real.now() + (question.hadLongWait ? 2 * SILENCE : config.longPatience);
        [question.overdue, question.hadLongWait] = [false, true];
      }
    }
  }
}

const answeredAt = (question) => (question.heardAt ?? Infinity) + question.silence;

/** Those that are still worth waiting for. */
function awaitedQuestions() {
  return [...questions.values()].filter((question) => !question.url && !question.overdue);
}

function closeQuestions() {
  for (const [channel, question] of questions) {
    const isAnswered = question.url ? question.heardAt !== null : answeredAt(question) <= real.now();
    if (isAnswered && !question.held.length) questions.delete(channel);
    else if (!question.url && !question.overdue && (question.deadline ?? Infinity) <= real.now()) {
      giveUp(question);
    }
  }
}

/** Wait for each question that has been reviewed. Returns whether there was any. */
async function untilAnswered() {
  let waited = false;
  for (;;) {
    closeQuestions();
    const times = awaitedQuestions()
      .filter((question) => question.deadline !== null)
      .map((question) => Math.min(answeredAt(question), question.deadline));
    if (!times.length) break;
    await within(Math.min(...times) - real.now() + 1, (done) => (onNews = done));
    waited = true;
  }
  // A server often announces on a socket what a request has just changed.
  const left = lastResponseAt + SILENCE - real.now();
  if (openSockets.size && left > 0) await sleep(left);
  return waited;
}

function takeNewsOfQuestions() {
  const overdue = [...questions.values()].filter((question) => question.overdue);
  const read = [...peekedResponses].filter(([body]) => body.locked);
  const news = {
    overdue: overdue.map((question) => question.name),
    learned,
    streamed_urls: read.map(([, url]) => url),
    has_open_channel: openChannels.size > 0,
  };
  peekedResponses.clear();
  [learned, isAnsweringInput] = [{}, false];
  return news;
}
