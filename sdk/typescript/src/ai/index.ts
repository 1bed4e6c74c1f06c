// For the AI SDK's chats. Only this folder imports `ai`.

export { type ChatAddress, loadChat } from './messages.js';
export { type ChatTransportOptions, RunstreamChatTransport } from './transport.js';
