// Importing the function, as the project's own tools would.

import { readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import Module from "node:module";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { keepFromChildren } from "./children.mjs";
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
 * @property {number} stream_limit
 * @property {number} most_pieces
 * @property {{tool: string, target: string, kind: string, lent: boolean}[]} patch
 * @property {string} loader the folder of tsx
 * @property {string | null} parser the folder of acorn
 */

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
 * @param {Setup} setup
 * @param {string} entry
 * @param {import("./patch.mjs").Patch[]} patches
 */
async function installLoader(setup, entry, patches) {
  const configs = [entry, join(setup.root, "*")].flatMap((file) =>
    ["tsconfig.json", "jsconfig.json"].map((name) => hooks.nearest(name, file, setup.top)),
  );
  const config = configs.find(Boolean);
  if (config) process.env.TSX_TSCONFIG_PATH ??= config;
  process.setSourceMapsEnabled(true);
  await import(pathToFileURL(Module.createRequire(join(setup.loader, "package.json")).resolve("tsx")).href);

  // Ours come last, so they see the file that tsx has found, and the JavaScript that it has made.
  hooks.install({ ...setup, patches });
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
  /** @type {(new () => object) | undefined} the class, where the path is `Class.method` */
  let kind;
  for (const [depth, name] of path.entries()) {
    if (typeof found === "function" && !(name in found) && name in Object(found.prototype)) {
      if (found.length) throw new Mistake(`\`${path[depth - 1]}\` takes arguments; export an instance, and name that`);
      if (depth === path.length - 1) [kind, found] = [found, found.prototype];
      else found = new found();
    }
    if (!(name in Object(found))) {
      const said = `${where} has no \`${path.slice(0, depth + 1).join(".")}\``;
      throw new Mistake(depth ? said : `${said}; ${offer(isCommon ? whole : whole ? namespace : named)}`, where);
    }
    [owner, found] = [found, found[name]];
  }
  const isClass = typeof found === "function" && /^class\b/.test(Function.prototype.toString.call(found));
  if (typeof found === "function" && !isClass) return { owner, found, kind };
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
  const unused = patches.filter(({ file, isGuess }) => !(isGuess || rewritten.has(file)));
  for (const { file, target } of unused) {
    const manifest = hooks.nearest("package.json", file, top);
    if (manifest && manifest !== hooks.nearest("package.json", entry, top) && /\.[mc]?tsx?$/.test(file)) {
      const { exports, main } = Module.createRequire(manifest)(manifest);
      if (/(dist|build|lib|out)\/[^"]*\.[mc]?js"/.test(JSON.stringify(exports ?? main))) {
        throw new Mistake(`the app imports the build of the package that holds ${target}; patch the built file`);
      }
    }
    await import(pathToFileURL(file).href);
    if (!rewritten.has(file)) throw new Mistake(`${target} can't be patched, as another loader reads its file`);
  }
}

/**
 * In a commit from before a patch, its function may still be in another file.
 * @param {string} name
 * @param {string} folder
 * @returns {string[]}
 */
function namesakes(name, folder) {
  const defines = new RegExp(`(function\\s+|(class|const|let|var)\\s+|exports\\.)${name.replaceAll("$", "\\$")}\\b`);
  return readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    const path = join(folder, entry.name);
    if (entry.name.startsWith(".") || entry.name === "node_modules") return [];
    if (entry.isDirectory()) return namesakes(name, path);
    return entry.isFile() && /\.[mc]?[jt]sx?$/.test(path) && defines.test(readFileSync(path, "utf8")) ? [path] : [];
  });
}

/**
 * @param {Setup["patch"]} listed
 * @param {Setup} setup
 * @returns {import("./patch.mjs").Patch[]}
 */
function placed(listed, setup) {
  return listed.flatMap(({ tool, target, lent }) => {
    const { where, file, path } = locate(target, setup);
    const isOptional = lent || setup.check;
    if (!(file || isOptional)) throw new Mistake(`the patch \`${tool}\`: there is no file ${where}`);
    const mayHaveMoved = listed.every((other) => other.lent || other.tool !== tool);
    const others = mayHaveMoved ? namesakes(path[0], setup.top).filter((other) => other !== file) : [];
    const files = file ? [file, ...others] : others;
    return files.map((one) => ({ tool, target, path, isOptional, file: one, isGuess: one !== file }));
  });
}

const MOST_INSTANCES = 1024; // of conversations that may go on, which is more than can be under way at once
/** @type {Map<unknown, object>} */
const instances = new Map();

/**
 * Each attempt has its own, which may keep the conversation.
 * @param {new () => object} kind
 * @param {Record<string, any>} keywords
 */
function instanceFor(kind, { session, history }) {
  const instance = history?.length ? instances.get(session) : new kind();
  if (!instance) throw new Mistake("the instance that held the conversation is gone");
  instances.delete(session);
  if (history) instances.set(session, instance);
  if (instances.size > MOST_INSTANCES) instances.delete(instances.keys().next().value);
  return instance;
}

/** @param {Setup} setup */
export async function load(setup) {
  const { where, file, path } = locate(setup.entry, setup);
  if (!file) throw new Mistake(`there is no file ${where} in app.root or beside the config`, "");
  const listed = setup.patch.filter(({ kind }) => kind === "node");
  const patches = placed(listed, setup);
  const replaced = standIns(patches, standIn);
  Object.defineProperty(globalThis, STAND_INS, { value: replaced });
  await installLoader(setup, file, patches);
  if (patches.length) keepFromChildren(patches);
  const namespace = await import(pathToFileURL(file).href);
  if (!setup.check) await confirm(patches, replaced.files, file, setup.top);
  const { owner, found, kind } = find(namespace, where, path);

  const isHandler = path.at(-1) === "POST"; // a route of Next.js and the like
  const own = isHandler ? [] : keywordsOf(found);
  const unpacks = unpacksSecond(found);
  return {
    keywords: kind ? [...new Set([...own, "history", "session"])] : own,
    unpatched: listed.filter(({ tool, lent }) => lent && !replaced.tools.has(tool)).map(({ tool }) => tool),
    /**
     * @param {unknown} input
     * @param {Record<string, unknown>} keywords
     */
    call(input, { tools, ...keywords }) {
      const self = kind ? instanceFor(kind, keywords) : owner;
      if (kind && !own.includes("session")) delete keywords.session;
      if (kind && !own.includes("history") && !own.includes("**")) delete keywords.history;
      if (tools && own.includes("tools")) keywords.tools = tools;
      if (!isHandler) {
        const takesThem = unpacks || own.some((name) => name !== "**") || Object.keys(keywords).length > 0;
        return found.call(self, input, ...(takesThem || (own.length && found.length > 1) ? [keywords] : []));
      }
      const headers = { "content-type": "application/json" };
      const request = new Request("http://localhost/", { method: "POST", headers, body: JSON.stringify(input) });
      return found.call(self, request, { params: {} });
    },
  };
}
