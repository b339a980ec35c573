// The pages as runs of format 1 knew them: every tag has an id, and the state names elements by it.

{
  const later = { roleOf, rest: api.rest, planFill: api.planFill };

  roleOf = (element) => (isPresentational(element) ? null : later.roleOf(element));
  hiddenControlOf = () => null;
  takeShadowRootWarning = () => false;
  api.giveIds = () => {};

  api.rest = async (order) => {
    const report = await later.rest(order);
    for (const element of allElements()) ids.of(element);
    return report;
  };

  fieldOf = (element) => (takesText(controlOf(element)) ? controlOf(element) : null);

  api.planFill = (element, text) => {
    const plan = later.planFill(element, text);
    return !plan.error && fieldOf(element).readOnly ? { error: "is read-only" } : plan;
  };

  keyMaker = () => (element) => ownKey(element) || `[${ids.of(element)}]`;
  repeatedKey = (key, count, element) => `${key}[${ids.of(element)}]`;
  frameKey = (index, frame) => String(ids.of(frame));
  plainBuffer = (buffer) => buffer;

  // Of IndexedDB there are only the values, as JSON writes them, of the databases that are open.
  const openDatabases = new Map();

  wrap(IDBFactory.prototype, "open", (call) => {
    const request = call();
    request.addEventListener("success", () => openDatabases.set(request.result.name, request.result));
    return request;
  });

  addSlowState = async (state) => {
    const result = (state.storage.indexed_db = {});
    for (const [name, database] of openDatabases) {
      try {
        for (const store of database.objectStoreNames) {
          const values = await resultOf(database.transaction(store).objectStore(store).getAll());
          (result[name] ??= {})[store] = values;
        }
      } catch (error) {
        if (error.name !== "InvalidStateError") throw error; // The page has closed it.
      }
    }
  };
}
