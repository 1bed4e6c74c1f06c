//! `runstream approve`

use runstream::{Decision, InputRequest, RenderOptions, format_input_request};
use serde_json::Value;

use crate::{
    exit::{Exit, Outcome, note},
    remote::Remote,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The run's id
    run: String,
    /// The call to decide, if several wait
    call: Option<String>,
    /// Decide every call that waits
    #[arg(long, conflicts_with_all = ["call", "arguments"])]
    all: bool,
    /// Also approve later calls like it
    #[arg(long, group = "how")]
    always: bool,
    /// Approve it with these arguments in place of the model's
    #[arg(long, group = "how", value_name = "JSON", value_parser = json)]
    arguments: Option<Value>,
    /// Refuse it instead, with a reason for the model if you like
    #[arg(long, group = "how", value_name = "REASON", num_args = 0..=1, default_missing_value = "")]
    deny: Option<String>,
    /// Answer a question, fill in a form with a JSON object, or give the result of a client's tool
    #[arg(long, group = "how", value_name = "TEXT")]
    answer: Option<String>,
    #[command(flatten)]
    remote: Remote,
}

fn json(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text)
}

/// The answer to a form is JSON.
fn fitted(decision: &Decision, request: &InputRequest) -> Decision {
    match decision {
        Decision::Answer { output: Value::String(text), .. } if request.prompt.schema.is_some() => {
            json(text).map_or(decision.clone(), Decision::answer)
        }
        _ => decision.clone(),
    }
}

fn show(request: &InputRequest) {
    let shown = format_input_request(request, &RenderOptions::new().color(false));
    note(format_args!("{}\n{}", request.call_id, shown.trim()));
}

pub(crate) async fn execute(args: Args) -> Outcome {
    let (verb, decision) = match (args.arguments, args.deny, args.answer) {
        (Some(arguments), ..) => {
            ("Approved with your arguments", Decision::approve_with(arguments))
        }
        (_, Some(reason), _) => ("Denied", Decision::deny(reason)),
        (.., Some(answer)) => ("Answered", Decision::answer(answer)),
        _ if args.always => ("Approved, with later calls like it", Decision::approve_always()),
        _ => ("Approved", Decision::approve()),
    };
    let client = args.remote.client()?;
    let run = client.run(&args.run.into()).await?;
    let mut chosen = run.pending;
    chosen.retain(|request| args.call.as_ref().is_none_or(|call| call == request.call_id.as_str()));
    if chosen.is_empty() {
        let which = args.call.map_or("No call".into(), |call| format!("No call `{call}`"));
        let (id, status) = (run.id, run.status);
        return Err(Exit::Failed(format!(
            "{which} waits for a decision in {id}, which is {status}."
        )));
    }
    chosen.iter().for_each(show);
    if chosen.len() > 1 && !args.all {
        return Err(Exit::misused("Several calls wait. Name one after the run, or pass --all."));
    }
    client
        .decide(&run.id, chosen.iter().map(|it| (it.call_id.clone(), fitted(&decision, it))))
        .await?;
    note(format_args!("{verb}."));
    Ok(())
}
