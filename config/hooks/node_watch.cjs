// Is loaded into every Node process of a test command. In a test runner it records the call, and starts the runner
// again with a reporter. `src/proof/command_hooks/mod.rs` describes the folder that AUTOCODE_WATCH names.

"use strict";

const fs = require("node:fs");
const path = require("node:path");

const watch = process.env.AUTOCODE_WATCH ?? "";

/** @param {string} name */
function isSet(name) {
  return fs.existsSync(path.join(watch, name));
}

/** Whatever a runner or a linter starts is part of its own work, and is not watched. */
function stopWatching() {
  const { env } = process;
  delete env.AUTOCODE_WATCH;
  delete env.AUTOCODE_FIRST_CALL;
  delete env.AUTOCODE_SHIMMED;
  env.NODE_OPTIONS = env.NODE_OPTIONS?.replace(`--require "${watch}/hooks/node_watch.cjs"`, "").trim();
  if (!env.NODE_OPTIONS) delete env.NODE_OPTIONS;
  env.PATH = env.PATH?.replaceAll(`${watch}/shims:`, "");
}

/** The path of this process's script, from the name of its package on. */
function script() {
  const [, file] = process.argv;
  if (!file) return "";
  const real = fs.existsSync(file) ? fs.realpathSync(file) : file;
  return real.split("/node_modules/").slice(1).pop() ?? "";
}

/**
 * Makes the folder for the next call of this runner in the current folder, and returns its path below `calls`.
 * @param {string} runner
 */
function claim(runner) {
  const place = runner + process.cwd();
  fs.mkdirSync(path.join(watch, "calls", place), { recursive: true });
  for (let number = Number(process.env.AUTOCODE_FIRST_CALL ?? 1); ; number++) {
    try {
      fs.mkdirSync(path.join(watch, "calls", place, `@${number}`));
      return `${place}/@${number}`;
    } catch (error) {
      if (/** @type {NodeJS.ErrnoException} */ (error).code !== "EEXIST") throw error;
    }
  }
}

/**
 * Takes an option out of `words`, and returns its value.
 * @param {string[]} words
 * @param {string[]} names
 * @param {RegExp} value What the next word looks like, if it is the option's value.
 */
function take(words, names, value) {
  const at = words.findIndex((word) => names.includes(word.split("=")[0]));
  if (at < 0) return undefined;
  const [option] = words.splice(at, 1);
  if (option.includes("=")) return option.slice(option.indexOf("=") + 1);
  return value.test(words[at] ?? "") ? words.splice(at, 1)[0] : "";
}

/**
 * @param {string[]} words
 * @param {string[]} options
 */
function addOptions(words, options) {
  words.splice(words.includes("--") ? words.indexOf("--") : words.length, 0, ...options);
}

/**
 * Each adds our reporter to Node's own options, or to the script and its arguments, and lifts a limit on failures
 * unless the call has an order. It returns the file that the report will be in.
 * @type {Record<string, (options: string[], words: string[], report: string, hasOrder: boolean) => string>}
 */
const ATTACH = {
  node(options, _words, report) {
    const given = [...options, ...(process.env.NODE_OPTIONS ?? "").split(" ")].map((word) => word.split("=")[0]);
    if (!given.includes("--test-reporter")) {
      options.push(`--test-reporter=${parseInt(process.versions.node) < 23 ? "tap" : "spec"}`);
    }
    if (!given.includes("--test-reporter-destination")) options.push("--test-reporter-destination=stdout");
    options.push(`--test-reporter=${watch}/hooks/node_report.mjs`, `--test-reporter-destination=${report}`);
    return report;
  },
  jest(_options, words, report) {
    // Jest's own --bail exits before it has written the report.
    take(words, ["--bail", "-b"], /^\d+$/);
    const file = take(words, ["--outputFile", "--output-file"], /./) ?? report;
    addOptions(words, ["--bail=0", "--json", `--outputFile=${file}`]);
    return file;
  },
  vitest(_options, words, report, hasOrder) {
    if (!hasOrder) {
      take(words, ["--bail"], /^\d+$/);
      addOptions(words, ["--bail=0"]);
    }
    take(words, ["--run"], /^true$/);
    const reporters = words.flatMap((word, at) => {
      return word === "--reporter" ? [words[at + 1]] : word.startsWith("--reporter=") ? [word.slice(11)] : [];
    });
    // One file for all reporters cannot stand beside a file for ours, so each gets it by name.
    const shared = take(words, ["--outputFile"], /./);
    if (shared) addOptions(words, reporters.map((name) => `--outputFile.${name}=${shared}`));
    const file = take(words, ["--outputFile.json"], /./) ?? report;
    if (reporters.length === 0) addOptions(words, ["--reporter=default"]);
    if (!reporters.includes("json")) addOptions(words, ["--reporter=json"]);
    addOptions(words, ["--run", `--outputFile.json=${file}`]);
    return file;
  },
};

/**
 * The runners that report from within, each through the file of its key in `node`.
 * @returns {[string, import("./node_records.cjs").RunnerHook][]}
 */
function runnerHooks() {
  const folder = path.join(watch, "hooks/node");
  return fs.readdirSync(folder).map((name) => [path.parse(name).name, require(path.join(folder, name))]);
}

/**
 * Has a runner load a file which starts the hook of its key, and returns the file that the report will be in.
 * @param {string} runner
 * @param {string[]} options
 * @param {string[]} words
 * @param {string} report
 * @param {import("./node_records.cjs").Order} order
 */
function attachHook(runner, options, words, report, order) {
  const hook = path.join(watch, "hooks/node", `${runner}.cjs`);
  const starter = path.join(path.dirname(report), "start.cjs");
  const call = JSON.stringify({ report, order, script: fs.existsSync(words[0]) ? fs.realpathSync(words[0]) : words[0] });
  fs.writeFileSync(starter, `module.exports = require(${JSON.stringify(hook)}).start(${call});\n`);
  require(hook).attach({ options, words, starter, order, addOptions });
  return report;
}

/** @param {string} runner */
function runCall(runner) {
  const place = claim(runner);
  const call = path.join(watch, "calls", place);
  const order = path.join(watch, "orders", place, "order.json");
  const hasOrder = fs.existsSync(order);
  if (isSet("build-only") && runner === "jest") {
    // Jest transforms each file that it loads, also where no test of that file is selected.
    stopWatching();
    const words = process.argv.slice(1);
    take(words, ["-t", "--testNamePattern"], /./);
    addOptions(words, ["--testNamePattern=$.^"]);
    require("node:child_process").spawnSync(process.execPath, [...process.execArgv, ...words], { stdio: "inherit" });
  }
  if (isSet("selective") && !hasOrder) process.exit(0);

  /** @type {(words: string[]) => string} */
  const terminated = (words) => words.map((word) => `${word}\0`).join("");
  const own = [process.execPath, ...process.execArgv, "--", ...process.argv.slice(1)];
  const variables = Object.entries(process.env).map(([name, value]) => `${name}=${value}`);
  fs.appendFileSync(path.join(watch, "index"), terminated([place]));
  fs.writeFileSync(path.join(call, "arguments"), terminated(own));
  fs.writeFileSync(path.join(call, "environment"), terminated(variables));
  stopWatching();

  const given = hasOrder ? JSON.parse(fs.readFileSync(order, "utf8")) : { arguments: own.slice(1), units: [], names: [] };
  /** @type {string[]} */
  const all = given.arguments;
  const options = all.slice(0, all.indexOf("--"));
  const words = all.slice(all.indexOf("--") + 1);
  const report = path.join(call, "report");
  const written = ATTACH[runner]?.(options, words, report, hasOrder) ?? attachHook(runner, options, words, report, given);
  const mode = JSON.parse(fs.readFileSync(path.join(watch, "mode.json"), "utf8"));
  if (mode.batch) {
    const fates = require("./jest_mutants.cjs").tryAll({ ...mode.batch, root: mode.root, options, words, report: written }, call);
    fs.writeFileSync(path.join(call, "fates"), JSON.stringify(fates));
    process.exit(0);
  }
  /** @type {string[]} */
  const measured = runner in ATTACH ? [] : mode.measured;
  if (measured.length > 0) process.env.NODE_V8_COVERAGE = path.join(call, "coverage");
  // A report in a place of the command's own choice may have been left there by someone else.
  fs.rmSync(written, { force: true });
  const { spawnSync } = require("node:child_process");
  const status = spawnSync(process.execPath, [...options, ...words], { stdio: "inherit" }).status ?? 1;
  if (written !== report && fs.existsSync(written)) fs.copyFileSync(written, report);
  if (measured.length > 0) require("./node_coverage.cjs").writeLcov(call, measured);
  fs.writeFileSync(path.join(call, "exit"), `${status}\n`);
  process.exit(isSet("keep-going") ? 0 : status);
}

/** @param {string} name */
function watchLinter(name) {
  stopWatching();
  process.on("exit", (code) => {
    if (Number(process.exitCode ?? code) === 0) return;
    fs.appendFileSync(path.join(watch, "failed-linters"), `${name}\n`);
    if (isSet("keep-going")) process.exitCode = 0;
  });
}

/**
 * A file of tape's tests is a program of its own, which is known as a call once it loads its runner.
 * @param {[string, import("./node_records.cjs").RunnerHook][]} hooks
 */
function watchLibraries(hooks) {
  const { prototype } = /** @type {any} */ (require("node:module"));
  const { load } = prototype;
  prototype.load = function (/** @type {string} */ file) {
    const [runner] = hooks.find(([, hook]) => hook.library?.test(file)) ?? [];
    if (runner && process.env.AUTOCODE_WATCH && process.argv[1]) runCall(runner);
    return load.call(this, file);
  };
}

function main() {
  const hooks = runnerHooks();
  const file = script();
  const name = file.replace(/^@[^/]+\//, "").split("/")[0];
  const [hooked] = hooks.find(([, hook]) => hook.isCalledBy(file, process.argv.slice(2))) ?? [];
  if (process.execArgv.includes("--test")) {
    runCall("node");
  } else if (hooked) {
    runCall(hooked);
  } else if (/^jest(-cli)?\/bin\/jest(\.js)?$/.test(file)) {
    runCall("jest");
  } else if (file === "vitest/vitest.mjs" && !["bench", "list", "init"].includes(process.argv[2])) {
    runCall("vitest");
  } else if (name === "typescript") {
    // The compiler writes its output in spite of type errors, and the tests may need that.
    watchLinter("tsc");
  } else if (name && fs.readFileSync(path.join(watch, "hooks/linters.txt"), "utf8").split("\n").includes(name)) {
    if (isSet("selective")) process.exit(0);
    watchLinter(name);
  } else {
    watchLibraries(hooks);
  }
}

if (watch && require("node:worker_threads").isMainThread) main();
