//! Events that show as a row or two of their own.

use anstyle::Style;
use runstream_protocol::{
    Data, EventKind, Finish, InputReason, Level, Message, MessageSource, ResumeReason, Role,
};

use super::{
    Scene,
    tools::{self, brief, dim},
    units::{count, duration, tokens},
};
use crate::text::{Line, Page, theme::*};

const TITLE_ROWS: usize = 3;
const NOTE_ROWS: usize = 8;
const DETAIL_LINES: usize = 4;
const INPUT_LINES: usize = 12;

impl Scene<'_> {
    fn indent(&self) -> Line {
        Line::new(&"  ".repeat(self.path.len()), PLAIN)
    }

    /// A marked entry. One from a sub-agent names it, since several may be writing at once.
    fn entry(&mut self, mark: &str, style: Style, text: &Line, rows: usize) {
        let name = |line: Line, agent: &String| line.with(agent, MAGENTA).with(" › ", DIM);
        let text = self.path.iter().fold(Line::default(), name).join(text);
        self.page.push_hanging(&self.indent().with(mark, style).with(" ", PLAIN), text, rows);
    }

    /// A call's title, cut short if need be so that `remark` still shows.
    pub(super) fn call(&mut self, mark: &str, style: Style, title: &Line, remark: &Line) {
        let room = self.page.room(self.indent().width() + 2);
        let title = title.clone().clip(room * (TITLE_ROWS - 1));
        self.entry(mark, style, &title.join(remark), usize::MAX);
    }

    /// Rows under the last entry, each wrapped into at most `rows`.
    pub(super) fn details(&mut self, lines: Vec<Line>, rows: usize) {
        let margin = self.indent().with("  │ ", DIM);
        for line in lines {
            self.page.push_barred(&margin, line, rows);
        }
    }

    fn say(&mut self, mark: &str, style: Style, text: &str) {
        self.entry(mark, style, &Line::new(text, style), NOTE_ROWS);
    }

    pub(super) fn note(&mut self, kind: &EventKind) {
        let is_top = self.path.is_empty();
        match kind {
            EventKind::StepDiscarded { error, retry_in_ms, .. } => {
                let wait = match *retry_in_ms {
                    0 => String::new(),
                    ms => format!(" in {}", duration(ms)),
                };
                self.say("↻", YELLOW, &format!("Retrying{wait}: {}", brief(&error.message)));
            }
            EventKind::AssistantMessage { finish: Finish::Refusal, error: Some(error), .. } => {
                self.say("!", YELLOW, &brief(&error.message));
            }
            EventKind::AssistantMessage { cut_off, .. } => {
                for tool in cut_off {
                    let text = format!("The output limit cut off a call to {}", brief(tool));
                    self.say("!", YELLOW, &text);
                }
            }
            EventKind::Log { level, title, content, .. } => {
                let (mark, style) = match level {
                    Level::Error => ("✗", RED),
                    Level::Warn => ("!", YELLOW),
                    Level::Debug => ("·", DIM),
                    _ => ("·", PLAIN),
                };
                self.say(mark, style, &brief(title));
                self.details(tools::excerpt(content, DETAIL_LINES, 0, dim), TITLE_ROWS);
            }
            EventKind::Data { data, .. } if is_shown(data) => {
                let text = format!("{}: {}", brief(&data.name), brief(&data.value.to_string()));
                self.entry("·", DIM, &Line::new(&text, DIM), TITLE_ROWS);
            }
            EventKind::UserMessage { message, source: MessageSource::User, unanswered, .. } => {
                draw_input(message, self.page);
                if *unanswered {
                    self.say("!", YELLOW, "Not answered: the run ended first");
                }
            }
            EventKind::UserMessage { message, .. } => {
                self.say("·", DIM, &format!("Told the model: {}", brief(&message.text())));
            }
            EventKind::ContextCompacted { tokens_before, tokens_after, .. } => {
                let (before, after) = (tokens(*tokens_before), tokens(*tokens_after));
                self.say("·", DIM, &format!("Compacted the context: {before} → {after} tokens"));
            }
            EventKind::ContextSetAside { notice, .. } => self.say("!", YELLOW, &brief(notice)),
            EventKind::RunPaused { pending, .. } if is_top => {
                let waiting = count(pending.len() as u64, "call");
                self.say("‖", YELLOW, &format!("Paused, with {waiting} waiting"));
                let line = |request: &runstream_protocol::InputRequest| {
                    tools::title(&request.tool, &request.arguments).join(&wanted(request.reason))
                };
                self.details(pending.iter().map(line).collect(), TITLE_ROWS);
            }
            EventKind::RunSuspended { .. } if is_top => self.say("‖", YELLOW, "Suspended"),
            EventKind::RunResumed { reason, .. } if is_top => match reason {
                ResumeReason::Crash => self.say("↻", YELLOW, "Resumed after a crash"),
                _ => self.say("▸", DIM, "Resumed"),
            },
            _ => {}
        }
    }

    pub(super) fn failed_summary(&mut self, attempt: u32, why: &str) {
        let why = brief(why);
        if attempt == 1 {
            self.say("!", YELLOW, &format!("Compaction failed: {why}"));
        } else {
            let text =
                format!("Tried the compaction again (attempt {attempt}), and it failed: {why}");
            self.say("↻", YELLOW, &text);
        }
    }

    pub(super) fn fallback(&mut self, model: &str) {
        self.say("↻", YELLOW, &format!("Falling back to {}", brief(model)));
    }
}

/// A row stays in the scrollback, which transient data is not meant to.
pub(super) fn is_shown(data: &Data) -> bool {
    !data.echo && !data.transient
}

/// What the user said.
pub(super) fn draw_input(message: &Message, page: &mut Page) {
    if message.role != Role::User {
        return;
    }
    page.gap();
    let lines = tools::excerpt(&message.text(), INPUT_LINES, 0, |line| Line::new(line, BOLD));
    for (index, line) in lines.into_iter().enumerate() {
        let margin = Line::new(if index == 0 { "› " } else { "  " }, CYAN.bold());
        page.push_hanging(&margin, line, NOTE_ROWS);
    }
    page.gap();
}

/// What a waiting call waits for, to go after its title.
pub(super) fn wanted(reason: InputReason) -> Line {
    let text = match reason {
        InputReason::Approval => "needs approval",
        InputReason::Question | InputReason::Elicitation => "needs an answer",
        InputReason::Authorization => "needs a sign-in",
        _ => "needs a result",
    };
    remark(text, YELLOW)
}

pub(super) fn remark(text: &str, style: Style) -> Line {
    if text.is_empty() { Line::default() } else { Line::new(" · ", DIM).with(text, style) }
}
