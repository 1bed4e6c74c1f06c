//! Syntax colours, a line at a time.

use std::{cell::RefCell, collections::HashMap};

use anstyle::Style;
use synoptic::TokOpt;

use crate::text::{Line, theme::*};

/// Longer lines are left plain.
const LINE_BYTES: usize = 1000;
/// The most lines kept to explain an open string or comment.
const CONTEXT_LINES: usize = 4;

/// Each language's file extension, then its other names.
const LANGUAGES: &str = "rs rust|py python python3 pyi|js javascript jsx mjs cjs node|\
    ts typescript tsx|go golang|c h|cpp c++ cc cxx hpp|cs csharp c#|java|kt kotlin kts|swift|\
    rb ruby|php|lua|r|dart|scala|hs haskell|sh bash shell zsh|sql|json jsonc jsonl|yaml yml|\
    toml|html htm vue svelte|xml svg|css scss|tex latex|asm|diff patch";

thread_local! {
    /// Grammars are compiled on first use, and their search caches are kept warm.
    static GRAMMARS: RefCell<HashMap<&'static str, Option<synoptic::Highlighter>>> =
        RefCell::default();
}

#[derive(Clone, Default)]
pub(crate) struct Highlighter {
    language: Option<&'static str>,
    /// The lines that opened the string or comment that the next line starts in. The library keeps
    /// a whole document, so it is given only these as the document so far.
    context: Vec<String>,
}

impl Highlighter {
    /// For a language's name or file extension. Any other is left plain.
    pub(crate) fn new(name: &str) -> Self {
        let names = LANGUAGES
            .split('|')
            .find(|names| names.split(' ').any(|known| known.eq_ignore_ascii_case(name)));
        Self { language: names.and_then(|names| names.split(' ').next()), context: Vec::new() }
    }

    pub(crate) fn line(&mut self, text: &str, color: bool) -> Line {
        let plain = Line::new(text, PLAIN);
        match self.language.filter(|_| color && text.len() <= LINE_BYTES) {
            None => plain,
            Some("diff") => Line::new(text, diff_style(text)),
            Some(language) => GRAMMARS.with_borrow_mut(|grammars| {
                let load = || synoptic::from_extension(language, 4);
                match grammars.entry(language).or_insert_with(load) {
                    Some(grammar) => self.colour(plain.text(), grammar),
                    None => plain,
                }
            }),
        }
    }

    fn colour(&mut self, text: &str, grammar: &mut synoptic::Highlighter) -> Line {
        // A space on the next line is coloured only if something is still open.
        const PROBE: &str = " ";
        let index = self.context.len();
        self.context.push(text.to_owned());
        grammar.run(&self.context);
        grammar.append(PROBE);
        let tokens = grammar.line(index, text);
        let still_open = matches!(grammar.line(index + 1, PROBE)[..], [TokOpt::Some(..)]);
        if !still_open || index == CONTEXT_LINES {
            self.context.clear();
        } else if index > 0 && tokens.len() <= 1 {
            self.context.pop();
        }
        tokens.iter().fold(Line::default(), |line, token| match token {
            TokOpt::Some(text, kind) => line.with(text, token_style(kind)),
            TokOpt::None(text) => line.with(text, PLAIN),
        })
    }
}

fn token_style(kind: &str) -> Style {
    match kind {
        "comment" => DIM,
        "string" | "character" => GREEN,
        "keyword" | "tag" => MAGENTA,
        "digit" | "digits" | "boolean" => YELLOW,
        "function" | "macro" | "key" | "table" | "header" => BLUE,
        "struct" | "type" | "namespace" | "attribute" => CYAN,
        _ => PLAIN,
    }
}

fn diff_style(line: &str) -> Style {
    match line.as_bytes() {
        [b'+', ..] => GREEN,
        [b'-', ..] => RED,
        [b'@', ..] => CYAN,
        _ => PLAIN,
    }
}
