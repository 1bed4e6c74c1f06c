//! The simulated store's conformance, and the histories that CI runs.

#![allow(clippy::unwrap_used)]

mod conformance {
    use std::time::Duration;

    use runstream_simulation::store::{Link, Server};

    runstream_store::conformance_suite!((
        Link::new(&Server::new(Duration::from_secs(6), true), "node"),
        ()
    ));
}

#[cfg(target_os = "linux")]
mod histories;
