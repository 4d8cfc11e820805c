// A reporter for node:test that writes a line of JSON for each test, and for each file that fails as a whole.

import { fileURLToPath } from "node:url";

/** @param {AsyncIterable<{type: string, data: any}>} events */
export default async function* report(events) {
  /** @type {string[]} */
  const titles = [];
  /** @type {Map<string, string>} */
  const said = new Map();
  for await (const { type, data } of events) {
    const unit = data?.file?.startsWith("file:") ? fileURLToPath(data.file) : data?.file;
    if (type === "test:stderr") {
      said.set(unit, `${said.get(unit) ?? ""}${data.message}\n`.slice(0, 4000));
    } else if (type === "test:start") {
      titles.splice(data.nesting, Infinity, data.name);
    } else if (type === "test:pass" || type === "test:fail") {
      const { error, type: kind } = data.details;
      const cause = error?.cause ?? error;
      const detail = String(cause?.stack ?? cause ?? "").slice(0, 4000).toWellFormed();
      const isFile = data.nesting === 0 && unit?.endsWith(data.name) && /\.[cm]?[jt]sx?$/.test(data.name);
      if (!isFile && kind !== "suite") {
        const failure = cause?.code === "ERR_ASSERTION" ? "failed" : "broken";
        const outcome = data.skip || data.todo ? "skipped" : error ? failure : "passed";
        const name = [...titles.slice(0, data.nesting), data.name].join(" > ").toWellFormed();
        const words = typeof data.skip === "string" ? data.skip.toWellFormed() : detail;
        yield `${JSON.stringify({ name, unit, title: data.name.toWellFormed(), outcome, detail: words })}\n`;
      } else if (error && error.failureType !== "subtestsFailed") {
        yield `${JSON.stringify({ fault: (isFile && said.get(unit)?.toWellFormed()) || detail, unit })}\n`;
      }
    }
  }
  yield '{"end": true}\n';
}
