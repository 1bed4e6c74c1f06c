import { useRef } from 'react';

import { counted } from '../format.js';
import { Composer } from '../parts/Composer.js';
import { moveDraft, type Send } from '../parts/draft.js';
import { Logo } from '../parts/Icon.js';
import { Empty } from '../parts/notices.js';
import { Page } from '../shell/Page.js';
import { go, href } from '../shell/route.js';
import { useServer } from '../shell/server.js';

export function NewChat({ agentName }: { agentName: string | undefined }) {
  const { client, agents } = useServer();
  const named = (wanted?: string) => agents.find(({ name }) => name === wanted);
  const chosen = named(agentName) ?? named('default') ?? agents[0];
  // If the message fails, trying again does not leave an empty session behind.
  const made = useRef(new Map<string, string>());
  if (!chosen) {
    return (
      <Page title="New chat">
        <Empty title="This server has no agents" />
      </Page>
    );
  }
  const start: Send = async (message, files) => {
    const agent = chosen.name;
    const id = made.current.get(agent) ?? (await client.sessions.create({ agent })).id;
    made.current.set(agent, id);
    await client.sessions.send(id, { message, files });
    // The user may have gone to another page meanwhile.
    if (!/^#?\/?(\?|$)/.test(location.hash)) return;
    moveDraft('new', id);
    go(['sessions', id]);
  };
  return (
    <Page title="New chat">
      <div className="frame welcome">
        <h2>
          <Logo /> What shall we work on?
        </h2>
        <Composer
          draft="new"
          label={`Message ${chosen.name}`}
          verb="Send"
          send={start}
          attach={{}}
          takesFocus
        />
        <fieldset className="column">
          <legend>{agents.length > 1 ? 'Choose an agent' : 'Your agent'}</legend>
          <div className="agents">
            {agents.map(({ name, description, model, tools }) => (
              <label key={name} className="agent">
                <input
                  type="radio"
                  name="agent"
                  checked={name === chosen.name}
                  onChange={() => location.replace(href([], { agent: name }))}
                />
                <strong>{name}</strong>
                {description && <span>{description}</span>}
                <span className="muted" title={tools.join(', ')}>
                  {model} · {counted(tools.length, 'tool')}
                </span>
              </label>
            ))}
          </div>
        </fieldset>
      </div>
    </Page>
  );
}
