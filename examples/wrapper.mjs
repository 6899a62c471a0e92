// Runs a command in a sandbox and prints what it tried: node wrapper.mjs CMD...
// It needs Node.js 26.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempDisposable, readFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

/**
 * @typedef {object} Report
 * @property {number} version
 * @property {number} exit_code
 * @property {string} ended
 * @property {string | null} error
 * @property {{ refused: { host: string, port: number | null, count: number }[] }} hosts
 * @property {{ changed: { path: string, change: string }[] }} files
 */

/**
 * Rejects if the sandbox failed, but not if the command did.
 * @param {string[]} command
 * @param {string[]} flags
 * @returns {Promise<Report>}
 */
async function run(command, flags = []) {
  await using folder = await mkdtempDisposable(join(tmpdir(), "sandbox-"));
  const path = join(folder.path, "report.json");
  const args = ["run", "--quiet", `--report=${path}`, ...flags, "--", ...command];
  await once(spawn("sandbox", args, { stdio: "inherit" }), "close");
  /** @type {Report} */
  const report = JSON.parse(await readFile(path, "utf8"));
  if (report.version !== 1) throw new Error(`unknown report version ${report.version}`);
  if (report.error || report.ended === "failure") throw new Error(report.error ?? "the sandbox failed");
  return report;
}

const result = await run(process.argv.slice(2), ["--timeout=10m"]);
// The command chose these names, so they are printed quoted.
for (const { host } of result.hosts.refused) console.log("refused", JSON.stringify(host));
for (const { change, path } of result.files.changed) console.log(change, JSON.stringify(path));
process.exitCode = result.exit_code;
