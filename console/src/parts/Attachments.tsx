// The files of a message that is being written.

import type { Upload, UploadsView } from '@runstream/sdk/react';
import { memo, useEffect, useRef, useState } from 'react';

import { bytes, isPicture } from '../format.js';
import { Plain } from '../text/Plain.js';
import { Icon, IconButton } from './Icon.js';

export function Attachments({ uploads, remove, retry }: UploadsView) {
  if (uploads.length === 0) return null;
  return (
    <ul className="attachments" aria-label="Attachments">
      {uploads.map((upload) => (
        <Attachment key={upload.key} {...{ upload, remove, retry }} />
      ))}
    </ul>
  );
}

type Props = Pick<UploadsView, 'remove' | 'retry'> & { upload: Upload };

const Attachment = memo(function Attachment({ upload, remove, retry }: Props) {
  const { key, name, size, sent, file, info, error } = upload;
  return (
    <li className={error ? 'chip failed' : 'chip'}>
      <Thumbnail file={file} />
      <div>
        <div className="clipped" title={name}>
          <Plain text={name} />
        </div>
        {info && <small>{bytes(size)}</small>}
        {error && <small role="alert">{error.message}</small>}
        {!info && !error && <progress aria-label={`Uploading ${name}`} value={sent} max={size} />}
      </div>
      {error && (
        <IconButton icon="repeat" label={`Upload ${name} again`} onClick={() => retry(key)} />
      )}
      <IconButton icon="cross" label={`Remove ${name}`} onClick={() => remove(key)} />
    </li>
  );
});

const THUMBNAIL_PX = 80;

/** It is painted on a canvas, so the page's policy need not allow `blob:` images. */
function Thumbnail({ file }: { file: File | undefined }) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const [isPainted, setPainted] = useState(false);
  useEffect(() => {
    if (!file || !isPicture(file.type)) return;
    const paint = (image: ImageBitmap) => {
      const side = Math.min(image.width, image.height);
      const [x, y] = [(image.width - side) / 2, (image.height - side) / 2];
      canvas.current
        ?.getContext('2d')
        ?.drawImage(image, x, y, side, side, 0, 0, THUMBNAIL_PX, THUMBNAIL_PX);
      image.close();
      setPainted(true);
    };
    createImageBitmap(file).then(paint, () => setPainted(false));
  }, [file]);
  return (
    <span className="thumbnail">
      <canvas ref={canvas} width={THUMBNAIL_PX} height={THUMBNAIL_PX} hidden={!isPainted} />
      {!isPainted && <Icon name="file" />}
    </span>
  );
}

/** Takes files that are dropped anywhere on the page, and says whether some are over it. */
export function useDrop(take: ((files: File[]) => void) | undefined): boolean {
  const [isOver, setOver] = useState(false);
  const latest = useRef(take);
  latest.current = take;
  useEffect(() => {
    const stop = new AbortController();
    // Entering an element comes before leaving the one before it.
    let depth = 0;
    const dragged = (event: DragEvent) => {
      if (!latest.current || !event.dataTransfer?.types.includes('Files')) return;
      event.preventDefault();
      if (event.type === 'dragenter') depth++;
      if (event.type === 'dragleave') depth = Math.max(0, depth - 1);
      if (event.type === 'drop') {
        depth = 0;
        latest.current([...event.dataTransfer.files]);
      }
      setOver(depth > 0);
    };
    for (const type of ['dragenter', 'dragover', 'dragleave', 'drop'] as const) {
      addEventListener(type, dragged, { signal: stop.signal });
    }
    return () => stop.abort();
  }, []);
  return isOver;
}
