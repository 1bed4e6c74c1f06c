import { backend } from './backend.js';
import { Shop } from './shop.js';

const { RUNSTREAM_SERVER, RUNSTREAM_API_KEY } = process.env;
if (!RUNSTREAM_API_KEY) {
  console.error('Set RUNSTREAM_API_KEY to the key that the server has.');
  process.exit(2);
}

const app = await backend({
  runstreamUrl: RUNSTREAM_SERVER ?? 'http://127.0.0.1:7373',
  apiKey: RUNSTREAM_API_KEY,
  shop: new Shop(),
});
app.listen(3000, '127.0.0.1', (error) => {
  if (error) throw error;
  console.log('Open http://127.0.0.1:3000');
});
