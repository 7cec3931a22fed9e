// The calls that this process makes, and which of them the running code belongs to.

import { AsyncLocalStorage } from "node:async_hooks";

export class Call {
  /**
   * @param {number} number 0 for the import
   * @param {string} [toolsUrl]
   */
  constructor(number, toolsUrl) {
    this.number = number;
    this.toolsUrl = toolsUrl;
    this.isOver = false;
    this.isDisturbed = false; // its outcome may not be its own
    /** @type {Error | undefined} why it fails, whatever it answers */
    this.refusal = undefined;
    /** @type {Set<string>} what it has set of the process's state, if only to the value that it had */
    this.written = new Set();
    /** @type {Promise<unknown>} its last call to a tool */
    this.lastTool = Promise.resolve();
    /** @type {(() => boolean)[]} for each thing that it has started, whether that is still running */
    this.work = [];
  }
}

/** @type {AsyncLocalStorage<Call | undefined>} */
const context = new AsyncLocalStorage();

export const calls = {
  /** @type {Set<Call>} */
  pending: new Set(),
  /** @type {Set<string | number>} that this process has worked for; two are as good as many */
  attempts: new Set(),
  hadStrays: false, // a patched function was called by code that belongs to no call
  overlapped: false, // two have been under way at once

  current: () => context.getStore(),
  within: context.run.bind(context),
  /** @type {(work: () => unknown) => unknown} */
  outside: (work) => context.run(undefined, work),

  /**
   * @param {Call} call
   * @param {string} [session]
   */
  begin(call, session) {
    if (this.attempts.size < 2) this.attempts.add(session ?? call.number);
    this.overlapped ||= this.pending.size > 0;
    this.pending.add(call);
  },

  /** @param {Call} call */
  end(call) {
    call.isOver = true;
    this.pending.delete(call);
  },
};
