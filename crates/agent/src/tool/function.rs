//! Tools made from functions.

use std::{fmt, time::Duration};

use runstream_protocol::InputReason;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{InvalidArguments, Tool, ToolContext, ToolError, ToolFuture, ToolOutput, ToolSpec};

type Function = dyn Fn(Value, ToolContext) -> ToolFuture<'static> + Send + Sync;

/// A tool made by [`tool`], [`tool_with_context`], [`dynamic_tool`] or [`FunctionTool::client`].
pub struct FunctionTool {
    spec: ToolSpec,
    function: Box<Function>,
}

/// Makes a tool from an async function. The schema is derived from the argument type, whose doc
/// comments become descriptions.
pub fn tool<A, O, F>(
    name: impl Into<String>,
    description: impl Into<String>,
    function: impl Fn(A) -> F + Send + Sync + 'static,
) -> FunctionTool
where
    A: DeserializeOwned + JsonSchema,
    O: Into<ToolOutput>,
    F: Future<Output = Result<O, ToolError>> + Send + 'static,
{
    tool_with_context(name, description, move |arguments, _| function(arguments))
}

/// As [`tool`], for a function that streams output, logs, or reads the run's context.
pub fn tool_with_context<A, O, F>(
    name: impl Into<String>,
    description: impl Into<String>,
    function: impl Fn(A, ToolContext) -> F + Send + Sync + 'static,
) -> FunctionTool
where
    A: DeserializeOwned + JsonSchema,
    O: Into<ToolOutput>,
    F: Future<Output = Result<O, ToolError>> + Send + 'static,
{
    dynamic_tool(name, description, schema_for::<A>(), move |arguments, context| {
        let started = serde_json::from_value(arguments).map(|typed| function(typed, context));
        async { started.map_err(|error| InvalidArguments(error.to_string()))?.await }
    })
}

/// Makes a tool whose JSON Schema is known only at run time.
pub fn dynamic_tool<O, F>(
    name: impl Into<String>,
    description: impl Into<String>,
    parameters: Value,
    function: impl Fn(Value, ToolContext) -> F + Send + Sync + 'static,
) -> FunctionTool
where
    O: Into<ToolOutput>,
    F: Future<Output = Result<O, ToolError>> + Send + 'static,
{
    FunctionTool {
        spec: ToolSpec::new(name, description, parameters),
        function: Box::new(move |arguments, context| {
            let call = function(arguments, context);
            Box::pin(async { call.await.map(Into::into) })
        }),
    }
}

/// The JSON Schema of `T` as a model should see it: one piece, unless `T` is recursive.
pub fn schema_for<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    if let Some(fields) = schema.as_object_mut() {
        fields.shift_remove("title");
    }
    schema
}

impl FunctionTool {
    /// A tool that the caller runs: the run asks for its result, after any approval.
    pub fn client(
        name: impl Into<String>,
        description: impl Into<String>,
        parameters: Value,
    ) -> Self {
        let mut tool = dynamic_tool(name, description, parameters, |_, _| async {
            Err::<(), _>("Only the client can run this tool.".into())
        });
        tool.spec.answered_by = Some(InputReason::ClientTool);
        tool
    }

    /// Makes it a question for the user: nothing runs, and the answer is the result.
    pub fn as_question(mut self) -> Self {
        (self.spec.answered_by, self.spec.read_only) = (Some(InputReason::Question), true);
        self
    }

    /// Has each call approved, unless a rule allows it.
    pub fn needs_approval(mut self) -> Self {
        self.spec.needs_approval = true;
        self
    }

    /// Says that a call changes nothing, so that it may run beside other such calls.
    pub fn read_only(mut self) -> Self {
        self.spec.read_only = true;
        self
    }

    /// Says that running a call twice does no harm, so that it is started again after a crash.
    pub fn retry_safe(mut self) -> Self {
        self.spec.retry_safe = true;
        self
    }

    /// Stops a call that runs longer than this.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        (self.spec.timeout, self.spec.progress_extends_timeout) = (Some(timeout), false);
        self
    }

    /// Stops a call that streams nothing for this long.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        (self.spec.timeout, self.spec.progress_extends_timeout) = (Some(timeout), true);
        self
    }
}

impl Tool for FunctionTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn call(&self, arguments: Value, context: ToolContext) -> ToolFuture<'_> {
        (self.function)(arguments, context)
    }
}

impl fmt::Debug for FunctionTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FunctionTool").field("spec", &self.spec).finish_non_exhaustive()
    }
}
