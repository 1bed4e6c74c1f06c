//! What a command line does, in the terms that permission rules match.
//!
//! The grammar is an editor's, and reads a few things differently from bash. So it is trusted only
//! as far as it can be checked: every word must be one word to [`literal`], and only blanks may lie
//! between tokens. Anything else is opaque. Nothing here recurses.

use std::ops::ControlFlow;

use runstream_agent::Subject;
use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::{MAX_COMMAND_BYTES, words::literal, wrappers::wrapped};
use crate::content::MIB;

/// Nested commands repeat each other's text. Past this much in all, the subject is opaque.
const TEXT_BUDGET: usize = MIB;

pub(super) fn of_script(script: &str) -> Subject {
    let mut subject = Subject::new(script);
    subject.parts.clear();
    let mut reader = Reader { subject, scripts: Vec::new(), is_nested: false, spent: 0 };
    reader.script(script);
    reader.is_nested = true;
    while let Some(script) = reader.scripts.pop() {
        reader.script(&script);
    }
    let mut subject = reader.subject;
    if subject.parts.is_empty() {
        subject.parts.push(script.to_owned());
        subject.exceeds_parts = true;
    }
    subject.aliases.sort_unstable();
    subject.aliases.dedup();
    subject
}

struct Reader {
    subject: Subject,
    /// Still to be read, such as the argument of `sh -c`.
    scripts: Vec<String>,
    /// The commands of such a script are aliases: the part is the command that runs it.
    is_nested: bool,
    spent: usize,
}

impl Reader {
    fn script(&mut self, source: &str) {
        const COST_OF_A_PARSER: usize = 1024;
        let is_affordable =
            source.len() <= MAX_COMMAND_BYTES && self.spend(source.len() + COST_OF_A_PARSER);
        let Some(tree) = is_affordable.then(|| parse(source)).flatten() else {
            self.subject.opaque = true;
            return;
        };
        let root = tree.root_node();
        self.subject.opaque |= root.has_error()
            || source.contains(|c: char| c.is_control() && c != '\n' && c != '\t')
            || !is_blank(between(source, 0, root.start_byte()))
            || !is_blank(between(source, root.end_byte(), source.len()));
        let mut cursor = root.walk();
        let mut pending = vec![(root, false)];
        while let Some((node, is_in_word)) = pending.pop().filter(|_| self.spend(1)) {
            let children: Vec<Node> = node.children(&mut cursor).collect();
            let is_word = is_word(node);
            if is_word && !is_in_word {
                self.word(node, source);
            } else if !is_word && node.is_named() && (!is_in_word || node.kind() == "command") {
                self.construct(node, &children, source);
            }
            pending.extend(children.into_iter().rev().map(|child| (child, is_in_word || is_word)));
        }
    }

    fn construct(&mut self, node: Node, children: &[Node], source: &str) {
        let own_text = text(node, source);
        match node.kind() {
            "command" | "declaration_command" | "unset_command" => {
                return self.simple_command(children, source);
            }
            "compound_statement" | "c_style_for_statement" if !own_text.starts_with('{') => {
                self.subject.opaque = true;
            }
            "program"
            | "list"
            | "pipeline"
            | "subshell"
            | "compound_statement"
            | "negated_command"
            | "redirected_statement"
            | "file_descriptor"
            | "if_statement"
            | "elif_clause"
            | "else_clause"
            | "while_statement"
            | "do_group" => {}
            "comment" => {
                let before = between(source, 0, node.start_byte());
                let rest = before.strip_suffix([' ', '\t', '\n']);
                self.subject.opaque |= !before.is_empty() && rest.is_none_or(|s| s.ends_with('\\'));
            }
            "file_redirect" => {
                // The grammar takes arguments that follow a redirection for more destinations.
                self.subject.opaque |= children.iter().filter(|it| is_word(**it)).count() > 1;
                self.subject.exceeds_parts |= !is_harmless_redirection(own_text);
            }
            "heredoc_redirect" => {
                let part = |kind| children.iter().find(|child| child.kind() == kind);
                let has = |kind, marks: &[char]| {
                    part(kind).is_some_and(|child| text(*child, source).contains(marks))
                };
                self.subject.exceeds_parts = true;
                self.subject.opaque |= children.iter().any(|child| is_word(*child))
                    || has("heredoc_body", &['$', '`']) && !has("heredoc_start", &['\'', '"']);
                return;
            }
            "heredoc_body" => return,
            "test_command" => {
                self.record(own_text.to_owned());
                self.subject.exceeds_parts = true;
                self.subject.opaque |= own_text.contains(['$', '`']);
            }
            _ => self.subject.exceeds_parts = true,
        }
        self.subject.opaque |= !children.is_empty() && !gaps(children, source).all(is_blank);
    }

    fn simple_command(&mut self, children: &[Node], source: &str) {
        let separates = |gap: &str| {
            let gap = gap.replace("\\\n", "");
            !gap.is_empty() && gap.chars().all(|c| c == ' ' || c == '\t')
        };
        self.subject.opaque |= !gaps(children, source).all(separates);
        let (mut written, mut values) = (Vec::new(), Vec::new());
        for child in children.iter().filter(|child| !child.kind().ends_with("_redirect")) {
            let word = text(*child, source);
            if !self.spend(word.len()) {
                return;
            }
            written.push(word);
            if child.kind() != "variable_assignment" || !values.is_empty() {
                let value = literal(word);
                self.subject.opaque |= value.is_none();
                values.push(value.unwrap_or_else(|| word.to_owned()));
            }
        }
        self.record(written.join(" "));
        self.spellings(&values);
    }

    /// Adds the command without quotes, without its folder, and without each wrapper.
    fn spellings(&mut self, words: &[String]) {
        let mut is_seen = vec![false; words.len()];
        let mut starts = vec![(0, false)];
        while let Some((start, has_more_arguments)) = starts.pop() {
            let Some([program, arguments @ ..]) = words.get(start..) else { continue };
            if std::mem::replace(&mut is_seen[start], true) {
                continue;
            }
            let mut rest: String = arguments.iter().flat_map(|word| [" ", word]).collect();
            if has_more_arguments {
                rest.push_str(" …");
            }
            if !self.spend(2 * (program.len() + rest.len())) {
                return;
            }
            let name = program.rsplit('/').next().unwrap_or(program);
            self.subject.aliases.extend([format!("{program}{rest}"), format!("{name}{rest}")]);

            let inner = wrapped(name, &words[start..]);
            let is_pattern = program.contains(['*', '?', '[', '{']) && !program.contains('=');
            self.subject.opaque |= inner.is_opaque || is_pattern && program != "[";
            self.subject.exceeds_parts |= inner.is_unexpected;
            self.scripts.extend(inner.scripts);
            let more = has_more_arguments || inner.adds_arguments;
            starts.extend(inner.commands.into_iter().map(|at| (start + at, more)));
        }
    }

    fn word(&mut self, node: Node, source: &str) {
        self.subject.opaque |= literal(text(node, source)).is_none();
    }

    fn record(&mut self, command: String) {
        if self.spend(command.len()) {
            let Subject { parts, aliases, .. } = &mut self.subject;
            if self.is_nested { aliases } else { parts }.push(command);
        }
    }

    /// Says whether the budget allows it.
    fn spend(&mut self, bytes: usize) -> bool {
        self.spent += bytes;
        self.subject.opaque |= self.spent > TEXT_BUDGET;
        self.spent <= TEXT_BUDGET
    }
}

fn parse(source: &str) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    // Recovering from errors can take long, and the result would be opaque anyway.
    let mut until_error = |state: &ParseState| match state.has_error() {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    };
    let options = ParseOptions::new().progress_callback(&mut until_error);
    let mut read = |at: usize, _| source.as_bytes().get(at..).unwrap_or_default();
    parser.parse_with_options(&mut read, None, Some(options))
}

fn is_word(node: Node) -> bool {
    let kind = node.kind();
    matches!(kind, "word" | "number" | "concatenation" | "command_name" | "brace_expression")
        || ["string", "expansion", "substitution"].iter().any(|ending| kind.ends_with(ending))
}

/// Joining one output stream to the other, or to nothing, touches no file.
fn is_harmless_redirection(redirection: &str) -> bool {
    let rest = redirection.strip_prefix(['0', '1', '2']).unwrap_or(redirection);
    let target = rest.trim_start_matches(['<', '>', '&']);
    let operator = &rest[..rest.len() - target.len()];
    matches!(
        (operator, target.trim_start_matches(' ')),
        (">&", "1" | "2") | (">" | ">>" | "&>" | "<", "/dev/null")
    )
}

fn is_blank(gap: &str) -> bool {
    gap.replace("\\\n", "").chars().all(|c| matches!(c, ' ' | '\t' | '\n'))
}

fn gaps<'a>(nodes: &'a [Node], source: &'a str) -> impl Iterator<Item = &'a str> {
    nodes.windows(2).map(|pair| between(source, pair[0].end_byte(), pair[1].start_byte()))
}

fn text<'a>(node: Node, source: &'a str) -> &'a str {
    between(source, node.start_byte(), node.end_byte())
}

/// A range that is not in the source reads as something that is neither blank nor a word.
fn between(source: &str, start: usize, end: usize) -> &str {
    source.get(start..end).unwrap_or("`")
}
