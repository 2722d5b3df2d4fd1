// Strokes on their way to the server. They go in order, and wait for it if it is away, so that none is lost.

import { Offline, change } from "./api.js";

const RETRY = 1500; // milliseconds

export const unsaved = new Set();
let last = Promise.resolve();

export function inTurn(send) {
  const sent = last.then(send);
  last = sent.catch(() => {});
  return sent;
}

// Sending a stroke twice does no harm, so it is sent until the server has either saved or refused it.
export function sendStroke(stroke, ondelay) {
  unsaved.add(stroke);
  async function insist() {
    for (;;) {
      try {
        return await change("paint/stroke", stroke);
      } catch (problem) {
        if (!(problem instanceof Offline || problem.status >= 500 || problem.status === 401)) throw problem;
        ondelay(problem);
        await new Promise((resolve) => setTimeout(resolve, RETRY));
      }
    }
  }
  return inTurn(insist).finally(() => unsaved.delete(stroke));
}

addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());
