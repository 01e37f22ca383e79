// What the explorer's pages gain from a script. They work without it.

const CONTROLS = "a, button, input, textarea, summary";

/** @returns {HTMLDetailsElement[]} */
function folds() {
  return [...document.querySelectorAll("details")];
}

/** Notes in the history what has the focus, what is open, and how far the page is scrolled. */
function rememberPlace() {
  const focus = [...document.querySelectorAll(CONTROLS)].findIndex((control) => control === document.activeElement);
  history.replaceState({ focus, scrolled: scrollY, open: folds().map((fold) => fold.open) }, "");
}

function restorePlace() {
  /** @type {{ focus: number, scrolled: number, open: boolean[] } | null} */
  const place = history.state;
  if (place === null) {
    // After a slow page's progress, the browser no longer goes to the address's fragment by itself.
    const target = document.getElementById(location.hash.slice(1));
    if (scrollY === 0) {
      target?.scrollIntoView();
    }
    target?.focus({ preventScroll: true });
    return;
  }
  for (const [index, fold] of folds().entries()) {
    fold.open = place.open[index] ?? fold.open;
  }
  scrollTo(0, place.scrolled);
  const control = document.querySelectorAll(CONTROLS)[place.focus];
  if (control instanceof HTMLElement || control instanceof SVGElement) {
    control.focus({ preventScroll: true });
  }
}

/**
 * Asks for this page until it is ready. The server holds each request for a moment.
 * @param {HTMLElement} status
 */
async function awaitPage(status) {
  for (;;) {
    const response = await fetch(location.href);
    if (isCancelled) {
      return;
    }
    if (response.status !== 202) {
      await response.body?.cancel();
      // A download leaves this page in the window.
      status.textContent = "It is ready.";
      document.getElementById("cancel")?.remove();
      location.reload();
      return;
    }
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (isCancelled) {
      return;
    }
    status.replaceChildren(...(page.getElementById("progress")?.childNodes ?? []));
  }
}

/** @param {KeyboardEvent} event */
function handleKey(event) {
  const field = event.target instanceof HTMLInputElement || event.target instanceof HTMLTextAreaElement ? event.target : null;
  const isCommand = event.ctrlKey || event.metaKey;
  if (event.key === "/" && field === null && !isCommand) {
    event.preventDefault();
    document.getElementById("search-box")?.focus();
  } else if (event.key === "Enter" && isCommand && field instanceof HTMLTextAreaElement) {
    field.form?.requestSubmit();
  } else if (event.key === "F3" || (isCommand && event.key.toLowerCase() === "f")) {
    // The flame graph's script would take the browser's own search away.
    event.stopImmediatePropagation();
  }
}

/** @param {MouseEvent} event */
function handleClick(event) {
  if (event.target instanceof Element && event.target.closest("a")) {
    rememberPlace();
    // The flame graph's script would take Ctrl+click, which opens a new tab.
    event.stopImmediatePropagation();
  }
}

let isCancelled = false;
const progress = document.getElementById("progress");
if (progress) {
  document.getElementById("cancel")?.addEventListener("submit", () => {
    isCancelled = true;
  });
  awaitPage(progress).catch(() => {
    progress.textContent = "The explorer no longer answers.";
  });
} else {
  addEventListener("click", handleClick, { capture: true });
  addEventListener("submit", rememberPlace);
  addEventListener("pagehide", rememberPlace);
  addEventListener("pageshow", restorePlace);
}
addEventListener("keydown", handleKey, { capture: true });
