import { type CSSProperties, type ReactNode, useLayoutEffect, useRef } from 'react';

interface Props {
  className: string;
  label: string;
  style?: CSSProperties;
  onClose: () => void;
  children: ReactNode;
}

/** Modal for as long as it is mounted. Escape and a click outside ask to close it. */
export function Dialog({ className, label, style, onClose, children }: Props) {
  const ref = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const dialog = ref.current;
    dialog?.showModal();
    // Closing gives the focus back.
    return () => dialog?.close();
  }, []);
  return (
    <dialog
      {...{ ref, className, style, onClose }}
      aria-label={label}
      onClick={(event) => event.target === ref.current && onClose()}
    >
      {children}
    </dialog>
  );
}
