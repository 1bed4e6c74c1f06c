//! A Hugging Face chat model that runs in this process, on the CPU.
//!
//! This crate is internal; use it through `runstream`.

mod checkpoint;
mod engine;
mod error;
mod generate;
mod grammar;
mod hub;
mod network;
mod options;
mod prompt;
mod reply;
mod source;
mod vocabulary;

use std::{fmt, sync::Arc, thread};

use futures_util::{StreamExt, TryStreamExt, stream};
use runstream_agent::{Model, ModelRequest, ModelStream};
use runstream_protocol::{File, Usage};
use tokio::sync::{OnceCell, Semaphore, mpsc, oneshot};

use crate::{checkpoint::Checkpoint, engine::Engine, generate::Job, source::Source};
pub use crate::{error::LoadError, options::LoadOptions};

/// Each response holds a thread and its own attention cache. Further ones wait their turn.
const MAX_RESPONSES: usize = 16;

/// A chat model of the Llama architecture, held in memory. Clones share it.
#[derive(Clone)]
pub struct LocalModel(Arc<Shared>);

struct Shared {
    name: String,
    name_or_folder: String,
    options: LoadOptions,
    engine: OnceCell<Arc<Engine>>,
    turns: Arc<Semaphore>,
}

impl LocalModel {
    /// Loads a model from a folder, or by its name on the Hugging Face hub, such as
    /// `HuggingFaceTB/SmolLM2-135M-Instruct`. Only what the cache lacks is downloaded.
    pub async fn load(name_or_folder: impl Into<String>) -> Result<Self, LoadError> {
        let model = Self::lazy(name_or_folder, LoadOptions::default());
        model.ready().await?;
        Ok(model)
    }

    /// Touches neither the disk nor the network. The model is loaded by [`ready`](Self::ready) or
    /// by its first request, and until then its context window is unknown.
    pub fn lazy(name_or_folder: impl Into<String>, options: LoadOptions) -> Self {
        let name_or_folder = name_or_folder.into();
        Self(Arc::new(Shared {
            name: format!("local:{name_or_folder}"),
            name_or_folder,
            options,
            engine: OnceCell::new(),
            turns: Arc::new(Semaphore::new(MAX_RESPONSES)),
        }))
    }

    /// Loads the model unless it is loaded. If this fails or is dropped, the next call tries again
    /// and keeps what was downloaded.
    pub async fn ready(&self) -> Result<(), LoadError> {
        self.engine().await.map(drop)
    }

    async fn engine(&self) -> Result<Arc<Engine>, LoadError> {
        let Shared { name_or_folder: name, options, engine, .. } = &*self.0;
        let load = || async {
            let mut source = Source::open(name, options.clone()).await?;
            let checkpoint = Checkpoint::gather(&mut source).await?;
            let (sender, receiver) = oneshot::channel();
            detach(move || drop(sender.send(Engine::load(checkpoint))))
                .map_err(|cause| LoadError::invalid(name, cause))?;
            let loaded = receiver.await.unwrap_or_else(|_| Err("its files make no sense".into()));
            loaded.map(Arc::new).map_err(|cause| LoadError::invalid(name, cause))
        };
        engine.get_or_try_init(load).await.cloned()
    }
}

impl Model for LocalModel {
    fn name(&self) -> &str {
        &self.0.name
    }

    fn stream(&self, request: ModelRequest<'_>) -> ModelStream {
        let (model, job) = (self.clone(), Job::new(request));
        let start = async move {
            let engine = model.engine().await.map_err(error::failed)?;
            let turn = model.0.turns.clone().acquire_owned().await.map_err(error::failed)?;
            let (sender, mut receiver) = mpsc::channel(1);
            detach(move || {
                job.run(&engine, &sender);
                drop(turn);
            })
            .map_err(error::failed)?;
            Ok(stream::poll_fn(move |context| receiver.poll_recv(context)))
        };
        stream::once(start).try_flatten().boxed()
    }

    fn context_window(&self) -> Option<u64> {
        Some(self.0.engine.get()?.network.context_window as u64)
    }

    fn accepts(&self, _: &File) -> bool {
        false
    }

    fn cost_usd(&self, _: &Usage) -> Option<f64> {
        Some(0.0)
    }
}

impl fmt::Debug for LocalModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalModel").field("name", &self.0.name).finish_non_exhaustive()
    }
}

/// Tokio waits for its blocking threads when it shuts down. Nothing waits for this one.
fn detach(work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    thread::Builder::new().name("runstream-local".into()).spawn(work).map(drop)
}
