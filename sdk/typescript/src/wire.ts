// Names for the server's own objects, which keep the field names that they have on the wire.

import type { components, operations } from './openapi.js';

type Schemas = components['schemas'];

/** One entry of a run's log. A newer server may send types that are not listed here. */
export type RunEvent = Schemas['Event'];
/** The event with this `type`. */
export type EventOf<Type extends RunEvent['type']> = Extract<RunEvent, { type: Type }>;

/** A run, as of its latest event. */
export type Execution = Schemas['RunInfo'];
export type ExecutionStatus = Schemas['RunStatus'];
export type Agent = Schemas['AgentInfo'];
export type Session = Schemas['SessionInfo'];
export type SessionMessage = Schemas['SessionMessage'];
/** One entry of a session's stream: a change of the session, or an event of one of its runs. */
export type SessionEvent = Schemas['SessionEvent'];
/** A queued or steering message that no run has taken up yet. */
export type WaitingMessage = Schemas['WaitingMessage'];
export type Token = Schemas['Token'];
export type Scope = Schemas['Scope'];
/** An upload, which a message can name in its `files`. */
export type FileInfo = Schemas['FileInfo'];
/** A secret of a user's. Its value is never given back. */
export type SecretInfo = Schemas['SecretInfo'];
export type UsageTotal = Schemas['UsageTotal'];
/** What a model was given in one step. */
export type StepRequest = Schemas['StepRequest'];
export type Owner = Schemas['Owner'];
export type EventPage = Schemas['EventPage'];

/** The text of one user message, or whole messages. */
export type Input = Schemas['Input'];
export type Message = Schemas['Message'];
export type Attachment = Schemas['File'];
export type RunOptions = Schemas['RunOptions'];
export type OnBusy = Schemas['OnBusy'];
export type CallDecision = Schemas['CallDecision'];
export type InputRequest = Schemas['InputRequest'];
export type ErrorInfo = Schemas['ErrorInfo'];
export type Summary = Schemas['Summary'];
export type Usage = Schemas['Usage'];

export type SocketCommand = Schemas['Command'];
export type SocketNotice = Schemas['Notice'];

/** The JSON body that an operation takes. */
export type BodyOf<Id extends keyof operations> = operations[Id] extends {
  requestBody: { content: { 'application/json': infer Body } };
}
  ? Body
  : never;

/** One page of a list. */
export type Page<Entry> = Omit<
  operations['listRuns']['responses'][200]['content']['application/json'],
  'data'
> & { data: Entry[] };
