// The files of this folder are joined into one function that runs in every document before its
// own scripts. They share its scope: `config` comes from the driver, and `api` is what it calls.

// Pages reuse these names for their own globals, so they are taken before any page has run.
const { Array, Element, Map, Node, NodeList, Object, Promise, Reflect, Set, URL, WeakRef } = window;

// This part tells when a document has nothing left to do.

const real = {
  now: performance.now.bind(performance),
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

const sleep = (milliseconds) => new Promise((resolve) => real.setTimeout(resolve, milliseconds));

// A chore is work that ends on its own and that the browser does not report as a request.
// This maps the promise of each to its name.
const chores = new Map();
// Counts what the page has begun and the driver must wait for, so that the clock can stop there.
let begun = 0;
let begunAtRest = 0;
let downloads = 0;
let isLeaving = false;

function addChore(promise, name) {
  const forget = () => chores.delete(chore);
  const chore = promise.then(forget, forget);
  chores.set(chore, name);
  begun++;
}

function untilEvent(target, ...names) {
  return new Promise((resolve) => names.forEach((n) => target.addEventListener(n, resolve)));
}

const METHODS_THAT_ARE_CHORES = {
  Blob: ["arrayBuffer", "text"],
  Cache: ["add", "addAll", "delete", "keys", "match", "matchAll", "put"],
  CacheStorage: ["delete", "has", "keys", "match", "open"],
  Clipboard: ["read", "readText", "write", "writeText"],
  CookieStore: ["delete", "get", "getAll", "set"],
  FileSystemDirectoryHandle: ["getDirectoryHandle", "getFileHandle", "removeEntry"],
  FileSystemFileHandle: ["createWritable", "getFile"],
  FileSystemWritableFileStream: ["truncate", "write"],
  HTMLImageElement: ["decode"],
  OffscreenCanvas: ["convertToBlob"],
  Response: ["arrayBuffer", "blob", "formData", "json", "text"],
  StorageBucket: ["getDirectory"],
  StorageBucketManager: ["delete", "keys", "open"],
  StorageManager: ["getDirectory"],
  SubtleCrypto: [
    "decrypt", "deriveBits", "deriveKey", "digest", "encrypt", "exportKey", "generateKey",
    "importKey", "sign", "verify",
  ],
  WritableStream: ["close"],
};

function makeChore(owner, name, label) {
  wrap(owner, name, (call) => {
    const result = call();
    addChore(result, label);
    return result;
  });
}

for (const [owner, names] of Object.entries(METHODS_THAT_ARE_CHORES)) {
  if (!window[owner]) continue; // Most of these exist only on https and loopback.
  for (const name of names) makeChore(window[owner].prototype, name, `${owner}.${name}()`);
}
makeChore(window, "createImageBitmap", "createImageBitmap()");
for (const name of ["compile", "compileStreaming", "instantiate", "instantiateStreaming"]) {
  if (window.WebAssembly) makeChore(WebAssembly, name, `WebAssembly.${name}()`);
}

for (const name of ["readAsArrayBuffer", "readAsBinaryString", "readAsDataURL", "readAsText"]) {
  wrap(FileReader.prototype, name, (call, reader) => {
    call();
    addChore(untilEvent(reader, "loadend"), "the reading of a file");
  });
}
wrap(HTMLCanvasElement.prototype, "toBlob", (call, _, args) => {
  const [callback] = args;
  const { promise, resolve } = Promise.withResolvers();
  args[0] = (blob) => {
    resolve();
    callback(blob);
  };
  call();
  addChore(promise, "the encoding of a canvas");
});

wrap(IDBFactory.prototype, "open", (call) => {
  const request = call();
  addChore(untilEvent(request, "success", "error", "blocked"), "the opening of a database");
  return request;
});
wrap(IDBDatabase.prototype, "transaction", (call) => {
  const transaction = call();
  addChore(untilEvent(transaction, "complete", "abort"), "a database transaction");
  return transaction;
});

/** A new service worker is at rest once it is active, has failed, or waits for an older one. */
async function untilInstalled(registration) {
  const worker = registration?.installing ?? registration?.waiting ?? registration?.active;
  const waitsForOlder = () => worker.state === "installed" && registration.active;
  while (worker && !["activated", "redundant"].includes(worker.state) && !waitsForOlder()) {
    await untilEvent(worker, "statechange");
  }
}

if (window.ServiceWorkerContainer) {
  wrap(ServiceWorkerContainer.prototype, "register", (call) => {
    const registration = call();
    addChore(registration.then(untilInstalled), "the installation of a service worker");
    return registration;
  });
}

// Under the real clock, a short timer that input sets is part of the page's answer to that input.
if (!config.controlled) {
  wrap(window, "setTimeout", (call, _, [, delay = 0]) => {
    const timer = call();
    if (window.event instanceof UIEvent && delay <= 1000) addChore(sleep(delay), "a timer");
    return timer;
  });
}

window.navigation?.addEventListener("navigate", (event) => {
  begun++;
  if (event.downloadRequest !== null) downloads++;
  else if (!event.destination.sameDocument) isLeaving = true;
});

/** Lowest priority, so that it comes after every task that the page has queued. */
const whenIdle = () => within(250, (done) => real.postTask(done, { priority: "background" }));

/** In a frame that is sandboxed without scripts, no callback would ever run. */
const runsScripts = () => !matchMedia("(scripting: none)").matches;

function runningAnimations() {
  const roots = [document, ...shadowRoots()];
  return roots.flatMap((root) => root.getAnimations()).filter((a) => a.playState === "running");
}

const endOf = (animation) => animation.effect.getComputedTiming().endTime;

async function untilDrawn() {
  // Scroll events, observers and focus changes are delivered only with a frame.
  await within(config.patience, real.requestAnimationFrame);
  if (!config.controlled) {
    const finite = runningAnimations().filter((animation) => endOf(animation) < Infinity);
    const ends = Promise.allSettled(finite.map((animation) => animation.finished));
    await within(1000, (done) => ends.then(done));
  }
}

/** Wait for the chores, and for those that follow from them, or make a question of the rest. */
async function untilChoresEnd() {
  const deadline = real.now() + config.patience;
  for (let round = 0; chores.size && round < 20; round++) {
    const all = Promise.all(chores.keys());
    if (!(await within(deadline - real.now(), (done) => all.then(done)))) {
      for (const [chore, name] of chores) giveUpOnChore(chore, name);
      chores.clear();
    }
    await whenIdle();
  }
}

/** Let queued work finish, and say what is left. The driver's `PageReport` describes the result. */
api.rest = async (order) => {
  let heardAnswer = false;
  if (runsScripts()) {
    reviewQuestions(order);
    heardAnswer = await untilAnswered();
    if (order.drawn) await untilDrawn();
    await whenIdle();
    await untilChoresEnd();
  }
  const report = {
    busy: heardAnswer || chores.size > 0 || awaitedQuestions().length > 0,
    downloads,
    may_hide_shadow_roots: takeShadowRootWarning(),
    ...takeNewsOfQuestions(),
  };
  [downloads, begunAtRest, isLeaving] = [0, begun, false];
  return report;
};

/** Real time passes within a gesture. Under the controlled clock, clock.js replaces this. */
api.pause = async (_, milliseconds) => {
  if (runsScripts()) await sleep(milliseconds);
  return "done";
};
