// An ESLint formatter that writes SARIF with each fix, so that a project needs none of its own.
// It is CommonJS, since ESLint 8 can load no other kind.

const { pathToFileURL } = require("node:url");

/**
 * @typedef {{range: [number, number], text: string}} Fix
 * @typedef {{ruleId: string | null, message: string, fatal?: boolean, line?: number, column?: number, fix?: Fix}} Message
 */

/** @param {{filePath: string, messages: Message[]}[]} files */
function format(files) {
  const results = files.flatMap(({ filePath, messages }) =>
    messages.map((message) => result({ uri: pathToFileURL(filePath).href }, message)),
  );
  const run = { tool: { driver: { name: "ESLint" } }, columnKind: "utf16CodeUnits", results };
  return JSON.stringify({ version: "2.1.0", runs: [run] });
}

/** @param {{uri: string}} artifactLocation @param {Message} message */
function result(artifactLocation, { ruleId, message, fatal, line, column, fix }) {
  const region = line ? { startLine: line, startColumn: column } : undefined;
  return {
    ruleId: ruleId ?? (fatal ? "unparsed" : "directive"),
    message: { text: message },
    locations: [{ physicalLocation: { artifactLocation, region } }],
    // ESLint makes a suggestion, and not a fix, of whatever could change behaviour.
    properties: { tags: fix ? ["autocode:safe"] : [] },
    fixes: fix ? [{ artifactChanges: [{ artifactLocation, replacements: [replacement(fix)] }] }] : [],
  };
}

/** @param {Fix} fix */
function replacement({ range: [start, end], text }) {
  return { deletedRegion: { charOffset: start, charLength: end - start }, insertedContent: { text } };
}

module.exports = format;
