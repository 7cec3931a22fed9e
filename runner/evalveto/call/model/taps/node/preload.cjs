// The tap for Node, which NODE_OPTIONS loads before the app. ../../protocol.py has what it says to the runner.

const TAP = Symbol.for("evalveto.tap");
const { EVALVETO_WATCH, EVALVETO_WATCH_PATHS } = process.env;

if (EVALVETO_WATCH && EVALVETO_WATCH_PATHS && !(TAP in globalThis)) {
  const calls = require("./calls.cjs");
  Object.defineProperty(globalThis, TAP, { value: { run: calls.run } });
  // Without the timers, a reply could be served that the app would never have waited for. So they come first.
  try {
    for (const part of ["./timers.cjs", "./calls.cjs", "./fetch.cjs", "./http.cjs"]) require(part).install();
    require("node:module").syncBuiltinESMExports();
  } catch {
    // This Node lets nothing more be wrapped, as under --frozen-intrinsics. That traffic goes unseen.
  }
}
