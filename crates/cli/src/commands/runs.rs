//! `runstream runs`

use std::io::{self, Write};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use runstream::{RunInfo, RunQuery, RunStatus, sanitize};

use crate::{
    exit::{Outcome, note},
    remote::Remote,
};

const STATUSES: [&str; 6] = ["queued", "running", "paused", "completed", "failed", "cancelled"];
const LONGEST_PAGE: usize = 200;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only runs with this status
    #[arg(long, value_parser = PossibleValuesParser::new(STATUSES).try_map(|it| it.parse::<RunStatus>()))]
    status: Option<RunStatus>,
    /// Only this agent's
    #[arg(short, long, value_name = "NAME")]
    agent: Option<String>,
    /// Only this session's
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Only this user's
    #[arg(long, value_name = "USER")]
    user: Option<String>,
    /// The most to list
    #[arg(short = 'n', long, value_name = "N", default_value = "20")]
    limit: std::num::NonZeroUsize,
    /// Print one run a line, as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

pub(crate) async fn execute(args: Args) -> Outcome {
    let client = args.remote.client()?;
    let mut query = RunQuery::default();
    (query.status, query.agent, query.user) = (args.status, args.agent, args.user);
    query.session_id = args.session.map(Into::into);
    let mut runs = Vec::new();
    while let wanted @ 1.. = args.limit.get().saturating_sub(runs.len()) {
        query.limit = wanted.min(LONGEST_PAGE).try_into().ok();
        let page = client.runs(&query).await?;
        runs.extend(page.data);
        query.cursor = page.next_cursor;
        if query.cursor.is_none() {
            break;
        }
    }
    match (args.json, runs.is_empty()) {
        (true, _) => {
            runs.iter().try_for_each(|run| writeln!(io::stdout(), "{}", serde_json::json!(run)))?;
        }
        (false, true) => note("There are no such runs."),
        (false, false) => print_table(&runs)?,
    }
    if query.cursor.is_some() && !args.json {
        note("There are more. Raise --limit to see them.");
    }
    Ok(())
}

fn print_table(runs: &[RunInfo]) -> io::Result<()> {
    let row = |run: &RunInfo| {
        let (began, title) = (run.created_at.to_string(), run.title.as_deref().unwrap_or_default());
        let cells =
            [run.id.as_str(), run.status.into(), &run.agent, &format!("{began:.19}Z"), title];
        cells.map(|cell| sanitize(cell).replace(['\n', '\t'], " "))
    };
    let heading = ["RUN", "STATUS", "AGENT", "STARTED", "INPUT"].map(String::from);
    let rows: Vec<_> = std::iter::once(heading).chain(runs.iter().map(row)).collect();
    let [a, b, c, d] =
        [0, 1, 2, 3].map(|at| rows.iter().map(|row| row[at].len()).fold(0, usize::max));
    rows.iter().try_for_each(|[id, status, agent, began, title]| {
        writeln!(io::stdout(), "{id:a$}  {status:b$}  {agent:c$}  {began:d$}  {title:.50}")
    })
}
