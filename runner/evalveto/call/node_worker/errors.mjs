// What the runner is told of an error.

import { dirname, isAbsolute, relative, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { inspect } from "node:util";

/** The worker's own complaint. Its message holds nothing of the app's data. */
export class Mistake extends Error {
  /**
   * @param {string} message
   * @param {string} [missing] the file that lacks the function; empty where there is no such file
   */
  constructor(message, missing) {
    super(message);
    this.missing = missing;
  }
}

const MOST_CAUSES = 10;
const NO_CONNECTION = /^(ECONN(REFUSED|RESET)|ETIMEDOUT|EAI_AGAIN|ENOTFOUND|E(HOST|NET)UNREACH|UND_ERR_SOCKET)$/;
const TIMED_OUT = /^(ECONNABORTED|UND_ERR_(HEADERS|BODY)_TIMEOUT)$/;
const FRAME = /^\s+at (?:async )?(?:.*? \()?((?:file:\/\/)?\/.*?)(?:\?.*)?:(\d+):\d+\)?$/gm;

/** @param {any} error */
function* causes(error) {
  for (let depth = 0; error && typeof error === "object" && depth < MOST_CAUSES; depth++) {
    yield error;
    // The AI SDK's RetryError has a `lastError`, and an AggregateError has `errors`.
    error = error.lastError ?? error.cause ?? error.errors?.[0];
  }
}

/** @param {object} error */
function* classes(error) {
  for (let kind = Object.getPrototypeOf(error); kind; kind = Object.getPrototypeOf(kind)) yield kind.constructor?.name;
}

/**
 * The innermost place in the app's own files.
 * @param {string} stack
 * @param {string} root
 */
function placeIn(stack, root) {
  const worker = fileURLToPath(new URL(".", import.meta.url));
  const own = [...stack.matchAll(FRAME)]
    .map(([, file, line]) => ({ file: isAbsolute(file) ? file : fileURLToPath(file), line }))
    .find(({ file }) => !file.startsWith(worker) && !relative(root, file).split(sep).includes("node_modules"));
  return own && `${relative(root, own.file)}:${own.line}`;
}

/**
 * What a client's error holds of the provider's reply.
 * @param {any} error
 * @param {Record<string, any>} facts
 */
function noteReply(error, facts) {
  const { response } = error;
  const statuses = [error.status, error.statusCode, response?.status, response?.statusCode];
  statuses.push(error.originalStatusCode, error.$metadata?.httpStatusCode); // the model's, then Bedrock's
  facts.status ??= statuses.find((status) => Number.isInteger(status) && status >= 400 && status < 600);
  facts.names.push(error.type, error.code, error.error?.type, error.error?.error?.type);
  for (const headers of [error.headers, error.responseHeaders, response?.headers, error.$response?.headers]) {
    for (const [name, value] of headers?.[Symbol.iterator] ? headers : Object.entries(headers ?? {})) {
      if (/retry/i.test(name)) facts.headers[name.toLowerCase()] = String(value);
    }
  }
  const body = error.responseBody ?? response?.data ?? error.error;
  if (body) facts.body += `${(typeof body === "string" ? body : inspect(body, { depth: 3 })).slice(0, 2000)}\n`;
}

/**
 * @param {any} error
 * @param {string} root
 */
function factsOf(error, root) {
  const kind = error?.name && error.name !== "Error" ? error.name : error?.constructor?.name;
  /** @type {Record<string, any>} */
  const facts = {
    kind: error instanceof Mistake || typeof error?.stack !== "string" ? "Error" : String(kind),
    message: typeof error === "string" ? error : String(error?.message ?? inspect(error)),
    names: [],
    headers: {},
    body: "",
    place: placeIn(String(error?.stack), root),
    ours: error instanceof Mistake,
    missing: error instanceof Mistake ? error.missing : undefined,
  };
  if (/MODULE_NOT_FOUND/.test(error?.code)) {
    facts.message = facts.message.split("\nRequire stack")[0];
    const [, file] = /'([./].*?)'/.exec(facts.message) ?? [];
    if (file) facts.missing = relative(root, resolve(dirname(error.requireStack?.[0] ?? root), file));
  }
  facts.message = facts.message.replaceAll(root + sep, ""); // each side has another
  for (const cause of causes(error)) {
    const names = [cause.name, ...classes(cause)];
    facts.names.push(...names);
    if (cause !== error) facts.body += `${cause.message}\n`;
    if (NO_CONNECTION.test(cause.code)) facts.names.push("ConnectionError");
    if (TIMED_OUT.test(cause.code)) facts.names.push("TimeoutError");
    // A web framework's error is the app's own answer.
    if (!names.some((name) => /^HTTPException$/i.test(name)) && !("expose" in cause)) noteReply(cause, facts);
  }
  facts.names = facts.names.filter((/** @type {unknown} */ name) => typeof name === "string");
  return facts;
}

/**
 * The facts from which the runner tells throttling and outages from the app's own mistakes.
 * @param {unknown} error anything can be thrown
 * @param {string} root
 */
export function describe(error, root) {
  try {
    return factsOf(error, root);
  } catch {
    return { kind: "Error", message: "", names: [], headers: {} }; // one of its properties is broken too
  }
}
