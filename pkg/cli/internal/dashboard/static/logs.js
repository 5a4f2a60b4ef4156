// Follows a job's logs. They only ever become text nodes.

const keptLines = 5000;

// A browser opens only six connections to one server. So there is one at a time, and none for a tab that nobody sees.
let followed = null;
let connection;

document.addEventListener("visibilitychange", followLogs);

export function followLogs() {
  const log = document.hidden ? null : document.querySelector("pre[data-source]");
  if (log === followed) return;
  followed = log;
  connection?.abort();
  if (!log) return;

  connection = new AbortController();
  const { signal } = connection;
  read(log, signal).catch(() => {
    if (!signal.aborted) show(log, [{ note: "The connection to the dashboard was lost. Reload the page.\n" }]);
  });
}

async function read(log, signal) {
  log.replaceChildren();
  const response = await fetch(log.dataset.source, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = (unfinished + piece.value).split("\n");
    unfinished = lines.pop();
    show(log, lines.slice(-keptLines).map((line) => JSON.parse(line)));
  }
}

function show(log, entries) {
  const wasAtEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 8;
  for (const { text = "", note } of entries) {
    const line = document.createElement(note ? "em" : "span");
    // A progress bar draws itself again after each carriage return, and only its last state is of use.
    line.textContent = note ?? text.replace(/[^\r]*\r(?!\n|$)/gy, "");
    log.append(line);
  }
  for (let excess = log.childElementCount - keptLines; excess > 0; excess--) log.firstChild.remove();
  if (wasAtEnd) log.scrollTop = log.scrollHeight;
}
