// The files of this folder are joined into one function that runs in every document before its
// own scripts. They share its scope: `config` comes from the driver, and `api` is what it calls.

// Pages reuse these names for their own globals, so they are taken before any page has run.
const { Array, Element, Map, Node, NodeList, Object, Promise, Reflect, Set, WeakRef } = window;

// This part tells when a document has nothing left to do.

const real = {
  setTimeout: setTimeout.bind(window),
  clearTimeout: clearTimeout.bind(window),
  requestAnimationFrame: requestAnimationFrame.bind(window),
  postTask: scheduler.postTask.bind(scheduler),
};

/** Replace a method with `around(call, self, args)`, where `call()` runs the original. */
function wrap(owner, name, around) {
  owner[name] = new Proxy(owner[name], {
    apply: (method, self, args) => around(() => Reflect.apply(method, self, args), self, args),
  });
}

/** Wait for `start(done)`, or `limit` real milliseconds. True if it was done in time. */
function within(limit, start) {
  return new Promise((resolve) => {
    const timer = real.setTimeout(resolve, limit, false);
    start(() => {
      real.clearTimeout(timer);
      resolve(true);
    });
  });
}

// Work that ends on its own and that the browser does not report as a request.
const chores = new Set();
// Counts what the page has begun and the driver must wait for, so that the clock can stop there.
let begun = 0;
let downloads = 0;

function addChore(promise) {
  const forget = () => chores.delete(chore);
  const chore = promise.then(forget, forget);
  chores.add(chore);
  begun++;
}

function untilEvent(target, ...names) {
  return new Promise((resolve) => names.forEach((n) => target.addEventListener(n, resolve)));
}

for (const name of ["arrayBuffer", "blob", "formData", "json", "text"]) {
  wrap(Response.prototype, name, (call) => {
    const body = call();
    addChore(body);
    return body;
  });
}

const databases = new Map();

wrap(IDBFactory.prototype, "open", (call) => {
  const request = call();
  request.addEventListener("success", () => databases.set(request.result.name, request.result));
  addChore(untilEvent(request, "success", "error", "blocked"));
  return request;
});
const openTransaction = IDBDatabase.prototype.transaction;
wrap(IDBDatabase.prototype, "transaction", (call) => {
  const transaction = call();
  addChore(untilEvent(transaction, "complete", "abort"));
  return transaction;
});

wrap(window, "fetch", (call) => (begun++, call()));
wrap(XMLHttpRequest.prototype, "send", (call) => (begun++, call()));
window.navigation?.addEventListener("navigate", (event) => {
  begun++;
  if (event.downloadRequest !== null) downloads++;
});

/** Lowest priority, so that it comes after every task that the page has queued. */
const whenIdle = () => within(250, (done) => real.postTask(done, { priority: "background" }));

function runningAnimations() {
  const roots = [document, ...shadowRoots()];
  return roots.flatMap((root) => root.getAnimations()).filter((a) => a.playState === "running");
}

const endOf = (animation) => animation.effect.getComputedTiming().endTime;

/** Let queued work finish. Returns how many downloads the page has asked for since last time. */
api.rest = async (drawn) => {
  // In a frame that is sandboxed without scripts, no callback would ever run.
  if (!matchMedia("(scripting: none)").matches) {
    // Scroll events, observers and focus changes are delivered only with a frame.
    if (drawn) await within(config.patience, real.requestAnimationFrame);
    if (drawn && !config.controlled) {
      const finite = runningAnimations().filter((animation) => endOf(animation) < Infinity);
      const ends = Promise.allSettled(finite.map((animation) => animation.finished));
      await within(1000, (done) => ends.then(done));
    }
    await whenIdle();
    for (let round = 0; chores.size && round < 20; round++) {
      const all = Promise.all(chores);
      if (!(await within(config.patience, (done) => all.then(done)))) chores.clear();
      await whenIdle();
    }
  }
  numberElements();
  const asked = downloads;
  downloads = 0;
  return asked;
};
