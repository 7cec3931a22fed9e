// Finding the answer in what a function returns.

import { Mistake } from "./errors.mjs";

const DEEPEST = 100; // as the runner's limit

/** @param {any} value */
export function isRecord(value) {
  return Boolean(value) && typeof value === "object" && [Object.prototype, null].includes(Object.getPrototypeOf(value));
}

/** @param {(string | number)[]} route */
function at(route) {
  // A key that doesn't look like a field's name may be someone's data.
  const steps = route.map((step) =>
    typeof step === "number" ? `[${step}]` : /^[a-z_][A-Za-z_]{0,39}\d?$/.test(step) ? `.${step}` : ".*",
  );
  return route.length ? ` at \`${steps.join("").replace(/^\./, "")}\`` : "";
}

/**
 * As JSON.stringify reads it, except that what it would silently drop or blank is an error.
 * @param {any} value
 * @param {(string | number)[]} route where it stands in the answer
 * @returns {unknown}
 */
export function plain(value, route = []) {
  if (typeof value === "number" && !Number.isFinite(value)) {
    throw new Mistake(`it returned ${value}${at(route)}, which JSON has no number for; use null there`);
  }
  if (value == null || ["string", "number", "boolean"].includes(typeof value)) return value;
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  if (route.length > DEEPEST) {
    throw new Mistake(`it returned a value that holds itself, or is nested more than ${DEEPEST} levels deep`);
  }
  if (value instanceof Uint8Array) return decoded([value]);
  if (typeof value.toJSON === "function") {
    const simpler = value.toJSON();
    if (simpler !== value) return plain(simpler, route);
  }
  if (Array.isArray(value) || value instanceof Set || ArrayBuffer.isView(value)) {
    return Array.from(/** @type {any} */ (value), (item, index) => plain(item, [...route, index]));
  }
  const entries = value instanceof Map ? [...value] : Object.entries(value);
  const isPending = typeof value.then === "function" || Symbol.asyncIterator in Object(value);
  const isData = typeof value === "object" && !isPending && !(value instanceof Error) && entries.length > 0;
  if (isData || isRecord(value) || value instanceof Map) {
    return Object.fromEntries(entries.map(([key, item]) => [key, plain(item, [...route, String(key)])]));
  }
  const what = `it returned ${typeof value === "object" ? `an instance of ${value.constructor?.name || "a stream"}` : `a ${typeof value}`}`;
  throw new Mistake(`${what}${at(route)}, which is neither text nor a JSON value${isPending ? "; await it" : ""}`);
}

/** @param {Uint8Array[]} pieces */
function decoded(pieces) {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(Buffer.concat(pieces));
  } catch {
    throw new Mistake("it returned bytes that are not UTF-8 text");
  }
}

/** @typedef {{limit: number, stream_limit: number, most_pieces: number}} Limits */

/**
 * Counts a stream's pieces, and tells whether each still fits: a generator may never end.
 * @param {Limits} limits
 */
function roomIn(limits) {
  let size = 0;
  let count = 0;
  return (/** @type {any} */ piece) => {
    const isRaw = typeof piece === "string" || piece instanceof Uint8Array;
    size += Buffer.byteLength(isRaw ? piece : (JSON.stringify(plain(piece, [count])) ?? "")) + 3;
    count += 1;
    return size <= limits.limit || (size <= limits.stream_limit && count <= limits.most_pieces);
  };
}

/**
 * @param {AsyncIterable<any> | Iterable<any>} stream
 * @param {() => number} clock
 * @param {(piece: any) => boolean} fits
 */
async function piecesOf(stream, clock, fits = () => true) {
  const pieces = [];
  const arrivals = [];
  for await (const piece of stream) {
    // The AI SDK puts a failure into its stream, and throws nothing.
    if (piece?.type === "error" && piece.error instanceof Error) throw piece.error;
    if (piece?.type === "abort") throw new DOMException("the stream was aborted", "AbortError");
    if (piece == null) continue;
    if (!fits(piece)) return { pieces: [], arrivals: [], endless: true };
    pieces.push(piece);
    arrivals.push(clock());
  }
  return { pieces, arrivals };
}

/**
 * The runner reads it as it reads a service's reply.
 * @param {string} body
 * @param {Record<string, string>} headers
 */
function asReply(body, headers = {}, status = 200) {
  return { value: body, beside: { http: { status, headers } } };
}

/**
 * The runner joins them, since it knows the formats of streams.
 * @param {{pieces: any[], arrivals: number[], endless?: boolean}} stream
 */
function joined({ pieces, arrivals, endless }) {
  if (endless) return { endless };
  if (pieces.length && pieces.every((piece) => piece instanceof Uint8Array)) return asReply(decoded(pieces));
  return { pieces: pieces.map((piece, index) => plain(piece, [index])), arrivals };
}

/**
 * Of generateText, streamText, generateObject, streamObject, or an agent's `generate` and `stream`.
 * @param {any} result
 * @param {() => number} clock
 */
async function fromAiSdk(result, clock) {
  const stream = await piecesOf("fullStream" in result ? result.fullStream : [], clock);
  const failed = stream.pieces.find((piece) => piece.type === "error");
  if (failed) throw failed.error;
  const arrivals = stream.arrivals.filter((_, index) => stream.pieces[index].type === "text-delta").slice(0, 1);
  const response = await result.response;
  const messages = (await result.responseMessages) ?? response?.messages;
  const usage = (await result.totalUsage) ?? (await result.usage);
  const beside = JSON.parse(JSON.stringify({ usage, model: response?.modelId, trace: messages }));
  if ("object" in result) return { value: plain(await result.object), beside, arrivals };
  const text = await result.text;
  try {
    return { value: plain((await result.output) ?? (await result.experimental_output) ?? text), beside, arrivals };
  } catch (error) {
    // It was asked for no output, or stopped at a tool's call. An output that doesn't fit its schema is the app's error.
    if (!/NoOutput(Generated|Specified)/.test(/** @type {Error} */ (error).name)) throw error;
    return { value: text, beside, arrivals };
  }
}

/**
 * The fields of the worker's reply.
 * @param {any} value
 * @param {() => number} clock The seconds since the call began.
 * @param {Limits} limits
 */
export async function answerIn(value, clock, limits) {
  if (!value || typeof value !== "object") return { value: plain(value) ?? null };
  if (typeof value.arrayBuffer === "function" && "status" in value) {
    const body = await value.text();
    if (!roomIn(limits)(body)) return { endless: true };
    return asReply(body, Object.fromEntries(value.headers), value.status);
  }
  const isGenerated = "finishReason" in value && "warnings" in value && ("steps" in value || "object" in value);
  if (isGenerated && !isRecord(value)) return fromAiSdk(value, clock);
  const isIterator = typeof value.next === "function" && Symbol.iterator in value;
  if (isIterator || Symbol.asyncIterator in value) return joined(await piecesOf(value, clock, roomIn(limits)));
  return { value: plain(value) };
}
