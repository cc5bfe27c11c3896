// Keeps the page current, and its filters in the URL. The server renders everything but the logs.

import { moveInGrid } from "./grid.js";
import { followLog } from "./log.js";
import { patch } from "./patch.js";

const REFRESH_MS = 1000;
const TYPING_MS = 150;
const main = document.getElementById("main");
let timer, request;

function refreshIn(milliseconds) {
  request?.abort();
  clearTimeout(timer);
  timer = setTimeout(refresh, milliseconds);
}

async function refresh() {
  if (document.hidden || !main.hasAttribute("data-refresh")) return;
  const { signal } = (request = new AbortController());
  const began = performance.now();
  const html = await fetch(location.href, { signal })
    .then((reply) => (reply.ok || reply.status === 404 ? reply.text() : ""))
    .catch(() => "");
  if (signal.aborted) return;
  const page = new DOMParser().parseFromString(html, "text/html");
  document.getElementById("stopped").hidden = Boolean(page.getElementById("main"));
  if (page.getElementById("main")) show(page);
  // A page that is slow to make is asked for less often.
  refreshIn(Math.min(Math.max(REFRESH_MS, 4 * (performance.now() - began)), 5 * REFRESH_MS));
}

function show(page) {
  const focused = document.activeElement;
  document.title = page.title;
  for (const id of ["notices", "main"]) patch(document.getElementById(id), page.getElementById(id));
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
  followLog();
}

function applyFilters(event) {
  const form = event.target.closest("form");
  if (!form) return;
  if (event.type === "submit") event.preventDefault();
  const fields = new FormData(form);
  fields.set("state", new URLSearchParams(location.search).get("state") ?? "");
  const query = String(new URLSearchParams([...fields].filter(([, value]) => value)));
  history.replaceState(null, "", query ? `/?${query}` : "/");
  refreshIn(TYPING_MS);
}

function followInPlace(event) {
  const link = event.target.closest("a[data-in-place]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.replaceState(null, "", link.href);
  refreshIn(0);
}

function focusSearch(event) {
  const search = document.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target === search) return;
  event.preventDefault();
  search.focus();
}

// The cookie has the token now, so it need not stay on the screen or in the history.
const address = new URL(location.href);
address.searchParams.delete("token");
history.replaceState(null, "", address);

main.addEventListener("input", applyFilters);
main.addEventListener("submit", applyFilters);
main.addEventListener("click", followInPlace);
main.addEventListener("keydown", moveInGrid);
document.addEventListener("keydown", focusSearch);
document.addEventListener("visibilitychange", () => refreshIn(0));
followLog();
refreshIn(REFRESH_MS);
