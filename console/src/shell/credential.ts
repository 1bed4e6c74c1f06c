// The API key, and what goes when it does.

import { useCallback, useEffect, useMemo } from 'react';

import { claimTab, PREFIX, useStored } from './stored.js';

export interface Credential {
  /** Empty when nobody is signed in. */
  apiKey: string;
  /** Differs for each time that someone signs in. */
  signInId: string;
  signIn: (key: string, keep: boolean) => void;
  /** Signs every tab out. */
  signOut: () => void;
}

const signOuts = new BroadcastChannel(`${PREFIX}sign-out`);

export function useCredential(): Credential {
  // Each holds the key, which has no spaces, and the sign-in's id.
  const [forTab, setForTab] = useStored('sessionStorage', 'key');
  const [kept, setKept] = useStored('localStorage', 'key');
  const [apiKey = '', signInId = ''] = (forTab || kept).split(' ');
  // As it renders, because the pages read their drafts before any effect runs. This also covers
  // a tab that was closed or elsewhere when its owner signed out.
  useMemo(() => claimTab(signInId), [signInId]);

  const leave = useCallback(() => {
    setForTab('');
    setKept('');
    location.replace('#/');
  }, [setForTab, setKept]);
  useEffect(() => {
    signOuts.addEventListener('message', leave);
    return () => signOuts.removeEventListener('message', leave);
  }, [leave]);

  return {
    apiKey,
    signInId,
    signIn(key, keep) {
      const stored = `${key} ${crypto.getRandomValues(new Uint32Array(2)).join('-')}`;
      setForTab(keep ? '' : stored);
      setKept(keep ? stored : '');
    },
    signOut() {
      leave();
      signOuts.postMessage(null);
    },
  };
}
