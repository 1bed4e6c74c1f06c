//! Any rule against any call. Patterns match as a plain reading of the manual says, deny beats
//! allow, the rule that a request suggests allows its call, and no command rides on an allowed one.
//!
//! The real gate judges, but the tools are stand-ins: nothing is ever run.

#![no_main]

use std::sync::{Arc, LazyLock};

use libfuzzer_sys::fuzz_target;
use runstream_agent::{
    Agent, Script, Subject, Tool, ToolContext, ToolFuture, ToolSpec, check_rule,
};
use runstream_fuzz::{block_on, compose};
use runstream_protocol::EventKind;
use runstream_tools::Workspace;
use serde_json::{Value, json};

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "cargo test", "cargo test ", "rm x", " ", "\n", "\\\n", "; ", " && ", " | ", "$(", "<<E\n", "\nE",
    "2>&1", ">/dev/null", "env ", "sh -c ", "if ", "; then ", "; fi", "{ ", "; }", ":*", "é", "\u{a0}",
];

static BASH: LazyLock<Arc<dyn Tool>> =
    LazyLock::new(|| Workspace::open(".").unwrap().tool("bash").unwrap());

/// Looks to the gate like `bash`, or under another name like any tool with one argument.
struct StandIn(ToolSpec);

impl Tool for StandIn {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn call(&self, _: Value, _: ToolContext) -> ToolFuture<'_> {
        Box::pin(std::future::pending())
    }

    fn subject(&self, arguments: &Value) -> Option<Subject> {
        (self.0.definition.name == "bash").then(|| BASH.subject(arguments))?
    }
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Runs,
    Asks(String),
    Denied,
}

fn judge(tool: &str, text: &str, allow: &str, deny: Option<&str>) -> Verdict {
    let mut spec = BASH.spec().clone();
    spec.definition.name = tool.into();
    let model = Script::new().calls(tool, json!({"command": text}));
    let mut agent = Agent::builder(model).tool(StandIn(spec)).allow(allow);
    if let Some(rule) = deny {
        agent = agent.deny(rule);
    }
    block_on(async {
        let mut run = agent.build().unwrap().run_stream("Go.");
        loop {
            match run.next().await.unwrap().unwrap().kind {
                EventKind::ToolCalled { .. } => return Verdict::Runs,
                EventKind::InputRequested { rule, .. } => return Verdict::Asks(rule.unwrap()),
                EventKind::ToolDenied { .. } => return Verdict::Denied,
                _ => {}
            }
        }
    })
}

/// By tracking every place in the text that the pattern so far can reach.
fn matches(mut pattern: &[u8], text: &[u8]) -> bool {
    let mut reached = vec![0];
    loop {
        (reached, pattern) = match pattern {
            [] => return reached.contains(&text.len()),
            [b'*', rest @ ..] => {
                (reached.first().map_or(vec![], |at| (*at..=text.len()).collect()), rest)
            }
            [b'\\', byte @ (b'*' | b'\\'), rest @ ..] | [byte, rest @ ..] => {
                let fitting = reached.iter().filter(|at| text.get(**at) == Some(byte));
                (fitting.map(|at| at + 1).collect(), rest)
            }
        };
    }
}

fuzz_target!(|input: (&[u8], &[u8])| {
    let (pattern, text) = (compose(input.0, PIECES), compose(input.1, PIECES));
    if let Err(refusal) = check_rule(&pattern) {
        assert!(refusal.to_string().contains("is not a permission rule"), "{refusal}");
    }

    let (rule, fits) = (format!("any({pattern})"), matches(pattern.as_bytes(), text.as_bytes()));
    assert_eq!(judge("any", &text, &rule, None) == Verdict::Runs, fits, "{rule:?} {text:?}");
    assert_eq!(
        judge("any", &text, "any", Some(&rule)) == Verdict::Denied,
        fits,
        "{rule:?} {text:?}"
    );

    let rule = format!("bash({pattern})");
    assert_ne!(judge("bash", &text, &rule, Some(&rule)), Verdict::Runs, "{rule:?} {text:?}");
    let longer = format!("{text}\n\nrm x");
    match judge("bash", &text, "bash(cargo test*)", None) {
        Verdict::Asks(rule) => {
            assert_eq!(judge("bash", &text, &rule, None), Verdict::Runs, "{text:?}");
            let is_covered = judge("bash", &longer, &rule, None) == Verdict::Runs;
            assert!(!is_covered || text.contains("rm x"), "{text:?}");
        }
        _ => {
            assert_ne!(
                judge("bash", &longer, "bash(cargo test*)", None),
                Verdict::Runs,
                "{text:?}"
            );
            assert_ne!(
                judge("bash", &longer, "bash", Some("bash(rm *)")),
                Verdict::Runs,
                "{text:?}"
            );
        }
    }
});
