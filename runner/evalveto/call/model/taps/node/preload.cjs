// The tap for Node, which NODE_OPTIONS loads before the app. ../../protocol.py has what it says to the runner.

const TAP = Symbol.for("evalveto.tap");
const { EVALVETO_WATCH, EVALVETO_WATCH_PATHS } = process.env;

if (EVALVETO_WATCH && EVALVETO_WATCH_PATHS && Number.parseInt(process.versions.node, 10) >= 18 && !(TAP in global)) {
  try {
    Object.defineProperty(globalThis, TAP, { value: { run: require("./calls.cjs").run } });
    // Without the timers, a reply could be served that the app would never have waited for. So they come first.
    for (const part of ["./timers.cjs", "./calls.cjs", "./fetch.cjs", "./http.cjs"]) require(part).install();
    require("node:module").syncBuiltinESMExports();
  } catch {
    // This Node lets nothing more be read or wrapped, as under --permission. That traffic goes unseen.
  }
}
