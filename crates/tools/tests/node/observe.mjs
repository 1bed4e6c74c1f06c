// Loaded with `node --import` before server-everything. It notes in the file $NOTES what the tests
// cannot see from outside, and keeps the HTTP server on a free loopback port.
import { appendFileSync } from "node:fs";
import { Server } from "node:net";
import { Protocol } from "@modelcontextprotocol/sdk/shared/protocol.js";

const note = (line) => appendFileSync(process.env.NOTES, `${line}\n`);
note(`pid ${process.pid}`);

const onCancel = Protocol.prototype._oncancel;
Protocol.prototype._oncancel = async function (notification) {
  const running = this._requestHandlerAbortControllers.get(notification.params.requestId);
  await onCancel.call(this, notification);
  if (running?.signal.aborted) note("aborted a running request");
};

const listen = Server.prototype.listen;
Server.prototype.listen = function (port) {
  return listen.call(this, Number(port), "127.0.0.1", () => note(`port ${this.address().port}`));
};
