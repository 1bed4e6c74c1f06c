//! Spans made from committed events, named by OpenTelemetry's GenAI conventions (1.41).

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use opentelemetry::{
    Context, KeyValue,
    propagation::TextMapPropagator,
    trace::{SpanBuilder, SpanKind, Status, TraceContextExt, TracerProvider},
};
use opentelemetry_otlp::{SpanExporter, WithExportConfig};
use opentelemetry_sdk::{
    propagation::TraceContextPropagator,
    trace::{SdkTracer, SdkTracerProvider},
};
use runstream_host::{Observer, RunLabel};
use runstream_protocol::{
    CallId, DelegationId, ErrorInfo, Event, EventKind, RunId, TraceContext, Usage,
};

use super::resource;

#[derive(Clone)]
pub(super) struct Traces {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
    runs: Arc<Mutex<HashMap<RunId, AgentSpans>>>,
}

/// The open spans of an agent or a sub-agent. Dropping one ends it.
struct AgentSpans {
    agent: Context,
    /// The first step tells the agent's span its provider.
    has_provider: bool,
    step: Option<Context>,
    tools: HashMap<CallId, Context>,
    delegates: HashMap<DelegationId, AgentSpans>,
}

impl AgentSpans {
    fn call(&self, id: &CallId) -> Option<&Context> {
        self.tools.get(id).or_else(|| self.delegates.values().find_map(|spans| spans.call(id)))
    }
}

impl Traces {
    pub(super) fn new(url: String) -> Result<Self, String> {
        let exporter = SpanExporter::builder().with_http().with_endpoint(url).build();
        let exporter = exporter.map_err(|error| format!("Cannot export traces: {error}"))?;
        let provider = SdkTracerProvider::builder().with_resource(resource::from_environment());
        let provider = provider.with_batch_exporter(exporter).build();
        Ok(Self { tracer: provider.tracer("runstream"), provider, runs: Arc::default() })
    }

    /// Blocks until the collector has answered.
    pub(super) fn flush(&self) {
        if let Err(error) = self.provider.force_flush() {
            tracing::warn!(%error, "cannot export the last traces");
        }
    }

    fn runs(&self) -> MutexGuard<'_, HashMap<RunId, AgentSpans>> {
        self.runs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn open(&self, parent: &Context, operation: Operation, name: &str, at: SystemTime) -> Context {
        let (operation, key, kind) = match operation {
            Operation::Agent => ("invoke_agent", "gen_ai.agent.name", SpanKind::Internal),
            Operation::Step => ("chat", "gen_ai.request.model", SpanKind::Client),
            Operation::Tool => ("execute_tool", "gen_ai.tool.name", SpanKind::Internal),
        };
        let attributes = [
            KeyValue::new("gen_ai.operation.name", operation),
            KeyValue::new(key, name.to_owned()),
        ];
        let span = SpanBuilder::from_name(format!("{operation} {name}"))
            .with_kind(kind)
            .with_start_time(at)
            .with_attributes(attributes);
        Context::new().with_span(span.start_with_context(&self.tracer, parent))
    }

    fn open_agent(&self, parent: &Context, name: &str, at: SystemTime) -> AgentSpans {
        AgentSpans {
            agent: self.open(parent, Operation::Agent, name, at),
            has_provider: false,
            step: None,
            tools: HashMap::new(),
            delegates: HashMap::new(),
        }
    }

    fn follow(&self, spans: &mut AgentSpans, event: &Event) {
        let at = time(event);
        match &event.kind {
            EventKind::StepStarted { model, .. } => {
                let (provider, model) = model.split_once(':').unwrap_or(("unknown", model));
                let step = self.open(&spans.agent, Operation::Step, model, at);
                note(&step, "gen_ai.provider.name", registry_name(provider));
                if !std::mem::replace(&mut spans.has_provider, true) {
                    note(&spans.agent, "gen_ai.provider.name", registry_name(provider));
                }
                spans.step = Some(step);
            }
            EventKind::AssistantMessage { finish, usage, error, .. } => {
                if let Some(step) = spans.step.take() {
                    let reasons = opentelemetry::Array::String(vec![finish.to_string().into()]);
                    let reasons = opentelemetry::Value::Array(reasons);
                    step.span()
                        .set_attribute(KeyValue::new("gen_ai.response.finish_reasons", reasons));
                    note_usage(&step, usage);
                    close(&step, error.as_ref(), at);
                }
            }
            EventKind::StepDiscarded { error, usage, .. } => {
                if let Some(step) = spans.step.take() {
                    note_usage(&step, usage);
                    close(&step, Some(error), at);
                }
            }
            EventKind::ToolCalled { call_id, tool, .. } => {
                let call = self.open(&spans.agent, Operation::Tool, tool, at);
                note(&call, "gen_ai.tool.call.id", call_id);
                spans.tools.insert(call_id.clone(), call);
            }
            EventKind::ToolCompleted { call_id, .. } | EventKind::ToolDenied { call_id, .. } => {
                spans.tools.remove(call_id).inspect(|call| close(call, None, at));
            }
            EventKind::ToolFailed { call_id, error, .. } => {
                spans.tools.remove(call_id).inspect(|call| close(call, Some(error), at));
            }
            EventKind::DelegationStarted { delegation_id, call_id, agent, .. } => {
                let parent = spans.tools.get(call_id).unwrap_or(&spans.agent);
                spans.delegates.insert(delegation_id.clone(), self.open_agent(parent, agent, at));
            }
            EventKind::DelegationEvent { delegation_id, event, .. } => {
                // After a pause or a restart, the event that named the sub-agent is in the past.
                let delegate = spans.delegates.entry(delegation_id.clone());
                let reopen = || self.open_agent(&spans.agent, "sub-agent", at);
                self.follow(delegate.or_insert_with(reopen), event);
            }
            EventKind::DelegationCompleted { delegation_id, .. } => {
                spans.delegates.remove(delegation_id);
            }
            EventKind::RunSummary { usage, .. } => note_usage(&spans.agent, usage),
            EventKind::RunCompleted { error, .. } => close(&spans.agent, error.as_ref(), at),
            _ => {}
        }
    }
}

enum Operation {
    Agent,
    Step,
    Tool,
}

/// A provider that the registry lists must have the name that it has there. The others keep ours.
fn registry_name(provider: &str) -> &str {
    match provider {
        "azure" | "azure-openai" => "azure.ai.openai",
        "bedrock" => "aws.bedrock",
        "gemini" | "google" => "gcp.gemini",
        "mistral" => "mistral_ai",
        "openai-chat" | "openai-responses" => "openai",
        "vertex" => "gcp.vertex_ai",
        "xai" => "x_ai",
        other => other,
    }
}

/// The span that asked for the run. The sampler follows its flag.
fn parent(run: &RunLabel) -> Context {
    let headers = run.trace().into_iter().flat_map(TraceContext::headers);
    let headers: HashMap<String, String> =
        headers.map(|(name, it)| (name.into(), it.into())).collect();
    TraceContextPropagator::new().extract_with_context(&Context::new(), &headers)
}

fn time(event: &Event) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(event.time.unix_millis().try_into().unwrap_or(0))
}

fn note(on: &Context, key: &'static str, value: impl ToString) {
    on.span().set_attribute(KeyValue::new(key, value.to_string()));
}

fn note_usage(on: &Context, usage: &Usage) {
    let counts = [
        ("gen_ai.usage.input_tokens", usage.input_tokens),
        ("gen_ai.usage.output_tokens", usage.output_tokens),
        ("gen_ai.usage.cache_read.input_tokens", usage.cache_read_tokens),
        ("gen_ai.usage.cache_creation.input_tokens", usage.cache_write_tokens),
        ("gen_ai.usage.reasoning.output_tokens", usage.reasoning_tokens),
    ];
    let count = |(key, count): (_, u64)| KeyValue::new(key, count.try_into().unwrap_or(i64::MAX));
    on.span().set_attributes(counts.map(count));
}

/// Only an error's code is recorded, for its message may quote a tool's output.
fn close(span: &Context, error: Option<&ErrorInfo>, at: SystemTime) {
    if let Some(error) = error {
        note(span, "error.type", &error.code);
        span.span().set_status(Status::error(error.code.clone()));
    }
    span.span().end_with_timestamp(at);
}

impl Observer for Traces {
    fn event(&self, run: &RunLabel, event: &Event) {
        let mut runs = self.runs();
        let spans = runs.entry(run.id.clone()).or_insert_with(|| {
            let spans = self.open_agent(&parent(run), &run.agent, time(event));
            note(&spans.agent, "runstream.run.id", &run.id);
            if let Some(session) = &run.session_id {
                note(&spans.agent, "gen_ai.conversation.id", session);
            }
            spans
        });
        self.follow(spans, event);
        if matches!(event.kind, EventKind::RunCompleted { .. }) {
            runs.remove(&run.id);
        }
    }

    fn call_span(&self, run: &RunLabel, call: &CallId) -> Option<TraceContext> {
        let (runs, mut headers) = (self.runs(), HashMap::<String, String>::new());
        let spans = runs.get(&run.id)?;
        let span = spans.call(call).unwrap_or(&spans.agent);
        TraceContextPropagator::new().inject_context(span, &mut headers);
        TraceContext::parse(
            headers.get("traceparent")?,
            headers.get("tracestate").map_or("", |it| it),
        )
    }

    fn released(&self, run: &RunLabel) {
        self.runs().remove(&run.id);
    }
}
