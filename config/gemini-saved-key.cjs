// Prints the API key that Gemini CLI has saved in the encrypted file that is its argument.
// src/agents/requirements/gemini.rs runs this outside the sandbox.

const { createDecipheriv, scryptSync } = require("node:crypto");
const { readFileSync } = require("node:fs");
const { hostname, userInfo } = require("node:os");

const [nonce, tag, sealed] = readFileSync(process.argv[1], "utf8")
  .split(":")
  .map((part) => Buffer.from(part, "hex"));
const key = scryptSync("gemini-cli-oauth", `${hostname()}-${userInfo().username}-gemini-cli`, 32);
const cipher = createDecipheriv("aes-256-gcm", key, nonce).setAuthTag(tag);
const entries = JSON.parse(Buffer.concat([cipher.update(sealed), cipher.final()]).toString());
process.stdout.write(JSON.parse(entries["gemini-cli-api-key"]["default-api-key"]).token.accessToken);
