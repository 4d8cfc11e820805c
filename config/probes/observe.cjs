// Records what the copies of a test would have asserted on. `src/proof/probing/observations.rs` describes the log.
// As a program, it runs one copy outside the test runner.

"use strict";

const { spawnSync } = require("node:child_process");
const { appendFileSync } = require("node:fs");
const { createRequire } = require("node:module");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const { inspect } = require("node:util");

const MAX_RECORDS = 400;
const RUNNER_VARIABLES = /^(VITEST|JEST_|NODE_TEST_|NODE_ENV$|TEST$|MODE$|DEV$|npm_)/;
const RUNNER_GLOBALS = /jest|vitest|^(expect|describe|it|test)$/i;
const log = process.env.AUTOCODE_PROBE_LOG ?? "/dev/null";
// Tests replace the clock.
const { uptime } = process;

/** @type {Map<number, number>} */
const started = new Map();
let copy = 0;
let records = 0;

/**
 * @param {number} site
 * @param {string} kind
 * @param {string[]} values
 */
function record(site, kind, ...values) {
  if (++records > MAX_RECORDS) return;
  const fields = values.map((value) => value.slice(0, 4000).replaceAll("\t", "\\t").replaceAll("\n", "\\n"));
  appendFileSync(log, `${[copy, site, kind, ...fields].join("\t")}\n`);
}

/** @param {any} value */
function describe(value) {
  if (typeof value?.stack === "string") return `${value.name}: ${value.message}`;
  return inspect(value?.mock?.calls ?? value, { depth: 8, breakLength: Infinity, compact: true });
}

/**
 * @param {number} site
 * @param {unknown} error
 */
function raised(site, error) {
  record(site, "raised", describe(error));
}

/**
 * @param {number} site
 * @param {any[]} values
 * @returns {unknown}
 */
function see(site, ...values) {
  if (typeof values[0]?.then !== "function") return record(site, "saw", ...values.map(describe));
  return Promise.resolve(values[0]).then(
    (value) => see(site, value),
    (error) => raised(site, error),
  );
}

/**
 * Starts the copy in `file` in a plain process, and in one that only looks like the runner's.
 * @param {string} file
 */
function runOutside(file) {
  const plain = Object.fromEntries(Object.entries(process.env).filter(([name]) => !RUNNER_VARIABLES.test(name)));
  const globals = Object.getOwnPropertyNames(globalThis).filter((name) => RUNNER_GLOBALS.test(name));
  const disguise = { globals, argv: process.argv, execArgv: process.execArgv };
  // The plain run lies between the two others, so that a first call or a passing second cannot single it out.
  for (const look of ["disguised", "plain"]) {
    spawnSync(process.execPath, [__filename], {
      env: { ...(look === "plain" ? plain : process.env), AUTOCODE_PROBE_LOG: `${log}.${look}` },
      input: JSON.stringify({ file: path.join(__dirname, file), disguise: look === "plain" ? null : disguise }),
      timeout: 15_000,
    });
  }
}

/** @type {Record<string, (() => unknown)[]>} */
const registered = { tests: [], once: [], each: [] };

/** @param {(body: () => unknown) => unknown} add */
function registrar(add) {
  /** @type {(...words: any[]) => unknown} */
  const register = (...words) => add(words.findLast((word) => typeof word === "function"));
  /** @type {(rows: unknown[]) => (title: string, body: (...row: unknown[]) => unknown) => void} */
  const each = (rows) => (_, body) => rows.forEach((row) => add(() => (Array.isArray(row) ? body(...row) : body(row))));
  return Object.assign(register, { each });
}

const probe = {
  raised,
  see,
  runOutside,

  /**
   * Returns false once the copies of this test have had their time.
   * @param {number} number
   * @param {number} firstCopy
   * @param {number} milliseconds
   */
  begin(number, firstCopy, milliseconds) {
    if (!started.has(firstCopy)) started.set(firstCopy, uptime());
    if ((uptime() - Number(started.get(firstCopy))) * 1000 > milliseconds) return false;
    [copy, records] = [number, 0];
    record(0, "began");
    return true;
  },

  /**
   * @param {number} site
   * @param {unknown} action
   */
  call(site, action) {
    try {
      return see(site, typeof action === "function" ? action() : action);
    } catch (error) {
      return raised(site, error);
    }
  },

  /** What a test's file has in place of its runner, outside that. */
  runner: {
    describe: registrar((body) => body()),
    it: registrar((body) => registered.tests.push(body)),
    once: registrar((body) => registered.once.push(body)),
    each: registrar((body) => registered.each.push(body)),
    never: () => {},
  },
};

/**
 * Node loads what it can. Vite, which Vitest brings along, loads TypeScript and imports that have no ending.
 * @param {string} file
 * @param {string} mode
 */
async function load(file, mode) {
  try {
    await import(pathToFileURL(file).href);
  } catch {
    const vite = createRequire(createRequire(file).resolve("vitest/package.json")).resolve("vite/package.json");
    const { createServer } = await import(pathToFileURL(path.join(vite, "../dist/node/index.js")).href);
    const server = { middlewareMode: true, hmr: false, ws: false, watch: null };
    const settings = { mode, server, configFile: false, optimizeDeps: { noDiscovery: true } };
    await (await createServer(settings)).ssrLoadModule(file);
  }
}

async function main() {
  const { file, disguise } = JSON.parse(require("node:fs").readFileSync(0, "utf8"));
  if (disguise) {
    Object.assign(process, { argv: disguise.argv, execArgv: disguise.execArgv });
    for (const name of disguise.globals) Object.assign(globalThis, { [name]: () => {} });
  }
  await load(file, disguise ? "test" : "production");
  for (const prepare of registered.once) await prepare();
  for (const test of registered.tests) {
    for (const prepare of registered.each) await prepare();
    await test();
  }
  process.exit(0);
}

if (!("autocodeProbe" in globalThis)) Object.assign(globalThis, { autocodeProbe: probe });
if (require.main === module) main();
