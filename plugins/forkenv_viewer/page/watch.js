// Under `forkenv view --watch`: loading the page again when it has been written anew.

const POLL_MS = 700;
let latestVersion;

/** The script that `index.watch.script` names calls this. */
function noteVersion(version) {
  latestVersion = version;
}

const readerIsBusy = () =>
  document.activeElement.matches("select, input[type=search]") || byId("enlarged").open || !getSelection().isCollapsed;

async function followChanges() {
  const isThere = await loadScript(`${index.watch.script}?${Date.now()}`);
  // The script goes when the command ends, and by then the page has been written a last time.
  const isOutdated = isThere ? latestVersion !== index.watch.version : latestVersion !== undefined;
  if (!isOutdated || readerIsBusy()) {
    setTimeout(followChanges, POLL_MS);
    return;
  }
  inTurn(() => {
    const isAtTheLatestStep = runAt.get(stepper?.place.run)?.status === "running" && stepper.n === stepper.last;
    if (isAtTheLatestStep) writeAddress({ ...stepper.place, step: Number.MAX_SAFE_INTEGER });
    remember({ scroll: scrollPositions(), unfolded: [...unfolded] });
    location.reload();
  });
}
