//! An exchange with no network, for the targets in `fuzz/`.

use std::convert::Infallible;

use super::*;

#[doc(hidden)]
impl HttpModel {
    /// The events of a successful response whose body comes in these reads.
    pub fn play<'a>(&self, reads: impl IntoIterator<Item = &'a [u8]>) -> ModelStream {
        let reads: Vec<Result<_, Infallible>> =
            reads.into_iter().map(|read| Ok(read.to_vec())).collect();
        let body = Body::wrap_stream(stream::iter(reads));
        Box::pin(Exchange::new(self.clone(), Phase::Reading(body)))
    }

    /// What would be sent for a request.
    pub fn request_body(&self, request: ModelRequest<'_>) -> Vec<u8> {
        self.endpoint.target.encode(request)
    }
}
