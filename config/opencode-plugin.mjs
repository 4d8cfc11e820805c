// Adds to OpenCode's JSON output what it leaves out: the model in use, a reply that is growing, and a retry.
// It also leads requests for a model to the broker, and turns off the tools that reach past the sandbox.
// src/agents/adapters/opencode.rs writes this file for each launch, and reads these lines.

const QUIET_MS = 500;

// A piece of a tool call's arguments, as Anthropic's API and OpenAI's two stream it.
const ARGUMENTS =
  /"partial_json":\s*"[^"]|"response\.(function_call_arguments|custom_tool_call_input)\.delta"|"tool_calls":\s*\[\s*\{/;

/**
 * @typedef {{type: string, message?: string, next?: number}} Status
 * @typedef {{type: string, properties: {delta?: string, status?: Status}}} BusEvent
 * @typedef {{permission?: string | Record<string, unknown>}} Ruled
 * @typedef {Ruled & {share?: string, agent?: Record<string, Ruled>, mcp?: Record<string, {enabled?: boolean}>}} Config
 */

/**
 * Each route is an endpoint and the broker's URL for it.
 * @type {{startOnly: string[], withheld: string[], allowedTools: string[], routes: string[][], asksNoModel?: boolean}}
 */
const orders = JSON.parse(process.env.AUTOCODE_PLUGIN ?? "");

let count = 0;
let printedAt = -Infinity;
let modelIsKnown = false;

/** @param {object} line */
function print(line) {
  process.stdout.write(`${JSON.stringify(line)}\n`);
}

function grew() {
  if (performance.now() - printedAt < QUIET_MS) return;
  printedAt = performance.now();
  print({ type: "autocode_streaming", count: ++count });
}

/**
 * No hook sees a tool call before it is whole, and a large file takes minutes to write, so look at the wire.
 * @param {Response} response
 */
function watched(response) {
  if (!response.body || !response.headers.get("content-type")?.includes("text/event-stream")) return response;
  const decoder = new TextDecoder();
  const watcher = new TransformStream({
    transform(chunk, onward) {
      if (ARGUMENTS.test(decoder.decode(chunk))) grew();
      onward.enqueue(chunk);
    },
  });
  const copy = new Response(response.body.pipeThrough(watcher), response);
  return Object.defineProperty(copy, "url", { value: response.url });
}

/**
 * @param {string | URL | Request} target
 * @returns {string | URL | Request}
 */
function brokered(target) {
  const url = target instanceof Request ? target.url : String(target);
  const route = orders.routes.find(([endpoint]) => url.startsWith(`${endpoint}/`));
  if (!route) return target;
  const onward = route[1] + url.slice(route[0].length);
  return target instanceof Request ? new Request(onward, target) : onward;
}

/** @param {Ruled} holder */
function denyTheWeb(holder) {
  /** @type {Record<string, unknown>} */
  const rules = typeof holder.permission === "string" ? { "*": holder.permission } : { ...holder.permission };
  for (const tool of ["websearch", "webfetch", "codesearch"]) {
    // The last rule that fits decides.
    delete rules[tool];
    rules[tool] = "deny";
  }
  holder.permission = rules;
}

export default async function autocode() {
  // These were for OpenCode's own start. The agent's npm must behave as the user's does.
  for (const name of orders.startOnly) delete process.env[name];

  globalThis.fetch = new Proxy(fetch, {
    apply(plain, self, [target, options]) {
      // A renewal of the sign-in comes before the request for a model, and names none.
      if (orders.asksNoModel && String(options?.body).includes('"model":')) process.exit(0);
      return Reflect.apply(plain, self, [brokered(target), options]).then(watched);
    },
  });

  return {
    /** @param {Config} config All of OpenCode's settings together, before it uses them. */
    async config(config) {
      config.share = "disabled";
      for (const [name, server] of Object.entries(config.mcp ?? {})) {
        if (!orders.allowedTools.includes(name)) server.enabled = false;
      }
      if (!orders.allowedTools.includes("web-search")) [config, ...Object.values(config.agent ?? {})].forEach(denyTheWeb);
    },

    /**
     * OpenCode lays these over its own environment, so they can be emptied but not removed.
     * @param {unknown} _
     * @param {{env: Record<string, string>}} shell
     */
    async "shell.env"(_, { env }) {
      for (const name of orders.withheld) env[name] = "";
    },

    /** @param {{model: {providerID: string, id: string}}} request */
    async "chat.params"({ model }) {
      // Later requests may be a subagent's or a summary's, on another model.
      if (!modelIsKnown) print({ type: "autocode_model", model: `${model.providerID}/${model.id}` });
      modelIsKnown = true;
    },

    /** @param {{event: BusEvent}} published */
    async event({ event: { type, properties } }) {
      if (type === "message.part.delta" && properties.delta?.trim()) grew();
      if (type === "session.status" && properties.status?.type === "retry") {
        const { message = "", next = 0 } = properties.status;
        print({ type: "autocode_retry", message: message.slice(0, 2000), wait_ms: Math.max(0, next - Date.now()) });
      }
    },
  };
}
