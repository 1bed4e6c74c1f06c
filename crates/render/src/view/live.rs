//! The rows that move: spinners, timers and the latest output.

use runstream_protocol::Timestamp;

use super::{
    calls::{Activity, Agent, Call, Phase},
    notes::{remark, wanted},
    recent,
    tools::dim,
    units::{bytes, count, seconds},
};
use crate::text::{Line, Page, theme::*};

const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];

/// Adds at most `height` rows. Output gives way first, then calls do, from the last.
pub(super) fn draw(agent: &Agent, now: Timestamp, height: usize, echo: bool, page: &mut Page) {
    // One row is kept for the blank one above.
    let height = height.saturating_sub(1).max(1);
    // Output keeps to half the screen, so that it still fits if a narrower window reflows it.
    let fits = |lines: usize| rows(agent, lines) <= if lines > 1 { height / 2 } else { height };
    let output_lines = (1..=recent::LINES).rev().find(|&lines| fits(lines));
    let needed = rows(agent, 0);
    let left = if needed > height { height - 1 } else { usize::MAX };
    let mut live = Live { page, now, output_lines: output_lines.unwrap_or(0), left };
    live.agent(agent, 0, echo);
    if needed > height {
        let hidden = count((needed + 1 - height) as u64, "more call");
        page.push_clipped(dim(&format!("… {hidden}")));
    }
}

/// The rows that an agent takes with that many lines of output a call. With none, a row is a call.
fn rows(agent: &Agent, output_lines: usize) -> usize {
    let of_call = |call: &Call| match &call.phase {
        Phase::Delegated(delegation) => 1 + rows(&delegation.agent, output_lines),
        _ => 1 + call.output.last(output_lines).count(),
    };
    let status = agent.calls.is_empty() && output_lines > 0;
    agent.calls.iter().map(of_call).sum::<usize>() + usize::from(status)
}

struct Live<'a> {
    page: &'a mut Page,
    now: Timestamp,
    output_lines: usize,
    left: usize,
}

impl Live<'_> {
    /// With `echo`, the agent's text shows nowhere else, so its status row ends with the latest.
    fn agent(&mut self, agent: &Agent, depth: usize, echo: bool) {
        if agent.calls.is_empty() && self.output_lines > 0 {
            self.status(agent, depth, echo);
        }
        for call in &agent.calls {
            if self.left == 0 {
                break;
            }
            self.left -= 1;
            self.call(call, depth);
        }
    }

    fn status(&mut self, agent: &Agent, depth: usize, echo: bool) {
        let waited = self.now.millis_since(agent.since);
        let (doing, timer) = match agent.activity {
            Activity::Idle => return,
            Activity::Retrying { wait_ms } if waited < wait_ms => {
                let left = seconds((wait_ms - waited).saturating_add(999));
                (format!("Retrying in {left}"), Line::default())
            }
            Activity::Working | Activity::Retrying { .. } => ("Working".to_owned(), timer(waited)),
            Activity::Thinking => ("Thinking".to_owned(), timer(waited)),
            Activity::Writing => ("Writing".to_owned(), timer(waited)),
        };
        let mut row = self.spinner(depth).with(&doing, DIM).join(&timer);
        if let Some(said) = agent.said.last(1).next().filter(|_| echo) {
            row.push(" · ", DIM);
            row.append(&dim(said).keep_end(self.page.width.saturating_sub(row.width())));
        }
        if depth == 0 {
            self.page.gap();
        }
        self.page.push_clipped(row);
    }

    fn call(&mut self, call: &Call, depth: usize) {
        let (start, end) = match &call.phase {
            Phase::Drafting { bytes: written, .. } => {
                (self.spinner(depth), remark(&format!("writing {}", bytes(*written)), DIM))
            }
            Phase::Queued => (indent(depth).with("○ ", DIM), Line::default()),
            Phase::Waiting(reason) => (indent(depth).with("? ", YELLOW), wanted(*reason)),
            Phase::Running | Phase::AtProvider { .. } | Phase::Delegated(_) => {
                (self.spinner(depth), timer(self.now.millis_since(call.since)))
            }
        };
        let room = self.page.room(start.width() + end.width());
        self.page.push_clipped(start.join(&call.title.clone().clip(room)).join(&end));
        if let Phase::Delegated(delegation) = &call.phase {
            return self.agent(&delegation.agent, depth + 1, true);
        }
        for line in call.output.last(self.output_lines) {
            self.page.push_clipped(indent(depth).with("  │ ", DIM).join(&dim(line)));
        }
    }

    fn spinner(&self, depth: usize) -> Line {
        let frame = (self.now.unix_millis() / 100).rem_euclid(SPINNER.len() as i64);
        indent(depth).with(SPINNER[frame as usize], CYAN).with(" ", PLAIN)
    }
}

fn indent(depth: usize) -> Line {
    Line::new(&"  ".repeat(depth), PLAIN)
}

fn timer(ms: u64) -> Line {
    if ms < 1000 { Line::default() } else { remark(&seconds(ms), DIM) }
}
