// Work that a call leaves running. It may still call a patched function, so the answer waits for it.

import { createHook } from "node:async_hooks";
import { subscribe } from "node:diagnostics_channel";
import { calls } from "./calls.mjs";

const LONGEST_WAIT = 2000; // ms; some work, such as a heartbeat, never ends
const [later, now] = [setTimeout, performance.now.bind(performance)]; // before the app can fake them

/** Notes each timer, file operation and request, for the call that started it. */
export function watchBackground() {
  /** @type {Set<unknown>} */
  const open = new Set();
  const started = (/** @type {() => boolean} */ isRunning) => {
    const call = calls.current();
    return Boolean(call?.toolsUrl && !call.isOver && call.work.push(isRunning));
  };
  createHook({
    init(id, type, _, /** @type {any} */ resource) {
      // A library's time-outs are cleared, or don't keep the process alive.
      if (type === "Timeout" || type === "Immediate") {
        started(() => !resource._destroyed && resource.hasRef() && resource._idleTimeout !== -1);
      } else if (type.startsWith("FSREQ") && started(() => open.has(id))) open.add(id);
    },
    after: (id) => void open.delete(id),
  }).enable();
  for (const [begin, ...ends] of [
    ["undici:request:create", "undici:request:trailers", "undici:request:error"],
    ["http.client.request.start", "http.client.response.finish", "http.client.request.error"],
  ]) {
    subscribe(begin, (/** @type {any} */ { request }) => started(() => open.has(request)) && open.add(request));
    for (const end of ends) subscribe(end, (/** @type {any} */ { request }) => open.delete(request));
  }
}

/** @param {import("./calls.mjs").Call} call */
export async function backgroundOf(call) {
  const deadline = now() + LONGEST_WAIT;
  // Twice in a row, since one piece may start the next just after it has ended.
  for (let quiet = 0; quiet < 2 && now() < deadline; ) {
    await call.lastTool;
    await new Promise((done) => calls.outside(() => later(done, 2)));
    call.work = call.work.filter((isRunning) => isRunning());
    quiet = call.work.length ? 0 : quiet + 1;
  }
}
