//! The tools that read, write and search files under a root.

mod placed;
mod read;
mod root;
mod search;
mod write;

use std::{io, marker::PhantomData, sync::Arc};

use runstream_agent::{
    InvalidArguments, Subject, Tool, ToolContext, ToolFuture, ToolOutput, ToolSpec,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use read::ReadFile;
pub(crate) use root::{Root, open_ambient};
pub(crate) use search::{Glob, Grep};
pub(crate) use write::{EditFile, WriteFile};

/// Room that a result leaves under the output limit for a closing note.
const NOTE_ROOM: usize = 256;

/// The arguments of a file tool, and what it does with them.
pub(crate) trait FileCall: DeserializeOwned + Send + 'static {
    /// Fills the gap in "Cannot … PATH".
    const VERB: &str;
    /// Whether it uses what is at its path.
    const READS: bool = true;

    fn spec() -> ToolSpec;

    /// The path that it acts on, as the model wrote it.
    fn path(&self) -> String;

    /// Runs on a thread that may block.
    fn run(self, root: &Root, context: &ToolContext) -> io::Result<ToolOutput>;
}

pub(crate) fn tool<C: FileCall>(root: Arc<Root>) -> Arc<dyn Tool> {
    let mut spec = C::spec();
    spec.root = Some(root.path.clone());
    Arc::new(FileTool::<C> { spec, root, call: PhantomData })
}

struct FileTool<C> {
    spec: ToolSpec,
    root: Arc<Root>,
    call: PhantomData<fn(C)>,
}

impl<C: FileCall> Tool for FileTool<C> {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn call(&self, arguments: Value, context: ToolContext) -> ToolFuture<'_> {
        let root = self.root.placed();
        Box::pin(async move {
            let call: C = serde_json::from_value(arguments)
                .map_err(|error| InvalidArguments(error.to_string()))?;
            let path = call.path();
            let result = tokio::task::spawn_blocking(move || call.run(&*root?, &context)).await?;
            Ok(result.map_err(|error| format!("Cannot {} {path:?}: {error}.", C::VERB))?)
        })
    }

    fn subject(&self, arguments: &Value) -> Option<Subject> {
        let path = C::deserialize(arguments).ok()?.path();
        let root = self.root.placed().unwrap_or_else(|_| self.root.clone());
        let (root, path) = if C::READS { root.layer_of(&path) } else { (&*root, path.into()) };
        Some(root.subject(&path, !self.spec.read_only))
    }
}

/// How many bytes of content fit in a result.
fn page_size(context: &ToolContext) -> usize {
    let limit = context.output_limit();
    limit.saturating_sub(NOTE_ROOM).max(limit / 2).max(4)
}

fn stop_if_over(context: &ToolContext) -> io::Result<()> {
    if context.cancellation().is_cancelled() {
        return Err(io::Error::other("the call was cancelled"));
    }
    Ok(())
}

/// A reader that fails once its call is over, so that no thread reads on through a huge file.
struct Cancellable<'a, R>(R, &'a ToolContext);

impl<R: io::Read> io::Read for Cancellable<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        stop_if_over(self.1)?;
        self.0.read(buffer)
    }
}
