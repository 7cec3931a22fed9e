// Which of the runner's calls the running code works for.

const { AsyncLocalStorage } = require("node:async_hooks");
const { EventEmitter } = require("node:events");
const net = require("node:net");
const { isMainThread } = require("node:worker_threads");

const CALL_HEADER = "x-evalveto-call";
const STARTING = "start";

class Call {
  /** @param {string | null} id null where it can't be told */
  constructor(id) {
    this.id = id;
    /** @type {Set<InstanceType<typeof import("./timers.cjs").Timer>>} */
    this.timers = new Set();
    this.tidyAt = 64; // the number of timers at which the cleared ones are dropped
    this.isRinging = false; // one of them has just run out, and what awaited it is still running
    this.waiting = 0; // requests to the model that are under way
  }
}

/** @type {AsyncLocalStorage<Call>} */
const storage = new AsyncLocalStorage();
const root = new Call(process.env.EVALVETO_CALL || (isMainThread ? STARTING : null));
const plumbing = new Call(null);
/** @type {Set<Call>} */
const running = new Set();

/** What outlives its call, such as a queue's loop, may go on to work for any other. */
function current() {
  const call = storage.getStore();
  return call && (call.id || call === plumbing) ? call : root;
}

/**
 * Runs an HTTP library's own work, whose timers are none of the app's.
 * @template T
 * @param {() => T} work
 */
function aside(work) {
  return storage.run(plumbing, work);
}

function started() {
  if (root.id === STARTING) root.id = null;
}

/** @param {string} id */
function begin(id) {
  if (id !== STARTING) started();
  const call = new Call(id);
  running.add(call);
  const end = () => {
    running.delete(call);
    call.id = null;
    call.timers.clear();
  };
  return { call, end };
}

/**
 * Runs `work` as that call, which lasts until its result settles.
 * @template T
 * @param {string | null | undefined} id
 * @param {() => T} work
 */
async function run(id, work) {
  if (!id) return work();
  const { call, end } = begin(id);
  try {
    return await storage.run(call, work);
  } finally {
    end();
  }
}

/**
 * A request's own events come from its connection, which knows of no call, and a body parser goes on from those.
 * @param {EventEmitter} emitter
 * @param {Call} call
 */
function bind(emitter, call) {
  const emit = emitter.emit;
  emitter.emit = (...args) => storage.run(call, () => emit.apply(emitter, args));
}

/** The servers of http, https and http2 all inherit this method. */
function install() {
  /** @type {(this: net.Server, ...args: any[]) => boolean} */
  net.Server.prototype.emit = function (...args) {
    const proceed = () => Reflect.apply(EventEmitter.prototype.emit, this, args);
    const [event, request, other] = args;
    const isStream = event === "stream"; // HTTP/2: a stream and its headers, in place of a request and its response
    const headers = isStream ? other : event === "request" && other?.once && request?.headers;
    if (!headers) return proceed();
    started();
    const id = headers[CALL_HEADER];
    if (typeof id !== "string" || id === storage.getStore()?.id) return proceed();
    const { call, end } = begin(id);
    for (const emitter of isStream ? [request] : [request, other]) bind(emitter, call);
    (isStream ? request : other).once("prefinish", end).once("close", end);
    return storage.run(call, proceed);
  };
}

module.exports = { Call, aside, current, install, plumbing, run, running };
