// Generated from docs/openapi.json by `npm run generate`. Do not edit.

export interface paths {
    "/v1/agents": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** List the agents */
        get: operations["listAgents"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/agents/{agent}/runs": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Start a run */
        post: operations["startRun"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/runs": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** List runs, newest first */
        get: operations["listRuns"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/runs/{id}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** See where a run stands */
        get: operations["getRun"];
        put?: never;
        post?: never;
        /** Cancel and delete a run */
        delete: operations["deleteRun"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/runs/{id}/steps/{seq}/request": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** See what the model was given in a step */
        get: operations["getStepRequest"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/runs/{id}/cancel": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Cancel a run, if it has not ended */
        post: operations["cancelRun"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/runs/{id}/resume": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Decide pending calls */
        post: operations["resumeRun"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/runs/{id}/messages": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Steer a live run */
        post: operations["steerRun"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/runs/{id}/messages/{steering_id}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        post?: never;
        /** Withdraw steering that still waits */
        delete: operations["withdrawMessage"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/runs/{id}/regenerate": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Answer again, on a new branch */
        post: operations["regenerateRun"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/runs/{id}/events": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Stream or poll a run's events */
        get: operations["getEvents"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/sessions/{id}/events": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Stream all that happens in a session */
        get: operations["getSessionEvents"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/sessions": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** List sessions, the last used first */
        get: operations["listSessions"];
        put?: never;
        /** Make a session */
        post: operations["createSession"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/sessions/{id}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** See a session */
        get: operations["getSession"];
        put?: never;
        post?: never;
        /** Delete a session and its runs */
        delete: operations["deleteSession"];
        options?: never;
        head?: never;
        /** Change head, title or metadata */
        patch: operations["updateSession"];
        trace?: never;
    };
    "/v1/sessions/{id}/fork": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Continue in a new session */
        post: operations["forkSession"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/sessions/{id}/messages": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Read one branch */
        get: operations["listMessages"];
        put?: never;
        /** Take a turn */
        post: operations["sendMessage"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/sessions/{id}/cancel": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Cancel its live run */
        post: operations["cancelSession"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/files": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Upload a file for messages to name */
        post: operations["uploadFile"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/files/{id}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        post?: never;
        /** Delete an upload */
        delete: operations["deleteFile"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/owner": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** See whose the API key is */
        get: operations["getOwner"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/users/{user}/secrets/{name}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        /** Store a user's secret */
        put: operations["setSecret"];
        post?: never;
        /** Delete a user's secret */
        delete: operations["deleteSecret"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/users/{user}/secrets": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** List a user's secrets */
        get: operations["listSecrets"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/users/{user}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        post?: never;
        /** Erase a user */
        delete: operations["deleteUser"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/usage": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Total the runs, tokens and cost */
        get: operations["getUsage"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/oauth/callback": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Finish a user's sign-in to an MCP server */
        get: operations["finishSignIn"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/tokens": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Mint a token for a run, session or user */
        post: operations["createToken"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/ws": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Follow and command many runs and sessions */
        get: operations["openWebSocket"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/chat/completions": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** OpenAI: run an agent */
        post: operations["createChatCompletion"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/models": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** OpenAI: list agents */
        get: operations["listModels"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/models/{agent}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** OpenAI: see an agent */
        get: operations["getModel"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/responses": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** OpenAI: start a response */
        post: operations["createResponse"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/responses/{id}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** OpenAI: see or resume a response */
        get: operations["getResponse"];
        put?: never;
        post?: never;
        /** OpenAI: cancel and delete a response */
        delete: operations["deleteResponse"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/responses/{id}/cancel": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** OpenAI: cancel a response */
        post: operations["cancelResponse"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/responses/{id}/input_items": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** OpenAI: list a response's input */
        get: operations["listInputItems"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/agents/{agent}/chat": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** AI SDK: take a turn */
        post: operations["sendChat"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/agents/{agent}/chat/{id}/stream": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** AI SDK: replay the unfinished answer */
        get: operations["resumeChat"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/agents/{agent}/chat/{id}/messages": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** AI SDK: read a chat */
        get: operations["listChatMessages"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/agents/{agent}/ag-ui": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** AG-UI: run an agent */
        post: operations["runAgUi"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/mcp": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Resume an MCP call's stream */
        get: operations["resumeMcpCall"];
        put?: never;
        /** Use the agents as MCP tools */
        post: operations["sendMcpMessage"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/healthz": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** See whether the server can take runs */
        get: operations["getHealth"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/metrics": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Read Prometheus metrics */
        get: operations["getMetrics"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
}
export type webhooks = Record<string, never>;
export interface components {
    schemas: {
        /** @description AG-UI's `RunAgentInput`. Any other field is refused if its value could change the answer. */
        AgUiRequest: {
            /** @description The thread, which is a session. */
            threadId: string;
            runId: string;
            messages: {
                [key: string]: unknown;
            }[];
            /** @description Tools that the client runs. */
            tools?: unknown[];
            /** @description Facts for the model, which follow the user's message. */
            context?: unknown[];
            /** @description Answers to interrupts. */
            resume?: unknown[];
            /** @description The application's state. Tools can read it, and the model is told it with the `context`. */
            state?: unknown;
            /**
             * @description Tools and outside agents get it. For an agent of ours, `toolChoice`, `temperature`,
             *     `maxOutputTokens` and `stopSequences` are honoured, and other model settings refused.
             */
            forwardedProps?: unknown;
        } & {
            [key: string]: unknown;
        };
        /** @description An agent that a host offers. */
        AgentInfo: {
            /** @description Its name. */
            name: string;
            /** @description What it is for. */
            description: string;
            /** @description The name of its first-choice model. */
            model: string;
            /** @description The names of its tools and sub-agents. */
            tools: string[];
            /** @description Present if it runs elsewhere: the format that it speaks, such as `ai-sdk`. */
            format?: string;
        };
        /** @description One page of a list. */
        AgentInfoPage: {
            /** @description The entries. */
            data: components["schemas"]["AgentInfo"][];
            /** @description The `cursor` for the next page, if there is one. */
            next_cursor: string | null;
        };
        /** @description Give the call its result. */
        AnswerCallDecision: {
            /** @description The call. */
            call_id: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            action: "answer";
            /** @description A string reaches the model as it is, and any other value as JSON. */
            output: unknown;
            /** @description The client's tool failed, and `output` says why. */
            is_error?: boolean;
            /** @description The front end's fields, in place of those that the run has had so far. */
            fields?: {
                [key: string]: unknown;
            };
        };
        /** @description Run the call. */
        ApproveCallDecision: {
            /** @description The call. */
            call_id: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            action: "approve";
            /** @description Arguments in place of the model's. They are validated and pass the deny rules again. */
            arguments?: unknown;
            /** @description Also approve later calls that the request's `rule` covers. */
            always?: boolean;
            /** @description The front end's fields, in place of those that the run has had so far. */
            fields?: {
                [key: string]: unknown;
            };
        };
        /**
         * @description What a run does when a call needs input and the agent has no handler for it.
         *
         *     - `pause`: End the stream at `run_paused` once nothing else can go on.
         *     - `wait`: Keep the stream open until the run's handle gives a decision.
         *     - `deny`: Deny approvals and questions without asking. Client tools still pause.
         * @enum {string}
         */
        AskMode: "pause" | "wait" | "deny";
        /** @description The model's whole response. It replaces the step's provisional events. */
        AssistantMessageEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "assistant_message";
            /** @description The response. After a failure or a cancel, what was said so far, with no calls. */
            message: components["schemas"]["Message"];
            /** @description How it ended. */
            finish: components["schemas"]["Finish"];
            /** @description What the attempt used. */
            usage: components["schemas"]["Usage"];
            /** @description The runtime wrote it, not the model: the fallback message at the step limit. */
            synthetic?: boolean;
            /** @description Tools whose calls the output limit cut off. They are not in `message`. */
            cut_off?: string[];
            /** @description Why the run ends here, if it fails; or with a refusal, what the provider's filter said. */
            error?: components["schemas"]["ErrorInfo"];
        };
        /** @description Limits that end a run with `stop_reason: budget`. Sub-agents count towards them. */
        Budget: {
            /**
             * Format: int64
             * @description Input and output tokens, over every model call.
             */
            tokens?: number;
            /**
             * Format: double
             * @description Cost in US dollars.
             */
            cost_usd?: number;
            /**
             * Format: int64
             * @description Working time. Time spent paused, or with nothing to do but wait for input, does not count.
             */
            time_ms?: number;
        };
        /** @description A decision on one pending call. */
        CallDecision: components["schemas"]["ApproveCallDecision"] | components["schemas"]["DenyCallDecision"] | components["schemas"]["AnswerCallDecision"];
        /** @description Cancel a run. */
        CancelCommand: {
            /** @description Comes back in the answer. */
            id?: components["schemas"]["CommandId"];
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "cancel";
            /** @description Names one run. */
            run_id: string;
        };
        /** @description Cancel a session's live run. */
        CancelSessionCommand: {
            /** @description Comes back in the answer. */
            id?: components["schemas"]["CommandId"];
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "cancel_session";
            /** @description Names one conversation. */
            session_id: string;
        };
        /** @description What cancelling a session stopped. */
        CancelledSession: {
            /** @description The run whose turn it was, if there was one. */
            run: components["schemas"]["RunInfo"] | null;
        };
        /**
         * @description OpenAI's request. `temperature`, `max_tokens`, `max_completion_tokens`, `stop` and `tool_choice`
         *     are honoured too. Any other parameter is refused if its value could change the answer.
         */
        ChatCompletionRequest: {
            /** @description The agent's name. */
            model: string;
            messages: unknown[];
            stream?: boolean;
            stream_options?: unknown;
            /** @description Functions that the caller runs. */
            tools?: unknown[];
            /** @description `false` gives the caller one call in each response. */
            parallel_tool_calls?: boolean;
            response_format?: unknown;
            /** @description The user that the run is for. */
            user?: string;
        } & {
            [key: string]: unknown;
        };
        /** @description What a client asks over the WebSocket. Each gets one `reply` or `error`, in order. */
        Command: components["schemas"]["SubscribeCommand"] | components["schemas"]["UnsubscribeCommand"] | components["schemas"]["SubscribeSessionCommand"] | components["schemas"]["UnsubscribeSessionCommand"] | components["schemas"]["StartCommand"] | components["schemas"]["SendCommand"] | components["schemas"]["RegenerateCommand"] | components["schemas"]["SteerCommand"] | components["schemas"]["WithdrawCommand"] | components["schemas"]["ResumeCommand"] | components["schemas"]["CancelCommand"] | components["schemas"]["CancelSessionCommand"] | components["schemas"]["UpdateSessionCommand"] | components["schemas"]["ForkCommand"];
        /** @description The client's own name for a command. */
        CommandId: number | string;
        /** @description No summary could be written, and the model's view is as it was. */
        CompactionFailedEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "compaction_failed";
            /** @description What went wrong. */
            error: components["schemas"]["ErrorInfo"];
            /** @description What the attempt used. */
            usage: components["schemas"]["Usage"];
            /** @description The name of the model that was asked. It is empty in older logs. */
            model?: string;
        };
        /** @description The start of the model's view is now a summary. The log keeps everything. */
        ContextCompactedEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "context_compacted";
            /**
             * Format: int64
             * @description The view's size before.
             */
            tokens_before: number;
            /**
             * Format: int64
             * @description Its estimated size now.
             */
            tokens_after: number;
            /** @description The summary. */
            summary: string;
            /**
             * Format: int64
             * @description How many messages it replaces, from the start of the view as it stood.
             */
            through: number;
            /** @description What writing it used. */
            usage: components["schemas"]["Usage"];
            /** @description The name of the model that was asked. It is empty in older logs. */
            model?: string;
        };
        /**
         * @description The provider refused the conversation, and took it without these parts. From now on the
         *     model sees a note in their place. The log keeps everything.
         */
        ContextSetAsideEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "context_set_aside";
            /** @description What the model no longer sees. Each is applied to the view that the one before it left. */
            parts: components["schemas"]["SetAside"][];
            /** @description A sentence that tells the user. */
            notice: string;
            /** @description The refusal. */
            error?: components["schemas"]["ErrorInfo"];
        };
        /**
         * @description OpenAI's request. `temperature` and `max_output_tokens` are honoured too. Any other parameter is
         *     refused if its value could change the answer.
         */
        CreateResponseRequest: {
            /** @description The agent's name. */
            model: string;
            /** @description A user's message, or a list of items. */
            input: unknown;
            /** @description Added to the agent's instructions, for this response alone. */
            instructions?: string;
            /** @description The response whose conversation this one continues. */
            previous_response_id?: string;
            stream?: boolean;
            stream_options?: {
                [key: string]: unknown;
            };
            /** @description `true` answers at once, and the run goes on with no client. */
            background?: boolean;
            /** @description `false` deletes the run once the response has been given. */
            store?: boolean;
            /** @description Functions that the caller runs. */
            tools?: unknown[];
            tool_choice?: unknown;
            /** @description `false` gives the caller one call in each response. */
            parallel_tool_calls?: boolean;
            /** @description Its `format` is what the answer must fit. */
            text?: {
                [key: string]: unknown;
            };
            /** @description Its `effort` takes the place of the agent's. */
            reasoning?: {
                [key: string]: unknown;
            };
            include?: string[];
            /** @description `auto` or `disabled`. The agent's own compaction applies with either. */
            truncation?: string;
            /** @description Up to 16 pairs of strings, which the response repeats. */
            metadata?: {
                [key: string]: string;
            };
            /** @description The user that the run is for. */
            user?: string;
        } & {
            [key: string]: unknown;
        };
        /** @description A value for the front end, from a tool or an outside agent. No model sees it. */
        Data: {
            /** @description What kind of value it is, such as `weather`. */
            name: string;
            /** @description Any JSON. */
            value: unknown;
            /** @description Later data with the same name and id takes its place on the screen. */
            id?: string;
            /** @description It is for showing as it comes, and is part of no message. */
            transient?: boolean;
            /** @description The call that it is from, or about. */
            call_id?: string;
            /** @description Present if `value` is a frame of an outside agent's format, such as `ag-ui`. */
            format?: string;
            /** @description Another event says the same, so only readers of `format` need this one. */
            echo?: boolean;
        };
        /** @description A value for the front end, from a tool or an outside agent. No model sees it. */
        DataEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "data";
            /** @description What kind of value it is, such as `weather`. */
            name: string;
            /** @description Any JSON. */
            value: unknown;
            /** @description Later data with the same name and id takes its place on the screen. */
            id?: string;
            /** @description It is for showing as it comes, and is part of no message. */
            transient?: boolean;
            /** @description The call that it is from, or about. */
            call_id?: string;
            /** @description Present if `value` is a frame of an outside agent's format, such as `ag-ui`. */
            format?: string;
            /** @description Another event says the same, so only readers of `format` need this one. */
            echo?: boolean;
        };
        /** @description What an outside agent or its front end sent beside the text. No model sees it. */
        DataPart: {
            /** @description What its provider wants back with it. */
            provider?: components["schemas"]["ProviderData"];
            /** @description What kind of value it is, such as `weather`. */
            name: string;
            /** @description Any JSON. */
            value: unknown;
            /** @description Later data with the same name and id takes its place on the screen. */
            id?: string;
            /** @description It is for showing as it comes, and is part of no message. */
            transient?: boolean;
            /** @description The call that it is from, or about. */
            call_id?: string;
            /** @description Present if `value` is a frame of an outside agent's format, such as `ag-ui`. */
            format?: string;
            /** @description Another event says the same, so only readers of `format` need this one. */
            echo?: boolean;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "data";
        };
        /** @description A sub-agent has ended. Its call's result follows. */
        DelegationCompletedEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "delegation_completed";
            /** @description The task. */
            delegation_id: string;
            /** @description How it ended. */
            status: components["schemas"]["Status"];
            /** @description Its output. */
            result: string;
            /** @description What it used. The wrapped events have already counted this. */
            usage: components["schemas"]["Usage"];
        };
        /** @description One event of a sub-agent's own log, wrapped so that no reader takes it for the answer. */
        DelegationEventEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "delegation_event";
            /** @description The task. */
            delegation_id: string;
            /** @description The sub-agent's event. */
            event: components["schemas"]["Event"];
        };
        /** @description A sub-agent is about to start. A barrier. */
        DelegationStartedEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "delegation_started";
            /** @description Names the task. */
            delegation_id: string;
            /** @description The call that it will answer. */
            call_id: string;
            /** @description The sub-agent's name. */
            agent: string;
            /** @description What it is asked to do. */
            task: string;
        };
        /** @description Do not run the call. */
        DenyCallDecision: {
            /** @description The call. */
            call_id: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            action: "deny";
            /** @description What the model is told. */
            reason?: string;
            /** @description The user dismissed an elicitation, and did not say no to it. */
            cancelled?: boolean;
            /** @description The front end's fields, in place of those that the run has had so far. */
            fields?: {
                [key: string]: unknown;
            };
        };
        /** @description A subscription to a run is over. */
        EndNotice: {
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "end";
            /** @description Names one run. */
            run_id: string;
            /** @description Why, if not because the run has no more events. */
            error?: components["schemas"]["ErrorInfo"];
        };
        /** @description A failure as it is logged. */
        ErrorInfo: {
            /** @description A fixed name for the kind of failure, such as `rate_limited`. */
            code: string;
            /** @description The cause, and what to do about it. */
            message: string;
        };
        /** @description A command was refused. */
        ErrorNotice: {
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "error";
            id: components["schemas"]["CommandId"] | null;
            error: components["schemas"]["ErrorInfo"];
        };
        /** @description Why a request was refused. */
        ErrorResponse: {
            /** @description The cause. */
            error: components["schemas"]["ErrorInfo"];
        };
        /**
         * @description One entry of a run's log. On the wire it is one flat JSON object.
         *
         *     Its `Display` is a one-line description, such as `Tool called: bash`.
         */
        Event: components["schemas"]["RunStartedEvent"] | components["schemas"]["StepStartedEvent"] | components["schemas"]["TextDeltaEvent"] | components["schemas"]["ReasoningDeltaEvent"] | components["schemas"]["ReasoningCompletedEvent"] | components["schemas"]["ToolInputDeltaEvent"] | components["schemas"]["SourceCitedEvent"] | components["schemas"]["ProviderToolCalledEvent"] | components["schemas"]["ProviderToolCompletedEvent"] | components["schemas"]["StepDiscardedEvent"] | components["schemas"]["AssistantMessageEvent"] | components["schemas"]["InputRequestedEvent"] | components["schemas"]["InputReceivedEvent"] | components["schemas"]["ToolCalledEvent"] | components["schemas"]["ToolOutputDeltaEvent"] | components["schemas"]["ToolCompletedEvent"] | components["schemas"]["ToolFailedEvent"] | components["schemas"]["ToolDeniedEvent"] | components["schemas"]["LogEvent"] | components["schemas"]["DataEvent"] | components["schemas"]["UserMessageEvent"] | components["schemas"]["DelegationStartedEvent"] | components["schemas"]["DelegationEventEvent"] | components["schemas"]["DelegationCompletedEvent"] | components["schemas"]["ContextCompactedEvent"] | components["schemas"]["CompactionFailedEvent"] | components["schemas"]["ContextSetAsideEvent"] | components["schemas"]["RunPausedEvent"] | components["schemas"]["RunSuspendedEvent"] | components["schemas"]["RunResumedEvent"] | components["schemas"]["RunSummaryEvent"] | components["schemas"]["RunCompletedEvent"];
        /** @description Some of a run's events. */
        EventPage: {
            /** @description In order. */
            events: components["schemas"]["Event"][];
            /** @description The run has ended, and has no later event. */
            done: boolean;
        };
        /** @description The next events of a run that is followed, in order. */
        EventsNotice: {
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "events";
            /** @description Names one run. */
            run_id: string;
            events: components["schemas"]["Event"][];
        };
        /**
         * @description Why a call has no output.
         *
         *     - `error`: The tool returned an error or panicked.
         *     - `unknown_tool`: No tool has that name.
         *     - `invalid_arguments`: The arguments were not JSON, or did not fit the schema. Nothing ran.
         *     - `timeout`: The tool ran past its time-out and was stopped.
         *     - `cancelled`: The run was stopped while the tool ran.
         *     - `not_started`: The run ended before the tool started.
         *     - `outcome_unknown`: The process died while the tool ran. It may have taken effect.
         *     - `missing_secret`: The tool needs a secret that the run's user does not have.
         * @enum {string}
         */
        FailureKind: "error" | "unknown_tool" | "invalid_arguments" | "timeout" | "cancelled" | "not_started" | "outcome_unknown" | "missing_secret";
        /** @description An image or a PDF. Text files travel as text parts. */
        File: {
            /** @description Such as `image/png` or `application/pdf`. */
            media_type: string;
            /** @description The content, in standard base64. */
            data: string;
            /** @description The file's name. */
            name?: string;
        };
        /** @description An uploaded file, which a message can name in its `files`. */
        FileInfo: {
            /** @description Names the upload. */
            id: string;
            /** @description The file's name. */
            name: string;
            /**
             * Format: int64
             * @description Its size in bytes.
             */
            size: number;
            /** @description The user whose it is. */
            user: string | null;
            /** @description Where a run that is sent it finds it in its workspace. Null if the model is given it whole. */
            path: string | null;
            /**
             * Format: date-time
             * @description Until when a message can name it. A run that has been sent it keeps it after that.
             */
            expires_at: string;
        };
        /** @description An image or a document. In an assistant's message, the model made it. */
        FilePart: {
            /** @description What its provider wants back with it. */
            provider?: components["schemas"]["ProviderData"];
            /** @description Such as `image/png` or `application/pdf`. */
            media_type: string;
            /** @description The content, in standard base64. */
            data: string;
            /** @description The file's name. */
            name?: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "file";
        };
        /** @description Files of one message, those in its tool results included. */
        FilesSetAside: {
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "files";
            /**
             * Format: int64
             * @description The message.
             */
            message: number;
            /** @description Which of its files, counted from 0. */
            files: number[];
        };
        /**
         * @description How one model response ended.
         *
         *     - `stop`: The model had said all it wanted to.
         *     - `tool_calls`: The response holds at least one call to run.
         *     - `length`: The output limit cut it short.
         *     - `refusal`: The model or the provider's filter declined.
         *     - `continue`: The provider paused a long turn, and goes on when the response is sent back.
         *     - `error`: The step failed for good.
         *     - `cancelled`: The run was stopped during the step.
         * @enum {string}
         */
        Finish: "stop" | "tool_calls" | "length" | "refusal" | "continue" | "error" | "cancelled";
        /** @description Continue a conversation in a new session. */
        ForkCommand: {
            /** @description Comes back in the answer. */
            id?: components["schemas"]["CommandId"];
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "fork";
            /** @description Names one conversation. */
            session_id: string;
            body?: components["schemas"]["ForkRequest"];
            /** @description A repeat of the command with this key gives the same fork. */
            idempotency_key?: string;
        };
        /** @description Where a fork begins. */
        ForkRequest: {
            /** @description The finished run that it continues; the session's head by default. */
            from?: string;
        };
        /** @description The server can take runs. */
        Healthy: {
            /** @description Always `ok`. */
            status: string;
            /** @description The server's version. */
            version: string;
        };
        /** @description The connection is alive. One comes at once, and then one after each interval. */
        HeartbeatNotice: {
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "heartbeat";
            /** Format: int64 */
            interval_ms: number;
        };
        /** @description The text of one user message, or whole messages. */
        Input: string | components["schemas"]["Message"][];
        /**
         * @description Why a call waits for someone outside the run.
         *
         *     - `approval`: The call needs permission: approve or deny it.
         *     - `question`: The model asks the user something: answer or deny it.
         *     - `client_tool`: The client runs this tool: answer with its result, or deny it.
         *     - `elicitation`: The tool asks the user to fill in a form or to open a page. Answer with the form's
         *     content, approve to accept without any, or deny.
         *     - `authorization`: The tool needs the user's consent at `url`. The run goes on by itself after that.
         * @enum {string}
         */
        InputReason: "approval" | "question" | "client_tool" | "elicitation" | "authorization";
        /** @description A request for input was decided. The first decision wins. */
        InputReceivedEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "input_received";
            /** @description The call. */
            call_id: string;
        } & ({
            /** @constant */
            action: "approve";
            /** @description Arguments in place of the model's. They are validated and pass the deny rules again. */
            arguments?: unknown;
            /** @description Also approve later calls that the request's `rule` covers. */
            always?: boolean;
            /** @description The front end's fields, in place of those that the run has had so far. */
            fields?: {
                [key: string]: unknown;
            };
        } | {
            /** @constant */
            action: "deny";
            /** @description What the model is told. */
            reason?: string;
            /** @description The user dismissed an elicitation, and did not say no to it. */
            cancelled?: boolean;
            /** @description The front end's fields, in place of those that the run has had so far. */
            fields?: {
                [key: string]: unknown;
            };
        } | {
            /** @constant */
            action: "answer";
            /** @description A string reaches the model as it is, and any other value as JSON. */
            output: unknown;
            /** @description The client's tool failed, and `output` says why. */
            is_error?: boolean;
            /** @description The front end's fields, in place of those that the run has had so far. */
            fields?: {
                [key: string]: unknown;
            };
        });
        /** @description A call that waits for a [`Decision`]. */
        InputRequest: {
            /** @description The call to decide on. */
            call_id: string;
            /** @description The tool's name. */
            tool: string;
            /** @description Exactly what the tool would be given. */
            arguments: unknown;
            /** @description What is wanted. */
            reason: components["schemas"]["InputReason"];
            /**
             * @description For an approval, the permission rule that "always" stands for. It covers this call, and for a
             *     well-known command such as `cargo test`, the same with other arguments.
             */
            rule?: string;
            /** @description For an approval, why the call asks though a rule may seem to allow it. */
            caution?: string;
            /** @description What a tool that asks says to the user. */
            message?: string;
            /** @description The JSON Schema of the form to fill in. */
            schema?: {
                [key: string]: unknown;
            };
            /** @description The page for the user to open. */
            url?: string;
            /** @description The tool's own note of how far it has come. It means nothing to a client. */
            state?: string;
        };
        /** @description A call waits for a decision. Those that need not wait for its effects go on. */
        InputRequestedEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "input_requested";
            /** @description The call to decide on. */
            call_id: string;
            /** @description The tool's name. */
            tool: string;
            /** @description Exactly what the tool would be given. */
            arguments: unknown;
            /** @description What is wanted. */
            reason: components["schemas"]["InputReason"];
            /** @description For an approval, the narrowest permission rule that covers the call. */
            rule?: string;
            /** @description For an approval, why the call asks though a rule may seem to allow it. */
            caution?: string;
            /** @description What a tool that asks says to the user. */
            message?: string;
            /** @description The JSON Schema of the form to fill in. */
            schema?: {
                [key: string]: unknown;
            };
            /** @description The page for the user to open. */
            url?: string;
            /** @description The tool's own note of how far it has come. It means nothing to a client. */
            state?: string;
        };
        /**
         * @description How much a `log` event matters.
         *
         *     - `debug`: Detail for whoever debugs the agent.
         *     - `info`: Ordinary progress.
         *     - `warn`: Something went wrong, and the run goes on.
         *     - `error`: Something failed.
         * @enum {string}
         */
        Level: "debug" | "info" | "warn" | "error";
        /** @description A note from the runtime or a tool. The model does not see it. */
        LogEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "log";
            /** @description How much it matters. */
            level: components["schemas"]["Level"];
            /** @description One line. */
            title: string;
            /** @description The detail. */
            content: string;
            /** @description The call whose tool wrote it. */
            call_id?: string;
        };
        /** @description A message of the Model Context Protocol, in JSON-RPC. */
        McpMessage: {
            [key: string]: unknown;
        };
        /** @description One turn of a conversation, in a form that any provider can take. */
        Message: {
            /** @description Who it is from. */
            role: components["schemas"]["Role"];
            /** @description Its content, in order. */
            parts: components["schemas"]["Part"][];
        };
        /**
         * @description Who put a `user_message` into a live run.
         *
         *     - `user`: The user, by steering.
         *     - `runtime`: The runtime, to tell the model something.
         * @enum {string}
         */
        MessageSource: "user" | "runtime";
        /** @description Whole steps. System messages among them stay. */
        MessagesSetAside: {
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "messages";
            /**
             * Format: int64
             * @description The first message.
             */
            start: number;
            /**
             * Format: int64
             * @description The message after the last.
             */
            end: number;
        };
        /** @description What the server says over the WebSocket. */
        Notice: components["schemas"]["ReplyNotice"] | components["schemas"]["ErrorNotice"] | components["schemas"]["EventsNotice"] | components["schemas"]["EndNotice"] | components["schemas"]["SessionEventsNotice"] | components["schemas"]["SessionEndNotice"] | components["schemas"]["HeartbeatNotice"];
        /**
         * @description What a message does when its session has an unfinished run.
         *
         *     - `queue`: Start a run once the earlier ones have ended.
         *     - `reject`: Refuse the message.
         *     - `steer`: Join the unfinished run at its next step, or queue if that run takes no more input or is on
         *     another branch.
         *     - `interrupt`: Cancel the unfinished run and go next, ahead of any queued ones.
         * @enum {string}
         */
        OnBusy: "queue" | "reject" | "steer" | "interrupt";
        /** @description Nothing but provider data, such as the provider's own summary of earlier turns. */
        OpaquePart: {
            /** @description What its provider wants back with it. */
            provider?: components["schemas"]["ProviderData"];
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "opaque";
        };
        /** @description The holder of an API key. */
        Owner: {
            /** @description The name that the server's configuration gives it. */
            name: string;
        };
        /** @description One piece of a message. */
        Part: components["schemas"]["TextPart"] | components["schemas"]["ReasoningPart"] | components["schemas"]["ToolCallPart"] | components["schemas"]["ToolResultPart"] | components["schemas"]["ProviderToolCallPart"] | components["schemas"]["ProviderToolResultPart"] | components["schemas"]["FilePart"] | components["schemas"]["DataPart"] | components["schemas"]["OpaquePart"];
        /** @description Ids, signatures and blocks that go back unchanged to the provider they came from, and no other. */
        ProviderData: {
            /** @description Names the provider. Only a model with the same origin reads `data`. */
            origin: string;
            /** @description Whatever that provider needs. */
            data: unknown;
        };
        /** @description The signatures, encrypted reasoning and other provider data of every message. */
        ProviderDataSetAside: {
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "provider_data";
        };
        /** @description A call that the model's provider runs itself, such as a web search. */
        ProviderToolCall: {
            /** @description The provider's id for the call, or the runtime's if it gave none. */
            call_id: string;
            /** @description `web_search`, `web_fetch`, `code_execution`, `image_generation`, or the provider's own name. */
            tool: string;
            /** @description A JSON object. It is empty if the provider does not tell. */
            arguments: unknown;
        };
        /** @description A call that the model's provider ran itself. */
        ProviderToolCallPart: {
            /** @description What its provider wants back with it. */
            provider?: components["schemas"]["ProviderData"];
            /** @description The provider's id for the call, or the runtime's if it gave none. */
            call_id: string;
            /** @description `web_search`, `web_fetch`, `code_execution`, `image_generation`, or the provider's own name. */
            tool: string;
            /** @description A JSON object. It is empty if the provider does not tell. */
            arguments: unknown;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "provider_tool_call";
        };
        /** @description The model's provider runs a call itself. The loop never does. Provisional. */
        ProviderToolCalledEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "provider_tool_called";
            /** @description The provider's id for the call, or the runtime's if it gave none. */
            call_id: string;
            /** @description `web_search`, `web_fetch`, `code_execution`, `image_generation`, or the provider's own name. */
            tool: string;
            /** @description A JSON object. It is empty if the provider does not tell. */
            arguments: unknown;
        };
        /** @description A call that the provider ran has ended, perhaps one of an earlier step. Provisional. */
        ProviderToolCompletedEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "provider_tool_completed";
            /** @description The call. */
            call_id: string;
            /** @description The tool's name. */
            tool: string;
            /** @description What can be read of its output, or why it failed. Often empty. */
            output: string;
            /** @description The call failed. */
            is_error?: boolean;
            /** @description What it found or read. The answer need not cite all of it. */
            sources?: components["schemas"]["Source"][];
        };
        /** @description What came of a call that the provider ran. It may be in a later response than its call. */
        ProviderToolResult: {
            /** @description The call. */
            call_id: string;
            /** @description The tool's name. */
            tool: string;
            /** @description What can be read of its output, or why it failed. Often empty. */
            output: string;
            /** @description The call failed. */
            is_error?: boolean;
            /** @description What it found or read. The answer need not cite all of it. */
            sources?: components["schemas"]["Source"][];
        };
        /** @description What came of such a call. */
        ProviderToolResultPart: {
            /** @description What its provider wants back with it. */
            provider?: components["schemas"]["ProviderData"];
            /** @description The call. */
            call_id: string;
            /** @description The tool's name. */
            tool: string;
            /** @description What can be read of its output, or why it failed. Often empty. */
            output: string;
            /** @description The call failed. */
            is_error?: boolean;
            /** @description What it found or read. The answer need not cite all of it. */
            sources?: components["schemas"]["Source"][];
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "provider_tool_result";
        };
        /** @description A block of visible thinking is whole. Provisional. */
        ReasoningCompletedEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "reasoning_completed";
            /** @description The whole block. */
            text: string;
        };
        /** @description A piece of the model's thinking. Provisional. */
        ReasoningDeltaEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "reasoning_delta";
            /** @description Never empty. */
            text: string;
        };
        /** @description The model's thinking. */
        ReasoningPart: {
            /** @description What its provider wants back with it. */
            provider?: components["schemas"]["ProviderData"];
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "reasoning";
            /** @description What can be read of it; empty if it is only encrypted. */
            text: string;
        };
        /** @description Answer a run's input again, on a new branch. */
        RegenerateCommand: {
            /** @description Comes back in the answer. */
            id?: components["schemas"]["CommandId"];
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "regenerate";
            /** @description Names one run. */
            run_id: string;
            body?: components["schemas"]["RegenerateRequest"];
            /** @description A repeat of the command with this key attaches to the first one's run. */
            idempotency_key?: string;
            /** @description `false` starts the run without following it. */
            subscribe?: boolean;
        };
        /** @description Another answer to a run's input. */
        RegenerateRequest: {
            /** @description Each one that is set takes the place of the run's. A token can set only `fields`. */
            options?: components["schemas"]["RunOptions"];
            /** @description What to do if the session has an unfinished run; `queue` by default. */
            on_busy?: components["schemas"]["OnBusy"];
            /**
             * @description The fork to answer in, for a run that it inherited. By default the token's session, or else
             *     the run's.
             */
            session_id?: string;
        };
        /** @description A command was carried out. */
        ReplyNotice: {
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "reply";
            id: components["schemas"]["CommandId"] | null;
            /** @description The run that it concerned, if any. */
            run: components["schemas"]["RunInfo"] | null;
            /** @description The session that it followed, changed or made. */
            session?: components["schemas"]["SessionInfo"];
        };
        /** @description Decide pending calls. */
        ResumeCommand: {
            /** @description Comes back in the answer. */
            id?: components["schemas"]["CommandId"];
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "resume";
            /** @description Names one run. */
            run_id: string;
            body: components["schemas"]["ResumeRequest"];
        };
        /**
         * @description Why a run goes on from an earlier log.
         *
         *     - `input`: It was paused.
         *     - `crash`: Its process died.
         *     - `handover`: It was suspended.
         * @enum {string}
         */
        ResumeReason: "input" | "crash" | "handover";
        /** @description Decisions on some or all of a run's pending calls. */
        ResumeRequest: {
            /** @description One for each call that is being decided. */
            decisions: components["schemas"]["CallDecision"][];
        };
        /**
         * @description Who a message is from.
         *
         *     - `system`: Instructions from the application, beside the agent's own.
         *     - `user`: The person, or a notice from the runtime.
         *     - `assistant`: The model.
         *     - `tool`: The results of the calls in the message before, in call order.
         * @enum {string}
         */
        Role: "system" | "user" | "assistant" | "tool";
        /** @description Always last, exactly once. */
        RunCompletedEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "run_completed";
            /** @description Completed, failed or cancelled. */
            status: components["schemas"]["Status"];
            /** @description Why. */
            stop_reason: components["schemas"]["StopReason"];
            /** @description The last step's text. */
            output: string;
            /** @description Present when the run failed. */
            error?: components["schemas"]["ErrorInfo"];
        };
        /** @description A stored run, as of its latest committed event. */
        RunInfo: {
            /** @description Names the run. */
            id: string;
            /** @description The agent's name. */
            agent: string;
            /** @description The user that it is for. */
            user: string | null;
            /** @description The conversation that it belongs to. */
            session_id: string | null;
            /** @description The run whose conversation it continues, or null if it is the first on its branch. */
            parent: string | null;
            /** @description Where it stands. */
            status: components["schemas"]["RunStatus"];
            /** @description Why it is queued, if it is. */
            waiting_for?: components["schemas"]["WaitingFor"];
            /** @description It was cancelled before its turn came, and is on no branch of its session. */
            withdrawn?: boolean;
            /**
             * Format: int64
             * @description The `seq` of its latest event; 0 before the first.
             */
            last_seq: number;
            /** @description The calls that wait for a decision, at every depth. */
            pending: components["schemas"]["InputRequest"][];
            /** @description The last step's text, once it has ended. */
            output: string | null;
            /** @description Why it failed. */
            error: components["schemas"]["ErrorInfo"] | null;
            /** @description What it has used so far. */
            summary: components["schemas"]["Summary"];
            /** @description Why it ended. */
            stop_reason: components["schemas"]["StopReason"] | null;
            /** @description The start of its input, once guardrails have passed it. */
            title: string | null;
            /**
             * Format: date-time
             * @description When it was asked for.
             */
            created_at: string;
            /**
             * Format: date-time
             * @description When it ended.
             */
            ended_at: string | null;
        };
        /** @description One page of a list. */
        RunInfoPage: {
            /** @description The entries. */
            data: components["schemas"]["RunInfo"][];
            /** @description The `cursor` for the next page, if there is one. */
            next_cursor: string | null;
        };
        /** @description What is set for one run alone. It is logged in `run_started`, so a resumed run keeps it. */
        RunOptions: {
            /**
             * Format: int64
             * @description In place of the agent's step limit.
             */
            max_steps?: number;
            /** @description Each limit set here takes the place of the agent's. */
            budget?: components["schemas"]["Budget"];
            /** @description What to do when a call needs input. */
            ask?: components["schemas"]["AskMode"];
            /** @description More tools, whose results the caller supplies. */
            client_tools?: components["schemas"]["ToolDefinition"][];
            /** @description Permission rules whose calls count as approved. Deny rules still apply to them. */
            approved?: string[];
            /**
             * Format: double
             * @description In place of the agent's temperature.
             */
            temperature?: number;
            /**
             * Format: int64
             * @description Limits each response. It can lower the agent's limit, and never raises it.
             */
            max_output_tokens?: number;
            /** @description In place of the agent's: how hard the model thinks, such as `low`. */
            reasoning_effort?: string;
            /**
             * @description For a reader that cannot take text back. A step that fails or is cut off after some text is
             *     not tried again, and fails the run.
             */
            no_retry_after_text?: boolean;
            /**
             * @description The run only replaces the conversation so far with a summary, and needs no input. Its
             *     `instructions` then say what the summary must keep.
             */
            compact?: boolean;
            /** @description The caller's own notes on the run. Tokens see them, and no model or tool does. */
            metadata?: {
                [key: string]: unknown;
            };
            /** @description A response ends before the first of these texts that it holds. */
            stop?: string[];
            /** @description In place of the agent's choice, unless that is `none`. */
            tool_choice?: components["schemas"]["ToolChoice"];
            /** @description A JSON Schema that the answer must fit, as well as the agent's if it has one. */
            output_schema?: unknown;
            /** @description Added to the agent's instructions, for this run alone. */
            instructions?: string;
            /** @description In place of the agent's model: the name of one of its `models`. */
            model?: string;
            /** @description The only tools and sub-agents of the agent's that this run has. Its `client_tools` stay. */
            tools?: string[];
            /**
             * @description What the front end sent beside its messages, for tools and outside agents. A token can set
             *     it, so unlike `context` it proves nothing.
             */
            fields?: {
                [key: string]: unknown;
            };
            /** @description Names the private workspace that the server gave the run. A request cannot set it. */
            workspace?: string;
        };
        /** @description Nothing can go on without input. */
        RunPausedEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "run_paused";
            /** @description The open requests, at every depth. */
            pending: components["schemas"]["InputRequest"][];
        };
        /** @description The run goes on from its log. All open provisional events are void. */
        RunResumedEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "run_resumed";
            /** @description Why it had stopped. */
            reason: components["schemas"]["ResumeReason"];
            /** @description An estimate for the model call that was in flight, if there was one. */
            usage?: components["schemas"]["Usage"];
        };
        /** @description Always first. */
        RunStartedEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "run_started";
            /**
             * Format: int64
             * @description The log's format version.
             */
            version: number;
            /** @description The agent's name. */
            agent: string;
            /** @description This turn's messages, without the history before them. */
            input: components["schemas"]["Message"][];
            /** @description What was set for this run alone. */
            options: components["schemas"]["RunOptions"];
            /** @description The caller's data for tools, hooks and templates. The model sees only what those pass on. */
            context?: unknown;
            /** @description The conversation that the run belongs to. */
            session_id?: string;
            /** @description The user that the run is for. */
            user?: string;
            /** @description The span that asked a host for the run, which is the parent of the run's own. */
            trace?: components["schemas"]["TraceContext"];
            /** @description Present if the agent runs elsewhere: the format that it speaks, such as `ai-sdk`. */
            format?: string;
            /** @description The answer must be JSON that fits an output schema, the agent's or the run's. */
            structured?: boolean;
        };
        /**
         * @description Where a stored run stands.
         *
         *     - `queued`: It waits for its turn, to begin or to go on.
         *     - `running`: A host is working on it.
         *     - `paused`: It cannot go on without input.
         *     - `completed`: It ended with an output.
         *     - `failed`: It ended with an error.
         *     - `cancelled`: It was cancelled.
         * @enum {string}
         */
        RunStatus: "queued" | "running" | "paused" | "completed" | "failed" | "cancelled";
        /** @description Totals, sub-agents included. `run_completed` comes next. */
        RunSummaryEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "run_summary";
            /**
             * Format: int64
             * @description Steps begun. A step that is tried again counts once.
             */
            steps: number;
            /**
             * Format: int64
             * @description Calls that a model made, whether or not they ran.
             */
            tool_calls: number;
            /** @description Over every attempt and compaction. */
            usage: components["schemas"]["Usage"];
            /**
             * Format: int64
             * @description Working time, without pauses and waits for input.
             */
            duration_ms: number;
            /** @description Why the run ends. */
            stop_reason: components["schemas"]["StopReason"];
        };
        /** @description The run was stopped with its log left open, for another process to continue. */
        RunSuspendedEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "run_suspended";
        };
        /**
         * @description Something that a token may do.
         *
         *     - `read`: Read runs, events and messages.
         *     - `send`: Send, regenerate and withdraw user messages, answer questions and client tools, switch
         *     branches, rename the session and upload files. A user's token can also make, fork and delete
         *     sessions, and delete runs.
         *     - `cancel`: Cancel runs, queued ones too.
         *     - `approve`: Make any decision on a pending call.
         * @enum {string}
         */
        Scope: "read" | "send" | "cancel" | "approve";
        /** @description A secret of a user's. Its value is never given back. */
        SecretInfo: {
            /** @description Its name. */
            name: string;
            /**
             * Format: date-time
             * @description When it was last set.
             */
            updated_at: string;
        };
        /** @description One page of a list. */
        SecretInfoPage: {
            /** @description The entries. */
            data: components["schemas"]["SecretInfo"][];
            /** @description The `cursor` for the next page, if there is one. */
            next_cursor: string | null;
        };
        /** @description A secret to store. */
        SecretRequest: {
            /** @description It is stored encrypted, and never given back. */
            value: string;
        };
        /** @description Take a turn in a session. */
        SendCommand: {
            /** @description Comes back in the answer. */
            id?: components["schemas"]["CommandId"];
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "send";
            /** @description Names one conversation. */
            session_id: string;
            body: components["schemas"]["SendRequest"];
            /** @description A repeat of the command with this key attaches to the first one's run. */
            idempotency_key?: string;
            /** @description `false` starts the run without following it. */
            subscribe?: boolean;
        };
        /** @description The next turn of a session. */
        SendRequest: {
            /** @description This turn's messages. A token can send only user messages. */
            input: components["schemas"]["Input"];
            /** @description The ids of uploads, which go with the last user message. */
            files?: string[];
            /** @description In place of the session's context. A token cannot set it. */
            context?: unknown;
            /** @description What is set for this run alone. A token can set only `fields`. */
            options?: components["schemas"]["RunOptions"];
            /** @description What to do if the session has an unfinished run; `queue` by default. */
            on_busy?: components["schemas"]["OnBusy"];
            /**
             * @description The run that it continues, or null for the start; the session's head by default. To edit a
             *     message, send the new text with the `parent` of that message's run.
             */
            parent?: string | null;
        };
        /** @description A subscription to a session is over. */
        SessionEndNotice: {
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "session_end";
            /** @description Names one conversation. */
            session_id: string;
            /** @description Why, if not because the session has been deleted. */
            error?: components["schemas"]["ErrorInfo"];
        };
        /** @description One entry of a session's stream. */
        SessionEvent: {
            /** @constant */
            type: "session_updated";
            /** @description Its head, its title and its active run. */
            session: components["schemas"]["SessionInfo"];
            /** @description The messages that wait, on any branch, in the order in which they will be taken. */
            waiting: components["schemas"]["WaitingMessage"][];
        } | {
            /** @constant */
            type: "turn_started";
            /** @description The run, as it stands when this is read. */
            run: components["schemas"]["RunInfo"];
        } | {
            /** @constant */
            type: "session_deleted";
        } | components["schemas"]["Event"];
        /** @description The next entries of a session that is followed, in order. */
        SessionEventsNotice: {
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "session_events";
            /** @description Names one conversation. */
            session_id: string;
            /** @description That of the last entry, for `after`. */
            cursor: string;
            events: components["schemas"]["SessionEvent"][];
        };
        /** @description A stored conversation. */
        SessionInfo: {
            /** @description Names the session, among those of its owner. */
            id: string;
            /** @description The agent that answers in it. */
            agent: string;
            /** @description The user whose it is, as are all its runs. */
            user: string | null;
            /** @description The application's own notes on it. Tokens see them, and no run does. */
            metadata: {
                [key: string]: unknown;
            };
            /** @description The caller's data, for each run that brings none of its own. */
            context: unknown;
            /** @description The start of its first message, until it is renamed. */
            title: string | null;
            /** @description The run that the next message continues, or null for the start. */
            head: string | null;
            /** @description The unfinished run whose turn it is. */
            active_run_id: string | null;
            /**
             * @description A call of that run waits for a decision. A session's stream tells of a new request with
             *     `input_requested`, and sends no `session_updated` for it.
             */
            pending: boolean;
            /**
             * Format: date-time
             * @description When it was made.
             */
            created_at: string;
            /**
             * Format: date-time
             * @description When one of its runs was last asked for, or ended.
             */
            updated_at: string;
        };
        /** @description One page of a list. */
        SessionInfoPage: {
            /** @description The entries. */
            data: components["schemas"]["SessionInfo"][];
            /** @description The `cursor` for the next page, if there is one. */
            next_cursor: string | null;
        };
        /** @description One message of a session. */
        SessionMessage: {
            /** @description The run in whose log it is. */
            run_id: string;
            /** @description Who it is from. */
            role: components["schemas"]["Role"];
            /** @description Its content, in order. */
            parts: components["schemas"]["Part"][];
            /** @description The runtime wrote it to the model, in the user's role. */
            notice?: boolean;
            /** @description It is steering that the run ended without an answer to. */
            unanswered?: boolean;
            /** @description It is the model's last message in a run that failed, was cancelled or reached the output limit. */
            incomplete?: boolean;
            /** @description It has been acknowledged, and waits for its run's turn or next step. */
            waiting?: boolean;
            /**
             * Format: int64
             * @description If it is steering that waits, its number within the run, by which it can be withdrawn.
             */
            steering_id?: number;
        };
        /** @description One page of a list. */
        SessionMessagePage: {
            /** @description The entries. */
            data: components["schemas"]["SessionMessage"][];
            /** @description The `cursor` for the next page, if there is one. */
            next_cursor: string | null;
        };
        /** @description A session to make. */
        SessionRequest: {
            /** @description The agent that will answer in it. */
            agent: string;
            /** @description Data for the tools of its runs. The model never sees it. A token cannot set it. */
            context?: unknown;
            /** @description An id of your own. Making the same session again changes nothing. */
            id?: string;
            /** @description The user whose it is, as are all its runs. With a user's token, it is that user's. */
            user?: string;
            /** @description The application's own notes on it, in up to 16 KiB of JSON. Tokens read and change them. */
            metadata?: {
                [key: string]: unknown;
            };
        };
        /** @description Changes to a session. What is left out stays as it is. */
        SessionUpdate: {
            /** @description The run that the next message continues, or null for the start. */
            head?: string | null;
            /** @description Its new title, of 1 to 200 characters. */
            title?: string;
            /** @description Takes the place of all its metadata, so `{}` erases it. It can be 16 KiB of JSON. */
            metadata?: {
                [key: string]: unknown;
            };
        };
        /**
         * @description A part of the conversation that the model no longer sees. A note takes its place. Messages are
         *     counted from 0, in the model's view as it stood.
         */
        SetAside: components["schemas"]["FilesSetAside"] | components["schemas"]["TextSetAside"] | components["schemas"]["ProviderDataSetAside"] | components["schemas"]["MessagesSetAside"];
        /** @description A page or document that a text cites, or that a search found. All of it is untrusted text. */
        Source: {
            /** @description Where it is on the web. A run logs only `http` and `https` addresses. */
            url?: string;
            /** @description The page's title, or the document's name. */
            title?: string;
            /** @description The words of it that are cited. */
            quote?: string;
            /**
             * Format: int64
             * @description Where the words that it supports begin, in Unicode code points. Absent if it supports the
             *     text as a whole.
             */
            start?: number;
            /**
             * Format: int64
             * @description Where they end. If that is at `start`, it marks a place.
             */
            end?: number;
        };
        /** @description The text so far cites a source. Provisional. */
        SourceCitedEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "source_cited";
            /** @description Its place is counted in all the text of the attempt. */
            source: components["schemas"]["Source"];
        };
        /** @description Start a run. */
        StartCommand: {
            /** @description Comes back in the answer. */
            id?: components["schemas"]["CommandId"];
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "start";
            agent: string;
            body: components["schemas"]["StartRequest"];
            /** @description A repeat of the command with this key attaches to the first one's run. */
            idempotency_key?: string;
            /** @description `false` starts the run without following it. */
            subscribe?: boolean;
        };
        /** @description A run to start. */
        StartRequest: {
            /** @description This turn's messages. */
            input: components["schemas"]["Input"];
            /** @description Data for tools and permission callbacks. The model never sees it. */
            context?: unknown;
            /** @description What is set for this run alone. */
            options?: components["schemas"]["RunOptions"];
            /** @description The conversation before this turn. */
            history?: components["schemas"]["Message"][];
            /** @description The user that it is for. */
            user?: string;
            /** @description The ids of uploads, which go with the last user message. */
            files?: string[];
        };
        /**
         * @description Where a run stands. `run_completed` carries one of the last three.
         *
         *     - `running`: It has not ended and waits for nobody.
         *     - `paused`: It cannot go on without input.
         *     - `completed`: It ended with an output.
         *     - `failed`: It ended with an error.
         *     - `cancelled`: It was cancelled.
         * @enum {string}
         */
        Status: "running" | "paused" | "completed" | "failed" | "cancelled";
        /** @description Steer a live run. */
        SteerCommand: {
            /** @description Comes back in the answer. */
            id?: components["schemas"]["CommandId"];
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "steer";
            /** @description Names one run. */
            run_id: string;
            body: components["schemas"]["SteerRequest"];
            /** @description A repeat of the command with this key sends nothing. */
            idempotency_key?: string;
        };
        /** @description A message for a live run. */
        SteerRequest: {
            /** @description What the run takes up at its next step. */
            input: components["schemas"]["Input"];
        };
        /** @description The attempt failed and its provisional events are void. The step will be tried again. */
        StepDiscardedEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "step_discarded";
            /** @description What went wrong. */
            error: components["schemas"]["ErrorInfo"];
            /**
             * Format: int64
             * @description The wait before the next attempt.
             */
            retry_in_ms: number;
            /** @description What the attempt used. */
            usage: components["schemas"]["Usage"];
        };
        /** @description One attempt at a model call, before it was put in its provider's format. */
        StepRequest: {
            /**
             * Format: int64
             * @description The step's number.
             */
            step: number;
            /** @description The model's name. */
            model: string;
            /** @description The whole system prompt. */
            instructions: string;
            /** @description The tools on offer. */
            tools: components["schemas"]["ToolDefinition"][];
            /** @description The settings, without an agent's `extra_body` and `extra_headers`, which can hold keys. */
            settings: components["schemas"]["StepSettings"];
            /** @description The branch's conversation, as compaction had left it, and less what this attempt left out. */
            messages: components["schemas"]["Message"][];
        };
        /** @description The settings of one model call. */
        StepSettings: {
            /**
             * Format: double
             * @description The sampling temperature.
             */
            temperature?: number;
            /**
             * Format: int64
             * @description The most tokens that the response may have.
             */
            max_output_tokens?: number;
            /** @description How hard the model thinks, such as `low`. */
            reasoning_effort?: string;
            /** @description Whether it must call a tool. */
            tool_choice?: components["schemas"]["ToolChoice"];
            /** @description No hook prepared the step, so these are as the agent and the run's options configure them. */
            configured?: boolean;
            /** @description The tools that may be called, if hooks chose some and the model finds them by search. */
            tools?: string[];
        };
        /** @description An attempt at a model call is about to start. A barrier. */
        StepStartedEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "step_started";
            /**
             * Format: int64
             * @description Counts from 1. Another attempt at the same step has the same number.
             */
            step: number;
            /** @description The model's name. */
            model: string;
            /**
             * Format: int64
             * @description Which of the agent's fallback models this is, from 1; 0 for its first choice.
             */
            fallback?: number;
            /**
             * Format: int64
             * @description About how large the prompt is. It is what the attempt counts for if a crash loses it.
             */
            estimated_input_tokens?: number;
            /** @description No later step could answer a steering message, so the run takes none from here on. */
            last?: boolean;
            /** @description An outside agent goes on with a step whose first part has been logged. No barrier. */
            continues?: boolean;
            /**
             * @description The instructions that the model is given, if they differ from the run's last attempt.
             *     A run begins with none.
             */
            instructions?: string;
            /**
             * @description The tools that the model is offered, if they differ from the run's last attempt. A run
             *     begins with none. It is a JSON list in one text, so that a store can keep one copy.
             */
            tool_definitions?: string;
            /** @description Present if any is set, or if hooks have prepared the step. */
            settings?: components["schemas"]["StepSettings"];
            /**
             * @description What this attempt alone leaves out of the model's view: files that the model does not
             *     take, and parts that its provider may have refused. They are applied in order.
             */
            left_out?: components["schemas"]["SetAside"][];
        };
        /**
         * @description Why a run ended.
         *
         *     - `answer`: The model answered.
         *     - `length`: The output limit cut the answer short.
         *     - `refusal`: The model declined.
         *     - `max_steps`: The step limit was reached, and the output is the fallback message, or JSON that fits
         *     the output schema.
         *     - `budget`: A budget was used up.
         *     - `guardrail`: A guardrail blocked the input or the answer.
         *     - `error`: Something failed; the error says what.
         *     - `cancelled`: The caller cancelled it.
         * @enum {string}
         */
        StopReason: "answer" | "length" | "refusal" | "max_steps" | "budget" | "guardrail" | "error" | "cancelled";
        /** @description Follow a run's events, in place of any earlier subscription to it. */
        SubscribeCommand: {
            /** @description Comes back in the answer. */
            id?: components["schemas"]["CommandId"];
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "subscribe";
            /** @description Names one run. */
            run_id: string;
            /**
             * Format: int64
             * @description Only events after this `seq`.
             */
            after?: number;
            /** @description `false` leaves out the deltas that a later event has replaced. */
            deltas?: boolean;
        };
        /** @description Follow a session's stream, in place of any earlier subscription to it. */
        SubscribeSessionCommand: {
            /** @description Comes back in the answer. */
            id?: components["schemas"]["CommandId"];
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "subscribe_session";
            /** @description Names one conversation. */
            session_id: string;
            /** @description Only entries after this cursor. `current` begins with the active run, or else the next. */
            after?: string;
            /** @description `false` leaves out the deltas that a later event has replaced. */
            deltas?: boolean;
        };
        /** @description What a run has used so far, its sub-agents included. */
        Summary: {
            /**
             * Format: int64
             * @description Steps begun. A step that is tried again counts once.
             */
            steps: number;
            /**
             * Format: int64
             * @description Calls that a model made, whether or not they ran.
             */
            tool_calls: number;
            /** @description Over every attempt and compaction. */
            usage: components["schemas"]["Usage"];
            /**
             * Format: int64
             * @description Working time, without pauses and waits for input.
             */
            duration_ms: number;
        };
        /** @description A piece of the answer. Provisional. */
        TextDeltaEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "text_delta";
            /** @description Never empty. */
            text: string;
        };
        /** @description Plain text. */
        TextPart: {
            /** @description What its provider wants back with it. */
            provider?: components["schemas"]["ProviderData"];
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "text";
            /** @description The text. */
            text: string;
            /** @description What it cites, with places counted in this part's text. */
            sources?: components["schemas"]["Source"][];
        };
        /** @description The text of one message, or the output of its tool results. */
        TextSetAside: {
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "text";
            /**
             * Format: int64
             * @description The message.
             */
            message: number;
        };
        /** @description A credential for one run, session or user. */
        Token: {
            /** @description Goes in `Authorization: Bearer`, or in the query as `token`. */
            token: string;
            /** @description What it may do. */
            scopes: components["schemas"]["Scope"][];
            /**
             * Format: date-time
             * @description When it stops working, for streams that are open too.
             */
            expires_at: string;
        };
        /** @description A token to mint, for exactly one of a run, a session and a user. */
        TokenRequest: {
            /** @description The one run that it reaches. */
            run_id?: string;
            /** @description The one session that it reaches, with all of that session's runs. */
            session_id?: string;
            /** @description The user whose sessions it makes, lists and reaches. */
            user?: string;
            /** @description The agents that a user's token is for. It can be left out if the server has only one. */
            agents?: string[];
            /** @description What it may do: `read`, `send` and `cancel` by default. */
            scopes?: components["schemas"]["Scope"][];
            /**
             * Format: int64
             * @description How many seconds it lasts: 900 by default.
             */
            expires_in?: number;
        };
        /** @description A model's request to run a tool. */
        ToolCall: {
            /** @description The runtime's id for the call. */
            call_id: string;
            /** @description The tool's name, as the model wrote it. */
            tool: string;
            /** @description A JSON object. */
            arguments: unknown;
            /**
             * @description What the model wrote, if it was not a JSON object. `arguments` is then `{}`, so that the
             *     history stays legal, and the call fails without running.
             */
            unparsed_arguments?: string;
        };
        /** @description A call that the model made. */
        ToolCallPart: {
            /** @description What its provider wants back with it. */
            provider?: components["schemas"]["ProviderData"];
            /** @description The runtime's id for the call. */
            call_id: string;
            /** @description The tool's name, as the model wrote it. */
            tool: string;
            /** @description A JSON object. */
            arguments: unknown;
            /**
             * @description What the model wrote, if it was not a JSON object. `arguments` is then `{}`, so that the
             *     history stays legal, and the call fails without running.
             */
            unparsed_arguments?: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "tool_call";
        };
        /**
         * @description A call is valid, permitted and about to run. A barrier.
         *
         *     Not sent for a call that is refused, nor for a question or a client's tool.
         */
        ToolCalledEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "tool_called";
            /** @description The call. */
            call_id: string;
            /** @description The tool's name. */
            tool: string;
            /** @description What the tool is given. */
            arguments: unknown;
            /** @description The call may be started again after a crash. */
            retry_safe: boolean;
        };
        /** @description Whether the model must call a tool. */
        ToolChoice: "auto" | "none" | "required" | {
            tool: string;
        };
        /** @description A call's result. It replaces the call's deltas. */
        ToolCompletedEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "tool_completed";
            /** @description The call. */
            call_id: string;
            /** @description The tool's name. */
            tool: string;
            /** @description What the model sees. */
            output: string;
            /** @description Images and documents that the model sees with it. */
            files?: components["schemas"]["File"][];
            /**
             * Format: int64
             * @description How long the tool ran.
             */
            duration_ms: number;
        };
        /** @description A tool as the model sees it. */
        ToolDefinition: {
            /** @description Up to 64 letters, digits, `_` and `-`. */
            name: string;
            /** @description What it does and when to use it. */
            description: string;
            /** @description The JSON Schema of its arguments, which are an object. */
            parameters: unknown;
        };
        /** @description A rule, a hook, a guardrail or a person refused a call. */
        ToolDeniedEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "tool_denied";
            /** @description The call. */
            call_id: string;
            /** @description The tool's name. */
            tool: string;
            /** @description What the model is told. */
            reason: string;
        };
        /** @description A call has no output. The model is told why and goes on. */
        ToolFailedEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "tool_failed";
            /** @description The call. */
            call_id: string;
            /** @description The tool's name. */
            tool: string;
            /** @description The kind of failure. */
            kind: components["schemas"]["FailureKind"];
            /** @description The failure, with `kind` as its code. */
            error: components["schemas"]["ErrorInfo"];
            /**
             * Format: int64
             * @description How long the tool ran.
             */
            duration_ms: number;
        };
        /** @description A piece of a call's arguments, as the model writes them. Provisional. */
        ToolInputDeltaEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "tool_input_delta";
            /** @description The id that the call will have if it is completed. */
            call_id: string;
            /** @description The tool's name. */
            tool: string;
            /** @description A piece of JSON text. */
            text: string;
        };
        /** @description A piece of a running tool's output. Provisional. */
        ToolOutputDeltaEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "tool_output_delta";
            /** @description The call. */
            call_id: string;
            /** @description The output. */
            text: string;
            /** @description The tool's own data about it, such as progress. */
            metadata?: unknown;
        };
        /** @description What the model is told about a call. */
        ToolResult: {
            /** @description The call that this answers. */
            call_id: string;
            /** @description The tool's name. */
            tool: string;
            /** @description The tool's output, or why there is none. */
            output: string;
            /** @description The call failed or was denied. */
            is_error?: boolean;
            /** @description Images and documents that the tool returned. */
            files?: components["schemas"]["File"][];
        };
        /** @description The answer to a call. */
        ToolResultPart: {
            /** @description What its provider wants back with it. */
            provider?: components["schemas"]["ProviderData"];
            /** @description The call that this answers. */
            call_id: string;
            /** @description The tool's name. */
            tool: string;
            /** @description The tool's output, or why there is none. */
            output: string;
            /** @description The call failed or was denied. */
            is_error?: boolean;
            /** @description Images and documents that the tool returned. */
            files?: components["schemas"]["File"][];
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "tool_result";
        };
        /** @description A span of a distributed trace, as the W3C Trace Context headers name it. */
        TraceContext: {
            /** @description The trace's id, the span's id, and whether the trace is sampled. */
            traceparent: string;
            /** @description What tracing vendors add. */
            tracestate?: string;
        };
        /**
         * @description The body that the AI SDK's `DefaultChatTransport` sends, with what assistant-ui adds to it.
         *     Any other field is a model setting, or else is stored with the run, for tools. An outside agent is
         *     sent them all.
         */
        UiChatRequest: {
            /** @description The chat, which is a session. */
            id: string;
            messages?: unknown[];
            /** @description The last message alone, in place of `messages`. */
            message?: unknown;
            trigger?: string;
            messageId?: string;
            /** @description Tools that the client runs, by name, each with `description` and `parameters`. */
            tools?: {
                [key: string]: unknown;
            };
            /** @description What the page tells the model, which follows the user's message. */
            system?: string;
            /** @description `temperature`, `maxOutputTokens`, `stopSequences` and `toolChoice`, for this turn. */
            callSettings?: {
                [key: string]: unknown;
            };
        } & {
            [key: string]: unknown;
        };
        /** @description Stop following a run. The run goes on. */
        UnsubscribeCommand: {
            /** @description Comes back in the answer. */
            id?: components["schemas"]["CommandId"];
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "unsubscribe";
            /** @description Names one run. */
            run_id: string;
        };
        /** @description Stop following a session. */
        UnsubscribeSessionCommand: {
            /** @description Comes back in the answer. */
            id?: components["schemas"]["CommandId"];
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "unsubscribe_session";
            /** @description Names one conversation. */
            session_id: string;
        };
        /** @description Switch a session's branch, rename it, or replace its metadata. */
        UpdateSessionCommand: {
            /** @description Comes back in the answer. */
            id?: components["schemas"]["CommandId"];
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "update_session";
            /** @description Names one conversation. */
            session_id: string;
            body: components["schemas"]["SessionUpdate"];
        };
        /** @description Tokens and cost of one model call, or of several added together. */
        Usage: {
            /**
             * Format: int64
             * @description The whole prompt, cached tokens included.
             */
            input_tokens: number;
            /**
             * Format: int64
             * @description The whole response, reasoning included.
             */
            output_tokens: number;
            /**
             * Format: int64
             * @description Input tokens read from the provider's cache.
             */
            cache_read_tokens: number;
            /**
             * Format: int64
             * @description Input tokens written to the provider's cache.
             */
            cache_write_tokens: number;
            /**
             * Format: int64
             * @description Output tokens spent on reasoning.
             */
            reasoning_tokens: number;
            /**
             * Format: double
             * @description `None` if the price of any of the tokens is unknown.
             */
            cost_usd: number | null;
            /** @description Some of the figures are the runtime's estimate, because the provider reported none. */
            estimated?: boolean;
        };
        /**
         * @description A figure of a [`UsageTotal`] to sort by.
         *
         *     - `runs`: Runs.
         *     - `failed_runs`: Failed runs.
         *     - `first_token_ms`: The average time to the first token.
         *     - `tokens`: Input and output tokens together.
         *     - `cost_usd`: The known cost.
         * @enum {string}
         */
        UsageSort: "runs" | "failed_runs" | "first_token_ms" | "tokens" | "cost_usd";
        /** @description What some runs have used, sub-agents and failed attempts included. */
        UsageTotal: {
            /** @description Null unless the totals are by user, and for runs with no user or an erased one. */
            user: string | null;
            /** @description Null unless the totals are by agent. */
            agent: string | null;
            /** @description Null unless the totals are by model, and for runs that called none. */
            model: string | null;
            /** @description A date in UTC, such as `2026-12-31`. Null unless the totals are by day. */
            day: string | null;
            /**
             * Format: int64
             * @description Runs. Each counts once, with its first model and on the day that it began.
             */
            runs: number;
            /**
             * Format: int64
             * @description Runs that failed. Each counts with its last model and on the day that it ended.
             */
            failed_runs: number;
            /**
             * Format: double
             * @description The average time from the start of a model call to its first token. Null if none was timed.
             */
            first_token_ms: number | null;
            /**
             * Format: int64
             * @description The model calls in that average: those that gave a token, and reported or estimated usage.
             */
            timed_calls: number;
            /**
             * Format: int64
             * @description Whole prompts, cached tokens included.
             */
            input_tokens: number;
            /**
             * Format: int64
             * @description Whole responses, reasoning included.
             */
            output_tokens: number;
            /**
             * Format: int64
             * @description Input tokens read from providers' caches.
             */
            cache_read_tokens: number;
            /**
             * Format: double
             * @description The cost of the tokens whose price is known, in US dollars.
             */
            cost_usd: number;
            /**
             * Format: int64
             * @description Input and output tokens whose price is not known, and so is not in `cost_usd`.
             */
            unpriced_tokens: number;
        };
        /** @description One page of a list. */
        UsageTotalPage: {
            /** @description The entries. */
            data: components["schemas"]["UsageTotal"][];
            /** @description The `cursor` for the next page, if there is one. */
            next_cursor: string | null;
        };
        /** @description A message joins the conversation in mid-run, after the results of any open calls. */
        UserMessageEvent: {
            /**
             * Format: int64
             * @description 1, 2, 3… within the run, with no gaps.
             */
            seq: number;
            /** @description The run that it belongs to. */
            run_id: string;
            /**
             * Format: date-time
             * @description When it was logged.
             */
            time: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "user_message";
            /** @description The message. */
            message: components["schemas"]["Message"];
            /** @description Who it is from. */
            source: components["schemas"]["MessageSource"];
            /** @description It is steering that the run is ending without an answer to. The next turn's model sees it. */
            unanswered?: boolean;
        };
        /**
         * @description Why a run is queued.
         *
         *     - `turn`: An earlier run of its session has not ended.
         *     - `agent`: No process that uses the store has its agent.
         *     - `capacity`: A process that has its agent will take it as soon as it has room.
         * @enum {string}
         */
        WaitingFor: "turn" | "agent" | "capacity";
        /** @description A message that has been acknowledged, and is not yet in a log. */
        WaitingMessage: {
            /** @description The queued run whose input it is, or the run that it steers. */
            run_id: string;
            /** @description That run's parent. */
            parent: string | null;
            /**
             * Format: int64
             * @description If it steers, its number within the run, by which it can be withdrawn.
             */
            steering_id?: number;
            /** @description Its text, up to 1,000 characters. The session's messages have all of it. */
            text: string;
        };
        /** @description Withdraw steering that still waits. */
        WithdrawCommand: {
            /** @description Comes back in the answer. */
            id?: components["schemas"]["CommandId"];
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "withdraw";
            /** @description Names one run. */
            run_id: string;
            /** Format: int64 */
            steering_id: number;
        };
    };
    responses: {
        /** @description The request was refused. */
        Error: {
            headers: {
                [name: string]: unknown;
            };
            content: {
                "application/json": components["schemas"]["ErrorResponse"];
            };
        };
    };
    parameters: never;
    requestBodies: never;
    headers: never;
    pathItems: never;
}
export type $defs = Record<string, never>;
export interface operations {
    listAgents: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description All of them, or those of a user's token. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["AgentInfoPage"];
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    startRun: {
        parameters: {
            query?: {
                /** @description Only events after this `seq`. */
                after?: number;
                /** @description `false` leaves out the deltas that a later event has replaced. */
                deltas?: boolean;
            };
            header?: {
                /** @description A repeat of the request with this key attaches to the first one's run. */
                "Idempotency-Key"?: string;
                /** @description Only events after this `seq`. It overrides `after`. */
                "Last-Event-ID"?: number;
            };
            path: {
                agent: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["StartRequest"];
            };
        };
        responses: {
            /** @description The run's events. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/event-stream": string;
                };
            };
            /** @description The run is stored, and will go on whoever reads it. */
            202: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["RunInfo"];
                };
            };
            /** @description A stream was asked for, and the run has ended with no later event. */
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    listRuns: {
        parameters: {
            query?: {
                /** @description Only this user's. */
                user?: string;
                /** @description Only this agent's. */
                agent?: string;
                /** @description Only this session's. */
                session_id?: string;
                /** @description Only those with this status. */
                status?: components["schemas"]["RunStatus"];
                /** @description Only those whose messages hold all of these words, of which there can be 32. */
                q?: string;
                /** @description Only those that have, or have not, a call that waits for a decision. */
                pending?: boolean;
                /** @description Only those that were asked for at this time or later. */
                since?: string;
                /** @description Only those that were asked for before this time. */
                until?: string;
                /** @description The most entries on the page: 50 by default, and 200 at most. */
                limit?: number;
                /** @description The `next_cursor` of the page before. */
                cursor?: string;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description One page. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["RunInfoPage"];
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    getRun: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The run. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["RunInfo"];
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    deleteRun: {
        parameters: {
            query?: {
                /** @description The session to delete it from. A run that a fork shares needs it, and stays in the others. */
                session_id?: string;
            };
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description It is gone, and so are the turns of its session that continued it. */
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    getStepRequest: {
        parameters: {
            query?: {
                /** @description The task of the sub-agent, at any depth, in whose own log the `seq` counts. */
                delegation_id?: string;
            };
            header?: never;
            path: {
                id: string;
                seq: number;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The request of the `step_started` event with that `seq`. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["StepRequest"];
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    cancelRun: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The command is stored, and the run will act on it. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["RunInfo"];
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    resumeRun: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["ResumeRequest"];
            };
        };
        responses: {
            /** @description The command is stored, and the run will act on it. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["RunInfo"];
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    steerRun: {
        parameters: {
            query?: never;
            header?: {
                /** @description A repeat with this key sends nothing. */
                "Idempotency-Key"?: string;
            };
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["SteerRequest"];
            };
        };
        responses: {
            /** @description The command is stored, and the run will act on it. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["RunInfo"];
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    withdrawMessage: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
                steering_id: number;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The command is stored, and the run will act on it. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["RunInfo"];
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    regenerateRun: {
        parameters: {
            query?: {
                /** @description Only events after this `seq`. */
                after?: number;
                /** @description `false` leaves out the deltas that a later event has replaced. */
                deltas?: boolean;
            };
            header?: {
                /** @description A repeat of the request with this key attaches to the first one's run. */
                "Idempotency-Key"?: string;
                /** @description Only events after this `seq`. It overrides `after`. */
                "Last-Event-ID"?: number;
            };
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": components["schemas"]["RegenerateRequest"];
            };
        };
        responses: {
            /** @description The run's events. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/event-stream": string;
                };
            };
            /** @description The run is stored, and will go on whoever reads it. */
            202: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["RunInfo"];
                };
            };
            /** @description A stream was asked for, and the run has ended with no later event. */
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    getEvents: {
        parameters: {
            query?: {
                /** @description Only events after this `seq`. */
                after?: number;
                /** @description `false` leaves out the deltas that a later event has replaced. */
                deltas?: boolean;
                /** @description The most events on a page: 1,000 by default, and never more than 10,000 or about 1 MB. */
                limit?: number;
                /** @description Seconds to wait for an event if there is none yet: 0 by default, and never more than 30. */
                wait?: number;
            };
            header?: {
                /** @description Only events after this `seq`. It overrides `after`. */
                "Last-Event-ID"?: number;
            };
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The run's events. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EventPage"];
                    "text/event-stream": string;
                };
            };
            /** @description A stream was asked for, and the run has ended with no later event. */
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    getSessionEvents: {
        parameters: {
            query?: {
                /**
                 * @description Only entries after this cursor, which the stream gave as an `id`. `current` begins with the
                 *     active run, or else the next. By default the stream begins with the first turn.
                 */
                after?: string;
                /** @description `false` leaves out the deltas that a later event has replaced. */
                deltas?: boolean;
            };
            header?: {
                /** @description Only entries after this cursor. It overrides `after`. */
                "Last-Event-ID"?: string;
            };
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The session's entries. The stream stays open until `session_deleted`. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/event-stream": string;
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    listSessions: {
        parameters: {
            query?: {
                /** @description Only this user's. */
                user?: string;
                /** @description Only this agent's. */
                agent?: string;
                /** @description Only those whose messages, on any branch, hold all of these words, of which there can be 32. */
                q?: string;
                /** @description Only those that have, or have not, a call that waits for a decision. */
                pending?: boolean;
                /** @description Only those that were last used at this time or later. */
                since?: string;
                /** @description Only those that were last used before this time. */
                until?: string;
                /** @description The most entries on the page: 50 by default, and 200 at most. */
                limit?: number;
                /** @description The `next_cursor` of the page before. */
                cursor?: string;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description One page. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["SessionInfoPage"];
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    createSession: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["SessionRequest"];
            };
        };
        responses: {
            /** @description The session. */
            201: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["SessionInfo"];
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    getSession: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The session. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["SessionInfo"];
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    deleteSession: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description It is gone. */
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    updateSession: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["SessionUpdate"];
            };
        };
        responses: {
            /** @description The session. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["SessionInfo"];
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    forkSession: {
        parameters: {
            query?: never;
            header?: {
                /** @description A repeat with this key gives the same fork. */
                "Idempotency-Key"?: string;
            };
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": components["schemas"]["ForkRequest"];
            };
        };
        responses: {
            /** @description The new session. */
            201: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["SessionInfo"];
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    listMessages: {
        parameters: {
            query?: {
                /** @description The run at the end of the branch to read, in place of the session's head. */
                head?: string;
                /** @description The most runs on the page: 50 by default, and 200 at most. */
                limit?: number;
                /** @description The `next_cursor` of the page before. */
                cursor?: string;
            };
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description One page, oldest first. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["SessionMessagePage"];
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    sendMessage: {
        parameters: {
            query?: {
                /** @description Only events after this `seq`. */
                after?: number;
                /** @description `false` leaves out the deltas that a later event has replaced. */
                deltas?: boolean;
            };
            header?: {
                /** @description A repeat of the request with this key attaches to the first one's run. */
                "Idempotency-Key"?: string;
                /** @description Only events after this `seq`. It overrides `after`. */
                "Last-Event-ID"?: number;
            };
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["SendRequest"];
            };
        };
        responses: {
            /** @description The run's events. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/event-stream": string;
                };
            };
            /** @description The run is stored, and will go on whoever reads it. */
            202: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["RunInfo"];
                };
            };
            /** @description A stream was asked for, and the run has ended with no later event. */
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    cancelSession: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The command is stored, if there was a run to cancel. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["CancelledSession"];
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    uploadFile: {
        parameters: {
            query: {
                /** @description The file's name. */
                name: string;
                /** @description The user whose it is. A token's uploads are its own user's. */
                user?: string;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/octet-stream": string;
            };
        };
        responses: {
            /** @description The file is stored. */
            201: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["FileInfo"];
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    deleteFile: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description It is gone. A run that has been sent it keeps it. */
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    getOwner: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The owner. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Owner"];
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    setSecret: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                user: string;
                name: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["SecretRequest"];
            };
        };
        responses: {
            /** @description Runs that begin or resume from now on have it. */
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    deleteSecret: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                user: string;
                name: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description It is gone. */
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    listSecrets: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                user: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description All of them, without their values. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["SecretInfoPage"];
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    deleteUser: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                user: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Their sessions, runs, files and secrets are gone, and their tokens ended. */
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    getUsage: {
        parameters: {
            query?: {
                /**
                 * @description One or more of `user`, `agent`, `model` and `day`, with commas between. There is a total for
                 *     each of their values. Without it there is one total.
                 */
                by?: string;
                /** @description Only this user's. */
                user?: string;
                /** @description Only this agent's. */
                agent?: string;
                /** @description Only this model's. */
                model?: string;
                /** @description Puts the totals with the most of this first. Without it they are in the order of `by`. */
                sort?: components["schemas"]["UsageSort"];
                /** @description Only the days, in UTC, that end after this time. */
                since?: string;
                /** @description Only the days, in UTC, that begin before this time. */
                until?: string;
                /** @description The most entries on the page: 50 by default, and 200 at most. */
                limit?: number;
                /** @description The `next_cursor` of the page before. */
                cursor?: string;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description One page. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["UsageTotalPage"];
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    finishSignIn: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description A sentence for the user. The runs that waited for the sign-in go on. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/plain": string;
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    createToken: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["TokenRequest"];
            };
        };
        responses: {
            /** @description The token. */
            201: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Token"];
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    openWebSocket: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The connection is now a WebSocket. */
            101: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    createChatCompletion: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["ChatCompletionRequest"];
            };
        };
        responses: {
            /** @description A chat completion, or its chunks. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/event-stream": unknown;
                    "application/json": Record<string, never>;
                };
            };
            /** @description The agent's model failed. */
            502: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": Record<string, never>;
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    listModels: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Each agent, as a model. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": Record<string, never>;
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    getModel: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                agent: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The agent, as a model. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": Record<string, never>;
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    createResponse: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["CreateResponseRequest"];
            };
        };
        responses: {
            /** @description The response, or its events. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/event-stream": unknown;
                    "application/json": Record<string, never>;
                };
            };
            /** @description The agent's model failed. */
            502: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": Record<string, never>;
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    getResponse: {
        parameters: {
            query?: {
                /** @description `true` gives the response's events, to its end. */
                stream?: boolean;
                /** @description Only the events after this `sequence_number`. */
                starting_after?: number;
                /** @description Only `false`: events are not padded. */
                include_obfuscation?: boolean;
                /** @description As `include` in a request. It can be repeated. */
                "include[]"?: string;
            };
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The response, or its events. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/event-stream": unknown;
                    "application/json": Record<string, never>;
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    deleteResponse: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description It is gone. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": Record<string, never>;
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    cancelResponse: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The response, once it has ended or after ten seconds. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": Record<string, never>;
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    listInputItems: {
        parameters: {
            query?: {
                /** @description The id of the last item of the page before. */
                after?: string;
                /** @description How many items a page has, by default 20. */
                limit?: number;
                /** @description By default `desc`, the last item first. */
                order?: "asc" | "desc" | null;
                /** @description As `include` in a request. It can be repeated. */
                "include[]"?: string;
            };
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description One page. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": Record<string, never>;
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    sendChat: {
        parameters: {
            query?: {
                /** @description `true` also replays the latest run if it has ended, for a client that may have missed that. */
                replay_finished?: boolean;
                /** @description `true` cancels the run if the client closes the stream, as its Stop and a reload both do. */
                cancel_on_disconnect?: boolean;
                /** @description The user that a key acts for. It then reaches only that user's chats, and a new one is theirs. */
                user?: string;
            };
            header?: never;
            path: {
                agent: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["UiChatRequest"];
            };
        };
        responses: {
            /** @description A UI message stream. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/event-stream": unknown;
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    resumeChat: {
        parameters: {
            query?: {
                /** @description `true` also replays the latest run if it has ended, for a client that may have missed that. */
                replay_finished?: boolean;
                /** @description `true` cancels the run if the client closes the stream, as its Stop and a reload both do. */
                cancel_on_disconnect?: boolean;
                /** @description The user that a key acts for. It then reaches only that user's chats, and a new one is theirs. */
                user?: string;
            };
            header?: never;
            path: {
                agent: string;
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description A UI message stream. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/event-stream": unknown;
                };
            };
            /** @description There is none. */
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    listChatMessages: {
        parameters: {
            query?: {
                /** @description The run at the end of the branch to read, in place of the session's head. */
                head?: string;
                /** @description The most runs on the page: 50 by default, and 200 at most. */
                limit?: number;
                /** @description The `next_cursor` of the page before. */
                cursor?: string;
                /** @description The user that a key acts for. It then reaches only that user's chats, and a new one is theirs. */
                user?: string;
            };
            header?: never;
            path: {
                agent: string;
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description UI messages as `data`, oldest first: all, or with `limit` a page and `next_cursor`. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": Record<string, never>;
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    runAgUi: {
        parameters: {
            query?: {
                /** @description `true` cancels the run if the client closes the stream, as its Stop and a reload both do. */
                cancel_on_disconnect?: boolean;
                /** @description The user that a key acts for. It then reaches only that user's chats, and a new one is theirs. */
                user?: string;
            };
            header?: never;
            path: {
                agent: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["AgUiRequest"];
            };
        };
        responses: {
            /** @description AG-UI events. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/event-stream": unknown;
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    resumeMcpCall: {
        parameters: {
            query?: {
                /** @description The one agent to offer. By default all that the caller can talk to are offered. */
                agent?: string;
                /** @description The user that a key acts for. */
                user?: string;
            };
            header?: {
                /** @description The id of the last frame received. */
                "Last-Event-ID"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The rest of the call's stream. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/event-stream": unknown;
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    sendMcpMessage: {
        parameters: {
            query?: {
                /** @description The one agent to offer. By default all that the caller can talk to are offered. */
                agent?: string;
                /** @description The user that a key acts for. */
                user?: string;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["McpMessage"];
            };
        };
        responses: {
            /** @description The response to a request, after any progress. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/event-stream": unknown;
                };
            };
            /** @description A notification or a response was taken. */
            202: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    getHealth: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description It can. If not, the answer is 503 and says why. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Healthy"];
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
    getMetrics: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The owner's figures; for a sole owner or the metrics key, the server's. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/openmetrics-text": string;
                };
            };
            503: components["responses"]["Error"];
            "4XX": components["responses"]["Error"];
        };
    };
}
