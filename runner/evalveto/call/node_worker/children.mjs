// A process or a thread that the app starts belongs to no call, so it may not load a file with a patched function.
// The worker has each of them import this module first.

import childProcess from "node:child_process";
import { syncBuiltinESMExports } from "node:module";
import threads from "node:worker_threads";
import { install } from "./hooks.mjs";

const inherited = new URL(import.meta.url).searchParams.get("files");
if (inherited) {
  const patches = JSON.parse(inherited).map((/** @type {string} */ file) => ({ file }));
  install({ home: "", top: "", shared: [], parser: null, patches });
  keepFromChildren(patches);
}

/** @param {{file: string}[]} patches */
export function keepFromChildren(patches) {
  const files = JSON.stringify([...new Set(patches.map(({ file }) => file))]);
  const option = `--import=${new URL(`children.mjs?files=${encodeURIComponent(files)}`, import.meta.url)}`;
  const withOption = (options = "") => (options.includes(option) ? options : `${options} ${option}`.trim());
  process.env.NODE_OPTIONS = withOption(process.env.NODE_OPTIONS);

  // An MCP client, for one, gives its server an environment of its own.
  const prototype = /** @type {any} */ (childProcess.ChildProcess.prototype);
  const { spawn } = prototype;
  prototype.spawn = function (/** @type {{envPairs?: string[]}} */ options) {
    const isOptions = (/** @type {string} */ pair) => pair.startsWith("NODE_OPTIONS=");
    const pairs = options.envPairs ?? [];
    const own = withOption(pairs.find(isOptions)?.slice("NODE_OPTIONS=".length));
    options.envPairs = [...pairs.filter((pair) => !isOptions(pair)), `NODE_OPTIONS=${own}`];
    return spawn.call(this, options);
  };
  for (const name of /** @type {const} */ (["spawnSync", "execSync", "execFileSync"])) {
    const run = /** @type {Function} */ (childProcess[name]);
    const guarded = (/** @type {any} */ given) =>
      given?.env ? { ...given, env: { ...given.env, NODE_OPTIONS: withOption(given.env.NODE_OPTIONS) } } : given;
    childProcess[name] = (/** @type {unknown[]} */ ...given) => run(...given.map(guarded));
  }
  threads.Worker = class extends threads.Worker {
    /**
     * @param {string | URL} file
     * @param {threads.WorkerOptions} options
     */
    constructor(file, options = {}) {
      super(file, { ...options, execArgv: [...(options.execArgv ?? []), option] });
    }
  };
  syncBuiltinESMExports();
}
