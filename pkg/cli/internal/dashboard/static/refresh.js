// Asks for the page again, and changes only what differs, so that focus, selection and scrolling stay.
//
// An element with data-still is left alone. One with data-rows keeps its rows in their places: the server is told which
// they are, and a row that it no longer has is marked and stays.

const usualPause = 5000;
const pauseWhileReading = 700;
// A request to a hub that is down stays in kcp until the hub is back, so a page in trouble asks less and less often.
const longestPause = 300_000;

export function keepCurrent(afterEach) {
  const page = document.getElementById("page");
  const firstAddress = location.href;
  let timer;
  let isAsking = false;
  let pause = usualPause;

  function schedule() {
    const isReading = page.hasAttribute("data-reading");
    if (!page.hasAttribute("data-troubled")) pause = usualPause;
    else if (!isReading) pause = Math.min(2 * pause, longestPause);
    clearTimeout(timer);
    timer = setTimeout(refresh, isReading ? pauseWhileReading : pause);
  }

  async function refresh() {
    if (document.hidden || isAsking) return;
    isAsking = true;
    const fresh = await fetchPage(firstAddress, page).catch(() => null);
    isAsking = false;
    document.getElementById("offline").hidden = fresh !== null;
    if (fresh) {
      patch(page, fresh);
      afterEach();
    } else {
      page.removeAttribute("data-reading");
    }
    schedule();
  }

  if (!page.hasAttribute("data-still")) {
    document.addEventListener("visibilitychange", refresh);
    schedule();
  }
}

async function fetchPage(href, page) {
  const address = new URL(href);
  const rows = [...page.querySelectorAll("[data-rows] > tr")].map((row) => row.id);
  if (rows.length > 0) address.searchParams.set("rows", rows.join(" "));
  const response = await fetch(address);
  return new DOMParser().parseFromString(await response.text(), "text/html").getElementById("page");
}

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else if (old.hasAttribute("data-rows")) {
    patchRows(old, fresh);
  } else if (!old.hasAttribute("data-still")) {
    patchAttributes(old, fresh);
    patchChildren(old, fresh);
  }
}

function patchAttributes(old, fresh) {
  for (const name of old.getAttributeNames()) {
    // The reader opens and closes a <details>.
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
}

// Children are paired by their tag and id, and otherwise in order.
function patchChildren(old, fresh) {
  const keyOf = (node) => `${node.nodeName}#${node.getAttribute?.("id") ?? ""}`;
  const unpaired = Map.groupBy([...old.childNodes].reverse(), keyOf);
  const pairs = [...fresh.childNodes].map((child) => [unpaired.get(keyOf(child))?.pop(), child]);
  for (const node of [...unpaired.values()].flat()) node.remove();

  let next = old.firstChild;
  for (const [kept, child] of pairs) {
    if (kept) patch(kept, child);
    // An element that moves loses its focus and its scrolling, so the white space before it gives way instead.
    while (kept?.nodeType === Node.ELEMENT_NODE && next !== kept && next?.nodeType === Node.TEXT_NODE) next = next.nextSibling;
    if (kept && kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? child, next);
  }
}

function patchRows(old, fresh) {
  for (const row of old.children) {
    const current = fresh.children.namedItem(row.id);
    if (current) patch(row, current);
    else row.classList.add("gone");
  }
}
