//! The YAML at the top of a `SKILL.md`.

use std::collections::HashMap;

use saphyr_parser::{Event, Parser, ScanError};

/// Its settings whose values are plain: no list, table or alias.
pub(super) fn read(text: &str) -> Result<HashMap<String, String>, String> {
    // Text that is copied from a web page has no-break spaces.
    let text = text.replace('\u{a0}', " ");
    let mut lines = text.trim_start().lines();
    let is_fence = |line: &str| line.trim_end() == "---";
    if !lines.next().is_some_and(is_fence) || !lines.clone().any(is_fence) {
        return Err(
            "it must begin with a `name` and a `description` between two lines of `---`".into()
        );
    }
    let lines: Vec<_> = lines.take_while(|line| !is_fence(line)).collect();
    parse(&lines.join("\n")).or_else(|error| {
        let mended: Vec<_> = lines.iter().map(|line| quote_colons(line)).collect();
        parse(&mended.join("\n")).map_err(|_| {
            format!("line {} is not valid YAML ({})", error.marker().line() + 1, error.info())
        })
    })
}

fn parse(yaml: &str) -> Result<HashMap<String, String>, ScanError> {
    // At the top, names and values take turns. `None` stands for one that is not plain.
    let (mut items, mut depth) = (Vec::new(), 0);
    for event in Parser::new_from_str(yaml) {
        match event?.0 {
            Event::Scalar(text, ..) if depth == 1 => items.push(Some(text.into_owned())),
            Event::Alias(_) if depth == 1 => items.push(None),
            Event::MappingStart(..) | Event::SequenceStart(..) => {
                items.extend((depth == 1).then_some(None));
                depth += 1;
            }
            Event::MappingEnd | Event::SequenceEnd => depth -= 1,
            _ => {}
        }
    }
    Ok(items.chunks_exact(2).filter_map(|pair| pair[0].clone().zip(pair[1].clone())).collect())
}

/// Other programs take `description: Use when: …`, though YAML does not, so many skills have it.
fn quote_colons(line: &str) -> String {
    match line.split_once(": ") {
        Some((name, value))
            if !name.starts_with(' ')
                && value.contains(": ")
                && !value.starts_with(['"', '\'', '{']) =>
        {
            format!("{name}: '{}'", value.trim().replace('\'', "''"))
        }
        _ => line.into(),
    }
}
