// Node's module hooks. They run in the main thread or, on older versions, in one of their own.

import { existsSync, readFileSync } from "node:fs";
import Module, { createRequire } from "node:module";
import { dirname, isAbsolute, join, relative, sep } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { mayOverride, rewrite } from "./patch.mjs";

// It only tells a bundler that a module is for the server, and throws anywhere else.
const MARKER = "server-only";
const EMPTY = new URL("empty.cjs", import.meta.url);

/**
 * Without a parser, a patched file can't be loaded at all.
 * @type {{home: string, top: string, shared: string[], parser: string | null, patches: import("./patch.mjs").Patch[]}}
 */
let setup;

/** @param {typeof setup} data */
export function initialize(data) {
  setup = data;
}

/**
 * @param {string} file
 * @param {string} folder
 */
function isInside(file, folder) {
  return file === folder || file.startsWith(folder + sep);
}

/**
 * This side's own file, for one in the user's working tree. A link or an absolute path may lead there, and would
 * have the baseline run the candidate's code.
 * @param {string} file
 */
function ownFile(file) {
  const { home, top, shared } = setup;
  if (home === top || !isAbsolute(file) || !isInside(file, home)) return file;
  const allowed = [top, fileURLToPath(new URL(".", import.meta.url)).slice(0, -1), ...shared];
  const path = relative(home, file);
  if (path.split(sep).includes("node_modules")) return file;
  if (allowed.some((folder) => isInside(file, folder) && !isInside(home, folder))) return file;
  if (existsSync(join(top, path))) return join(top, path);
  throw new Error(`${path} is not in this commit, only in the working tree`);
}

/**
 * @param {string} name
 * @param {string} file
 * @param {string} top
 * @returns {string | undefined}
 */
export function nearest(name, file, top) {
  const folder = dirname(file);
  if (existsSync(join(folder, name))) return join(folder, name);
  return folder.length > top.length ? nearest(name, folder, top) : undefined;
}

/**
 * tsx knows only the app's aliases, so another package's `@/text` would lead to the app's file of that name.
 * @param {string} specifier
 * @param {string | undefined} importer
 * @param {string} file
 */
function refuseAForeignAlias(specifier, importer, file) {
  const areOwn = [importer, file].every((one) => one && isInside(one, setup.top) && !one.includes("node_modules"));
  if (!importer || !areOwn || /^(\.|\/|file:)/.test(specifier)) return;
  const [its, other] = [importer, file].map((one) => nearest("tsconfig.json", one, setup.top));
  if (!its || its === other || other !== process.env.TSX_TSCONFIG_PATH) return;
  const aliases = readFileSync(its, "utf8").matchAll(/"([^"*]+)(\*?)"\s*:\s*\[\s*"([^"*]*)/g);
  for (const [, alias, star, place] of aliases) {
    const fits = star ? specifier.startsWith(alias) : specifier === alias;
    if (!fits || file.startsWith(join(dirname(its), place))) continue;
    const said = `${relative(setup.top, importer)} imports ${specifier} by an alias of its own package`;
    throw new Error(`${said}, and only the app's are known; import it by a relative path, or build that package`);
  }
}

/**
 * @param {string} code
 * @param {string} file
 */
function patched(code, file) {
  const isNamed = setup.patches.some((patch) => patch.file === file);
  if (!(isNamed || (setup.parser && isInside(file, setup.top) && mayOverride(code, file, setup.patches)))) return code;
  if (!setup.parser) throw new Error(`${file} has a patched function, so no other process or thread may load it`);
  return rewrite(code, file, setup.patches, createRequire(import.meta.url)(setup.parser).parse);
}

/**
 * The next hook gives a promise only in a thread of its own.
 * @param {any} result
 * @param {(result: any) => any} change
 */
function after(result, change) {
  return result instanceof Promise ? result.then(change) : change(result);
}

/** @type {import("node:module").ResolveHookSync} */
export function resolve(specifier, context, next) {
  if (specifier === MARKER) return { url: EMPTY.href, format: "commonjs", shortCircuit: true };
  return after(next(specifier, context), (found) => {
    const file = found.url.startsWith("file:") && fileURLToPath(found.url);
    const importer = context.parentURL?.startsWith("file:") ? fileURLToPath(context.parentURL) : undefined;
    if (file) refuseAForeignAlias(specifier, importer, file);
    return !file || ownFile(file) === file ? found : next(pathToFileURL(ownFile(file)).href, context);
  });
}

/** @type {import("node:module").LoadHookSync} */
export function load(url, context, next) {
  return after(next(url, context), (loaded) => {
    const file = url.startsWith("file:") && fileURLToPath(url);
    if (!file || loaded.source == null || !setup.patches.length || !/\.[mc]?[jt]sx?$/.test(file)) return loaded;
    if (file.includes("node_modules") && !setup.patches.some((patch) => patch.file === file)) return loaded;
    const code = typeof loaded.source === "string" ? loaded.source : new TextDecoder().decode(loaded.source);
    return { ...loaded, source: patched(code, file) };
  });
}

// Before these, hooks in the main thread break on CommonJS, and tsx keeps its own in another thread too.
const HOOKS_IN_THIS_THREAD = { 22: [22, 3], 23: [Infinity, 0], 24: [11, 1], 25: [1, 0] };

function canHookInThisThread() {
  const [major, minor, patch] = process.versions.node.split(".").map(Number);
  const [leastMinor, leastPatch] = Reflect.get(HOOKS_IN_THIS_THREAD, major) ?? [0, 0];
  return major >= 22 && (minor > leastMinor || (minor === leastMinor && patch >= leastPatch));
}

/**
 * CommonJS goes past the hooks on older versions, and where tsx reads it.
 * @param {typeof setup} data
 */
export function install(data) {
  initialize(data);
  if (canHookInThisThread()) Module.registerHooks({ resolve, load });
  else Module.register(import.meta.url, { data });
  const common = /** @type {any} */ (Module);
  const [resolveFilename, compile] = [common._resolveFilename, common.prototype._compile];
  common._resolveFilename = function (/** @type {string} */ request, /** @type {any[]} */ ...rest) {
    if (request === MARKER) return fileURLToPath(EMPTY);
    const file = resolveFilename.call(this, request, ...rest);
    refuseAForeignAlias(request, rest[0]?.filename, file);
    return ownFile(file);
  };
  common.prototype._compile = function (/** @type {string} */ code, /** @type {[string]} */ ...rest) {
    return compile.call(this, patched(code, rest[0]), ...rest);
  };
}
