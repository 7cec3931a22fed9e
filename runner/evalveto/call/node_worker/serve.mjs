// Runs one JavaScript or TypeScript function under the app's own Node. call/worker/serve.py has the protocol.

import { Socket } from "node:net";
import { answerIn } from "./answers.mjs";
import { backgroundOf, watchBackground } from "./background.mjs";
import { Call, calls } from "./calls.mjs";
import { describe } from "./errors.mjs";
import { load } from "./loading.mjs";
import { ProcessState } from "./state.mjs";
import { toolsAt } from "./tools.mjs";

/** @typedef {[number, any, Record<string, any>, string | null]} Job */

const channel = new Socket({ fd: Number(process.argv.pop()) });
const now = performance.now.bind(performance);

/**
 * @template T
 * @param {string | null} id
 * @param {() => T} work
 * @returns {T}
 */
function traced(id, work) {
  const tap = /** @type {any} */ (globalThis)[Symbol.for("evalveto.tap")];
  return tap && id ? tap.run(id, work) : work();
}

class Worker {
  /** @param {import("./loading.mjs").Setup} setup */
  constructor(setup) {
    this.setup = setup;
    this.state = new ProcessState(setup.set_up);
    this.starting = new Call(0);
    if (setup.patch.length) watchBackground();
    // What a call leaves running is no fault of the next one, so it doesn't end the process.
    process.on("uncaughtException", (error) => {
      const call = calls.current();
      console.error(error);
      if (!call) process.exit(1);
      else if (!call.isOver) this.fail(call, error, { spoilt: true });
    });
    calls.within(this.starting, () => traced("start", () => this.start()));
  }

  async start() {
    try {
      this.app = await load(this.setup);
      this.state.remember();
      this.send(this.starting, { value: this.app.keywords, unpatched: this.app.unpatched });
    } catch (error) {
      this.fail(this.starting, error);
    }
  }

  /** @param {Job} job */
  take([number, input, { tools, ...keywords }, id]) {
    const call = new Call(number, tools);
    calls.begin(call, keywords.session);
    calls.within(call, () =>
      traced(id, async () => {
        const started = now();
        const clock = () => (now() - started) / 1000;
        try {
          const returned = await this.app?.call(input, tools ? { ...keywords, tools: toolsAt(call) } : keywords);
          const answer = await answerIn(returned, clock, this.setup);
          const seconds = clock();
          if (tools && this.setup.patch.length) await backgroundOf(call);
          // After a stray, the next call would only be disturbed here.
          const spoilt = calls.hadStrays && !keywords.session;
          this.send(call, { ...answer, ...(spoilt && { spoilt }), seconds });
        } catch (error) {
          this.fail(call, error);
        }
      }),
    );
  }

  /**
   * @param {Call} call
   * @param {unknown} error
   */
  fail(call, error, facts = {}) {
    this.send(call, { error: describe(error, this.setup.root), ...facts });
  }

  /**
   * @param {Call} call
   * @param {object} message
   */
  send(call, message) {
    if (call.isOver) return;
    // The app may have caught it, and answered as if a real function had failed.
    const refused = call.refusal && { error: describe(call.refusal, this.setup.root) };
    const facts = call.number ? { ...this.state.endCall(call), ...(call.isDisturbed && { disturbed: true }) } : {};
    // Half of a surrogate pair, as cutting a text leaves, is no text to the runner.
    let data = JSON.stringify({ ...(refused ?? message), ...facts }).replace(
      /\\(?:\\|(ud[89a-f]..))/g,
      (found, half) => (half ? "\ufffd" : found),
    );
    const isStream = "pieces" in message || "http" in Object(Object(message).beside); // with limits of its own
    if (!isStream && Buffer.byteLength(data) > this.setup.limit) data = JSON.stringify({ oversized: true, ...facts });
    calls.end(call);
    channel.write(`${call.number}\t${data}\n`);
  }
}

/** @type {Worker | undefined} */
let worker;
let rest = "";
channel.setEncoding("utf8").on("data", (text) => {
  const lines = String(text).split("\n");
  lines[0] = rest + lines[0];
  rest = lines.pop() ?? "";
  for (const line of lines) {
    if (worker) worker.take(JSON.parse(line));
    else worker = new Worker(JSON.parse(line));
  }
});
// The runner is gone, and nothing may outlive it.
for (const event of ["close", "error"]) channel.on(event, () => process.kill(0, "SIGKILL"));
