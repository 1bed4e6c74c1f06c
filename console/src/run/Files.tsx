import type { Attachment } from '@runstream/sdk';
import { memo, useState } from 'react';

import { bytes, isPicture } from '../format.js';
import { Dialog } from '../parts/Dialog.js';
import { Icon, IconButton } from '../parts/Icon.js';
import { Plain } from '../text/Plain.js';

/** Pictures are shown, and any other file can be saved. */
export function Files({
  files,
  noun = 'Attached',
}: {
  files: readonly Attachment[];
  noun?: string;
}) {
  if (files.length === 0) return null;
  return (
    <div className="files">
      {files.map((file, index) =>
        isPicture(file.media_type) ? (
          <Picture key={index} file={file} noun={noun} />
        ) : (
          <Other key={index} file={file} />
        ),
      )}
    </div>
  );
}

const Picture = memo(function Picture({ file, noun }: { file: Attachment; noun: string }) {
  const [isOpen, setOpen] = useState(false);
  const src = `data:${file.media_type};base64,${file.data}`;
  const name = file.name ?? `${noun} image`;
  return (
    <>
      <button className="picture" title="Enlarge" onClick={() => setOpen(true)}>
        <img src={src} alt={name} />
      </button>
      {isOpen && (
        <Dialog className="viewer" label={name} onClose={() => setOpen(false)}>
          <header>
            <span className="clipped">
              <Plain text={name} />
            </span>
            <a
              className="button"
              href={src}
              download={`${name.replace(/\.\w+$/, '')}.${file.media_type.slice(6)}`}
            >
              Save
            </a>
            <IconButton icon="cross" label="Close" onClick={() => setOpen(false)} />
          </header>
          <img src={src} alt={name} />
        </Dialog>
      )}
    </>
  );
});

/** Its type is not passed on, so a browser only ever saves it. */
const Other = memo(function Other({
  file: { media_type: type, data, name },
}: {
  file: Attachment;
}) {
  return (
    <a
      className="chip"
      href={`data:application/octet-stream;base64,${data}`}
      download={name ?? 'file'}
    >
      <span className="thumbnail">
        <Icon name="file" />
      </span>
      <div>
        <div className="clipped">
          <Plain text={name ?? type} />
        </div>
        <small>
          {bytes(Math.floor(((data.length - data.slice(-2).split('=').length + 1) * 3) / 4))}
        </small>
      </div>
    </a>
  );
});
