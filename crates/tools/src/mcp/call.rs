//! One call of an MCP tool, through lost sessions, sign-ins and questions to its result.

use std::{sync::Arc, time::Duration};

use futures_util::FutureExt;
use rmcp::model::{ClientRequest, ElicitRequestParams, GetExtensions, GetMeta, ServerResult};
use runstream_agent::{ToolContext, ToolError, ToolOutput};
use runstream_protocol::TraceContext;

use super::{
    elicitation::{self, Note},
    fault::{Challenge, Failure, Fault},
    link::Link,
    output,
    pool::Pool,
    routing::{Listener, Recipient},
    session::Diagnosis,
    waiting::OpenCall,
};

/// How often one call asks the user to sign in.
const MAX_SIGN_INS: u32 = 3;
/// The wait before a call is sent again to a server that has asked for nothing but that.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub(super) struct Call {
    pub(super) pool: Arc<Pool>,
    /// `None` where a session is all that is wanted.
    pub(super) request: Option<ClientRequest>,
    pub(super) only_reads: bool,
}

/// What has come of sending a call.
pub(super) enum Outcome {
    Result(Box<ServerResult>),
    Connected,
    /// The user must visit these pages first.
    Conditions(Vec<ElicitRequestParams>),
    /// With the sentence for a server that turns out to have no OAuth.
    Unauthorized(Challenge, String),
}

impl Call {
    pub(super) async fn run(self, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let (server, mut note) = (&self.pool.shared.server.name, Note::after(context.answered())?);
        let mut resumed = match std::mem::take(&mut note.is_open) {
            true => self.answer_open_call(&context).await?,
            false => None,
        };
        loop {
            if let Some(question) = note.next_question(server) {
                return Err(question.into());
            }
            let mut open = resumed.take().unwrap_or_else(|| self.start(&note, &context));
            let outcome = tokio::select! {
                biased;
                outcome = &mut open.outcome => outcome?,
                Some(question) = open.questions.recv() => {
                    note.is_open = true;
                    let needs = note.attach(elicitation::question(server, &question.asked));
                    return Err(needs.hold(self.pool.waiting.keep(&context, open, question)).into());
                }
            };
            match outcome {
                Outcome::Result(result) => match *result {
                    ServerResult::InputRequiredResult(required) => note.take_questions(required)?,
                    result => return output::of(result),
                },
                Outcome::Conditions(pages) => note.take_conditions(pages)?,
                Outcome::Connected => {
                    let advice = "If you called one of them, it did not run: call it again.";
                    return Ok(format!("You can now use the tools of {server}. {advice}").into());
                }
                Outcome::Unauthorized(challenge, refusal) => {
                    return Err(self.ask_for_consent(&challenge, refusal, note, &context).await);
                }
            }
            if note.next_question(server).is_none() {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        }
    }

    /// `None` if the call is gone and may start afresh.
    async fn answer_open_call(&self, context: &ToolContext) -> Result<Option<OpenCall>, ToolError> {
        let Some((open, question)) = self.pool.waiting.take(context).await else {
            let is_accepted = context.answered().is_some_and(|answered| answered.is_accepted());
            let why = "The MCP server no longer waits for the user's answer. The call may have \
                       done part of its work.";
            return if self.only_reads && is_accepted { Ok(None) } else { Err(why.into()) };
        };
        open.recipient.continue_in(context.clone());
        if let Some(answered) = context.answered() {
            question.answer.send(elicitation::result_of(answered)).ok();
        }
        Ok(Some(open))
    }

    async fn ask_for_consent(
        &self,
        challenge: &Challenge,
        refusal: String,
        mut note: Note,
        context: &ToolContext,
    ) -> ToolError {
        let Some(oauth) = &self.pool.oauth else { return refusal.into() };
        if note.sign_ins > 0
            && let Some(failure) = oauth.failure(context.run()).await
        {
            return failure.into();
        }
        if note.sign_ins == MAX_SIGN_INS {
            let server = &self.pool.shared.server.name;
            let why = format!("The user was asked {MAX_SIGN_INS} times to sign in to {server}");
            return format!("{why}, and it still refuses. The call was not run.").into();
        }
        note.sign_ins += 1;
        match oauth.ask(context.run(), challenge, refusal).await {
            Ok(needs) => note.attach(needs).into(),
            Err(error) => error,
        }
    }

    fn start(&self, note: &Note, context: &ToolContext) -> OpenCall {
        let (mut call, (recipient, questions)) = (self.clone(), Recipient::new(context.clone()));
        if let Some(request) = &mut call.request {
            note.add_answers(request);
            for (name, value) in context.trace().iter().flat_map(TraceContext::headers) {
                request.get_meta_mut().insert(name.into(), value.into());
            }
            request.extensions_mut().insert(Listener(Arc::downgrade(&recipient)));
        }
        OpenCall { outcome: call.send_as_user(recipient.clone()).boxed(), recipient, questions }
    }

    /// A call that is refused goes again if the user has another token, or one can be had without
    /// asking them.
    async fn send_as_user(self, recipient: Arc<Recipient>) -> Result<Outcome, ToolError> {
        let (run, mut tries) = (&recipient.run, 0);
        let mut token = match &self.pool.oauth {
            Some(oauth) => oauth.token(run, None).await?,
            None => None,
        };
        loop {
            let link = self.pool.link_for(run, token.as_ref())?;
            let (challenge, refusal, oauth) =
                match (self.send(&link, &recipient).await, &self.pool.oauth) {
                    (Ok(outcome), _) => return Ok(outcome),
                    (Err(Failure { challenge: Some(it), message }), Some(oauth)) => {
                        (it, message, oauth)
                    }
                    (Err(failure), _) => return Err(failure.message.into()),
                };
            oauth.note_wanted();
            tries += 1;
            let refused = token.as_ref().filter(|_| !challenge.lacks_scope);
            let next = if tries < 3 { oauth.token(run, refused).await? } else { None };
            if next.is_none() || next == token {
                return Ok(Outcome::Unauthorized(challenge, refusal));
            }
            token = next;
        }
    }

    /// A call whose session is lost goes once more to a new one, if it cannot have run, or if it
    /// only reads and has shown nothing yet.
    async fn send(&self, link: &Link, recipient: &Recipient) -> Result<Outcome, Failure> {
        let mut is_first = true;
        loop {
            let session = link.session().await?;
            let Some(request) = self.request.clone() else { return Ok(Outcome::Connected) };
            let fault = match session.request(request).await {
                Ok(result) => return Ok(Outcome::Result(Box::new(result))),
                Err(fault) => fault,
            };
            if let Some(pages) = elicitation::conditions(&fault) {
                return Ok(Outcome::Conditions(pages));
            }
            let diagnosis = session.diagnose(&fault).await;
            let may_repeat = match diagnosis {
                Diagnosis::Intact => false,
                Diagnosis::LostBefore => true,
                Diagnosis::Lost => self.only_reads && !recipient.has_begun(),
            };
            if !(may_repeat && std::mem::take(&mut is_first)) {
                let challenge =
                    if let Fault::Challenge(it) = &fault { Some(it.clone()) } else { None };
                let message = session.failure(&link.server.name, fault, diagnosis).await;
                return Err(Failure { message, challenge });
            }
        }
    }
}
