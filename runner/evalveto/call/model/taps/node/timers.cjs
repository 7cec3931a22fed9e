// The timers that a call has running. Any of them may be the app's limit on a request.

const timers = require("node:timers");
const promises = require("node:timers/promises");
const { current, plumbing, running } = require("./calls.cjs");

/** @typedef {InstanceType<typeof import("./calls.cjs").Call>} Call */
/** @typedef {NodeJS.Timeout & {_idleTimeout: number, _destroyed: boolean, _repeat: number | null}} Timeout */

const real = { setTimeout, clearTimeout, setImmediate };
const clock = process.hrtime.bigint;
const now = () => Number(clock()) / 1e6;
/** @type {WeakMap<object, Timer>} */
const tracked = new WeakMap();
/** @type {(this: Timeout) => void} */
let refresh;

class Timer {
  due = 0;
  round = 0; // how often it has been set
  cap = Infinity; // what it would have left, had served replies taken their time

  /**
   * @param {Timeout} timeout
   * @param {Call} call
   */
  constructor(timeout, call) {
    this.timeout = timeout;
    this.call = call;
    tracked.set(timeout, this);
    this.restart();
  }

  restart() {
    const { call } = this;
    this.due = now() + this.timeout._idleTimeout;
    this.cap = Infinity;
    this.round++;
    if (call.timers.add(this).size > call.tidyAt) call.tidyAt = 64 + 2 * live(call).length;
  }

  get left() {
    return Math.min(this.due - now(), this.cap);
  }

  ring() {
    const { call } = this;
    if (call.waiting) {
      call.isRinging = true;
      queueMicrotask(() => process.nextTick(() => Object.assign(call, { isRinging: false })));
    }
    if (this.timeout._repeat) this.restart();
    else call.timers.delete(this);
  }

  /** Node has no public way to move a timer. Its length is put back, for the app's own `refresh`. */
  shorten() {
    const { timeout, left } = this;
    const length = timeout._idleTimeout;
    timeout._idleTimeout = Math.max(1, Math.round(left));
    refresh.call(timeout);
    timeout._idleTimeout = length;
    this.due = now() + left;
    this.cap = Infinity;
  }
}

/**
 * An interval that keeps no process alive is housekeeping.
 * @param {Call} call
 */
function live(call) {
  for (const timer of call.timers) if (timer.timeout._destroyed) call.timers.delete(timer);
  return [...call.timers].filter(({ timeout }) => !timeout._repeat || timeout.hasRef());
}

/** One request's wait for the model, and what it does to the timers that were running when it began. */
class Wait {
  /** @param {Call} call */
  constructor(call) {
    this.call = call;
    this.began = now();
    this.timers = live(call).map((timer) => ({ timer, left: timer.left, round: timer.round }));
    const others = call.id ? [] : [...running].flatMap(live); // it may be any call's
    this.left = [...this.timers, ...others].reduce((least, { left }) => Math.min(least, left), Infinity);
    call.waiting++;
  }

  /** @param {number} skipped in milliseconds */
  end(skipped) {
    const { call } = this;
    const took = now() - this.began + skipped;
    for (const { timer, left, round } of call.id ? this.timers : []) {
      if (timer.round === round && (skipped || timer.cap < Infinity)) timer.cap = Math.min(timer.cap, left - took);
    }
    // Requests that run side by side overlap, so a real one must not lose the time that a served one skipped.
    if (--call.waiting) return;
    for (const timer of live(call)) if (timer.cap < Infinity) timer.shorten();
  }
}

/**
 * Puts `wrap(function)` in a function's place, with its name and other properties.
 * @param {any} owner
 * @param {string} name
 * @param {(original: any) => Function} wrap
 */
function replace(owner, name, wrap) {
  const original = owner[name];
  const { prototype: _, ...properties } = Object.getOwnPropertyDescriptors(original);
  owner[name] = Object.defineProperties(wrap(original), properties);
}

/** @param {(...args: any[]) => Timeout} set */
function tracking(set) {
  return (/** @type {unknown} */ callback, /** @type {unknown[]} */ ...rest) => {
    const call = current();
    if (call === plumbing || typeof callback !== "function") return set(callback, ...rest);
    /** @type {(this: unknown, ...args: unknown[]) => unknown} */
    const ring = function (...args) {
      timer.ring();
      return Reflect.apply(callback, this, args);
    };
    const timer = new Timer(set(ring, ...rest), call);
    return timer.timeout;
  };
}

function install() {
  for (const name of /** @type {const} */ (["setTimeout", "setInterval"])) {
    replace(timers, name, tracking);
    Object.assign(globalThis, { [name]: timers[name] });
  }
  const set = timers.setTimeout;

  const sample = real.setTimeout(() => {}, 1);
  real.clearTimeout(sample);
  replace(Object.getPrototypeOf(sample), "refresh", (original) => {
    refresh = original;
    return /** @this {Timeout} */ function () {
      tracked.get(this)?.restart();
      return original.call(this);
    };
  });

  // These two go round the public setTimeout. The originals still make the errors.
  replace(AbortSignal, "timeout", (original) => (/** @type {number} */ delay) => {
    if (delay !== delay >>> 0) return original.call(AbortSignal, delay);
    const controller = new AbortController();
    const expire = () => controller.abort(new DOMException("The operation was aborted due to timeout", "TimeoutError"));
    set(expire, delay).unref();
    return controller.signal;
  });
  replace(promises, "setTimeout", (original) => (/** @type {any[]} */ ...args) => {
    const [delay, value, options = {}] = args;
    const signal = options?.signal;
    const isUsable = signal === undefined || (signal instanceof AbortSignal && !signal.aborted);
    if (typeof delay !== "number" || !options || !isUsable) return original(...args);
    return new Promise((resolve) => {
      const finish = () => {
        real.clearTimeout(timeout);
        signal?.removeEventListener("abort", finish);
        resolve(signal?.aborted ? original(...args) : value);
      };
      const timeout = set(finish, delay);
      if (options.ref === false) timeout.unref();
      signal?.addEventListener("abort", finish);
    });
  });
}

module.exports = { Timer, Wait, install, real, replace };
