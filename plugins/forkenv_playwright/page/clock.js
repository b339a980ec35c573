// The controlled clock. It stands still until the driver advances it, and then fires timers,
// animation frames and CSS animations in order. Times are milliseconds since the episode began.

let now = 0;
let loadedAt = 0;
let fresh = true;

/** Runs right after this script, with the time at which new documents now begin. */
api.begin = (time, turn) => {
  // The driver adds each new beginning before it removes the last, so this may be called twice.
  if (fresh && turn >= loadedInTurn) [now, loadedAt, loadedInTurn] = [time, time, turn];
};

if (config.controlled) {
  const FRAME = 16;
  const timers = new Map();
  let lastId = 0;
  let depth = 0;
  let reads = 0;
  let spun = 0;

  function read() {
    // A loop that spins until some time has passed must end.
    if (++reads % 5000 === 0) spun++;
    return now + spun;
  }
  const wallTime = () => config.epoch + read();
  const pageTime = () => read() - loadedAt;

  const RealDate = Date;
  RealDate.now = wallTime;
  window.Date = RealDate.prototype.constructor = new Proxy(RealDate, {
    apply: () => new RealDate(wallTime()).toString(),
    construct: (_, args, kind) =>
      Reflect.construct(RealDate, args.length ? args : [wallTime()], kind),
  });
  const define = (owner, name, get) => Object.defineProperty(owner, name, { get });
  Performance.prototype.now = pageTime;
  define(Performance.prototype, "timeOrigin", () => config.epoch + loadedAt);
  define(Event.prototype, "timeStamp", pageTime);

  const formats = Intl.DateTimeFormat.prototype;
  const formatOf = Object.getOwnPropertyDescriptor(formats, "format").get;
  define(formats, "format", function () {
    return (date = wallTime()) => formatOf.call(this)(date);
  });
  wrap(formats, "formatToParts", (call, _, args) => ((args[0] ??= wallTime()), call()));

  // The cookie jar keeps real time, so a date by our clock is given to it as a duration.
  const cookie = Object.getOwnPropertyDescriptor(Document.prototype, "cookie");
  Object.defineProperty(Document.prototype, "cookie", {
    set(text) {
      const expires = RealDate.parse(/;\s*expires=([^;]*)/i.exec(text)?.[1]);
      const relative = !Number.isNaN(expires) && !/;\s*max-age=/i.test(text);
      const age = Math.ceil((expires - wallTime()) / 1000);
      cookie.set.call(this, relative ? `${text}; max-age=${age}` : text);
    },
  });

  function schedule(callback, delay, args, repeats) {
    const run = typeof callback === "function" ? callback : () => (0, eval)(String(callback));
    // As in HTML, nested timers wait at least 4 ms. So no chain of them can hold time still.
    const wait = Math.max(delay | 0, depth > 5 ? 4 : 0);
    const every = repeats ? Math.max(wait, 4) : 0;
    timers.set(++lastId, { due: now + wait, every, depth: depth + 1, run: () => run(...args) });
    return lastId;
  }
  const cancel = (id) => void timers.delete(Number(id));
  const untilFrame = () => FRAME - (now % FRAME);
  const idleDeadline = { didTimeout: false, timeRemaining: () => 10 - ((++reads >> 8) % 11) };
  Object.assign(window, {
    setTimeout: (callback, delay, ...args) => schedule(callback, delay, args, false),
    setInterval: (callback, delay, ...args) => schedule(callback, delay, args, true),
    requestAnimationFrame: (callback) => schedule(() => callback(pageTime()), untilFrame(), []),
    requestIdleCallback: (callback) => schedule(callback, 1, [idleDeadline]),
    clearTimeout: cancel,
    clearInterval: cancel,
    cancelAnimationFrame: cancel,
    cancelIdleCallback: cancel,
  });

  // Animations are held at rate 0 from when they are first seen, and moved by hand.
  const held = new WeakMap();

  // The others follow the scroll position.
  const timedAnimations = () => runningAnimations().filter((a) => a.timeline === document.timeline);

  function holdStill(animation) {
    const rate = animation.playbackRate;
    if (rate === 0) return;
    held.set(animation, { rate, at: now });
    animation.playbackRate = 0;
    if (rate > 0) animation.currentTime = 0;
  }

  // Frames have no rate limit. So a spinner that was left running until the clock next moves would
  // be drawn without pause, and could starve the very download that it stands for.
  let isHoldDue = false;
  function holdSpinnersSoon() {
    if (isHoldDue) return;
    isHoldDue = true;
    real.requestAnimationFrame(() => {
      isHoldDue = false;
      timedAnimations().filter((one) => endOf(one) === Infinity).forEach(holdStill);
    });
  }
  function watchSpinners(root) {
    root.addEventListener("animationstart", holdSpinnersSoon, true);
    return root;
  }
  watchSpinners(window);
  wrap(Element.prototype, "attachShadow", (call) => watchSpinners(call()));
  wrap(Element.prototype, "animate", (call) => (holdSpinnersSoon(), call()));

  function moveAnimations() {
    let ended = false;
    for (const animation of timedAnimations()) {
      holdStill(animation);
      const hold = held.get(animation);
      if (!hold) continue;
      const time = animation.currentTime + (now - hold.at) * hold.rate;
      hold.at = now;
      if (hold.rate > 0 ? time < endOf(animation) : time > 0) {
        animation.currentTime = time;
      } else {
        animation.playbackRate = hold.rate;
        animation.finish();
        ended = true;
      }
    }
    return ended;
  }

  function nextTimer(until) {
    let first = null;
    for (const entry of timers) {
      if (entry[1].due <= until && (!first || entry[1].due < first[1].due)) first = entry;
    }
    return first;
  }

  const channel = new MessageChannel();
  const nextTask = () =>
    new Promise((resolve) => {
      channel.port1.onmessage = resolve;
      channel.port2.postMessage(null);
    });

  /**
   * Run up to `until`. If `patient`, stop early once the page has begun something that the driver
   * should wait for. Returns whether anything ran: then the driver waits and calls again.
   */
  api.advance = async (until, patient) => {
    const before = begun;
    let ran = false;
    [fresh, isAnsweringInput] = [false, false];
    moveAnimations();
    for (let entry; (entry = nextTimer(until)); ) {
      const [id, timer] = entry;
      now = Math.max(now, timer.due);
      // The events of an animation that has ended come with a frame, and before later timers.
      if (moveAnimations() && patient) return true;
      [ran, depth, reads] = [true, timer.depth, 0];
      if (timer.every) timer.due = now + timer.every;
      else timers.delete(id);
      try {
        timer.run();
      } catch (error) {
        reportError(error);
      }
      await nextTask();
      moveAnimations();
      if (patient && begun !== before) return true;
    }
    // Stop where an animation ends too, so that what its end sets off has time left to run.
    const ends = runningAnimations().map((animation) => {
      const left = (endOf(animation) - animation.currentTime) / held.get(animation)?.rate;
      return left > 0 ? now + Math.ceil(left) : Infinity;
    });
    now = Math.max(now, patient ? Math.min(until, ...ends) : until);
    return moveAnimations() || ran || now < until;
  };

  /** Time passes within a gesture. "stopped" asks the driver to wait and then call again. */
  api.pause = async (until) => {
    if (!runsScripts()) return "done";
    await whenIdle();
    if (isLeaving) return "leaving";
    if (begun === begunAtRest) await api.advance(until, true);
    return begun === begunAtRest && now >= until ? "done" : "stopped";
  };

  api.hasTimerDue = (until) => nextTimer(until) !== null;
}
