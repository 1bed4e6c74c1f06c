//! Loading a skill, or one of its other files.

use std::{fmt::Write, io, path::Path};

use ignore::WalkBuilder;
use runstream_agent::{InvalidArguments, Tool, ToolContext, ToolFuture, ToolOutput, ToolSpec};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{FILE_NAME, Skill, Skills};
use crate::{
    files::{ReadFile, Root},
    paths::resolve,
};

const LISTED_FILES: usize = 50;
const LISTED_DEPTH: usize = 4;

#[derive(Deserialize)]
struct Arguments {
    name: String,
    file: Option<String>,
    offset: Option<u64>,
    skip: Option<u64>,
}

pub(super) fn spec(skills: &[Skill]) -> ToolSpec {
    let mut description =
        "Load a skill: instructions for one kind of task. When the task fits one \
                           of these, load it first, and follow it."
            .to_owned();
    for Skill { name, description: purpose, .. } in skills {
        let _ = write!(description, "\n- {name}: {purpose}");
    }
    let names: Vec<_> = skills.iter().map(|skill| &skill.name).collect();
    let parameters = json!({
        "type": "object",
        "properties": {
            "name": {"type": "string", "enum": names},
            "file": {"type": "string", "description": "One of its other files, to read that instead"},
            "offset": {"type": "integer", "description": "First line"},
        },
        "required": ["name"],
    });
    let mut spec = ToolSpec::new("skill", description, parameters);
    (spec.read_only, spec.retry_safe) = (true, true);
    spec
}

impl Tool for Skills {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn call(&self, arguments: Value, context: ToolContext) -> ToolFuture<'_> {
        let root = self.root.placed();
        Box::pin(async move {
            let arguments: Arguments = serde_json::from_value(arguments)
                .map_err(|error| InvalidArguments(error.to_string()))?;
            let skill = self.skills.iter().find(|skill| skill.name == arguments.name);
            let folder = skill.ok_or("There is no such skill.")?.folder.clone();
            let file =
                arguments.file.clone().filter(|it| !it.is_empty()).unwrap_or(FILE_NAME.into());
            let path = folder.join(&file);
            let work = move || {
                let root = root?;
                load(root.common.as_deref().unwrap_or(&root), &folder, &path, &arguments, &context)
            };
            let loaded = tokio::task::spawn_blocking(work).await?;
            Ok(loaded.map_err(|why| format!("Cannot read {file:?}: {why}."))?)
        })
    }
}

fn load(
    root: &Root,
    folder: &Path,
    path: &Path,
    arguments: &Arguments,
    context: &ToolContext,
) -> io::Result<ToolOutput> {
    let real = resolve(path)?;
    if !real.starts_with(folder) {
        return Err(io::Error::other("it is outside the skill's folder"));
    } else if !is_open(root, path, context) {
        return Err(io::Error::other("it may hold keys, or a rule keeps it from being read"));
    }
    let is_start = path == folder.join(FILE_NAME) && arguments.offset.is_none_or(|line| line <= 1);
    let heading = if is_start { heading(root, folder, context) } else { String::new() };
    let file = ReadFile::page_of(real.to_string_lossy().into(), arguments.offset, arguments.skip);
    file.read(root, context, &heading)
}

/// Whether `read_file` would read it without asking.
fn is_open(root: &Root, path: &Path, context: &ToolContext) -> bool {
    let is_protected = |path: &Path| root.is_secret(path) || root.protection.is_private(path);
    !is_protected(path)
        && resolve(path).is_ok_and(|real| !is_protected(&real))
        && !context.is_restricted("read_file", &root.subject(path, false))
}

/// Says where the skill is, and what else it has.
fn heading(root: &Root, folder: &Path, context: &ToolContext) -> String {
    let mut walk = WalkBuilder::new(folder);
    walk.standard_filters(false).hidden(true).max_depth(Some(LISTED_DEPTH));
    walk.sort_by_file_name(Ord::cmp).filter_entry(|entry| entry.file_name() != "node_modules");
    let files =
        walk.build().flatten().filter(|it| it.file_type().is_some_and(|kind| kind.is_file()));
    let files = files.filter(|file| is_open(root, file.path(), context));
    let names = files.filter_map(|file| Some(file.path().strip_prefix(folder).ok()?.to_owned()));
    let mut names: Vec<_> = names.filter(|it| it != FILE_NAME).take(LISTED_FILES + 1).collect();
    let more = if names.len() > LISTED_FILES { " and more" } else { "" };
    names.truncate(LISTED_FILES);
    match names.is_empty() {
        true => String::new(),
        false => format!(
            "[This skill's paths start at {folder:?}. Its other files are {names:?}{more}.]\n"
        ),
    }
}
