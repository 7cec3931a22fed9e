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
  }
}

/** @type {AsyncLocalStorage<Call>} */
const context = new AsyncLocalStorage();

export const calls = {
  /** @type {Set<Call>} */
  pending: new Set(),
  begun: 0,
  overlapped: false, // two have been under way at once

  current: () => context.getStore(),
  within: context.run.bind(context),

  /** @param {Call} call */
  begin(call) {
    this.begun += 1;
    this.overlapped ||= this.pending.size > 0;
    this.pending.add(call);
  },

  /** @param {Call} call */
  end(call) {
    call.isOver = true;
    this.pending.delete(call);
  },
};
