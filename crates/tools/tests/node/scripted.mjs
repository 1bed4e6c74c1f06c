// An MCP server that replies with whatever text a call hands it, over stdio or, if $PORT is set,
// over HTTP. $QUIRKS is JSON that says how else it departs from the protocol. It notes each
// request in the file $NOTES.
import { appendFileSync } from "node:fs";
import { createServer } from "node:http";
import { createInterface } from "node:readline";

const note = (line) => appendFileSync(process.env.NOTES, `${line}\n`);
const quirks = JSON.parse(process.env.QUIRKS ?? "{}");
const inputSchema = { type: "object" };
const tools = [
  { name: "write", inputSchema },
  { name: "read", inputSchema, annotations: { readOnlyHint: true } },
];
const line = (id, rest) => JSON.stringify({ jsonrpc: "2.0", id: id ?? null, ...rest });
const text = (id, text) => line(id, { result: { content: [{ type: "text", text }] } });
let session = 1;
let held;

// The reply to a message, as bytes or text, or nothing.
function reply({ id, method, params }, headers) {
  note(`${method} ${params?.name ?? ""}`);
  if (id === undefined) return quirks.unknown && line(id, quirks.unknown);
  const serverInfo = { name: "scripted", version: "1" };
  const capabilities = { tools: {} };
  const { version: only, instructions } = quirks;
  if (method === "initialize") {
    if (only && only !== params.protocolVersion) {
      const data = quirks.silent ? undefined : { supported: [only] };
      return line(id, { error: { code: -32602, message: "Unsupported version", data } });
    }
    const protocolVersion = only ?? "2025-03-26";
    return line(id, { result: { protocolVersion, capabilities, serverInfo, instructions } });
  }
  const modern = only === "2026-07-28" && { resultType: "complete", ttlMs: 0, cacheScope: "private" };
  if (method === "server/discover" && modern) {
    return line(id, { result: { ...modern, supportedVersions: [only], capabilities, instructions } });
  }
  if (method === "tools/list") return line(id, { result: { ...modern, tools } });
  if (method !== "tools/call") return line(id, quirks.unknown ?? { result: {} });

  const given = params.arguments;
  if (given.exit) process.exit(1);
  if (given.forget) session += 1;
  if (given.trace) return text(id, JSON.stringify({ meta: params._meta, headers }));
  if (given.hold) {
    held = text(id, "held");
    const { progressToken } = params._meta;
    const message = given.hold === true ? "holding" : given.hold;
    const progress = { progressToken, progress: 1, message };
    return JSON.stringify({ jsonrpc: "2.0", method: "notifications/progress", params: progress });
  }
  if (given.reply === undefined) return text(id, "done");
  const filled = given.reply.replaceAll("ID", id).replace("HUGE", () => "x".repeat(33 << 20));
  return Buffer.from(filled.replace("HELD", held), "latin1");
}

async function serve(request, response) {
  const resumed = request.headers["last-event-id"];
  const events = { "content-type": "text/event-stream" };
  if (resumed) return response.writeHead(200, events).end(`data: ${text(resumed, "resumed")}\n\n`);
  if (request.method !== "POST") return response.writeHead(405).end();
  const message = JSON.parse(Buffer.concat(await request.toArray()));
  const named = request.headers["mcp-session-id"];
  if (named && named !== `${session}`) {
    return response.writeHead(quirks.lost.status).end(quirks.lost.body);
  }
  const body = reply(message, request.headers);
  const { status = 200, as = "json", forget } = message.params?.arguments ?? {};
  if (message.method === "initialize") response.setHeader("mcp-session-id", session);
  if (message.id === undefined) return response.writeHead(202).end();
  if (as === "redirect") return response.writeHead(307, { location: "/elsewhere" }).end();
  if (as === "hang-up") return request.socket.destroy();
  if (as === "json" || forget) {
    return response.writeHead(status, { "content-type": "application/json" }).end(body);
  }
  response.writeHead(200, events);
  if (as === "resumable") return response.end(`id: ${message.id}\nretry: 1\ndata:\n\n`);
  if (as === "raw") return response.end(body);
  // The stream stays open, so that only the reply can end the call.
  response.write(Buffer.concat([Buffer.from("data: "), Buffer.from(body), Buffer.from("\n\n")]));
}

if (process.env.PORT) {
  const server = createServer(serve);
  server.listen(Number(process.env.PORT), "127.0.0.1", () => note(`port ${server.address().port}`));
} else {
  for await (const received of createInterface({ input: process.stdin })) {
    const answer = reply(JSON.parse(received));
    if (answer) process.stdout.write(Buffer.concat([Buffer.from(answer), Buffer.from("\n")]));
  }
}
