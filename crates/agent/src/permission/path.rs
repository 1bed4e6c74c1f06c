//! A rule's pattern, read as a path.

use std::{
    env,
    path::{Component, Path, PathBuf},
};

use super::rule::Pattern;
use crate::tool::Place;

#[derive(Clone, Debug)]
pub(super) struct PathPattern {
    /// The segments before the first that has a wildcard.
    start: PathBuf,
    /// An absolute `start` with its links followed.
    real_start: Option<PathBuf>,
    rest: Option<Pattern>,
    ends_in_slash: bool,
}

impl PathPattern {
    pub(super) fn new(written: &str) -> Self {
        let mut segments = written.split('/').filter(|it| !matches!(*it, "" | ".")).peekable();
        let mut start = PathBuf::from(if written.starts_with('/') { "/" } else { "" });
        while let Some(name) = segments.peek().and_then(|it| Pattern::new(it).into_literal()) {
            start.push(name);
            segments.next();
        }
        if let (Ok(below), Some(home)) = (start.strip_prefix("~"), env::home_dir()) {
            start = home.join(below);
        }
        let rest = segments.collect::<Vec<_>>().join("/");
        Self {
            real_start: start.is_absolute().then(|| start.canonicalize().ok()).flatten(),
            start,
            rest: (!rest.is_empty()).then(|| Pattern::new(&rest)),
            ends_in_slash: written.ends_with('/'),
        }
    }

    /// Whether it matches either spelling of the place, or a folder that holds it.
    pub(super) fn catches(&self, root: &Path, place: &Place) -> bool {
        let mut tails =
            [&place.real, &place.written].into_iter().flat_map(|it| self.below(root, it));
        tails.any(|tail| {
            let Some(rest) = &self.rest else { return true };
            let slash = if place.is_folder { "/" } else { "" };
            // The first slash lets `*/name` match at the top too.
            let tail = format!("/{}{slash}", tail.display());
            let ends = tail.match_indices('/').map(|(at, _)| at).skip(1).chain([tail.len()]);
            ends.into_iter().any(|end| rest.matches(&tail[1..end]) || rest.matches(&tail[..end]))
        })
    }

    /// Whether it matches the real path. Only a closing slash extends it to what a folder holds.
    pub(super) fn covers(&self, place: &Place) -> bool {
        self.below(&place.root, &place.real).any(|tail| {
            let fits = |tail: &Path| match (&self.rest, tail.to_string_lossy()) {
                (None, tail) => tail.is_empty(),
                (Some(rest), tail) => !tail.is_empty() && rest.matches(&tail),
            };
            match self.ends_in_slash {
                true => tail.ancestors().skip(usize::from(!place.is_folder)).any(fits),
                false => fits(tail),
            }
        })
    }

    /// What is left of `path` under each spelling of the start that holds it.
    fn below<'a>(&self, root: &Path, path: &'a Path) -> impl Iterator<Item = &'a Path> + use<'a> {
        let mut start = root.to_owned();
        for component in self.start.components() {
            match component {
                Component::ParentDir => _ = start.pop(),
                other => start.push(other),
            }
        }
        let real = self.real_start.as_ref().and_then(|start| path.strip_prefix(start).ok());
        path.strip_prefix(start).ok().into_iter().chain(real)
    }
}
