/** There, focusing a field would put a keyboard over the page. */
export const isTouchOnly = () => matchMedia('(pointer: coarse)').matches;

/** Moves the focus to the message box, or to the conversation if there is none to use. */
export function focusMessageBox(): void {
  const box = isTouchOnly() ? null : document.querySelector<HTMLElement>('.composer textarea');
  (box ?? document.querySelector<HTMLElement>('main .frame'))?.focus({ preventScroll: true });
}
