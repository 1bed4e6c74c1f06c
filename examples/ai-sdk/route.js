// An ordinary AI SDK route. It knows nothing of Runstream.

import {
  convertToModelMessages,
  createUIMessageStream,
  pipeUIMessageStreamToResponse,
  stepCountIs,
  streamText,
  tool,
  toUIMessageStream,
} from 'ai';
import { z } from 'zod';

export function chatRoute({ model, refund }) {
  return (request, response) => {
    const closed = new AbortController();
    response.on('close', () => closed.abort());

    const { messages } = request.body;
    const stream = createUIMessageStream({
      originalMessages: messages,
      async execute({ writer }) {
        const result = streamText({
          model,
          messages: await convertToModelMessages(messages),
          tools: {
            refund: tool({
              description: 'Refund an order in full.',
              inputSchema: z.object({ order: z.string() }),
              async execute({ order }) {
                const amount = await refund(order);
                writer.write({ type: 'data-receipt', data: { order, amount } });
                return { amount };
              },
            }),
          },
          toolApproval: { refund: 'user-approval' },
          stopWhen: stepCountIs(5),
          abortSignal: closed.signal,
        });
        writer.merge(toUIMessageStream({ stream: result.stream }));
      },
    });
    return pipeUIMessageStreamToResponse({ response, stream });
  };
}
