//! One copy of an agent's tool definitions for all of its requests in flight.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use runstream_protocol::ToolDefinition;

/// The latest copy, with the address of the definitions that it was made from.
#[derive(Default)]
pub(crate) struct SharedTools(Mutex<(usize, Weak<Vec<ToolDefinition>>)>);

impl SharedTools {
    /// Equal schemas may list their properties in different orders, so the address must match too.
    pub(super) fn copy_of(&self, tools: &[ToolDefinition]) -> Arc<Vec<ToolDefinition>> {
        let latest = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (address, copy) = latest().clone();
        let copy =
            copy.upgrade().filter(|copy| address == tools.as_ptr().addr() && **copy == tools);
        copy.unwrap_or_else(|| {
            let copy = Arc::new(tools.to_vec());
            *latest() = (tools.as_ptr().addr(), Arc::downgrade(&copy));
            copy
        })
    }
}
