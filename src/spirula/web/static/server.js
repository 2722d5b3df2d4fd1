// What the server says of itself. It is asked every second, so the page follows background work and other tabs.

import { get } from "./api.js";

const PAUSE = 1000; // milliseconds
const changes = new EventTarget();

export const server = { info: null, problem: null, returns: 0 }; // `returns` counts the times that it has come back

export async function refresh() {
  try {
    server.info = await get("info");
    if (server.problem) server.returns += 1;
    server.problem = null;
  } catch (problem) {
    server.problem = problem;
  }
  changes.dispatchEvent(new Event("change"));
}

// Call `react` whenever the value that `pick` takes from the server's info has changed, until `signal` is aborted.
export function watch(signal, pick, react) {
  const read = () => JSON.stringify([server.info && pick(server.info), server.returns]);
  let last = read();
  function compare() {
    const now = read();
    if (now === last) return;
    last = now;
    react();
  }
  changes.addEventListener("change", compare, { signal });
}

export async function keepAsking() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, PAUSE));
    if (!document.hidden) await refresh();
  }
}
