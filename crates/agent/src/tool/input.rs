//! A tool that cannot go on without the user.

use runstream_protocol::{Decision, InputReason, InputRequest, Prompt};
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use crate::{nesting::nests_too_deep, schema::Schema};

const MAX_PROMPT_BYTES: usize = 256 << 10;

/// A tool returns this as its error to ask the user something. The run logs `input_requested`, and
/// may pause. After the decision the tool is called again, perhaps in another process, and finds
/// the decision in [`ToolContext::answered`](crate::ToolContext::answered).
#[derive(Debug, thiserror::Error)]
#[error("The call needs input from the user.")]
#[must_use]
pub struct NeedsInput {
    pub(crate) reason: InputReason,
    pub(crate) prompt: Box<Prompt>,
    pub(crate) hold: Option<Hold>,
}

/// Ties a request to something that waits for its decision in this process, such as a connection.
#[doc(hidden)]
#[derive(Clone, Debug, Default)]
pub struct Hold {
    /// The tool's side cancels this when it needs no decision any more, and is then called again.
    pub settled: CancellationToken,
    /// The run cancels this if it ends first.
    pub abandoned: CancellationToken,
}

impl NeedsInput {
    /// Asks the user to fill in a form: a JSON Schema of an object with strings, numbers, booleans
    /// and choices.
    pub fn form(message: impl Into<String>, schema: Value) -> Self {
        let mut form = Self::new(InputReason::Elicitation, message.into());
        form.prompt.schema = Some(serde_json::from_value(schema).unwrap_or_else(|_| Map::new()));
        form
    }

    /// Asks the user to open a page, and to say when they have.
    pub fn page(message: impl Into<String>, url: impl Into<String>) -> Self {
        let mut page = Self::new(InputReason::Elicitation, message.into());
        page.prompt.url = Some(url.into());
        page
    }

    /// Asks for the user's consent at a page. If they refuse, the call is denied.
    #[doc(hidden)]
    pub fn authorization(message: impl Into<String>, url: impl Into<String>) -> Self {
        Self { reason: InputReason::Authorization, ..Self::page(message, url) }
    }

    /// Adds a note for the tool's next call. It is logged, so it must hold no secret.
    pub fn state(mut self, state: impl Into<String>) -> Self {
        self.prompt.state = Some(state.into());
        self
    }

    #[doc(hidden)]
    pub fn hold(self, hold: impl Into<Option<Hold>>) -> Self {
        Self { hold: hold.into(), ..self }
    }

    fn new(reason: InputReason, message: String) -> Self {
        let mut prompt = Box::<Prompt>::default();
        prompt.message = Some(message);
        Self { reason, prompt, hold: None }
    }

    /// Says why this cannot be put to a user.
    pub(crate) fn check(&self) -> Result<(), String> {
        let is_page = |url: &String| url.starts_with("https://") || url.starts_with("http://");
        if self.prompt.url.as_ref().is_some_and(|url| !is_page(url)) {
            return Err("its link is no http:// or https:// address".into());
        }
        let whole = serde_json::json!(self.prompt);
        if nests_too_deep(&whole) || whole.to_string().len() > MAX_PROMPT_BYTES {
            return Err(format!("it is over {} KiB, or nests too deep", MAX_PROMPT_BYTES >> 10));
        }
        match &self.prompt.schema {
            Some(schema) if schema.get("type").is_none_or(|kind| kind != "object") => {
                Err("its form is no JSON Schema of type `object`".into())
            }
            Some(schema) => Schema::compile(schema.clone().into())
                .map(drop)
                .map_err(|why| format!("its form is no valid schema ({why})")),
            None => Ok(()),
        }
    }
}

/// Says why a decision does not fill in the form of its request, if there is one.
pub fn check_answer(request: &InputRequest, decision: &Decision) -> Result<(), String> {
    let is_error = matches!(decision, Decision::Answer { is_error: true, .. });
    match (&request.prompt.schema, request.prompt.content(decision)) {
        (Some(schema), Some(content)) if !is_error => {
            Schema::compile(schema.clone().into())?.check(&content)
        }
        _ => Ok(()),
    }
}
