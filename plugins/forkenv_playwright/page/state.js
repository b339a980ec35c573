// What a document holds that its picture may not show.

const toJson = JSON.stringify;

function stored(kind) {
  try {
    const storage = window[kind];
    const keys = Array.from({ length: storage.length }, (_, index) => storage.key(index));
    return Object.fromEntries(keys.sort().map((key) => [key, storage.getItem(key)]));
  } catch (error) {
    if (error.name !== "SecurityError") throw error;
    return {}; // A document without an origin has no storage.
  }
}

/** The stores of each IndexedDB database that this document has open. */
async function storedInDatabases() {
  const result = {};
  for (const [name, database] of databases) {
    for (const store of database.objectStoreNames) {
      let request;
      try {
        request = openTransaction.call(database, store).objectStore(store).getAll();
      } catch (error) {
        if (error.name === "InvalidStateError") break; // The page has closed it.
        throw error;
      }
      await untilEvent(request, "success", "error");
      (result[name] ??= {})[store] = request.result;
    }
  }
  return result;
}

function keyOf(element) {
  return element.getAttribute("name") || element.getAttribute("id") || `[${idOf(element)}]`;
}

function formValues(elements) {
  const values = Object.create(null);
  for (const element of elements) {
    const value = valueOf(element);
    if (value === undefined) continue;
    const key = keyOf(element);
    if (element.type === "radio") values[key] = value ? element.value : (values[key] ?? null);
    else values[key in values ? `${key}[${idOf(element)}]` : key] = value;
  }
  return values;
}

/** What the manifest's script gives. Most pages of a site will lack what it reads. */
function customState() {
  const failed = (error) => ({ error: String(error) });
  try {
    const value = api.custom?.() ?? null;
    return typeof value?.then === "function" ? value.then(undefined, failed) : value;
  } catch (error) {
    return failed(error);
  }
}

function presentState() {
  const elements = [...allElements()];
  const scrolled = elements.filter(
    (element) => element !== document.scrollingElement && (element.scrollTop || element.scrollLeft),
  );
  const focused = focusedElement();
  return {
    storage: { local: stored("localStorage"), session: stored("sessionStorage") },
    forms: formValues(elements),
    scroll: [visualViewport.pageLeft, visualViewport.pageTop],
    scrolled: Object.fromEntries(scrolled.map((e) => [keyOf(e), [e.scrollLeft, e.scrollTop]])),
    focus: focused && keyOf(focused),
    selection: getSelection()?.toString() ?? "",
    ...(window === top && { custom: customState() }),
  };
}

/** JSON, with the values that it would drop or refuse written out. */
function plain(value) {
  return toJson(value, (_, item) => {
    if (item instanceof Map) return Object.fromEntries(item);
    if (item instanceof Set) return [...item];
    return typeof item === "bigint" ? String(item) : item;
  });
}

api.state = async () => {
  const state = presentState();
  state.storage.indexed_db = await storedInDatabases();
  if ("custom" in state) state.custom = (await state.custom) ?? null;
  return plain(state);
};

api.title = () => document.title;

/** Several of "title", "text", "html" and "accessibility" in one call. */
api.read = (names, prefix) => Object.fromEntries(names.map((name) => [name, api[name](prefix)]));

// No script can run while a dialog is open, so the driver is told just before what it may need.
const tellDriver = console.debug.bind(console);

api.beforeDialog = () => {
  const parts = { title: document.title, text: api.text(), html: api.html() };
  tellDriver(config.mark + plain({ ...parts, state: presentState() }));
};

function announceDialog() {
  try {
    top[config.mark].beforeDialog();
  } catch (error) {
    if (error.name !== "SecurityError") throw error;
  }
}

for (const name of ["alert", "confirm", "prompt"]) {
  wrap(window, name, (call) => (announceDialog(), call()));
}

// The clipboard belongs to the browser and not to an episode, so the driver must know of its use.
const announceCopy = () => tellDriver(`${config.mark} copied`);

for (const type of ["copy", "cut"]) addEventListener(type, announceCopy, true);
for (const name of window.Clipboard ? ["write", "writeText"] : []) {
  wrap(Clipboard.prototype, name, (call) => (announceCopy(), call()));
}
