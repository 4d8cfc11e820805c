// Playwright Test, through a reporter that stands beside the project's own.

"use strict";

const { nameOf, openReport } = require("../node_records.cjs");

/** A test runs once for each of the configuration's projects, and its name ends with that. */
const PROJECT = / \[[^\]]*\]$/;

/** @param {string} text */
function escaped(text) {
  return text.replaceAll(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
}

/** @param {any} error */
function explain(error) {
  const { file, line, column } = error.location ?? {};
  return `${error.stack ?? error.message ?? error.value}${file ? `\nat ${file}:${line}:${column}` : ""}`;
}

/** @type {import("../node_records.cjs").RunnerHook} */
module.exports = {
  isCalledBy: (script, [command]) => /^(@playwright\/test|playwright)\/cli\.js$/.test(script) && command === "test",
  attach({ words, starter, order, addOptions }) {
    process.env.PW_TEST_REPORTER = starter;
    // The pattern is searched for in the titles, joined by spaces, with any tags among them.
    const patterns = order.names.map((name) => name.replace(PROJECT, "").split(" > ").map(escaped).join(".* "));
    // Playwright lets `-x` win over `--max-failures`.
    if (words.includes("-x")) words.splice(words.indexOf("-x"), 1);
    addOptions(words, ["--max-failures=0", ...(patterns.length > 0 ? [`--grep=${patterns.join("|")}`] : [])]);
    words.splice(2, 0, ...order.units.map(escaped));
  },
  start(call) {
    delete process.env.PW_TEST_REPORTER;
    const report = openReport(call);
    let hasStoppedEarly = false;
    return class {
      printsToStdio() {
        return false;
      }

      /**
       * @param {any} test
       * @param {any} result
       */
      onTestEnd(test, result) {
        const [, project, , ...titles] = test.titlePath();
        let file = test.parent;
        while (file.parent?.parent?.parent) file = file.parent;
        const detail = result.errors.map(explain).join("\n");
        const failure = result.status === "failed" && detail.includes("expect(") ? "failed" : "broken";
        const outcome = test.outcome() === "skipped" ? "skipped" : test.ok() ? "passed" : failure;
        const name = nameOf(titles) + (project ? ` [${project}]` : "");
        report.test(test, file.location.file, titles, outcome, detail, name);
      }

      /** @param {any} error */
      onError(error) {
        hasStoppedEarly ||= error.message?.includes("Testing stopped early");
        if (!error.message?.includes("No tests found")) report.fault(undefined, explain(error));
      }

      /** @param {{status: string}} result */
      onEnd({ status }) {
        if (!hasStoppedEarly && (status === "passed" || status === "failed")) report.end();
      }
    };
  },
};
