// Shows the log that the page names, and stays at its end unless the reader has scrolled up.

const MAX_LINES = 5000;
const RECONNECT_MS = 2000;
let current = {};

/** Open the stream that `#log` names, unless it is open already. */
export function followLog() {
  const log = document.getElementById("log");
  const path = log?.dataset.stream;
  if (log === current.log && path === current.path) return;
  current.socket?.close();
  current = { log, path };
  if (!log) return;

  const socket = (current.socket = new WebSocket(`ws://${location.host}${path}`));
  socket.onopen = () => log.replaceChildren();
  socket.onmessage = (event) => append(log, JSON.parse(event.data));
  socket.onclose = () =>
    setTimeout(() => {
      if (current.socket !== socket) return;
      current = {};
      followLog();
    }, RECONNECT_MS);
}

function append(log, { notes, lines }) {
  const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 24;
  log.append(...notes.map((text) => line(text, { note: "" })));
  log.append(...lines.map(([rank, text]) => line(text, { rank })));
  while (log.childElementCount > MAX_LINES) log.firstChild.remove();
  if (isAtEnd) log.scrollTop = log.scrollHeight;
}

function line(text, data) {
  const element = document.createElement("div");
  element.textContent = text || " ";
  Object.assign(element.dataset, data);
  return element;
}
