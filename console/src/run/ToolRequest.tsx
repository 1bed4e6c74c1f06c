// What a running tool asks of the person: a form to fill in, a page to open, or a sign-in.

import type { PendingCall } from '@runstream/sdk';
import { useId, useRef, useState } from 'react';

import { isRecord } from '../format.js';
import { useAction } from '../parts/action.js';
import { focusMessageBox } from '../parts/focus.js';
import { Problem } from '../parts/notices.js';
import { useServer } from '../shell/server.js';
import { Long, Plain } from '../text/Plain.js';

type Field = Record<string, unknown>;
type Reply =
  | { action: 'approve' }
  | { action: 'answer'; output: Field }
  | { action: 'deny'; cancelled?: true };

export function ToolRequest(props: { call: PendingCall; executionId: string }) {
  const { callId, toolName, reason, message = '', schema, url } = props.call;
  const { client } = useServer();
  // One call may ask several times.
  const [decided, setDecided] = useState<PendingCall>();
  const isDecided = decided === props.call;
  const action = useAction();
  const form = useRef<HTMLFormElement>(null);
  const isSignIn = reason === 'authorization';
  const fields = Object.entries(isRecord(schema?.properties) ? schema.properties : {}).filter(
    (entry): entry is [string, Field] => isRecord(entry[1]),
  );
  const required = listOf(schema?.required);

  const decide = async (reply: Reply) => {
    if (isDecided) return;
    await client.executions.decide(props.executionId, [{ call_id: callId, ...reply }]);
    setDecided(props.call);
    focusMessageBox();
  };
  const accept = () => {
    if (!schema) return decide({ action: 'approve' });
    const entered = new FormData(form.current ?? undefined);
    const values = fields.map(([name, field]) => [name, valueOf(field, entered.getAll(name))]);
    return decide({ action: 'answer', output: Object.fromEntries(values) as Field });
  };
  const refusal = (label: string, reply: Reply) => (
    <button type="button" className="button" onClick={action.submit(() => decide(reply))}>
      {label}
    </button>
  );
  const wish = isSignIn ? 'needs you to sign in' : 'asks';
  return (
    <form
      ref={form}
      className="request"
      aria-label={`${toolName} ${wish}`}
      onSubmit={action.submit(accept)}
    >
      <h2>
        <code>
          <Plain text={toolName} exact />
        </code>{' '}
        {wish}
      </h2>
      <div className="question">
        <Long text={message} />
      </div>
      {url && <Page url={url} isSignIn={isSignIn} />}
      {fields.map(([name, field]) => (
        <FormField key={name} {...{ name, field }} isRequired={required.includes(name)} />
      ))}
      <Problem error={action.error} />
      <div className="buttons">
        {!isSignIn && (
          <button className="button primary" aria-disabled={action.busy || isDecided}>
            {url ? 'I have done it' : 'Accept'}
          </button>
        )}
        {refusal('Decline', { action: 'deny' })}
        {!isSignIn && refusal('Dismiss', { action: 'deny', cancelled: true })}
      </div>
    </form>
  );
}

/** The link says where it leads, and nothing is fetched until it is clicked. */
function Page({ url, isSignIn }: { url: string; isSignIn: boolean }) {
  const page = /^https?:\/\//.test(url) && URL.canParse(url) ? new URL(url) : undefined;
  if (!page) return <Problem error={{ message: 'The link is not a web address.' }} />;
  return (
    <p className="question">
      <a
        className={isSignIn ? 'button primary' : 'button'}
        href={page.href}
        target="_blank"
        rel="noopener noreferrer"
      >
        {isSignIn ? 'Sign in at' : 'Open'} {page.host}
      </a>{' '}
      {isSignIn ? 'The run then goes on by itself.' : <Plain text={page.href} exact />}
    </p>
  );
}

const INPUT_TYPES = new Map([
  ['email', 'email'],
  ['uri', 'url'],
  ['date', 'date'],
]);

function FormField(props: { name: string; field: Field; isRequired: boolean }) {
  const { name, field, isRequired } = props;
  const id = useId();
  const options = optionsOf(field);
  const title = <Plain text={textOf(field.title) ?? name} exact />;
  const about = textOf(field.description);
  const hint = about && (
    <small id={`${id}-hint`}>
      <Plain text={about} exact />
    </small>
  );
  const common = { id, name, required: isRequired, 'aria-describedby': about && `${id}-hint` };
  if (field.type === 'array') {
    return (
      <fieldset className="field">
        <legend>{title}</legend>
        {options.map(({ value, label }, place) => (
          <label key={place} className="check">
            <input
              type="checkbox"
              name={name}
              value={place}
              defaultChecked={listOf(field.default).includes(value)}
            />
            <Plain text={label} exact />
          </label>
        ))}
        {hint}
      </fieldset>
    );
  }
  const isNumber = field.type === 'number' || field.type === 'integer';
  const usual = options.findIndex(({ value }) => value === field.default);
  return (
    <div className="field">
      <label htmlFor={id}>
        {title}
        {!isRequired && ' (optional)'}
      </label>
      {options.length > 0 ? (
        <select {...common} defaultValue={usual < 0 ? '' : usual}>
          {usual < 0 && <option value="" />}
          {options.map(({ label }, place) => (
            <option key={place} value={place}>
              {label}
            </option>
          ))}
        </select>
      ) : (
        <input
          {...common}
          type={isNumber ? 'number' : (INPUT_TYPES.get(textOf(field.format) ?? '') ?? 'text')}
          step={field.type === 'number' ? 'any' : undefined}
          min={textOf(field.minimum)}
          max={textOf(field.maximum)}
          autoComplete="off"
          defaultValue={textOf(field.default)}
        />
      )}
      {hint}
    </div>
  );
}

/** A yes or no is a choice too, so that it can be left unanswered. */
function optionsOf(field: Field): { value: unknown; label: string }[] {
  if (field.type === 'boolean') {
    return [
      { value: true, label: 'Yes' },
      { value: false, label: 'No' },
    ];
  }
  const one = isRecord(field.items) ? field.items : field;
  const titled = listOf(one.oneOf ?? one.anyOf).filter(isRecord);
  const names = listOf(one.enumNames);
  const plain = listOf(one.enum).map((value, place) => ({ const: value, title: names[place] }));
  return [...titled, ...plain].map((it) => ({
    value: it.const,
    label: textOf(it.title) ?? textOf(it.const) ?? '',
  }));
}

/** `undefined` leaves the field out. A choice is entered as its place among the options. */
function valueOf(field: Field, entered: FormDataEntryValue[]): unknown {
  const options = optionsOf(field);
  const chosen = (place: FormDataEntryValue) => options[Number(place)]?.value;
  if (field.type === 'array') {
    return entered.length > 0 || field.default || !field.minItems ? entered.map(chosen) : undefined;
  }
  const [first = ''] = entered;
  if (first === '') return field.type === 'string' && field.default ? '' : undefined;
  if (options.length > 0) return chosen(first);
  return field.type === 'number' || field.type === 'integer' ? Number(first) : first;
}

function listOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

function textOf(value: unknown): string | undefined {
  return typeof value === 'string' || typeof value === 'number' ? String(value) : undefined;
}
