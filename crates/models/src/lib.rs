//! Models behind HTTP APIs: five wire dialects, one transport, presets and prices.
//!
//! This crate is internal; use it through `runstream`.

mod cloud;
mod codec;
mod dialect;
mod endpoint;
mod error;
mod failure;
mod images;
mod model;
mod preset;
mod price;
mod profile;
mod provider;
mod secrets;
mod transport;
mod window;
mod wire;

pub use codec::{Codec, FrameDecoder, FrameError};
pub use dialect::Dialect;
pub use error::ProviderError;
pub use model::{HttpModel, default_model_name, default_model_name_with, model};
pub use price::Price;
pub use profile::Profile;
pub use provider::Provider;
pub use transport::sse;
