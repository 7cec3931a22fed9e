// What belongs to the whole process, so that a call which changes it would disturb the others.
// That is the working directory and each environment variable, which goes by `$NAME`.

import { syncBuiltinESMExports } from "node:module";
import { calls } from "./calls.mjs";

const { env, chdir } = process;

/** @param {string} name */
function read(name) {
  try {
    return name === "directory" ? process.cwd() : env[name.slice(1)];
  } catch {
    return undefined; // the directory has been removed
  }
}

/**
 * @param {string} name
 * @param {string | undefined} value
 */
function write(name, value) {
  if (value === undefined) delete env[name.slice(1)];
  else if (name === "directory") chdir(value);
  else env[name.slice(1)] = value;
}

export class ProcessState {
  /** @param {string[]} setUp what the app is known to change once, for all its calls */
  constructor(setUp) {
    this.setUp = new Set(setUp);
    /** @type {Map<string, string | undefined>} as importing the app left it */
    this.home = new Map();
    /** @type {Set<string>} if only for a moment */
    this.changed = new Set();
    /** @type {Set<string>} */
    this.undone = new Set();
    process.chdir = (directory) => {
      chdir(directory);
      this.note("directory");
    };
    process.env = new Proxy(env, {
      set: (_, name, value) => Reflect.set(env, name, value) && this.note(`$${String(name)}`),
      deleteProperty: (_, name) => Reflect.deleteProperty(env, name) && this.note(`$${String(name)}`),
    });
    syncBuiltinESMExports();
  }

  /** @param {string} name */
  note(name) {
    calls.current()?.written.add(name);
    if (this.home.size && read(name) !== this.home.get(name) && !this.setUp.has(name)) this.changed.add(name);
    return true;
  }

  remember() {
    for (const name of ["directory", ...Object.keys(env).map((key) => `$${key}`)]) this.home.set(name, read(name));
  }

  /**
   * Undoes what the call left changed, and gives what the runner must know.
   * @param {import("./calls.mjs").Call} call
   */
  endCall({ written }) {
    if (!this.changed.size) return {};
    if (calls.overlapped) return { disturbed: true, missed: [...this.changed].filter((name) => !written.has(name)) };
    const left = [...this.changed].filter((name) => read(name) !== this.home.get(name));
    // It may count on a change that the app makes only once.
    const missed = [...this.undone].filter((name) => !written.has(name) && !left.includes(name));
    if (missed.length) return { disturbed: true, missed };
    for (const name of left) {
      write(name, this.home.get(name));
      this.undone.add(name);
    }
    this.changed = new Set(this.undone);
    return { left };
  }
}
