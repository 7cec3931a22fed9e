// `app.patch`: a function's body is replaced in its file's JavaScript, so no reference to it can reach the real one.

/**
 * @typedef {{tool: string, target: string, file: string, path: string[], isOptional: boolean, isGuess: boolean}} Patch
 *   A side may lack an optional one. A guess is a function of that name in another file.
 * @typedef {any} Node of an ESTree
 * @typedef {{start: number, end: number, text: string}} Edit
 */

// The global through which rewritten code reaches its stand-ins. It is short, so that a call fits into a body.
export const STAND_INS = "$veto";
const FUNCTION = /^(Function(Declaration|Expression)|ArrowFunctionExpression)$/;

/** @type {(node: Node) => string} */
function nameOf(node) {
  if (node?.type === "MemberExpression") return `${nameOf(node.object)}.${nameOf(node.property)}`;
  return node?.type === "ThisExpression" ? "this" : String(node?.name ?? node?.value);
}

/**
 * @param {Node[]} members of an object or a class
 * @param {string} name
 */
function member(members, name) {
  return members.findLast((item) => item.key && nameOf(item.key) === name)?.value;
}

/**
 * It, and all the nodes inside it.
 * @param {Node} node
 * @param {Node[]} found
 */
function walk(node, found = []) {
  if (node.type) found.push(node);
  for (const inner of Object.values(node)) if (inner && typeof inner === "object") walk(inner, found);
  return found;
}

/** What a file defines at its top level. */
class Definitions {
  /** @param {Node} program */
  constructor(program) {
    /** @type {Map<string, Node>} */
    this.locals = new Map();
    /** @type {Map<string, Node>} null for what another file defines */
    this.exports = new Map();
    /** @type {Node} `module.exports` */
    this.whole = undefined;
    this.exportsOthers = false;
    this.nodes = walk(program);
    /** @type {string[]} the names and paths that are given a value after their declaration */
    this.assigned = this.nodes.filter(({ type }) => type === "AssignmentExpression").map(({ left }) => nameOf(left));
    for (const statement of program.body) this.read(statement);
  }

  /**
   * Which value it then has depends on the time.
   * @param {string[]} path
   */
  isReassigned(path) {
    return this.assigned.some((name) => `${path.join(".")}.`.startsWith(`${name}.`));
  }

  /** @param {Node} node */
  read(node) {
    if (node.type === "ExpressionStatement") this.read(node.expression);
    else if (/^(Function|Class)Declaration$/.test(node.type)) this.locals.set(node.id?.name, node);
    else if (node.type === "VariableDeclaration") {
      for (const { id, init } of node.declarations) {
        if (id.name) this.locals.set(id.name, init);
        else for (const { value } of id.properties ?? []) this.locals.set(value?.name, null);
      }
    } else if (node.type === "ImportDeclaration") {
      for (const { local } of node.specifiers) this.locals.set(local.name, null);
    } else if (node.type.startsWith("Export")) {
      if (node.declaration) this.read(node.declaration);
      if (node.type === "ExportDefaultDeclaration") this.exports.set("default", node.declaration);
      for (const item of node.specifiers ?? [])
        this.exports.set(nameOf(item.exported), node.source ? null : item.local);
      this.exportsOthers ||= node.type === "ExportAllDeclaration";
    } else if (node.type === "AssignmentExpression") {
      const [, name] = /^(?:module\.)?exports\.([\w$]+)$/.exec(nameOf(node.left)) ?? [];
      if (name) this.exports.set(name, node.right);
      else if (nameOf(node.left) === "module.exports" && nameOf(node.right.callee) !== "__toCommonJS") {
        this.whole = node.right;
      }
    } else if (node.type === "CallExpression") this.readCall(node);
  }

  /**
   * What tsx makes of a module's exports in CommonJS, inside a function that it calls at once.
   * @param {Node} call
   */
  readCall({ callee, arguments: given }) {
    if (FUNCTION.test(callee.type)) for (const statement of callee.body.body ?? []) this.read(statement);
    else if (callee.name === "__export") {
      for (const { key, value } of given[1].properties) this.exports.set(nameOf(key), value.body);
    }
    this.exportsOthers ||= /^__(reExport|exportStar)$/.test(callee.name);
  }

  /**
   * The function's node, or else the expression whose value holds it at `path`.
   * @param {string[]} path
   * @returns {{node: Node, path: string[]} | null | undefined} null where it is elsewhere; undefined where there is none
   */
  find([name, ...path]) {
    const known = [this.exports, this.locals].find((names) => names.has(name));
    if (known === this.locals && this.isReassigned([name, ...path])) return null;
    if (known) return this.follow(known.get(name), path);
    if (this.whole) return this.follow(this.whole, name === "default" ? path : [name, ...path]);
    return this.exportsOthers ? null : undefined;
  }

  /**
   * @param {Node} node
   * @param {string[]} path
   * @returns {ReturnType<Definitions["find"]>}
   */
  follow(node, path) {
    const [name, ...rest] = path;
    const inside = (/** @type {Node} */ found) => found && this.follow(found, rest);
    if (!node) return null;
    if (FUNCTION.test(node.type)) return name || node.generator ? null : { node, path };
    if (node.type === "Identifier") {
      return this.isReassigned([node.name, ...path]) ? null : this.follow(this.locals.get(node.name), path);
    }
    if (node.type === "MemberExpression") return this.follow(node.object, [nameOf(node.property), ...path]);
    if (node.type === "ObjectExpression" && name) {
      const isSpread = node.properties.some((/** @type {Node} */ item) => !item.key);
      return inside(member(node.properties, name)) ?? (isSpread || member(node.properties, name) ? null : undefined);
    }
    if (node.type.startsWith("Class") && name) {
      // TypeScript may move a field into the constructor.
      const steps = member(node.body.body, "constructor")?.body.body.map((/** @type {Node} */ step) => step.expression);
      const field = steps?.find((/** @type {Node} */ step) => nameOf(step?.left) === `this.${name}`)?.right;
      const found = field ?? member(node.body.body, name);
      return found || !node.superClass ? inside(found) : null;
    }
    const callee = nameOf(node.callee);
    if (callee === "__name") return this.follow(node.arguments[0], path);
    if (callee.endsWith(".bind")) return this.follow(node.callee.object, path);
    if (/^(require|__toESM|__import(Star|Default))$/.test(callee)) return null;
    if (node.type === "NewExpression" && this.locals.get(callee)) return this.follow(node.callee, path);
    // A framework's `tool({execute})` may keep the function under another name.
    const [given] = name === "execute" ? (node.arguments ?? []) : [];
    if (member(given?.properties ?? [], name)) return this.follow(given, path);
    // As with a decorator, the wrapper in `withRetry(async (order) => ...)` stays. A callback or a getter is not that.
    const wrapped = name ? [] : (node.arguments ?? []).map((/** @type {Node} */ item) => this.follow(item, [])?.node);
    const inner = wrapped.find((/** @type {Node} */ item) => item?.params);
    if (node.type === "CallExpression" && inner?.async && inner.params.length) return { node: inner, path };
    return /^(Call|New|Await|Conditional|Logical)Expression$/.test(node.type) ? { node, path } : null;
  }

  /**
   * The fields of an object that holds a function's arguments by name.
   * @param {Node} pattern
   * @returns {string[]}
   */
  fields(pattern) {
    if (pattern?.type === "Identifier") {
      const stem = pattern.name.replace(/\d$/, ""); // tsx numbers a name that hides one of the file's
      return [`${this.locals.has(stem) ? stem : pattern.name}:${pattern.name}`];
    }
    if (pattern?.type === "Property") {
      const { name } = pattern.value.left ?? pattern.value;
      return name ? [`${JSON.stringify(nameOf(pattern.key))}:${name}`] : this.fields(pattern.value);
    }
    const parts = pattern ? (pattern.properties ?? pattern.elements ?? [pattern.left ?? pattern.argument]) : [];
    return parts.flatMap((/** @type {Node} */ part) =>
      pattern.properties && part.argument ? [`...${part.argument.name}`] : this.fields(part),
    );
  }
}

/**
 * @param {Definitions} file
 * @param {string} code
 * @param {Patch} patch
 * @param {number} number
 * @param {boolean} hasGuess where this file only passes the function on
 * @returns {Edit[]}
 */
function edits(file, code, patch, number, hasGuess) {
  const found = file.find(patch.path);
  if (!found && (patch.isGuess || (patch.isOptional && (found === undefined || hasGuess)))) return [];
  if (!found) {
    const why =
      found === null
        ? "is a generator, is assigned again, or isn't written in that file; name it where it is"
        : "isn't there";
    throw new Error(`the patch \`${patch.tool}\`: ${patch.target} ${why}`);
  }
  const { node, path } = found;
  if (!FUNCTION.test(node.type)) {
    // Only the running code knows this value, such as a client. If it wraps a function, the wrapper would be lost.
    const given = path.length || nameOf(node.callee).endsWith("promisify") ? [] : (node.arguments ?? []);
    const around = (/** @type {Node} */ item, /** @type {string} */ text) => [
      { start: item.start, end: item.start, text: ` ${STAND_INS}.${text},` },
      { start: item.end, end: item.end, text: ")" },
    ];
    const checked = given.filter((/** @type {Node} */ item) => item.type !== "SpreadElement");
    return [
      ...around(node, `replace(${number},${JSON.stringify(path)}`),
      ...checked.flatMap((/** @type {Node} */ item) => around(item, `noFunction(${number}`)),
    ];
  }
  const body = code.slice(node.body.start, node.body.end);
  const call = standInCall(file, code, node, patch, number);
  // The rest of the file keeps its place, for the source map.
  const lines = body.split("\n").map((line) => " ".repeat(line.length));
  lines[0] = (node.expression ? ` ${call}` : `{return ${call}}`).padEnd(lines[0].length);
  return [{ start: node.body.start, end: node.body.end, text: lines.join("\n") }];
}

/** @type {(file: Definitions, code: string, node: Node, patch: Patch, number: number) => string} */
function standInCall(file, code, node, patch, number) {
  // A tool's `execute` gets its framework's context in second place.
  const parameters = patch.path.at(-1) === "execute" ? node.params.slice(0, 1) : node.params;
  const isAsync = node.async || /\bPromise\b|\.then\(|\bfetch\(/.test(code.slice(node.body.start, node.body.end));
  const fields = parameters.flatMap((/** @type {Node} */ item) => file.fields(item));
  return `${STAND_INS}.call(${number},{${fields}},${Number(isAsync)})`;
}

/**
 * Only the running code knows what a class inherits. An override that calls `super`'s is like a wrapper.
 * @type {(file: Definitions, code: string, patch: Patch, number: number) => Edit[]}
 */
function overrideGuards(file, code, patch, number) {
  const heirs = patch.path.length > 1 ? file.nodes.filter((node) => node.superClass) : [];
  const name = patch.path[patch.path.length - 1];
  return heirs.flatMap((heir) => {
    const node = file.follow(heir, [name])?.node;
    const isOwn = node?.params && node.start > heir.start && node.end < heir.end;
    if (!isOwn || code.slice(node.start, node.end).includes(`super.${name}`)) return [];
    const [test, call] = [`${STAND_INS}.inherits(this,${number})`, standInCall(file, code, node, patch, number)];
    const at = node.body.start + Number(!node.expression);
    // An expression's body may begin inside brackets, which then hold the whole choice.
    return [{ start: at, end: at, text: node.expression ? ` ${test}?${call}:` : `if(${test})return ${call};` }];
  });
}

/**
 * @param {string} code
 * @param {string} file
 * @param {Patch[]} patches
 */
export function mayOverride(code, file, patches) {
  const methods = patches.filter(({ path }) => path.length > 1).map(({ path }) => path[path.length - 1]);
  return !file.includes("node_modules") && methods.some((name) => code.includes(name)) && /\bextends\b/.test(code);
}

/**
 * @param {string} code JavaScript
 * @param {string} file
 * @param {Patch[]} patches of all files
 * @param {(code: string, options: object) => Node} parse acorn's
 */
export function rewrite(code, file, patches, parse) {
  const mark = `\n;${STAND_INS}.loaded(${JSON.stringify(file)},`;
  if (code.includes(mark)) return code;
  const options = { ecmaVersion: "latest", allowReturnOutsideFunction: true, allowAwaitOutsideFunction: true };
  const definitions = new Definitions(parse(code, { ...options, allowImportExportEverywhere: true }));
  const each = patches.map((patch, number) => {
    const hasGuess = patches.some(({ tool, isGuess }) => isGuess && tool === patch.tool);
    return patch.file === file ? edits(definitions, code, patch, number, hasGuess) : [];
  });
  const bodies = each.flat().filter(({ start, end }) => start < end);
  const guards = patches
    .flatMap((patch, number) => overrideGuards(definitions, code, patch, number))
    .filter((guard) => !bodies.some(({ start, end }) => start <= guard.start && guard.start < end));
  const all = [...each.flat(), ...guards];
  // Two targets may be one function.
  const apart = all.filter(
    (edit, at) => edit.start === edit.end || all.findIndex((e) => e.start === edit.start) === at,
  );
  let result = code;
  for (const { start, end, text } of apart.sort((one, other) => other.start - one.start)) {
    result = result.slice(0, start) + text + result.slice(end);
  }
  // A body takes one edit. A value takes two, and counts once it has turned out to be a function.
  return `${result}${mark}${JSON.stringify(patches.filter((_, at) => each[at].length === 1).map(({ tool }) => tool))});\n`;
}

/**
 * What rewritten code calls.
 * @param {Patch[]} patches
 * @param {typeof import("./tools.mjs").standIn} standIn
 */
export function standIns(patches, standIn) {
  return {
    /** @type {Set<string>} those that have run in their rewritten form */
    files: new Set(),
    /** @type {Set<string>} those whose function was found */
    tools: new Set(),
    /** @type {(file: string, tools: string[]) => void} */
    loaded(file, tools) {
      this.files.add(file);
      for (const tool of tools) this.tools.add(tool);
    },
    /** @type {(number: number, named: Record<string, unknown>, isAsync: boolean) => unknown} */
    call: (number, named, isAsync) => standIn(patches[number].tool, named, isAsync),
    /** @type {(object: any, number: number) => boolean} */
    inherits(object, number) {
      // The source of a class that has the patched method, or field, shows it.
      let kind = typeof object === "function" ? object : object?.constructor;
      while (typeof kind === "function") {
        const source = Function.prototype.toString.call(kind);
        if (source.split(`.call(${number},{`).length > source.split(`.inherits(this,${number})`).length) return true;
        kind = Object.getPrototypeOf(kind);
      }
      return false;
    },
    /** @type {(number: number, value: unknown) => unknown} */
    noFunction(number, value) {
      const { tool, target } = patches[number];
      if (typeof value !== "function") return value;
      const remedy = "name the function inside, or write that as an async one with parameters in the same file";
      throw new Error(
        `the patch \`${tool}\`: ${target} wraps a function, and the wrapper would go untested; ${remedy}`,
      );
    },
    /** @type {(number: number, path: string[], value: any) => unknown} */
    replace(number, path, value) {
      const { tool, target, isOptional, isGuess } = patches[number];
      const replacement = (/** @type {unknown[]} */ ...given) =>
        standIn(tool, Object.fromEntries(given.map((item, at) => [`argument${at + 1}`, item])), true);
      const holder = path.slice(0, -1).reduce((outer, name) => outer?.[name], value);
      const [name] = path.slice(-1);
      const real = name ? holder?.[name] : value;
      if ((real === undefined && isOptional) || (typeof real !== "function" && isGuess)) return value;
      if (typeof real !== "function") throw new Error(`the patch \`${tool}\`: ${target} is no function`);
      this.tools.add(tool);
      if (!name) return replacement;
      Object.defineProperty(holder, name, { value: replacement, configurable: true, writable: true });
      return value;
    },
  };
}
