// A scripted model that speaks the streaming APIs of Anthropic, OpenAI and Google, as far as their agents need.

/** @typedef {{ name: string, input: object, namespace?: string }} Call */

/**
 * Makes each of `calls` in turn, and then says "finished".
 * `results` collects what the agent reported of each call, and `keys` the API keys that it sent.
 * @param {Call[]} calls
 */
export function scriptedModel(calls) {
  const seen = { results: /** @type {string[]} */ ([]), keys: new Set() };
  /** @type {import("node:http").RequestListener} */
  const listener = async (request, response) => {
    const { url = "", headers } = request;
    const body = Buffer.concat(await request.toArray()).toString();
    const dialect = DIALECTS.find(({ path }) => path.test(url));
    if (request.method !== "POST" || !dialect) return void response.writeHead(request.method === "GET" ? 426 : 404).end();
    seen.keys.add(headers["x-api-key"] ?? headers["x-goog-api-key"] ?? headers.authorization?.replace("Bearer ", ""));
    const results = dialect.results(JSON.parse(body)).map((result) => JSON.stringify(result));
    if (results.length >= seen.results.length) seen.results = results;
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const event of dialect.events(calls[results.length], `call_${results.length}`)) {
      response.write(`${"type" in event ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`);
    }
    response.end();
  };
  return { seen, listener };
}

/** @type {{ path: RegExp, results: (body: any) => unknown[], events: (call: Call | undefined, id: string) => object[] }[]} */
const DIALECTS = [
  {
    path: /\/messages(\?|$)/,
    results: (body) => inside(body.messages, "content").filter((block) => block.type === "tool_result"),
    events: (call, id) => [
      { type: "message_start", message: { id: `m_${id}`, role: "assistant", content: [], usage: { input_tokens: 1 } } },
      {
        type: "content_block_start",
        index: 0,
        content_block: call ? { type: "tool_use", id, name: call.name, input: {} } : { type: "text", text: "" },
      },
      {
        type: "content_block_delta",
        index: 0,
        delta: call
          ? { type: "input_json_delta", partial_json: JSON.stringify(call.input) }
          : { type: "text_delta", text: "finished" },
      },
      { type: "content_block_stop", index: 0 },
      { type: "message_delta", delta: { stop_reason: call ? "tool_use" : "end_turn" }, usage: { output_tokens: 1 } },
      { type: "message_stop" },
    ],
  },
  {
    path: /\/responses$/,
    results: (body) => inside([body], "input").filter((item) => item.type === "function_call_output"),
    events: (call, id) => [
      { type: "response.created", response: { id } },
      {
        type: "response.output_item.done",
        item: call
          ? { ...call, type: "function_call", call_id: id, arguments: JSON.stringify(call.input) }
          : { type: "message", role: "assistant", content: [{ type: "output_text", text: "finished" }] },
      },
      { type: "response.completed", response: { id } },
    ],
  },
  {
    path: /:streamGenerateContent/,
    results: (body) => inside(body.contents, "parts").filter((part) => part.functionResponse),
    events: (call) => {
      const part = call ? { functionCall: { name: call.name, args: call.input } } : { text: "finished" };
      return [{ candidates: [{ content: { role: "model", parts: [part] }, finishReason: "STOP" }] }];
    },
  },
];

/**
 * @param {Record<string, any>[]} items
 * @param {string} key
 */
function inside(items, key) {
  return items.flatMap((item) => item[key]);
}
