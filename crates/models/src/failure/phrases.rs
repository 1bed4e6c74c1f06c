//! How providers word each kind of failure, in lower case.

pub(super) const TOO_LONG: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size",
    "request_too_large",
    "too_many_prompt_tokens",
    "too many tokens",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "exceeds the maximum number of tokens",
    "maximum prompt length",
    "context window",
    "context length",
    "context size",
    "context limit",
    "model token limit",
    "reduce the length of the messages",
];
// An overflow in other words has one phrase from each of these three.
pub(super) const PROMPT: &[&str] = &["input", "prompt", "messages", "conversation", "request size"];
pub(super) const SIZE: &[&str] = &["token", "length", "too long", "too large", "size"];
pub(super) const EXCESS: &[&str] =
    &["exceed", "too long", "too large", "too many", "maximum", "over the", "longer than", "limit"];
/// Things other than the prompt that can be too long.
pub(super) const NOT_THE_PROMPT: &[&str] = &[
    "schema",
    "tools.",
    "tools[",
    "name'",
    "id'",
    "cache_key",
    "max_tokens",
    "completion_tokens",
    "output_tokens",
    "output tokens",
    "budget_tokens",
];
/// What comes just before the size of the window.
pub(super) const BEFORE_WINDOW: &[&str] = &[
    "context length is",
    "context length of",
    "context length is only",
    "context length of only",
    "context length (",
    "context window of",
    "context size (",
    "prompt length is",
    "model length of",
    "tokens allowed (",
    "token limit:",
    "input length of",
    "input length (",
    "allowed length (",
    "limit for this model is",
    "n_ctx:",
    "tokens >",
];

pub(super) const OUT_OF_CREDIT: &[&str] = &[
    "insufficient_quota",
    "billing_error",
    "billing_hard_limit",
    "billing_not_active",
    "exceeded_current_quota",
    "credit balance",
    "insufficient balance",
    "insufficient credits",
    "available credits",
    "api usage limits",
    "servicequotaexceeded",
];
pub(super) const BAD_KEY: &[&str] = &[
    "api_key_invalid",
    "invalid_api_key",
    "api key not valid",
    "incorrect api key",
    "api key expired",
];
pub(super) const FILTERED: &[&str] = &[
    "content_filter",
    "content filter",
    "content_policy",
    "content policy",
    "content management policy",
    "cyber_policy",
    "usage policy",
    "responsibleaipolicyviolation",
    "data_inspection_failed",
    "prohibited_content",
    "content exists risk",
    "safety system",
    "was flagged",
];
/// The server checked what the model wrote, and found it wrong.
pub(super) const MODEL_SLIPPED: &[&str] =
    &["tool_use_failed", "output_parse_failed", "json_validate_failed"];
pub(super) const NO_SUCH_MODEL: &[&str] = &[
    "model_not_found",
    "model not found",
    "invalid_model",
    "model identifier",
    "model id",
    "model names",
];

pub(crate) const UNSUPPORTED: &[&str] = &[
    "unsupported",
    "not supported",
    "not support",
    "n't support",
    "not permitted",
    "not allowed",
    "not enabled",
    "unavailable now",
    "unrecognized",
    "unknown parameter",
    "unknown field",
    "unknown name",
    "extra_forbidden",
    "deprecated",
];
/// A server that fails like this fails again, whatever status it gives.
pub(super) const MISCONFIGURED: &[&str] = &["requires --", "cannot use both", "roles must"];
pub(super) const FILE: &[&str] = &["image", "audio", "video", "pdf", "multimodal", "file type"];
pub(super) const UNUSABLE: &[&str] =
    &["invalid", "failed to load", "decode", "cannot identify", "unknown format", "missing data"];

/// The HTTP status that goes with an error's code, for errors that come without one.
pub(super) const TWINS: &[(&[&str], u16)] = &[
    (&["authentication", "unauthenticated", "unauthorized"], 401),
    (&["permission", "accessdenied", "unrecognizedclient", "expiredtoken"], 403),
    (&["rate_limit", "resource_exhausted", "too_many_requests", "throttl", "modelnotready"], 429),
    (&["timeout", "deadline_exceeded"], 504),
    (&["server_error", "overloaded"], 500),
    (&["not_found", "resourcenotfound"], 404),
    (
        &[
            "invalid",
            "validationexception",
            "bad_request",
            "badrequest",
            "precondition",
            "policy",
            "content_filter",
            "image",
            "data_residency",
        ],
        400,
    ),
];
