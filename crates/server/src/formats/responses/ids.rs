//! The ids of responses and of their items. Each holds its run's id, so none has to be stored.

use runstream_protocol::RunId;

/// What the ids of output items begin with.
const OUTPUT_PREFIXES: [&str; 5] = ["msg", "rs", "mcp", "fc", "item"];

fn digits(run: &RunId) -> &str {
    run.as_str().strip_prefix("run_").unwrap_or(run.as_str())
}

pub(super) fn response_id(run: &RunId) -> String {
    format!("resp_{}", digits(run))
}

pub(super) fn run_of_response(id: &str) -> Option<RunId> {
    run_with(id.strip_prefix("resp_")?)
}

/// The id of an item that is not stored names no run, since its log is about to be deleted.
pub(super) fn item_id(prefix: &str, run: &RunId, index: usize, is_stored: bool) -> String {
    format!("{prefix}_{}{}{index}", digits(run), if is_stored { '_' } else { 'x' })
}

/// The run of an output item. `None` for most ids that another service gave.
pub(super) fn run_of_item(id: &str) -> Option<RunId> {
    let (prefix, rest) = id.split_once('_')?;
    run_with(rest.split_once('_')?.0).filter(|_| OUTPUT_PREFIXES.contains(&prefix))
}

fn run_with(digits: &str) -> Option<RunId> {
    let is_ours = digits.len() == 32 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_ours.then(|| format!("run_{digits}").into())
}
