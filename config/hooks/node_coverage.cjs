// Turns the coverage that Node writes under NODE_V8_COVERAGE into LCOV, for runners that measure none themselves.

"use strict";

const fs = require("node:fs");
const path = require("node:path");
const { fileURLToPath } = require("node:url");

/** @typedef {{startOffset: number, endOffset: number, count: number}} CountedRange */

/**
 * Whether each line of `source` ran. A file that was compiled as it loaded has other offsets, and gives nothing.
 * @param {string} source
 * @param {CountedRange[]} ranges The outer ones come first.
 */
function linesThatRan(source, ranges) {
  if (ranges[0]?.endOffset !== source.length) return [];
  const ran = new Uint8Array(source.length);
  for (const { startOffset, endOffset, count } of ranges) ran.fill(Math.min(count, 1), startOffset, endOffset);
  let offset = 0;
  return source.split("\n").map((line) => {
    const code = ran.subarray(offset + line.length - line.trimStart().length, offset + line.trimEnd().length);
    offset += line.length + 1;
    return code.includes(1);
  });
}

/**
 * @param {string} call The call's folder.
 * @param {string[]} measured The whole paths of the files that matter.
 */
function writeLcov(call, measured) {
  const folder = path.join(call, "coverage");
  let lcov = "";
  for (const name of fs.existsSync(folder) ? fs.readdirSync(folder) : []) {
    /** @type {{result: {url: string, functions: {ranges: CountedRange[]}[]}[]}} */
    const { result } = JSON.parse(fs.readFileSync(path.join(folder, name), "utf8"));
    for (const { url, functions } of result) {
      const file = url.startsWith("file:") ? fileURLToPath(url) : url;
      if (!measured.includes(file)) continue;
      const ranges = functions.flatMap((one) => one.ranges);
      const lines = linesThatRan(fs.readFileSync(file, "utf8"), ranges);
      lcov += `SF:${file}\n${lines.map((ran, at) => `DA:${at + 1},${Number(ran)}\n`).join("")}end_of_record\n`;
    }
  }
  fs.writeFileSync(path.join(call, "lcov.info"), lcov);
  // A job's folder may have to travel.
  fs.rmSync(folder, { recursive: true, force: true });
}

module.exports = { writeLcov };
