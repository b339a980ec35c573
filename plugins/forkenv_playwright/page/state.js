// What a document holds that its picture may not show.

const toJson = JSON.stringify;

const ownKey = (element) => element.getAttribute("name") || element.getAttribute("id");

/** Names elements in the state: by name, else by id, else as "input[2]", the third in sight. */
function keyMaker(elements) {
  const places = new Map();
  const placeOf = (element) => {
    if (!places.has(element)) {
      const alike = elements.filter((one) => one.localName === element.localName);
      const shown = alike.filter((one) => one.checkVisibility());
      for (const one of alike) places.set(one, "hidden");
      shown.forEach((one, index) => places.set(one, index));
    }
    return places.get(element);
  };
  return (element) => ownKey(element) || `${element.localName}[${placeOf(element)}]`;
}

// These three are variables because `old_runs` replaces them.
let repeatedKey = (key, count) => `${key}[${count}]`;
let frameKey = (index) => String(index);
let plainBuffer = (buffer) => digest(new Uint8Array(buffer));

function formValues(elements, keyOf) {
  const values = Object.create(null);
  const repeats = new Map();
  for (const element of elements) {
    const value = valueOf(element);
    if (value === undefined) continue;
    const key = keyOf(element);
    if (element.type === "radio") values[key] = value ? element.value : (values[key] ?? null);
    else if (key in values) {
      repeats.set(key, (repeats.get(key) ?? 0) + 1);
      values[repeatedKey(key, repeats.get(key), element)] = value;
    } else values[key] = value;
  }
  return values;
}

/** JSON, with the values that it would drop or refuse written out. */
function plain(value) {
  return toJson(value, (_, item) => {
    if (item instanceof Map) return Object.fromEntries(item);
    if (item instanceof Set) return [...item];
    if (item instanceof ArrayBuffer) return plainBuffer(item);
    return typeof item === "bigint" ? String(item) : item;
  });
}

/** What the manifest's script gives, or a promise of it. */
function customState() {
  const failed = (error) => unreadable(`state_script threw ${error}`);
  const checked = (value) => {
    plain(value); // It throws for a cycle.
    return value ?? null;
  };
  try {
    const value = api.custom?.();
    return typeof value?.then === "function" ? value.then(checked).catch(failed) : checked(value);
  } catch (error) {
    return failed(error);
  }
}

/** The part of the state that can be read without waiting. */
function presentState() {
  const elements = [...allElements()].filter((element) => !omitted.has(element));
  const keyOf = keyMaker(elements);
  const scrolled = elements.filter(
    (element) => element !== document.scrollingElement && (element.scrollTop || element.scrollLeft),
  );
  const focused = omitted.has(focusedElement()) ? null : focusedElement();
  return {
    storage: { local: readWebStorage("localStorage"), session: readWebStorage("sessionStorage") },
    forms: formValues(elements, keyOf),
    scroll: [visualViewport.pageLeft, visualViewport.pageTop],
    scrolled: Object.fromEntries(scrolled.map((e) => [keyOf(e), [e.scrollLeft, e.scrollTop]])),
    focus: focused && keyOf(focused),
    selection: getSelection()?.toString() ?? "",
    ...(window === top && { custom: customState() }),
  };
}

/** What a page keeps in its tab and in its entry of the history. */
async function tabMemory() {
  const kept = {
    window_name: window.name || null,
    history_state: window.history.state,
    navigation_state: window.navigation?.currentEntry?.getState?.() ?? null,
  };
  return storedValue(Object.fromEntries(Object.entries(kept).filter(([, one]) => one !== null)));
}

async function addSlowState(state) {
  const { database_keys, ...storage } = await readSlowStorage();
  Object.assign(state.storage, storage);
  Object.assign(state, { database_keys }, await tabMemory());
}

/** JSON of the document's origin, its state, and the key in the state for each frame's handle. */
api.state = async (selectors) => {
  const [state, frames] = omitting(selectors, () => [
    presentState(),
    [...allElements()].filter((element) => isFrame(element) && !omitted.has(element)),
  ]);
  await addSlowState(state);
  if ("custom" in state) state.custom = await state.custom;
  const keys = frames.map((frame, index) => [handles.of(frame), frameKey(index, frame)]);
  return plain({ origin: window.origin, state, frames: Object.fromEntries(keys) });
};

api.title = () => document.title;

/** Any of the text modalities in one call, less what `selectors` name. */
api.read = (names, prefix, selectors) =>
  omitting(selectors, () => Object.fromEntries(names.map((name) => [name, api[name](prefix)])));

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
  wrap(window, name, (call) => {
    announceDialog();
    return call();
  });
}

// The clipboard belongs to the browser and not to an episode, so the driver must know of its use.
const announceCopy = () => tellDriver(`${config.mark} copied`);

for (const type of ["copy", "cut"]) addEventListener(type, announceCopy, true);
for (const name of window.Clipboard ? ["write", "writeText"] : []) {
  wrap(Clipboard.prototype, name, (call) => {
    announceCopy();
    return call();
  });
}

const readClipboard = navigator.clipboard?.readText.bind(navigator.clipboard);

/** Null where a page may not read it: on plain http, and on the blank page. */
api.clipboardText = async () => (await readClipboard?.().catch(() => null)) ?? null;

/** What this document was made from, in base 64: for a PDF, whose viewer no script can read. */
api.ownBytes = async () => {
  const reader = new FileReader();
  reader.readAsDataURL(await (await fetch(location.href, { cache: "force-cache" })).blob());
  await untilEvent(reader, "load");
  return reader.result.split(",")[1];
};
