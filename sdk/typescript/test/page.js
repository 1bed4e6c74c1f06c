// What the browser tests run in their pages.

import { createElement, StrictMode } from 'react';
import { createRoot } from 'react-dom/client';

import { Runstream } from '../src/index.js';
import * as hooks from '../src/react/index.js';

const root = createRoot(document.body.appendChild(document.createElement('main')));

function Probe({ hook, id }) {
  window.view = hooks[hook](window.client, id);
  window.renders++;
  return null;
}

Object.assign(window, {
  client: new Runstream({ token: window.mint, ...window.settings }),
  renders: 0,
  watched: [],

  /** Follows a run, and keeps what it hears in `watched`. */
  async watch(id) {
    const stream = window.client.agents.streamExecution(id);
    const heard = { stream, events: [], transports: [] };
    stream.on('event', (event) => heard.events.push(event));
    stream.on('connectionChange', ({ transport }) => heard.transports.push(transport ?? 'lost'));
    window.watched.push(heard);
    await stream.connect();
    return heard.transports[0];
  },

  /** The events of each watched run, once all have ended. */
  async logs() {
    await Promise.all(window.watched.map(({ stream }) => stream.wait()));
    return window.watched.map(({ events }) => events);
  },

  /** Renders a hook, whose latest result is then in `view`. */
  show(hook, id) {
    root.render(
      hook && createElement(StrictMode, null, createElement(Probe, { key: hook, hook, id })),
    );
  },
});
