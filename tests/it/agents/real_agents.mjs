// Tries the real agents against a scripted model: through the hook, through MCP, and whole inside the sandbox.
// They are too large to install for each test run, so this is run by hand, with sandbox and runsc on PATH:
//
//   npm install --prefix DIR @anthropic-ai/claude-code @openai/codex @google/gemini-cli
//   sudo unshare --net sh -c 'ip link set lo up && node tests/it/agents/real_agents.mjs DIR [AGENT [ROUTE]]'
//
// In that network namespace nothing can leave the machine, and port 443 is free.

import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import fs from "node:fs";
import http from "node:http";
import https from "node:https";
import { networkInterfaces } from "node:os";
import { dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { scriptedModel } from "./model.mjs";

/** @typedef {keyof typeof AGENTS} Name */

assert.deepEqual(Object.keys(networkInterfaces()), ["lo"], "run this in a network namespace of its own");
const [installed, onlyAgent, onlyRoute] = [resolve(process.argv[2]), ...process.argv.slice(3)];
const [KEY, LOCAL] = ["the-real-key-0123456789", "http://127.0.0.1:8080"];
const SERVER = { command: "sandbox", args: ["mcp"] };

/** @param {string} agent */
const handler = (agent) => [{ type: "command", command: `sandbox hook ${agent} || exit 2` }];

const AGENTS = {
  claude: {
    host: "api.anthropic.com",
    key: "ANTHROPIC_API_KEY",
    shell: (/** @type {string} */ command) => ({ name: "Bash", input: { command } }),
    tool: { name: "mcp__sandbox__run" },
    local: { ANTHROPIC_BASE_URL: LOCAL, CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1", DISABLE_AUTOUPDATER: "1" },
    inside: ["-p", "go", "--dangerously-skip-permissions"],
    hook: ["-p", "go", "--permission-mode", "default", "--allowedTools", "Bash"],
    mcp: ["-p", "go", "--tools", "", "--allowedTools", "mcp__sandbox,Bash", "--mcp-config", JSON.stringify({ mcpServers: { sandbox: SERVER } })],
    files: {
      ".claude/settings.json": {
        hooks: { PreToolUse: [{ matcher: "Bash|Monitor", hooks: handler("claude") }], SessionEnd: [{ hooks: handler("claude") }] },
      },
    },
  },
  codex: {
    host: "api.openai.com",
    key: "CODEX_API_KEY",
    shell: (/** @type {string} */ cmd) => ({ name: "exec_command", input: { cmd, yield_time_ms: 30000 } }),
    tool: { name: "run", namespace: "mcp__sandbox" },
    local: {},
    inside: ["exec", "--dangerously-bypass-approvals-and-sandbox", "go"],
    hook: ["exec", "--sandbox", "danger-full-access", "--dangerously-bypass-hook-trust", "go"],
    mcp: ["exec", "--disable", "shell_tool", "--sandbox", "danger-full-access", "-c", 'mcp_servers.sandbox={command="sandbox",args=["mcp"],required=true,default_tools_approval_mode="approve"}', "go"],
    files: {
      ".codex/config.toml": `openai_base_url = "${LOCAL}/v1"\ncheck_for_update_on_startup = false\nanalytics.enabled = false\n`,
      ".codex/hooks.json": {
        hooks: { PreToolUse: [{ matcher: "Bash", hooks: handler("codex") }], SessionEnd: [{ hooks: handler("codex") }] },
      },
    },
  },
  gemini: {
    host: "generativelanguage.googleapis.com",
    key: "GEMINI_API_KEY",
    shell: (/** @type {string} */ command) => ({ name: "run_shell_command", input: { command } }),
    tool: { name: "mcp_sandbox_run" },
    local: { GOOGLE_GEMINI_BASE_URL: LOCAL, GEMINI_CLI_TRUST_WORKSPACE: "true" },
    inside: ["--yolo", "-m", "scripted", "-p", "go"],
    hook: ["--yolo", "-m", "scripted", "-p", "go", "--allowed-mcp-server-names", "none"],
    mcp: ["--yolo", "-m", "scripted", "-p", "go"],
    files: {
      ".gemini/settings.json": {
        general: { enableAutoUpdate: false },
        privacy: { usageStatisticsEnabled: false },
        security: { auth: { selectedType: "gemini-api-key" } },
        mcpServers: { sandbox: SERVER },
        hooks: { BeforeTool: [{ matcher: "run_shell_command", hooks: handler("gemini") }], SessionEnd: [{ hooks: handler("gemini") }] },
      },
    },
  },
};

/**
 * @param {Name} name
 * @param {"hook" | "mcp" | "inside"} route
 * @param {string} home
 */
async function attempt(name, route, home) {
  const [agent, cwd] = [AGENTS[name], join(home, "project")];
  const env = { HOME: home, PATH: `${installed}/node_modules/.bin:${process.env.PATH}`, SHELL: "/bin/bash", [agent.key]: KEY };
  const sandbox = (/** @type {string[]} */ ...args) => execFileSync("sandbox", args, { cwd, env }).toString();
  execFileSync("git", ["init", "-q", cwd], { env });
  // Codex starts a login shell, which resets PATH.
  const files = { ".profile": `PATH=${env.PATH}`, ...agent.files };
  for (const [path, content] of Object.entries(files)) {
    fs.mkdirSync(dirname(join(home, path)), { recursive: true });
    fs.writeFileSync(join(home, path), typeof content === "string" ? content : JSON.stringify(content));
  }
  if (name === "gemini" && route === "mcp") {
    const settings = { ...AGENTS.gemini.files[".gemini/settings.json"], tools: { exclude: ["run_shell_command"] } };
    fs.writeFileSync(join(home, ".gemini/settings.json"), JSON.stringify(settings));
  }
  const commands = [`mkdir sub && cd sub && echo "it's! $USER"' $x \\ !' > made; uname -n; printenv ${agent.key}`, "pwd"];
  const calls = commands.map((command) => (route === "mcp" ? { ...agent.tool, input: { command } } : agent.shell(command)));
  if (route === "mcp") calls.push(agent.shell("touch own-shell"));
  const { seen, listener } = scriptedModel(calls);

  let server, argv, extra;
  if (route === "inside") {
    const pem = join(home, "server.pem");
    const subject = ["-subj", "/CN=model", "-addext", `subjectAltName=DNS:${agent.host}`, "-addext", "basicConstraints=CA:FALSE"];
    execFileSync("openssl", ["req", "-x509", "-nodes", "-keyout", `${pem}.key`, "-out", pem, ...subject], { stdio: "ignore" });
    server = https.createServer({ key: fs.readFileSync(`${pem}.key`), cert: fs.readFileSync(pem) }, listener).listen(443, "127.0.0.1");
    const flags = ["--profile", "agent", "--cold", "--mount", installed, "--add-host", `${agent.host}:127.0.0.1`];
    [argv, extra] = [["sandbox", "run", ...flags, "--", name, ...agent.inside], { SSL_CERT_FILE: pem }];
  } else {
    server = http.createServer(listener).listen(8080, "127.0.0.1");
    [argv, extra] = [[name, ...agent[route]], agent.local];
  }
  try {
    const running = promisify(execFile)(argv[0], argv.slice(1), { cwd, env: { ...env, ...extra }, timeout: 240_000 });
    running.child.stdin?.end();
    const { stdout, stderr } = await running;
    const story = [stdout, stderr, ...seen.results].join("\n");
    assert.match(stdout, /finished/, story);
    assert.deepEqual([...seen.keys], [KEY], story);
    assert.ok(/sandbox\\+n/.test(seen.results[0]) && !story.includes(KEY), story);
    assert.equal(seen.results[1].includes("project/sub"), name === "claude" && route !== "mcp", story);
    assert.equal(fs.existsSync(join(cwd, "sub")), route === "hook", story);
    if (route !== "hook") sandbox("apply");
    assert.ok(!fs.existsSync(join(cwd, "own-shell")), story);
    assert.match(fs.readFileSync(join(cwd, "sub/made"), "utf8"), /^it's! \w+ \$x \\ !\n$/);
    assert.equal(sandbox("ps", "--json"), "[]\n");
    return stderr.split("\n").filter((line) => line.startsWith("sandbox: refused"));
  } finally {
    server.close().closeAllConnections();
    for (const left of JSON.parse(sandbox("ps", "--json"))) if (left.name) sandbox("stop", left.name);
  }
}

for (const name of /** @type {Name[]} */ (Object.keys(AGENTS)).filter((name) => name === (onlyAgent ?? name))) {
  for (const route of /** @type {const} */ (["hook", "mcp", "inside"]).filter((route) => route === (onlyRoute ?? route))) {
    const home = fs.mkdtempSync("/var/tmp/sandbox-agent-");
    try {
      console.log("ok", name, route, ...(await attempt(name, route, home)));
    } catch (error) {
      console.log("FAILED", name, route, String(error));
      process.exitCode = 1;
    }
    fs.rmSync(home, { recursive: true, maxRetries: 10 });
  }
}
