// AVA, by reading the messages of its workers. Its TAP names a test's file only when several files run.

"use strict";

const { claimStarter, describe, openReport } = require("../node_records.cjs");

/** @param {any} error An error as a worker sends it. */
function explain(error) {
  /** @type {{label: string, formatted: string}[]} */
  const values = error?.formattedDetails ?? error?.values ?? [];
  const parts = values.map(({ label, formatted }) => `${label}\n${formatted}`);
  return [...parts, error?.formattedError ?? error?.formatted ?? describe(error)].join("\n");
}

/**
 * A worker runs one file, as a thread or as a process.
 * @param {import("node:events").EventEmitter} worker
 * @param {() => string | undefined} fileOf
 * @param {ReturnType<typeof openReport>} report
 * @param {Set<unknown>} running
 */
function listen(worker, fileOf, report, running) {
  const unfinished = new Set();
  // A worker of AVA 3 does not say that it has finished.
  worker.on("exit", (code) => code === 0 && unfinished.size === 0 && running.delete(worker));
  worker.on("message", ({ ava } = {}) => {
    const file = fileOf();
    if (!ava || !file) return;
    /** @type {(outcome: import("../node_records.cjs").Outcome, detail?: string) => void} */
    const record = (outcome, detail) => report.test(`${file}\0${ava.title}`, file, [ava.title], outcome, detail);
    if (ava.type === "selected-test" && (ava.skip || ava.todo)) {
      record("skipped");
    } else if (ava.type === "selected-test") {
      record("broken", "It did not finish.");
      unfinished.add(ava.title);
      running.add(worker);
    } else if (ava.type === "test-passed") {
      record("passed");
      unfinished.delete(ava.title);
    } else if (ava.type === "test-failed") {
      record(ava.err?.assertion ? "failed" : "broken", explain(ava.err));
      unfinished.delete(ava.title);
    } else if (["hook-failed", "uncaught-exception", "unhandled-rejection", "internal-error"].includes(ava.type)) {
      report.fault(file, explain(ava.err));
    } else if (ava.type === "worker-finished") {
      running.delete(worker);
    }
  });
}

/** @type {import("../node_records.cjs").RunnerHook} */
module.exports = {
  isCalledBy: (script, [command]) => /^ava\/(entrypoints\/)?cli\.m?js$/.test(script) && command !== "reset-cache",
  attach({ options, words, starter, order, addOptions }) {
    options.push(`--require=${starter}`);
    // A pattern that starts with `!` would leave its test out.
    const patterns = order.names.map((name) => `--match=${name.replaceAll(/^!|\\/g, "*")}`);
    addOptions(words, ["--no-fail-fast", ...patterns]);
    // A probe has one log, so its copies of a test must not overlap.
    if (process.env.AUTOCODE_PROBE_LOG) addOptions(words, ["--serial"]);
    words.splice(words.indexOf("--no-fail-fast"), 0, ...order.units);
  },
  start(call) {
    if (!claimStarter(call)) return;
    const report = openReport(call);
    const running = new Set();
    const threads = require("node:worker_threads");
    threads.Worker = class extends threads.Worker {
      /** @param {ConstructorParameters<typeof threads.Worker>} given */
      constructor(...given) {
        super(...given);
        listen(this, () => given[1]?.workerData?.options?.file, report, running);
      }
    };
    const processes = /** @type {any} */ (require("node:child_process"));
    const { fork } = processes;
    processes.fork = (/** @type {unknown[]} */ ...given) => {
      const worker = fork(...given);
      const { send } = worker;
      /** @type {string | undefined} */
      let file;
      worker.send = (/** @type {any[]} */ ...sent) => {
        file ??= sent[0]?.ava?.options?.file;
        return send.apply(worker, sent);
      };
      listen(worker, () => file, report, running);
      return worker;
    };
    require("node:module").syncBuiltinESMExports();
    process.on("exit", () => running.size === 0 && report.end());
  },
};
