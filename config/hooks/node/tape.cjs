// tape, by listening to each test as it is defined. Its TAP has a line for each assertion, and names no file.

"use strict";

const { fileURLToPath } = require("node:url");
const { inspect } = require("node:util");
const { claimStarter, describe, isWanted, openReport } = require("../node_records.cjs");

/** The file that is defining a test: the outermost of the project's that is still loading. */
function definingFile() {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 50;
  const frames = String(new Error().stack).split("\n").slice(1);
  Error.stackTraceLimit = stackTraceLimit;
  const loader = frames.findIndex((frame) => frame.includes("node:internal/modules"));
  const files = frames.slice(0, loader < 0 ? undefined : loader).map((frame) => /(?:\(|at )((?:file:\/)?\/.*):\d+:\d+\)?$/.exec(frame)?.[1]);
  const file = files.findLast((name) => name && name !== __filename && !name.includes("/node_modules/")) ?? "";
  return file.startsWith("file:") ? fileURLToPath(file) : file;
}

/** @param {any} result An assertion that failed. */
function explain(result) {
  const values = "expected" in result ? `\nexpected: ${inspect(result.expected)}\nactual: ${inspect(result.actual)}` : "";
  return `${result.name}${values}\n${result.at ? `at ${result.at}` : ""}`;
}

/** @type {import("../node_records.cjs").RunnerHook} */
module.exports = {
  isCalledBy: (script) => script === "tape/bin/tape",
  library: /\/node_modules\/tape\/index\.js$/,
  attach: ({ options, starter }) => void options.push(`--require=${starter}`),
  start(call) {
    if (!claimStarter(call)) return;
    const report = openReport(call);
    /** The tests that are defined and have not ended. */
    const waiting = new Set();
    /** @type {{test: any, fail: (detail: string) => void}[]} */
    const running = [];
    let hasCrashed = false;

    /** @type {(test: any, unit: string, titles: string[], failOuter?: (detail: string) => void) => void} */
    const listen = (test, unit, titles, failOuter) => {
      /** @type {string[]} */
      const failures = [];
      /** @type {(detail: string, outcome?: "failed" | "broken") => void} */
      const fail = (detail, outcome = "broken") => {
        failures.push(detail);
        report.test(test, unit, titles, outcome, failures.join("\n"));
        failOuter?.(detail);
      };
      waiting.add(test);
      test.on("prerun", () => {
        report.test(test, unit, titles, "broken", "It did not finish.");
        running.push({ test, fail });
      });
      test.on("result", (/** @type {any} */ result) => {
        if (typeof result === "object" && !result.ok && !result.todo) fail(explain(result), "failed");
      });
      test.on("test", (/** @type {any} */ inner) => {
        listen(inner, unit, [...titles, inner.name], (detail) => fail(detail, "failed"));
      });
      test.on("end", () => {
        waiting.delete(test);
        running.splice(0, Infinity, ...running.filter((other) => other.test !== test));
        if (failures.length === 0) report.test(test, unit, titles, test._skip || test._todo ? "skipped" : "passed");
      });
    };

    const { prototype } = /** @type {any} */ (require("node:module"));
    const { load } = prototype;
    prototype.load = function (/** @type {string} */ file) {
      load.call(this, file);
      if (!file.endsWith("/node_modules/tape/lib/results.js")) return;
      const { push } = this.exports.prototype;
      this.exports.prototype.push = function (/** @type {any} */ test) {
        const unit = definingFile();
        if (isWanted(call.order, unit, [test.name])) {
          listen(test, unit, [test.name]);
        } else {
          test._skip = true;
        }
        return push.call(this, test);
      };
    };

    process.on("uncaughtExceptionMonitor", (error) => {
      if (process.listenerCount("uncaughtException") > 0) return;
      hasCrashed = true;
      const innermost = running.at(-1);
      if (innermost) return innermost.fail(describe(error));
      const [, importer] = /(?:imported from |Require stack:\n- )(.*)/.exec(describe(error)) ?? [];
      report.fault(importer, describe(error));
    });
    // The copies that a probe makes of a test do not assert, and so never meet their plan.
    if (process.env.AUTOCODE_PROBE_LOG) process.on("beforeExit", () => running.at(-1)?.test.end());
    process.on("exit", () => !hasCrashed && waiting.size === 0 && report.end());
  },
};
