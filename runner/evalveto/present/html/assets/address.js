// @ts-check
// What is in view stands after the `#`, as a query: so Back, a reload and a link that is sent on all lead to it.

function currentView() {
  return new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");
}

/**
 * Notes a view that is already drawn.
 * @param {string} address what follows the `#`
 * @param {boolean} [replace] whether it takes the last view's place in the history
 */
function remember(address, replace = false) {
  if (location.hash.slice(1) === address) return;
  history[replace ? "replaceState" : "pushState"]({}, "", `#${address}`);
  restoreScrollingUnlessAtCase();
}

// A case may stand elsewhere once the list is drawn again, so the browser's note of the position would mislead.
function restoreScrollingUnlessAtCase() {
  const isAtCase = [...currentView().keys()].some((key) => key.endsWith("case"));
  history.scrollRestoration = isAtCase ? "manual" : "auto";
}

/**
 * Draws the first view, and each one that a link or the history leads to.
 * @param {() => void} draw
 * @param {() => void} reveal scrolls to what the address names
 */
function followAddress(draw, reveal) {
  const arrive = (isNew = history.state === null) => {
    draw();
    history.replaceState({}, "");
    restoreScrollingUnlessAtCase();
    if (isNew || history.scrollRestoration === "manual") reveal();
  };
  addEventListener("popstate", () => arrive());
  // Left to the browser, a link to the present address would do nothing.
  document.addEventListener("click", (event) => {
    const link = event.target instanceof Element ? event.target.closest("a") : null;
    if (!link?.hash.includes("=") || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    remember(link.hash.slice(1));
    arrive(true);
  });
  arrive();
}
