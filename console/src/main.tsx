import { render } from 'preact';

import { ignoreSecondClicks } from './parts/clicks.js';
import { App } from './shell/App.js';

ignoreSecondClicks();
render(<App />, document.getElementById('app') ?? document.body);
