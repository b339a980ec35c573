// All that an origin can store, as plain values.

const unreadable = (why) => ({ [config.mark]: String(why) });

/** A 64-bit digest. `crypto.subtle` exists only on https and loopback, and nobody attacks this. */
function digest(bytes) {
  let [low, high] = [0x811c9dc5, 0x9e3779b9];
  for (let index = 0; index < bytes.length; index++) {
    low = Math.imul(low ^ bytes[index], 0x01000193);
    high = Math.imul(high ^ (high >>> 15) ^ low, 0x85ebca6b);
  }
  const hex = (word) => (word >>> 0).toString(16).padStart(8, "0");
  return { bytes: bytes.length, digest: hex(high) + hex(low) };
}

const typeOf = (value) => Object.prototype.toString.call(value).slice(8, -1);

async function mapValues(entries, convert) {
  const converted = entries.map(async ([key, value]) => [key, await convert(value)]);
  return Object.fromEntries(await Promise.all(converted));
}

const byKey = ([a], [b]) => (a < b ? -1 : 1);

/** What an object holds that is not a plain object or array. `inner` converts a part of it. */
async function contentOf(value, inner) {
  if (ArrayBuffer.isView(value)) {
    return digest(new Uint8Array(value.buffer, value.byteOffset, value.byteLength));
  }
  switch (typeOf(value)) {
    case "ArrayBuffer":
      return digest(new Uint8Array(value));
    case "Blob":
    case "File":
      return { name: value.name, type: value.type, ...(await contentOf(await value.arrayBuffer())) };
    case "Map":
    case "Set":
      return inner([...value]);
    case "Date":
      return value.toJSON();
    case "CryptoKey": {
      const key = value.extractable ? await crypto.subtle.exportKey("jwk", value) : null;
      const bytes = new TextEncoder().encode(toJson(key));
      return inner({ algorithm: value.algorithm, usages: value.usages, ...digest(bytes) });
    }
    case "ImageData":
      return inner({ width: value.width, data: value.data });
    case "FileSystemFileHandle":
    case "FileSystemDirectoryHandle":
      return value.name;
    case "BigInt":
    case "Boolean":
    case "DOMException":
    case "Error":
    case "Number":
    case "RegExp":
    case "String":
    case "Undefined":
      return String(value);
  }
  return value.toJSON?.() ?? unreadable(`a stored ${typeOf(value)} cannot be read`);
}

/** A stored value as JSON can hold it. What JSON lacks becomes {its type: its content}. */
async function storedValue(value, parents = []) {
  const isPlain = ["string", "boolean"].includes(typeof value) || Number.isFinite(value);
  if (isPlain || value === null) return value;
  if (parents.includes(value)) return { Cycle: parents.indexOf(value) };
  const inner = (part) => storedValue(part, [...parents, value]);
  if (Array.isArray(value)) return Promise.all(Array.from(value, inner));
  if (typeOf(value) === "Object") return mapValues(Object.entries(value), inner);
  return { [typeOf(value)]: await contentOf(value, inner) };
}

function resultOf(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

async function readStore(store) {
  const indexes = [...store.indexNames].map((name) => [name, store.index(name).keyPath]);
  const [keys, values] = await Promise.all([store.getAllKeys(), store.getAll()].map(resultOf));
  const layout = { keys, key_path: store.keyPath, indexes: Object.fromEntries(indexes) };
  return { values: await storedValue(values), layout: await storedValue(layout) };
}

async function readDatabase(factory, name) {
  const request = factory.open(name);
  // It was deleted a moment ago, and looking must not make it anew.
  request.onupgradeneeded = () => request.transaction.abort();
  const database = await resultOf(request);
  const names = [...database.objectStoreNames];
  const transaction = names.length ? database.transaction(names) : null;
  database.close(); // The transaction goes on, and the page's next upgrade is not blocked.
  const stores = names.map((store) => [store, transaction.objectStore(store)]);
  return { version: database.version, stores: await mapValues(stores, readStore) };
}

/** `indexed_db` has each store's values, and `database_keys` its keys, indexes and version. */
async function readDatabases(factory) {
  const names = (await factory.databases()).map(({ name }) => name).sort();
  const [values, layouts] = [{}, {}];
  for (const name of names) {
    const { version, stores } = await readDatabase(factory, name);
    const part = (key) => mapValues(Object.entries(stores), (store) => store[key]);
    values[name] = await part("values");
    layouts[name] = { version, stores: await part("layout") };
  }
  return { indexed_db: values, database_keys: layouts };
}

async function readCache(cache) {
  const entries = [];
  for (const request of await cache.keys()) {
    const response = await cache.match(request);
    const body = await contentOf(await response.arrayBuffer());
    // These two only say when the response was made.
    const headers = [...response.headers].filter(([name]) => !/^(date|last-modified)$/.test(name));
    const entry = { status: response.status, headers: Object.fromEntries(headers), ...body };
    const isOpaque = response.type.startsWith("opaque");
    entries.push([request.url, isOpaque ? { opaque: true } : entry]);
  }
  return Object.fromEntries(entries.sort(byKey));
}

async function readCaches(storage) {
  const names = (await storage.keys()).sort().map((name) => [name, name]);
  return mapValues(names, async (name) => readCache(await storage.open(name)));
}

async function readFolder(folder) {
  const entries = (await Array.fromAsync(folder.entries())).sort(byKey);
  return mapValues(entries, async (entry) => {
    if (entry.kind === "directory") return readFolder(entry);
    return contentOf(await (await entry.getFile()).arrayBuffer());
  });
}

async function readServiceWorkers() {
  // Asking a blank frame would spoil its container. The document whose origin it has is asked.
  if (location.protocol === "about:" && window !== window.top) return {};
  const registrations = await navigator.serviceWorker.getRegistrations();
  const scriptOf = (one) => (one.active ?? one.waiting ?? one.installing)?.scriptURL ?? null;
  return Object.fromEntries(registrations.map((one) => [one.scope, scriptOf(one)]).sort(byKey));
}

async function readBuckets() {
  const names = (await navigator.storageBuckets.keys()).map((name) => [name, name]);
  return mapValues(names, async (name) => {
    const bucket = await navigator.storageBuckets.open(name);
    return {
      ...(await readDatabases(bucket.indexedDB)),
      caches: await readCaches(bucket.caches),
      files: await readFolder(await bucket.getDirectory()),
    };
  });
}

/** What `read` gives, or why it could not. */
async function attemptReading(read) {
  let result = unreadable("the page keeps it locked");
  const reading = (async () => read())().then(
    (value) => (result = value),
    // A document without an origin has no storage.
    (error) => (result = error.name === "SecurityError" ? {} : unreadable(error)),
  );
  await within(config.longPatience, (done) => reading.then(done));
  return result;
}

function readWebStorage(kind) {
  try {
    const storage = window[kind];
    const keys = Array.from({ length: storage.length }, (_, index) => storage.key(index));
    return Object.fromEntries(keys.sort().map((key) => [key, storage.getItem(key)]));
  } catch (error) {
    if (error.name !== "SecurityError") throw error;
    return {}; // A document without an origin has no storage.
  }
}

/** All but localStorage and sessionStorage. Kinds that hold nothing are left out. */
async function readSlowStorage() {
  if (window.origin === "null" || !runsScripts()) return { indexed_db: {} };
  const readers = {
    databases: () => readDatabases(indexedDB),
    // The other kinds exist only on https and loopback.
    ...(isSecureContext && {
      caches: () => readCaches(window.caches),
      files: async () => readFolder(await navigator.storage.getDirectory()),
      service_workers: readServiceWorkers,
      buckets: readBuckets,
    }),
  };
  const { databases, ...others } = await mapValues(Object.entries(readers), attemptReading);
  const { indexed_db = databases, database_keys = {} } = databases;
  const kinds = Object.entries({ database_keys, ...others });
  return { indexed_db, ...Object.fromEntries(kinds.filter(([, kind]) => Object.keys(kind).length)) };
}

api.originStorage = async () =>
  toJson({ local: readWebStorage("localStorage"), ...(await readSlowStorage()) });
