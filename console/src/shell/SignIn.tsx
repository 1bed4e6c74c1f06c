import { useEffect, useRef, useState } from 'react';

import { useAction } from '../parts/action.js';
import { Logo } from '../parts/Icon.js';
import { Problem } from '../parts/notices.js';
import { connect, isRefusal } from './server.js';

interface Props {
  /** The browser had a key, and the server no longer takes it. */
  wasRefused: boolean;
  onKey: (key: string, keep: boolean) => void;
}

export function SignIn({ wasRefused, onKey }: Props) {
  const [key, setKey] = useState('');
  const [keep, setKeep] = useState(false);
  const field = useRef<HTMLInputElement>(null);
  const action = useAction();
  useEffect(() => {
    document.title = 'Sign in · Runstream';
    field.current?.focus();
  }, []);

  const signIn = async () => {
    try {
      await connect(key).hasty.agents.list();
    } catch (error) {
      throw isRefusal(error, 401) ? new Error('The server does not know this key.') : error;
    }
    onKey(key.trim(), keep);
  };
  return (
    <main className="centred">
      <form className="sign-in" onSubmit={action.submit(signIn)}>
        <Logo />
        <h1>Sign in to Runstream</h1>
        <p className="muted">
          {wasRefused ? 'The server no longer takes your key.' : 'This server needs an API key.'}
        </p>
        <label className="field">
          API key
          <input
            ref={field}
            type="password"
            autoComplete="current-password"
            required
            value={key}
            onChange={(event) => setKey(event.currentTarget.value)}
          />
        </label>
        <label className="check">
          <input type="checkbox" checked={keep} onChange={() => setKeep(!keep)} />
          Stay signed in on this browser
        </label>
        <Problem error={action.error} />
        <button className="button primary" aria-disabled={action.busy}>
          Sign in
        </button>
      </form>
    </main>
  );
}
