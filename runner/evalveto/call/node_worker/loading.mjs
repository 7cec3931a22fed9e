// Importing the function, as the project's own tools would.

import { existsSync, realpathSync, statSync } from "node:fs";
import Module from "node:module";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { Mistake } from "./errors.mjs";
import * as hooks from "./hooks.mjs";
import { STAND_INS, standIns } from "./patch.mjs";
import { keywordsOf, unpacksSecond } from "./signature.mjs";
import { standIn } from "./tools.mjs";

/**
 * @typedef {object} Setup the runner's first message
 * @property {string} entry
 * @property {string} root
 * @property {string} folder the config's
 * @property {string} top this side's tree
 * @property {string} home the user's working tree
 * @property {string[]} shared
 * @property {string[]} set_up
 * @property {boolean} check
 * @property {number} limit
 * @property {{tool: string, target: string, kind: string, lent: boolean}[]} patch
 * @property {string} loader the folder of tsx
 * @property {string | null} parser the folder of acorn
 */

// Before these, hooks in the main thread break on CommonJS, and tsx keeps its own in another thread too.
const HOOKS_IN_THIS_THREAD = { 22: [22, 3], 23: [Infinity, 0], 24: [11, 1], 25: [1, 0] };

function canHookInThisThread() {
  const [major, minor, patch] = process.versions.node.split(".").map(Number);
  const [leastMinor, leastPatch] = Reflect.get(HOOKS_IN_THIS_THREAD, major) ?? [0, 0];
  return major >= 22 && (minor > leastMinor || (minor === leastMinor && patch >= leastPatch));
}

/**
 * @param {string} target such as `src/triage.ts:triage`
 * @param {Setup} setup
 */
function locate(target, setup) {
  const [where, name] = target.split(/:(?=[^:]*$)/);
  const places = [setup.root, setup.folder].map((folder) => resolve(folder, where));
  const files = new Set(places.filter((file) => statSync(file, { throwIfNoEntry: false })?.isFile()));
  if (files.size > 1) throw new Mistake(`${where} is both in app.root and beside the config; write the longer path`);
  const [file] = files;
  return { where, file: file && realpathSync(file), path: name.split(".") };
}

/**
 * @param {string} name
 * @param {string} file
 * @param {string} top
 * @returns {string | undefined}
 */
function nearest(name, file, top) {
  const folder = dirname(file);
  if (existsSync(join(folder, name))) return join(folder, name);
  return folder.length > top.length ? nearest(name, folder, top) : undefined;
}

/**
 * @param {Setup} setup
 * @param {string} entry
 * @param {import("./patch.mjs").Patch[]} patches
 */
async function installLoader(setup, entry, patches) {
  const configs = [entry, join(setup.root, "*")].flatMap((file) =>
    ["tsconfig.json", "jsconfig.json"].map((name) => nearest(name, file, setup.top)),
  );
  const config = configs.find(Boolean);
  if (config) process.env.TSX_TSCONFIG_PATH ??= config;
  process.setSourceMapsEnabled(true);
  await import(pathToFileURL(Module.createRequire(join(setup.loader, "package.json")).resolve("tsx")).href);

  // Ours come last, so they see the file that tsx has found, and the JavaScript that it has made.
  const data = { ...setup, patches };
  hooks.initialize(data);
  if (canHookInThisThread()) Module.registerHooks({ resolve: hooks.resolve, load: hooks.load });
  else Module.register("./hooks.mjs", import.meta.url, { data });
  const common = /** @type {any} */ (Module);
  const [resolveFilename, compile] = [common._resolveFilename, common.prototype._compile];
  common._resolveFilename = function (/** @type {string} */ request, /** @type {unknown[]} */ ...rest) {
    if (request === hooks.MARKER) return fileURLToPath(hooks.EMPTY);
    return hooks.ownFile(resolveFilename.call(this, request, ...rest));
  };
  common.prototype._compile = function (/** @type {string} */ code, /** @type {[string]} */ ...rest) {
    return compile.call(this, hooks.patched(code, rest[0]), ...rest);
  };
}

/** @param {object} exported */
function offer(exported) {
  const names = Object.keys(exported).filter((name) => /^[\w$]+$/.test(name) && name !== "__esModule");
  return names.length ? `it exports ${names.slice(0, 12).join(", ")}` : "it exports nothing, so add `export`";
}

/**
 * The function, and the object that it is a method of.
 * @param {any} namespace
 * @param {string} where
 * @param {string[]} path
 */
function find(namespace, where, path) {
  // Of CommonJS, which TypeScript is outside a package of the type `module`, all the exports are the default one.
  const { default: whole, ...named } = namespace;
  const isCommon = whole?.__esModule || (!(path[0] in namespace) && path[0] in Object(whole));
  let [owner, found] = [undefined, isCommon ? whole : namespace];
  for (const [depth, name] of path.entries()) {
    if (typeof found === "function" && !(name in found) && name in Object(found.prototype)) {
      if (found.length) throw new Mistake(`\`${path[depth - 1]}\` takes arguments; export an instance, and name that`);
      found = new found();
    }
    if (!(name in Object(found))) {
      const said = `${where} has no \`${path.slice(0, depth + 1).join(".")}\``;
      throw new Mistake(depth ? said : `${said}; ${offer(isCommon ? whole : whole ? namespace : named)}`, where);
    }
    [owner, found] = [found, found[name]];
  }
  const isClass = typeof found === "function" && /^class\b/.test(Function.prototype.toString.call(found));
  if (typeof found === "function" && !isClass) return { owner, found };
  const holder = Object(isClass ? found.prototype : found);
  const method = ["generate", "invoke", "run", "ask", "answer"].find((name) => typeof holder[name] === "function");
  const remedy = `name a function, or a method as in ${where}:${path.join(".")}.${method ?? "METHOD"}`;
  throw new Mistake(`\`${path.join(".")}\` is ${isClass ? "a class" : "no function"}; ${remedy}`);
}

/**
 * Each patched file has been rewritten, or else its real function could run.
 * @param {import("./patch.mjs").Patch[]} patches
 * @param {Set<string>} rewritten
 * @param {string} entry
 * @param {string} top
 */
async function confirm(patches, rewritten, entry, top) {
  const unused = patches.filter(({ file }) => !rewritten.has(file));
  for (const { file, target } of unused) {
    const manifest = nearest("package.json", file, top);
    if (manifest && manifest !== nearest("package.json", entry, top) && /\.[mc]?tsx?$/.test(file)) {
      const { exports, main } = Module.createRequire(manifest)(manifest);
      if (/(dist|build|lib|out)\/[^"]*\.[mc]?js"/.test(JSON.stringify(exports ?? main))) {
        throw new Mistake(`the app imports the build of the package that holds ${target}; patch the built file`);
      }
    }
    await import(pathToFileURL(file).href);
    if (!rewritten.has(file)) throw new Mistake(`${target} can't be patched, as another loader reads its file`);
  }
}

/** @param {Setup} setup */
export async function load(setup) {
  const { where, file, path } = locate(setup.entry, setup);
  if (!file) throw new Mistake(`there is no file ${where} in app.root or beside the config`, "");
  const listed = setup.patch.filter(({ kind }) => kind === "node");
  const patches = listed.flatMap(({ tool, target, lent }) => {
    const [place, isOptional] = [locate(target, setup), lent || setup.check];
    if (!(place.file || isOptional)) throw new Mistake(`the patch \`${tool}\`: there is no file ${place.where}`);
    return place.file ? [{ tool, target, isOptional, file: place.file, path: place.path }] : [];
  });
  const rewritten = new Set();
  Object.defineProperty(globalThis, STAND_INS, { value: standIns(patches, rewritten, standIn) });
  await installLoader(setup, file, patches);
  const namespace = await import(pathToFileURL(file).href);
  if (!setup.check) await confirm(patches, rewritten, file, setup.top);
  const { owner, found } = find(namespace, where, path);

  const isHandler = path.at(-1) === "POST"; // a route of Next.js and the like
  const own = isHandler ? [] : keywordsOf(found);
  const unpacks = unpacksSecond(found);
  return {
    keywords: own,
    /**
     * @param {unknown} input
     * @param {Record<string, unknown>} keywords
     */
    call(input, { tools, ...keywords }) {
      if (tools && own.includes("tools")) keywords.tools = tools;
      if (!isHandler) {
        const takesThem = unpacks || own.some((name) => name !== "**") || Object.keys(keywords).length > 0;
        return found.call(owner, input, ...(takesThem || (own.length && found.length > 1) ? [keywords] : []));
      }
      const headers = { "content-type": "application/json" };
      const request = new Request("http://localhost/", { method: "POST", headers, body: JSON.stringify(input) });
      return found.call(owner, request, { params: {} });
    },
  };
}
