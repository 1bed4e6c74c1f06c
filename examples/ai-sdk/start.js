import { app } from './app.js';
import { mockModel } from './mock-model.js';

const shop = await app({
  runstreamUrl: process.env.RUNSTREAM_SERVER ?? 'http://127.0.0.1:7373',
  model: mockModel(),
  refund(order) {
    console.log(`Refunded order ${order}`);
    return 25;
  },
});
shop.listen(3000, '127.0.0.1', (error) => {
  if (error) throw error;
  console.log('Open http://127.0.0.1:3000');
});
