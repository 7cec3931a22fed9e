// The scripted tools, as a function gets them and as they stand in for patched functions.

import { request } from "node:http";
import { text } from "node:stream/consumers";
import { MessageChannel, receiveMessageOnPort, Worker } from "node:worker_threads";
import { isRecord, plain } from "./answers.mjs";
import { calls } from "./calls.mjs";
import { Mistake } from "./errors.mjs";

/** @typedef {import("./calls.mjs").Call} Call */

/** A scripted tool failed. */
class ToolError extends Error {
  name = "ToolError";
  status = 424; // as over HTTP; it tells the runner that the provider is not at fault
}

/** A scripted tool timed out, and may or may not have written. */
class ToolTimeout extends ToolError {
  name = "TimeoutError";
  code = "ETIMEDOUT";
}

/**
 * @param {Call} call
 * @param {string} name
 * @param {any} given an object, or the JSON text that a model wrote
 */
function message(call, name, given) {
  const url = `${call.toolsUrl}/${encodeURIComponent(name)}`;
  if (!isRecord(given)) return { url, body: typeof given === "string" ? given : JSON.stringify(given ?? {}) };
  const entries = Object.entries(given).map(([key, value]) => {
    try {
      return [key, plain(value)];
    } catch {
      return [key, `[${value.constructor?.name}]`]; // such as a client or a callback
    }
  });
  return { url, body: JSON.stringify(Object.fromEntries(entries)) };
}

/**
 * Its source also runs in a thread, where only `request` and `text` are defined.
 * @param {{url: string, body: string}} message
 * @returns {Promise<string>}
 */
function post({ url, body }) {
  return new Promise((resolve, reject) => {
    request(url, { method: "POST", agent: false }, (reply) => resolve(text(reply)))
      .on("error", reject)
      .end(body);
  });
}

/** @param {string} reply */
function resultIn(reply) {
  const { error, result } = JSON.parse(reply);
  if (error) throw new (error.type === "timeout" ? ToolTimeout : ToolError)(error.message);
  return result;
}

/**
 * One at a time, so that the calls in a `Promise.all` get their numbers in order.
 * @param {Call} call
 * @param {string} name
 * @param {unknown} given
 */
async function callTool(call, name, given) {
  const asked = message(call, name, given);
  const reply = call.lastTool.then(() => post(asked));
  call.lastTool = reply.catch(() => {});
  return resultIn(await reply);
}

const Thread = Worker; // before the app's threads are kept from patched files
/** @type {Worker | undefined} */
let thread;

/**
 * For a function that isn't async. A thread asks, while this one waits.
 * @type {(call: Call, name: string, given: unknown) => any}
 */
function callToolNow(call, name, given) {
  const source = `
    const { request } = require("node:http"), { text } = require("node:stream/consumers");
    require("node:worker_threads").parentPort.on("message", async ({ asked, port, done }) => {
      port.postMessage(await (${post})(asked).catch(({ message }) => JSON.stringify({ error: { message } })));
      Atomics.store(done, 0, 1);
      Atomics.notify(done, 0);
    });`;
  thread ??= new Thread(source, { eval: true, execArgv: [], env: {} });
  const { port1, port2 } = new MessageChannel();
  const done = new Int32Array(new SharedArrayBuffer(4));
  thread.postMessage({ asked: message(call, name, given), port: port2, done }, [port2]);
  Atomics.wait(done, 0, 0);
  const reply = receiveMessageOnPort(port1);
  port1.close();
  return resultIn(reply?.message);
}

/**
 * The `tools` argument: `await tools.NAME(arguments)` or `await tools.call(name, arguments)`.
 * @param {Call} call
 */
export function toolsAt(call) {
  const own = { call: callTool.bind(null, call), url: call.toolsUrl, Error: ToolError, Timeout: ToolTimeout };
  return new Proxy(own, {
    get: (_, name) =>
      typeof name === "symbol" || name in own || ["then", "toJSON"].includes(name)
        ? Reflect.get(own, name)
        : callTool.bind(null, call, name),
  });
}

/**
 * The call in which a patched function was called.
 * @param {string} tool
 */
function callerOf(tool) {
  let call = calls.current();
  // A queue or a timer that the import started works for whichever call there is.
  if (!call || call.isOver) {
    calls.hadStrays = true;
    if (calls.attempts.size === 1) [call] = calls.pending;
  }
  if (call?.toolsUrl && !call.isOver) return call;
  if (call?.number && !call.isOver) {
    call.refusal = new Mistake(`the app called the patched \`${tool}\`, which the case doesn't script in \`tools\``);
    throw call.refusal;
  }
  for (const other of calls.pending) other.isDisturbed = true;
  throw new Mistake(`the patched \`${tool}\` was called outside any case, such as by an import`);
}

/**
 * What a patched function does instead.
 * @param {string} tool
 * @param {Record<string, unknown>} named its arguments
 * @param {boolean} isAsync
 */
export function standIn(tool, named, isAsync) {
  const values = Object.values(named);
  const given = values.length === 1 && isRecord(values[0]) ? values[0] : named;
  if (isAsync) return (async () => callTool(callerOf(tool), tool, given))();
  const result = callToolNow(callerOf(tool), tool, given);
  if (!result || typeof result !== "object") return result;
  // It may have passed a promise on, which its callers chain to.
  const promise = Promise.resolve(structuredClone(result));
  for (const name of /** @type {const} */ (["then", "catch", "finally"])) {
    if (!(name in result)) Object.defineProperty(result, name, { value: promise[name].bind(promise) });
  }
  return result;
}
