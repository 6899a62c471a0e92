// The official MCP client drives a whole task in the working folder, and prints the diff.

import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const client = new Client({ name: "task", version: "1" });
const env = /** @type {Record<string, string>} */ (process.env);
await client.connect(new StdioClientTransport({ command: "sandbox", args: ["mcp", "--allow", "@npm"], env }));

/**
 * @param {string} name
 * @param {Record<string, unknown>} args
 */
async function call(name, args = {}) {
  const result = await client.callTool({ name, arguments: args }, undefined, { timeout: 300_000 });
  assert.ok(!result.isError, JSON.stringify(result));
  return /** @type {{ output: string, exit_code?: number }} */ (result.structuredContent);
}

/**
 * @param {string} command
 * @param {number} status
 */
async function run(command, status) {
  const { output, exit_code } = await call("run", { command });
  assert.equal(exit_code, status, output);
}

const { tools } = await client.listTools();
assert.deepEqual(tools.find(({ name }) => name === "run")?.inputSchema.required, ["command"]);
assert.match(client.getInstructions() ?? "", /@npm/);

await run("npm install --no-audit --no-package-lock is-number@7.0.0", 0);
await call("write_file", { path: "test.js", content: 'require("assert").ok(require("./check")("5"));\n' });
await run("npm test", 1);
assert.match((await call("read_file", { path: "check.js" })).output, /Number\.isFinite/);
await call("edit_file", { path: "check.js", old_text: "Number.isFinite", new_text: 'require("is-number")' });
await run("npm test", 0);
console.log((await call("diff")).output);
await client.close();
