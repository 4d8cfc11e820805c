// Mocha, by listening to the runner that it makes. The project's own reporter stays as it is.

"use strict";

const { createRequire } = require("node:module");
const { describe, isWanted, openReport } = require("../node_records.cjs");

/**
 * @param {any} test
 * @returns {string[]}
 */
function titlesOf(test) {
  if (test.titlePath) return test.titlePath();
  return test.root ? [] : [...titlesOf(test.parent), test.title];
}

/**
 * Takes out the tests that are not wanted, and lifts `--bail`. Every file still loads, since any may hold a root hook.
 * @param {any} suite
 * @param {import("../node_records.cjs").Order} order
 * @param {ReturnType<typeof openReport> | undefined} report
 */
function narrow(suite, order, report) {
  suite.bail(false);
  for (const test of order.lists ? suite.tests : []) {
    if (!isWanted(order, test.file, titlesOf(test))) report?.list(test.file ?? "", titlesOf(test));
  }
  suite.tests = suite.tests.filter((/** @type {any} */ test) => isWanted(order, test.file, titlesOf(test)));
  for (const inner of suite.suites) narrow(inner, order, report);
}

/**
 * A file that does not load would end the whole run. It becomes a fault of that file alone.
 * @param {any} Mocha
 * @param {ReturnType<typeof openReport>} report
 */
function loadEachByItself(Mocha, report) {
  const { loadFilesAsync } = Mocha.prototype;
  Mocha.prototype.loadFilesAsync = async function (/** @type {unknown} */ settings) {
    const { files } = this;
    for (const file of files) {
      this.files = [file];
      await loadFilesAsync.call(this, settings).catch((/** @type {unknown} */ error) => {
        console.error(error);
        report.fault(file, describe(error));
        process.on("exit", () => (process.exitCode ||= 1));
      });
    }
    this.files = files;
  };
}

/**
 * @param {any} runner
 * @param {ReturnType<typeof openReport>} report
 */
function listen(runner, report) {
  /** @type {(test: any, outcome: import("../node_records.cjs").Outcome, detail?: string) => void} */
  const record = (test, outcome, detail) => {
    // A test that is tried again is a new object, and so is each event of a parallel run.
    const original = test.retriedTest?.() ?? test;
    report.test(original.id ?? original.__mocha_id__ ?? original, test.file ?? "", titlesOf(test), outcome, detail);
  };
  runner.on("test", (/** @type {any} */ test) => record(test, "broken", "It did not finish."));
  runner.on("pass", (/** @type {any} */ test) => record(test, "passed"));
  runner.on("pending", (/** @type {any} */ test) => test.type !== "hook" && record(test, "skipped"));
  runner.on("fail", (/** @type {any} */ failed, /** @type {any} */ error) => {
    const detail = describe(error);
    if (failed.type === "test") return record(failed, /assert/i.test(error?.name) ? "failed" : "broken", detail);
    // After a hook has failed, the rest of its group never runs.
    /** @type {any[]} */
    const waiting = [];
    if (failed.type === "hook") failed.parent?.eachTest?.((/** @type {any} */ test) => test.state || waiting.push(test));
    for (const test of waiting) record(test, test.isPending?.() ? "skipped" : "broken", detail);
    if (waiting.length === 0) report.fault(failed.file, detail);
  });
  // Mocha gives up on the rest when a test that has ended throws.
  runner.on("end", () => runner._abort || report.end());
}

/** @type {import("../node_records.cjs").RunnerHook} */
module.exports = {
  isCalledBy: (script) => /^mocha\/bin\/_?mocha(\.js)?$/.test(script),
  attach: ({ words, starter, addOptions }) => addOptions(words, ["--require", starter]),
  start(call) {
    const loaded = createRequire(call.script)("..");
    const Mocha = loaded.prototype ? loaded : loaded.default;
    // The workers of a parallel run send their results to the first process.
    const report = process.env.MOCHA_WORKER_ID ? undefined : openReport(call);
    if (report && Mocha.prototype.loadFilesAsync) loadEachByItself(Mocha, report);
    const { run } = Mocha.prototype;
    Mocha.prototype.run = function (/** @type {unknown} */ done) {
      // A project's tests may make a Mocha of their own.
      if (report) Mocha.prototype.run = run;
      this.options.bail = false;
      const { loadFiles } = this;
      this.loadFiles = () => {
        loadFiles.call(this);
        narrow(this.suite, call.order, report);
      };
      narrow(this.suite, call.order, report);
      const runner = run.call(this, done);
      if (report) listen(runner, report);
      return runner;
    };
    return {};
  },
};
