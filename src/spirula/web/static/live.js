// A part of the page that loads its data from the server, and again whenever that may have changed.

import { element, failure, fill } from "./parts.js";
import { restoreScroll } from "./route.js";
import { server, watch } from "./server.js";

// `on` picks what the data depend on from the server's info. While `isHeld` gives true, changes there must wait.
// The result is an element with the methods `reload`, and `catchUp` for the end of a hold.
export function live(signal, { placeholder, load, render, on = () => null, isHeld = () => false }) {
  const slot = element("div", { ariaBusy: "true" }, placeholder);
  let shown;
  let loading = null;
  let isStale = false;

  function show(text, content) {
    if (text !== shown) fill(slot, content());
    shown = text;
    slot.ariaBusy = "false";
    restoreScroll();
  }

  async function reload({ mayWait = false } = {}) {
    isStale = false;
    const own = (loading = load());
    const outcome = await own.then(
      (data) => ({ data }),
      (problem) => ({ problem }),
    );
    if (own !== loading || signal.aborted) return;
    loading = null;
    if (mayWait && isHeld()) isStale = true;
    else if (outcome.problem) show(outcome.problem.message, () => failure(outcome.problem));
    else show(JSON.stringify([outcome.data, server.returns]), () => render(outcome.data));
    catchUp();
  }

  function catchUp() {
    if (isStale && !loading && !isHeld()) reload({ mayWait: true });
  }

  watch(signal, on, () => {
    isStale = true;
    catchUp();
  });
  reload();
  return Object.assign(slot, { reload, catchUp });
}

// A part of the page that is drawn from the server's info alone.
export function following(signal, pick, render) {
  const slot = element("div.following");
  const draw = () => fill(slot, render(pick(server.info)));
  watch(signal, pick, draw);
  return draw();
}
