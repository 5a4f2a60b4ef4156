// Follows a job's logs. They only ever become text nodes.

const keptLines = 5000;
const started = new WeakSet();

export function followLogs() {
  const log = document.querySelector("pre[data-source]");
  if (!log || started.has(log)) return;
  started.add(log);

  // A browser opens only six connections to one server, so a tab that nobody sees gives its own up.
  let connection;
  const reconsider = () => {
    connection?.abort();
    if (document.hidden || !log.isConnected) return;
    const mine = (connection = new AbortController());
    read(log, mine.signal).catch(() => {
      if (!mine.signal.aborted) show(log, [{ note: "The connection to the dashboard was lost. Reload the page.\n" }]);
    });
  };
  document.addEventListener("visibilitychange", reconsider);
  reconsider();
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
