// Watching requests, sockets and workers for the questions that a page asks on them.

const listen = EventTarget.prototype.addEventListener;
const plainUrl = (url) => String(url).replace(/[?#].*/s, "").replace(/^(blob|data):.*/s, "$1:");

/** Call `made(instance, args)` for each new instance, before the page can add a listener to it. */
function watchNew(name, made) {
  const original = window[name];
  window[name] = original.prototype.constructor = new Proxy(original, {
    construct(_, args, kind) {
      const instance = Reflect.construct(original, args, kind);
      made(instance, args);
      return instance;
    },
  });
}

// A port whose other end was sent to a worker is one more way to that worker.
const workersBehind = new WeakMap();
const channelOf = (target) => workersBehind.get(target) ?? target;

/** Count an event as an answer, and keep it from the page's listeners while it is held back. */
function screenEvent(event) {
  const target = event.currentTarget;
  const channel = channelOf(target);
  const deliver = () => target.dispatchEvent(new event.constructor(event.type, event));
  if (!event.isTrusted) return;
  // A server drops a socket whose heartbeats go unanswered, so they are never held back.
  if (questions.get(channel)?.overdue && isHeartbeat(channel, event.data)) answerPush();
  else if (holdsBack(channel, deliver)) event.stopImmediatePropagation();
}

const isSocketIo = (channel) => /[?&]EIO=/.test(channel.url ?? "");

function isHeartbeat(channel, message) {
  if (typeof message !== "string" || message.length > 60) return false;
  return isSocketIo(channel) ? message === "2" : /\bping\b/i.test(message);
}

/** The first words of a message, which tell one kind from another in most protocols. */
function kindOfMessage(message) {
  if (ArrayBuffer.isView(message)) return "bytes";
  const entries = Object.entries(typeof message === "object" ? (message ?? {}) : { message });
  const words = entries.slice(0, 4).map(([key, value]) => {
    const text = typeof value === "string" ? value.slice(0, 200) : "";
    return typeof message === "object" ? `${key} ${text}` : text;
  });
  return (words.join(" ").match(/\b[a-z_]+\b/gi) ?? []).slice(0, 3).join(" ");
}

const channelNames = new WeakMap();

function openChannel(channel, name, events) {
  channelNames.set(channel, name);
  openChannels.add(channel);
  for (const type of events) listen.call(channel, type, screenEvent, true);
}

function askOn(channel, kind) {
  if (!openChannels.has(channel) || (isAnsweringPush && !isAnsweringInput)) return;
  const name = channelNames.get(channel);
  ask(channel, { name: `an answer from ${name}`, kind: `${name} ${kind}` });
}

watchNew("WebSocket", (socket) => {
  openChannel(socket, plainUrl(socket.url), ["open", "message", "error", "close"]);
  openSockets.add(socket);
  listen.call(socket, "close", () => closeChannel(socket));
  askOn(socket, "connect");
});

watchNew("EventSource", (source) => {
  openChannel(source, plainUrl(source.url), ["message", "error"]);
  openSockets.add(source);
  // One that a page opens by itself may have nothing to say for hours.
  if (isAnsweringInput) askOn(source, "connect");
});
wrap(EventTarget.prototype, "addEventListener", (call, target, [type]) => {
  if (target instanceof EventSource && type !== "open") listen.call(target, type, screenEvent, true);
  return call();
});

watchNew("Worker", (worker, [url]) => {
  openChannel(worker, `the worker ${plainUrl(url)}`, ["message", "error"]);
  begun++;
});
if (window.SharedWorker) {
  watchNew("SharedWorker", (worker, [url]) => {
    openChannel(worker.port, `the shared worker ${plainUrl(url)}`, ["message"]);
  });
}

const otherEnds = new WeakMap();

watchNew("MessageChannel", ({ port1, port2 }) => {
  otherEnds.set(port1, port2).set(port2, port1);
  for (const port of [port1, port2]) {
    listen.call(port, "message", (event) => workersBehind.has(port) && screenEvent(event), true);
  }
});

/** `transfer` is the second argument of postMessage: a list, or options that hold one. */
function onPosted(channel, message, transfer) {
  if (!openChannels.has(channel)) return;
  const sent = Array.from(transfer?.transfer ?? transfer ?? []);
  const ports = sent.filter((one) => otherEnds.has(one));
  for (const port of ports) workersBehind.set(otherEnds.get(port), channel);
  askOn(channel, kindOfMessage(message) + (ports.length ? " with a port" : ""));
}

for (const owner of [Worker, MessagePort]) {
  wrap(owner.prototype, "postMessage", (call, target, [message, transfer]) => {
    call();
    onPosted(channelOf(target), message, transfer);
  });
}

// A sandboxed frame, whose origin is "null", may not even look at its service workers.
if (window.ServiceWorker && window.origin !== "null") {
  // Not before the page asks for it. A frame is blank at first, and a container that is made then
  // never works, though the document that loads next is given the same one.
  const property = Object.getOwnPropertyDescriptor(Navigator.prototype, "serviceWorker");
  wrap(property, "get", (call) => {
    const container = call();
    channelNames.set(container, "the service worker");
    listen.call(container, "message", screenEvent, true);
    return container;
  });
  Object.defineProperty(Navigator.prototype, "serviceWorker", property);
  wrap(ServiceWorker.prototype, "postMessage", (call, _, [message, transfer]) => {
    call();
    const container = navigator.serviceWorker;
    openChannels.add(container);
    onPosted(container, message, transfer);
  });
}

wrap(WebSocket.prototype, "send", (call, socket, [message]) => {
  call();
  const endsUpgrade = message === "5" && isSocketIo(socket); // Nothing answers this.
  if (!endsUpgrade) askOn(socket, kindOfMessage(message));
});

for (const [owner, name] of [
  [EventSource, "close"],
  [Worker, "terminate"],
  [MessagePort, "close"],
]) {
  wrap(owner.prototype, name, (call, channel) => {
    call();
    closeChannel(channel);
  });
}

function askByRequest(channel, address) {
  const url = URL.canParse(address, document.baseURI) && new URL(address, document.baseURI).href;
  if (url) ask(channel, { name: `an answer from ${plainUrl(url)}`, url: url.replace(/#.*/s, "") });
}

wrap(window, "fetch", (call, _, [request]) => {
  const response = call();
  askByRequest(response, request?.url ?? String(request));
  const whenHandedOver = (deliver) => {
    lastResponseAt = real.now();
    if (!questions.has(response) || !holdsBack(response, deliver)) deliver();
  };
  return response.finally(() => new Promise(whenHandedOver));
});

const requestUrls = new WeakMap();

watchNew("XMLHttpRequest", (request) => {
  const screenLastEvents = (event) => {
    if (request.readyState !== request.DONE || !questions.has(request)) return;
    lastResponseAt = real.now();
    screenEvent(event);
  };
  for (const type of ["readystatechange", "load", "error", "timeout", "abort", "loadend"]) {
    listen.call(request, type, screenLastEvents, true);
  }
});
wrap(XMLHttpRequest.prototype, "open", (call, request, [, url]) => {
  call();
  requestUrls.set(request, String(url));
});
wrap(XMLHttpRequest.prototype, "send", (call, request) => {
  askByRequest(request, requestUrls.get(request));
  call();
});

// The driver waits for the whole of a body that the page reads as a stream.
const peekedResponses = new Map();
const bodyOf = Object.getOwnPropertyDescriptor(Response.prototype, "body").get;

Object.defineProperty(Response.prototype, "body", {
  get() {
    const body = bodyOf.call(this);
    if (body) peekedResponses.set(body, this.url);
    return body;
  },
});
