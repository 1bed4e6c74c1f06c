//! Makes a run's history and input from a request's items and the response before it.
//!
//! Every response is a run of its own, also one that brings the results of calls. So it can have
//! other tools, instructions or another agent, and any number of responses can continue the same one.

use std::collections::{HashMap, HashSet};

use axum::http::StatusCode;
use runstream_host::{HostError, NewRun, Tenant};
use runstream_protocol::{
    CallId, ErrorInfo, InputRequest, Message, Part, Role, RunId,
    api::{RunInfo, RunStatus},
    legal_history,
};

use super::{
    earlier::Earlier,
    ids::{run_of_item, run_of_response},
    items::{InputItem, Item},
    request::refuse,
};
use crate::{
    error::ApiError,
    formats::openai::common::{MAX_RESTORED, result_message},
};

/// The most responses whose items one request can name by reference.
const MAX_REFERENCED: usize = 1000;

/// The run for these items, with no options yet.
pub(super) async fn plan(
    tenant: &Tenant,
    agent: &str,
    previous: Option<&str>,
    items: Vec<InputItem>,
) -> Result<NewRun, ApiError> {
    let mut conversation = Conversation::default();
    let Some(previous) = previous else {
        conversation.extend(tenant, items).await?;
        let (history, input) = conversation.split(0);
        return Ok(NewRun::new(agent, input).history(history));
    };
    let (earlier, input) = read_previous(tenant, previous).await?;
    let Earlier { run, given, conversation: all, steps, .. } = earlier;
    // A turn that lacks results is in no branch that could go on, so its sibling has it again.
    let (before, parent) = match &run.session_id {
        None => (all, None),
        Some(_) if given.is_empty() => (Vec::new(), Some(run.id.clone())),
        Some(_) => ([input, steps].concat(), run.parent.clone()),
    };
    conversation.restore(before, given);
    conversation.extend(tenant, items).await?;
    let new = place(conversation, agent, &run, parent)?;
    if run.status == RunStatus::Paused {
        tenant.cancel(&run.id).await?;
    }
    Ok(run.user.into_iter().fold(new, NewRun::user))
}

/// A response that continues a turn of a session is a turn of that session too.
fn place(
    conversation: Conversation,
    agent: &str,
    previous: &RunInfo,
    parent: Option<RunId>,
) -> Result<NewRun, ApiError> {
    let Some(session) = &previous.session_id else {
        let said = conversation.said;
        let (history, input) = conversation.split(said);
        return Ok(NewRun::new(agent, input).history(history));
    };
    if agent != previous.agent {
        let why = format_args!("must be `{}`, as the session's agent is", previous.agent);
        return Err(refuse("model", why));
    }
    Ok(NewRun::in_session(session.clone(), conversation.messages).parent(parent))
}

/// Also gives that response's input, if it is a turn of a session.
async fn read_previous(tenant: &Tenant, id: &str) -> Result<(Earlier, Vec<Message>), ApiError> {
    let refusal = |code, why: &str| {
        let message = format!("`previous_response_id` names `{id:.80}`, which {why}.");
        ApiError::with_status(StatusCode::BAD_REQUEST, ErrorInfo::new(code, message))
    };
    let missing = || refusal("previous_response_not_found", "is not stored");
    let run = run_of_response(id).ok_or_else(missing)?;
    // The input is final only once the run has begun.
    let read = async { Ok((tenant.run(&run).await?, tenant.input_of(&run).await?)) };
    let (info, (history, input)) = match read.await {
        Err(HostError::UnknownRun(_)) => return Err(missing()),
        read => read?,
    };
    let own = if info.session_id.is_some() { input.clone() } else { Vec::new() };
    let earlier = Earlier::read(tenant, &run, (history, input)).await?.ok_or_else(missing)?;
    if info.last_seq == 0 || !earlier.has_ended {
        return Err(refusal("invalid_request", "has not ended. Wait for it, or cancel it"));
    }
    Ok((earlier, own))
}

#[derive(Default)]
struct Conversation {
    messages: Vec<Message>,
    /// The tool of each call that the client has yet to answer.
    open: HashMap<CallId, String>,
    /// The assistant's message that further text and calls belong to.
    step: Option<usize>,
    /// How many messages of the user or the system the request has added.
    said: usize,
    has_news: bool,
}

impl Conversation {
    fn restore(&mut self, messages: Vec<Message>, given: Vec<InputRequest>) {
        self.messages.extend(messages);
        self.open.extend(given.into_iter().map(|request| (request.call_id, request.tool)));
        self.step = None;
    }

    /// The items of a stored response that come back as they were given are replaced by its steps.
    async fn extend(&mut self, tenant: &Tenant, mut items: Vec<InputItem>) -> Result<(), ApiError> {
        let mut stored = read_named(tenant, &items).await?;
        resolve_references(&mut items, &stored)?;
        for group in items.chunk_by_mut(|one, next| run_of(one) == run_of(next)) {
            match run_of(&group[0]).and_then(|run| stored.remove(&run)) {
                Some(earlier) if is_output_of(group, &earlier) => {
                    self.restore(earlier.steps, earlier.given);
                    self.has_news = true;
                }
                _ => group.iter_mut().try_for_each(|one| {
                    self.push(one.at, std::mem::replace(&mut one.item, Item::Opaque))
                })?,
            }
        }
        match self.open.keys().min() {
            Some(call) => {
                let call = call.as_str();
                Err(refuse(
                    "input",
                    format_args!("has no output for the function call `{call:.80}`"),
                ))
            }
            None if !self.has_news => Err(refuse("input", "is blank. Give the agent a prompt")),
            None => Ok(()),
        }
    }

    fn push(&mut self, at: usize, item: Item) -> Result<(), ApiError> {
        match item {
            Item::Opaque | Item::Reference => return Ok(()),
            Item::Message(message) if message.role == Role::Assistant => self.add(message.parts),
            Item::Message(message) => {
                let Some(message) = legal_history(vec![message]).pop() else { return Ok(()) };
                self.said += 1;
                self.follow_step(message);
            }
            // Some clients repeat the previous response's calls beside their outputs.
            Item::FunctionCall(call) if self.open.contains_key(&call.call_id) => {}
            Item::FunctionCall(call) => {
                self.open.insert(call.call_id.clone(), call.tool.clone());
                self.add(vec![call.into()]);
            }
            Item::ServerCall(call, result) => {
                self.add(vec![call.into()]);
                self.follow_step(Message::new(Role::Tool, vec![result.into()]));
            }
            Item::FunctionOutput(call, parts) => {
                let Some(tool) = self.open.remove(&call) else {
                    let why = format!("`{:.80}` names no call that waits for one", call.as_str());
                    return Err(refuse(format_args!("input[{at}].call_id"), why));
                };
                self.follow_step(result_message(call, &tool, parts));
            }
        }
        self.has_news = true;
        Ok(())
    }

    fn add(&mut self, parts: Vec<Part>) {
        let step = *self.step.get_or_insert_with(|| {
            self.messages.push(Message::new(Role::Assistant, Vec::new()));
            self.messages.len() - 1
        });
        self.messages[step].parts.extend(parts);
    }

    /// A step stays open until its calls have their results, which must follow it directly.
    fn follow_step(&mut self, message: Message) {
        self.messages.push(message);
        self.step = self.step.filter(|_| !self.open.is_empty());
    }

    /// The input, which guardrails check, begins with the user's last message, or with as many as
    /// `new` messages that end there.
    fn split(self, new: usize) -> (Vec<Message>, Vec<Message>) {
        let mut history = legal_history(self.messages);
        let last = history.iter().rposition(|message| message.role == Role::User).unwrap_or(0);
        let before = history[..last].iter().rev().take(new.saturating_sub(1));
        let before = before.take_while(|it| matches!(it.role, Role::User | Role::System)).count();
        let input = history.split_off(last - before);
        (history, input)
    }
}

fn run_of(item: &InputItem) -> Option<RunId> {
    item.id.as_deref().and_then(run_of_item)
}

/// The stored responses that the items refer to, and the latest of those whose logs say more than
/// their items do.
async fn read_named(
    tenant: &Tenant,
    items: &[InputItem],
) -> Result<HashMap<RunId, Earlier>, ApiError> {
    let references = items.iter().filter(|one| one.item == Item::Reference);
    let mut runs: HashSet<_> = references.filter_map(run_of).collect();
    if runs.len() > MAX_REFERENCED {
        return Err(refuse("input", format_args!("refers to over {MAX_REFERENCED} responses")));
    }
    let with_more = items.iter().rev().filter(|one| !matches!(one.item, Item::Message(_)));
    for run in with_more.filter_map(run_of) {
        if runs.len() < MAX_RESTORED {
            runs.insert(run);
        }
    }
    let mut stored = HashMap::new();
    for run in runs {
        let earlier = Earlier::read(tenant, &run, Default::default()).await?;
        if let Some(earlier) = earlier.filter(|earlier| earlier.has_ended) {
            stored.insert(run, Earlier { conversation: Vec::new(), ..earlier });
        }
    }
    Ok(stored)
}

/// An item can be named once, so that a short request cannot make a huge conversation.
fn resolve_references(
    items: &mut [InputItem],
    stored: &HashMap<RunId, Earlier>,
) -> Result<(), ApiError> {
    let output = stored.values().flat_map(|earlier| &earlier.output);
    let mut by_id: HashMap<_, _> = output.map(|item| (item["id"].as_str(), item)).collect();
    for one in items.iter_mut().filter(|one| one.item == Item::Reference) {
        let found = by_id.remove(&one.id.as_deref()).ok_or_else(|| {
            let why = "names no output item of a stored response, or repeats an earlier reference";
            refuse(format_args!("input[{}].id", one.at), why)
        })?;
        one.item = Item::read(found)?;
    }
    Ok(())
}

fn is_output_of(group: &[InputItem], earlier: &Earlier) -> bool {
    let given: Vec<_> = earlier.output.iter().filter_map(|item| Item::read(item).ok()).collect();
    let counts = |item: &&Item| **item != Item::Opaque;
    group.iter().map(|one| &one.item).filter(counts).eq(given.iter().filter(counts))
}
