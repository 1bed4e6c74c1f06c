use runstream_protocol::File;
use serde::Serialize;
use serde_json::Value;

/// A call's result. The loop cuts the middle out of text that is over the agent's output limit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ToolOutput {
    pub(crate) text: String,
    pub(crate) files: Vec<File>,
    pub(crate) after_streamed: bool,
}

impl ToolOutput {
    /// A result that is this text, whatever the call streamed.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// A result that is everything the call streamed, followed by `ending`. The loop keeps the
    /// head and the tail of the stream, so the tool need not hold any of it.
    pub fn streamed(ending: impl Into<String>) -> Self {
        Self { after_streamed: true, ..Self::text(ending) }
    }

    /// Adds an image or a PDF for the model to see.
    pub fn with_file(mut self, file: File) -> Self {
        self.files.push(file);
        self
    }
}

/// Returns any serialisable value from a tool, as JSON text.
#[derive(Clone, Copy, Debug)]
pub struct Json<T>(pub T);

impl<T: Serialize> From<Json<T>> for ToolOutput {
    fn from(Json(value): Json<T>) -> Self {
        Self::text(serde_json::to_string(&value).unwrap_or_else(|error| {
            format!("The tool ran, but its result cannot be written as JSON: {error}")
        }))
    }
}

impl From<Value> for ToolOutput {
    fn from(value: Value) -> Self {
        match value {
            Value::String(text) => Self::text(text),
            other => Self::text(other.to_string()),
        }
    }
}

/// A tool that returns nothing has what it streamed as its result.
impl From<()> for ToolOutput {
    fn from((): ()) -> Self {
        Self::streamed("")
    }
}

impl From<String> for ToolOutput {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

macro_rules! output_from_display {
    ($($source:ty),*) => {$(
        impl From<$source> for ToolOutput {
            fn from(value: $source) -> Self {
                Self::text(value.to_string())
            }
        }
    )*};
}

output_from_display!(&str, bool, i32, i64, u32, u64, usize, f64);
