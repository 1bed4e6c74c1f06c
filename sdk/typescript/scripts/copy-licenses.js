// A tarball can hold only files from its own folder.

import { copyFile } from 'node:fs/promises';

for (const name of ['LICENSE-APACHE', 'LICENSE-MIT']) await copyFile(`../../${name}`, name);
