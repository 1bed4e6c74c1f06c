//! Large strings are read as short references, and loaded in pieces as a client takes them. So a
//! client that stalls holds no file in memory.

use axum::{
    body::Body,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures_util::{StreamExt, stream::BoxStream};
use runstream_host::{HostError, Tenant};

/// The bytes of one response, frame or message, in order.
pub(crate) type Pieces = BoxStream<'static, Result<Bytes, HostError>>;

/// All that was read by reference goes through one of these on its way to a client.
#[derive(Clone)]
pub(crate) struct Expander(Tenant);

impl Expander {
    pub(crate) fn new(tenant: &Tenant) -> Self {
        Self(tenant.clone())
    }

    pub(crate) fn has_references(&self, bytes: &[u8]) -> bool {
        self.0.has_references(bytes)
    }

    /// Splits events into groups that each end once they expand to about a megabyte, since clients
    /// hold a page or a message whole.
    pub(crate) fn groups<'a, C>(
        &self,
        events: &'a [(C, &'a [u8])],
    ) -> impl Iterator<Item = &'a [(C, &'a [u8])]> {
        const GROUP_BYTES: usize = 1 << 20;
        let (mut rest, tenant) = (events, &self.0);
        std::iter::from_fn(move || {
            let mut size = 0;
            let last = rest.iter().position(|(_, json)| {
                size += tenant.expanded_size(json);
                size >= GROUP_BYTES
            });
            let group = rest.split_off(..last.map_or(rest.len(), |last| last + 1))?;
            (!group.is_empty()).then_some(group)
        })
    }

    /// `None` if the bytes can go out as they are.
    pub(crate) fn expand(&self, bytes: &Bytes) -> Option<Pieces> {
        self.has_references(bytes).then(|| self.0.expand(bytes.clone()).boxed())
    }

    /// If the store fails in mid-response, the connection breaks.
    pub(crate) fn json_response(&self, json: impl Into<Bytes>) -> Response {
        let json = json.into();
        let body = self.expand(&json).map_or_else(|| json.into(), Body::from_stream);
        ([(CONTENT_TYPE, "application/json")], body).into_response()
    }
}
