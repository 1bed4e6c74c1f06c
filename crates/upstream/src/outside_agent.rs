use std::{fmt, sync::Arc, time::Duration};

use runstream_agent::{Agent, AgentBuilder, BuildError};
use runstream_tools::{Address, SignedEndpoint};

use crate::{Format, transport::Endpoint};

const IDLE_TIMEOUT: Duration = Duration::from_secs(600);
const LONGEST_IDLE_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 3600);

/// Describes an agent that runs elsewhere: an endpoint that is sent the conversation, runs its own
/// loop and tools, and streams what it does.
#[derive(Clone)]
#[must_use]
pub struct OutsideAgent {
    address: Address,
    format: Format,
    model: Option<String>,
    retry_safe: bool,
    idle_timeout: Duration,
}

impl OutsideAgent {
    /// `url` is the whole address that the agent's own client posts to.
    pub fn new(url: impl Into<String>, format: Format) -> Self {
        let address = Address { url: url.into(), ..Address::default() };
        Self { address, format, model: None, retry_safe: false, idle_timeout: IDLE_TIMEOUT }
    }

    /// Signs each request as Standard Webhooks specifies. The secret is base64, usually after
    /// `whsec_`.
    pub fn secret(mut self, secret: impl Into<String>) -> Self {
        self.address.secret = Some(secret.into());
        self
    }

    /// Sends this header with each request.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.address.headers.push((name.into(), value.into()));
        self
    }

    /// Sends a header whose value is this secret of each run's user. A run whose user lacks it
    /// fails with `missing_secret`, and nothing is sent.
    pub fn header_secret(mut self, name: impl Into<String>, secret: impl Into<String>) -> Self {
        self.address.secret_headers.push((name.into(), secret.into()));
        self
    }

    /// Sets the `model` of a request in an OpenAI format. The default is `default`.
    pub fn model(self, model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// With `true`, a request whose response was lost is sent again. Whatever the agent did for the
    /// first may then be done twice.
    pub fn retry_safe(self, retry_safe: bool) -> Self {
        Self { retry_safe, ..self }
    }

    /// The longest that the agent may send nothing, not even a comment: 10 minutes by default.
    pub fn idle_timeout(self, idle_timeout: Duration) -> Self {
        Self { idle_timeout, ..self }
    }

    /// Checks the settings, and gives a builder on which a name, a description, guardrails and a
    /// budget can be set. Nothing is sent yet.
    pub fn builder(self) -> Result<AgentBuilder, BuildError> {
        let Self { address, format, model, retry_safe, idle_timeout } = self;
        if model.is_some() && !format.names_a_model() {
            let why = format!("A request in the format {format} names no `model`. Leave it out.");
            return Err(BuildError::new("model", why));
        } else if idle_timeout.is_zero() || idle_timeout > LONGEST_IDLE_TIMEOUT {
            let why = "idle_timeout must be more than 0, and at most 7 days.";
            return Err(BuildError::new("idle_timeout", why));
        }
        let http = SignedEndpoint::new(&address).map(Arc::new).map_err(|why| {
            BuildError::new("url", format!("Cannot set up the outside agent: {why}."))
        })?;
        Ok(Agent::outside(Endpoint { http, format, model, retry_safe, idle_timeout }))
    }
}

impl fmt::Debug for OutsideAgent {
    /// The URL and the headers may hold keys, so they are left out.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OutsideAgent").field("format", &self.format).finish_non_exhaustive()
    }
}
