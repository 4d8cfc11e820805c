// Tries many mutants after one start of Jest, which loads each test file into a new context every time that it runs it.
//
// Only a catch is told here. A mutant that survives, does not load, loops or ends the process gets a start of its own.

"use strict";

const { spawnSync } = require("node:child_process");
const fs = require("node:fs");
const { createRequire } = require("node:module");
const path = require("node:path");
const { Worker } = require("node:worker_threads");

/** Each mutant that ends the process costs another start. */
const MAX_STARTS = 8;
/** After this many mutants the tests run without one, which confirms the catches so far. */
const GROUP_SIZE = 8;
/** The process is ended once a mutant has run for ten times as long as the tests do without it, and this much more. */
const SPARE_MILLISECONDS = 3000;
/** A thread of its own can do that even while a mutant loops. */
const GUARD = `
  let timer;
  require("node:worker_threads").parentPort.on("message", (limit) => {
    clearTimeout(timer);
    timer = setTimeout(() => process.kill(process.pid, "SIGKILL"), limit);
  });`;

/**
 * @typedef {object} Batch
 * @property {[string, [{start: number, end: number}, string]][]} mutants The path of each one's file, and its edit.
 * @property {number} seconds The time for all of them.
 * @property {string} root The top of the tree.
 * @property {string[]} options Node's own.
 * @property {string[]} words Jest's script and its arguments.
 * @property {string} report The file that those arguments have Jest write to.
 *
 * @typedef {object} Progress What the two processes exchange, through a file.
 * @property {Batch} batch
 * @property {number} deadline No group of mutants starts after this time.
 * @property {("caught" | null)[]} fates Those that are confirmed, from the first mutant on.
 * @property {number[]} leftOut The indices of the mutants that have ended a process.
 * @property {number} [current] The index of the mutant that is being tried.
 */

/**
 * Starts this file as a program, and again after each mutant that has ended it. Returns the fates.
 * @param {Batch} batch
 * @param {string} folder
 */
function tryAll(batch, folder) {
  const files = [...new Set(batch.mutants.map(([file]) => path.join(batch.root, file)))];
  const originals = files.map((file) => fs.readFileSync(file));
  const progressFile = path.join(folder, "progress");
  const end = Date.now() + 900 * batch.seconds;
  /** @type {Progress} */
  let progress = { batch, deadline: Date.now() + 750 * batch.seconds, fates: [], leftOut: [] };
  while (progress.leftOut.length < MAX_STARTS && Date.now() < progress.deadline) {
    fs.writeFileSync(progressFile, JSON.stringify({ ...progress, current: undefined }));
    const words = [...batch.options, __filename, progressFile];
    spawnSync(process.execPath, words, { stdio: "ignore", timeout: end - Date.now(), killSignal: "SIGKILL" });
    files.forEach((file, index) => fs.writeFileSync(file, originals[index]));
    progress = JSON.parse(fs.readFileSync(progressFile, "utf8"));
    if (progress.current === undefined) break;
    progress.leftOut.push(progress.current);
  }
  return progress.fates;
}

/**
 * Runs the tests once. Returns how many failed, or `null` if a file of them did not load. A run that writes a snapshot
 * counts as that too, since a later one would be judged by it.
 * @param {Batch} batch
 */
async function countFailures({ words: [script, ...words], report }) {
  fs.rmSync(report, { force: true });
  const jest = createRequire(fs.realpathSync(script))("..");
  await jest.run(words);
  const { numFailedTests, numPassedTests, numRuntimeErrorTestSuites, snapshot } = JSON.parse(fs.readFileSync(report, "utf8"));
  const isSound = numRuntimeErrorTestSuites === 0 && snapshot.added === 0 && numFailedTests + numPassedTests > 0;
  return isSound ? numFailedTests : null;
}

/**
 * @param {Batch} batch
 * @param {number} index
 */
async function isCaught(batch, index) {
  const [name, [{ start, end }, text]] = batch.mutants[index];
  const file = path.join(batch.root, name);
  const original = fs.readFileSync(file);
  // Jest tells the forms of a file apart by their times.
  const stamp = 1_000_000_000 + 2 * index;
  fs.writeFileSync(file, Buffer.concat([original.subarray(0, start), Buffer.from(text), original.subarray(end)]));
  fs.utimesSync(file, stamp, stamp);
  const failures = await countFailures(batch);
  fs.writeFileSync(file, original);
  fs.utimesSync(file, stamp + 1, stamp + 1);
  return Boolean(failures);
}

/** @param {string} progressFile */
async function tryEach(progressFile) {
  /** @type {Progress} */
  const progress = JSON.parse(fs.readFileSync(progressFile, "utf8"));
  const { batch, fates } = progress;
  /** @param {number} [current] */
  const save = (current) => fs.writeFileSync(progressFile, JSON.stringify({ ...progress, current }));
  process.argv = [process.execPath, ...batch.words];
  process.env.NODE_ENV ??= "test";
  const started = Date.now();
  if ((await countFailures(batch)) !== 0) return;
  const limit = 10 * (Date.now() - started) + SPARE_MILLISECONDS;
  const guard = new Worker(GUARD, { eval: true, execArgv: [] });

  while (fates.length < batch.mutants.length && Date.now() < progress.deadline) {
    /** @type {Progress["fates"]} */
    const group = [];
    for (let index = fates.length; index < batch.mutants.length && group.length < GROUP_SIZE; index++) {
      save(index);
      guard.postMessage(limit);
      group.push(!progress.leftOut.includes(index) && (await isCaught(batch, index)) ? "caught" : null);
    }
    save();
    guard.postMessage(limit);
    // Tests that a mutant has left something in the way of would seem to catch every later one.
    if ((await countFailures(batch)) !== 0) return;
    fates.push(...group);
    save();
  }
}

module.exports = { tryAll };
if (require.main === module) void tryEach(process.argv[2]).finally(() => process.exit(0));
