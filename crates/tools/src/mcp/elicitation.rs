//! A server's questions for the user, and the note in the log by which a call goes on after each.

use std::collections::BTreeMap;

use rmcp::model::{
    ClientRequest, ElicitRequestParams, ElicitResult, ElicitationAction, InputRequest,
    InputRequiredResult,
};
use runstream_agent::{NeedsInput, ToolError};
use runstream_protocol::{Answered, Decision, InputReason};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::fault::Fault;

/// How often one call is sent again with answers.
const MAX_ROUNDS: u32 = 16;
const MAX_QUESTIONS: usize = 16;

/// How far a call has come in its dealings with the user.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Note {
    /// The request is still open at the server, which waits for the answer.
    pub(super) is_open: bool,
    pub(super) sign_ins: u32,
    rounds: u32,
    /// What the server wants back with the answers.
    request_state: Option<String>,
    /// By the server's names for them. The first is the one that is being asked.
    questions: BTreeMap<String, ElicitRequestParams>,
    answers: BTreeMap<String, Value>,
    /// The questions are pages to visit, and the server takes no answers to them.
    are_conditions: bool,
}

impl Note {
    /// The note that a call left, with the answer that it has now been given.
    pub(super) fn after(answered: Option<&Answered>) -> Result<Self, ToolError> {
        let Some(answered) = answered else { return Ok(Self::default()) };
        let state = answered.request.prompt.state.as_deref().unwrap_or("{}");
        let mut note: Self = serde_json::from_str(state)?;
        if answered.request.reason == InputReason::Elicitation
            && let Some((name, _)) = note.questions.pop_first()
        {
            if note.are_conditions && !answered.is_accepted() {
                return Err(
                    "The user did not open the page that this call needs. It did not run.".into()
                );
            }
            note.answers.extend((!note.are_conditions).then(|| (name, json!(result_of(answered)))));
        }
        Ok(note)
    }

    /// The next question that must be answered before the call is sent again.
    pub(super) fn next_question(&self, server: &str) -> Option<NeedsInput> {
        Some(self.attach(question(server, self.questions.values().next()?)))
    }

    pub(super) fn attach(&self, needs: NeedsInput) -> NeedsInput {
        needs.state(json!(self).to_string())
    }

    /// Takes the questions with which a server has answered a call.
    pub(super) fn take_questions(
        &mut self,
        required: InputRequiredResult,
    ) -> Result<(), ToolError> {
        let questions =
            required.input_requests.into_iter().flatten().map(|(name, asked)| match asked {
                InputRequest::Elicitation(asked) => Ok((name, asked.params)),
                _ => Err("The tool needs MCP sampling or roots, which are not supported."),
            });
        self.begin_round(questions.collect::<Result<_, _>>()?, required.request_state, false)
    }

    /// Takes the pages that a refusal says the user must visit first.
    pub(super) fn take_conditions(
        &mut self,
        pages: Vec<ElicitRequestParams>,
    ) -> Result<(), ToolError> {
        let numbered = pages.into_iter().enumerate().map(|(at, page)| (format!("{at:02}"), page));
        self.begin_round(numbered.collect(), None, true)
    }

    fn begin_round(
        &mut self,
        questions: BTreeMap<String, ElicitRequestParams>,
        request_state: Option<String>,
        are_conditions: bool,
    ) -> Result<(), ToolError> {
        if self.rounds >= MAX_ROUNDS || questions.len() > MAX_QUESTIONS {
            let limits = format!("{MAX_ROUNDS} rounds of {MAX_QUESTIONS} questions");
            return Err(format!("The MCP server asks for more input than {limits}.").into());
        }
        let (rounds, sign_ins) = (self.rounds + 1, self.sign_ins);
        *self =
            Self { rounds, sign_ins, questions, request_state, are_conditions, ..Self::default() };
        Ok(())
    }

    pub(super) fn add_answers(&self, request: &mut ClientRequest) {
        let given =
            (Some(self.answers.clone()).filter(|it| !it.is_empty()), self.request_state.clone());
        match request {
            ClientRequest::CallToolRequest(it) => {
                (it.params.input_responses, it.params.request_state) = given
            }
            ClientRequest::ReadResourceRequest(it) => {
                (it.params.input_responses, it.params.request_state) = given
            }
            _ => {}
        }
    }
}

/// The pages of a refusal for want of a visit to them, as 2025-11-25 has it.
pub(super) fn conditions(fault: &Fault) -> Option<Vec<ElicitRequestParams>> {
    let Fault::Error { data, .. } = fault else { return None };
    serde_json::from_value(data["elicitations"].clone()).ok().filter(|it: &Vec<_>| !it.is_empty())
}

/// The message says who asks, since the user must know where their answer goes.
pub(super) fn question(server: &str, asked: &ElicitRequestParams) -> NeedsInput {
    let mut asked = json!(asked);
    let message = format!("{server}: {}", asked["message"].as_str().unwrap_or_default());
    match asked["url"].as_str() {
        Some(url) => NeedsInput::page(message, url),
        None => NeedsInput::form(message, asked["requestedSchema"].take()),
    }
}

pub(super) fn result_of(answered: &Answered) -> ElicitResult {
    let mut result = ElicitResult::new(match answered.decision {
        _ if answered.is_accepted() => ElicitationAction::Accept,
        Decision::Deny { cancelled: false, .. } => ElicitationAction::Decline,
        _ => ElicitationAction::Cancel,
    });
    result.content = answered.content();
    result
}
