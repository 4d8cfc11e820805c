// What the hooks in `node` share: their interface, and the report that `src/proof/runners/records.rs` reads.

"use strict";

// Tests replace the file system's functions, so these are taken before any has run.
const { openSync, writeSync } = require("node:fs");

const MAX_DETAIL = 4000;

/**
 * @typedef {object} Order The tests that a call is to run. An empty list leaves none out.
 * @property {string[]} units The whole paths of their files.
 * @property {string[]} names
 * @property {boolean} [lists] Whether the other tests are to be named in the report.
 *
 * @typedef {object} Launch A runner's command line, which `attach` edits.
 * @property {string[]} options Node's own.
 * @property {string[]} words The script and its arguments.
 * @property {string} starter The file that the runner has to load. It exports what `start` returns.
 * @property {Order} order
 * @property {(words: string[], options: string[]) => void} addOptions
 *
 * @typedef {object} Call
 * @property {string} report
 * @property {Order} order
 * @property {string} script The real path of the script that was called.
 *
 * @typedef {object} RunnerHook
 * @property {(script: string, words: string[]) => boolean} isCalledBy `script` starts with its package's name.
 * @property {RegExp} [library] A script that loads this file is a call too.
 * @property {(launch: Launch) => void} attach
 * @property {(call: Call) => unknown} start Runs in the runner's process.
 *
 * @typedef {"passed" | "failed" | "broken" | "skipped"} Outcome
 */

/** @param {unknown} value */
function text(value) {
  return String(value).slice(0, MAX_DETAIL).toWellFormed();
}

/**
 * The message and the stack of whatever was thrown.
 * @param {any} error
 */
function describe(error) {
  const stack = String(error?.stack ?? "");
  const message = String(error?.message ?? error);
  return stack.includes(message) ? stack : `${message}\n${stack}`;
}

/** @param {Call} call */
function openReport({ report }) {
  const file = openSync(report, "a");
  /** @type {Map<unknown, string>} */
  const keys = new Map();
  /** @param {object} fields */
  const write = (fields) => void writeSync(file, `${JSON.stringify(fields)}\n`);
  return {
    /**
     * A later record of the same `test` replaces this one.
     * @param {unknown} test
     * @param {string} unit
     * @param {string[]} titles Those of its groups, and then its own.
     * @param {Outcome} outcome
     */
    test(test, unit, titles, outcome, detail = "", name = nameOf(titles)) {
      if (!keys.has(test)) keys.set(test, String(keys.size));
      write({ key: keys.get(test), name, unit, title: text(titles.at(-1)), outcome, detail: text(detail) });
    },
    /**
     * @param {string | undefined} unit
     * @param {string} detail
     */
    fault: (unit, detail) => write({ fault: text(detail), unit }),
    /**
     * @param {string} unit
     * @param {string[]} titles
     */
    list: (unit, titles) => write({ listed: true, name: nameOf(titles), unit }),
    end: () => write({ end: true }),
  };
}

/** @param {string[]} titles */
function nameOf(titles) {
  return titles.map(text).join(" > ");
}

/**
 * Whether an order asks for this test, or for one within it.
 * @param {Order} order
 * @param {string} unit
 * @param {string[]} titles
 */
function isWanted({ units, names }, unit, titles) {
  const name = nameOf(titles);
  const isNamed = names.length === 0 || names.some((wanted) => wanted === name || wanted.startsWith(`${name} > `));
  return isNamed && (units.length === 0 || units.includes(unit));
}

/**
 * Keeps the processes that a runner starts from loading the starter again. Returns false in one of its threads.
 * @param {Call} call
 */
function claimStarter({ report }) {
  const starter = `--require=${report.replace(/report$/, "start.cjs")}`;
  process.execArgv = process.execArgv.filter((word) => word !== starter);
  return require("node:worker_threads").isMainThread;
}

module.exports = { claimStarter, describe, isWanted, nameOf, openReport };
