// One cluster for a whole pass. Each file's server gets a database in it.

import { findPostgres, startPostgres } from '@runstream/testkit';

export default async function setup(project) {
  if (!findPostgres()) return undefined;
  const { url, close } = await startPostgres();
  project.provide('postgres', url);
  return close;
}
