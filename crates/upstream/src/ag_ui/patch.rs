//! JSON Patch, with limits. A short patch can double a value again and again, or bury it.

use json_patch::{CopyOperation, MoveOperation, Patch, PatchOperation};
use serde::Deserialize;
use serde_json::Value;

/// What the patches of one transcript may copy or move, together.
const MAX_COPIED_BYTES: usize = 64 << 20;
/// How deep a path may lead, and how deep a value that is copied or moved may be.
const MAX_DEPTH: usize = 64;

#[derive(Clone, Default)]
pub(super) struct Patcher {
    copied_bytes: usize,
}

impl Patcher {
    /// As in a client, a patch that fails changes nothing.
    pub(super) fn apply(&mut self, target: &mut Value, patch: &Value) -> Option<()> {
        let Patch(operations) = Patch::deserialize(patch).ok()?;
        if operations.iter().any(|operation| operation.path().count() > MAX_DEPTH) {
            return None;
        }
        if operations.iter().all(|operation| source(operation).is_none()) {
            return json_patch::patch(target, &operations).ok();
        }
        let mut patched = target.clone();
        for operation in operations {
            if let Some(from) = source(&operation) {
                self.count(patched.pointer(from)?, 0)?;
            }
            json_patch::patch_unsafe(&mut patched, &[operation]).ok()?;
        }
        *target = patched;
        Some(())
    }

    /// `None` past a limit.
    fn count(&mut self, value: &Value, depth: usize) -> Option<()> {
        self.copied_bytes += size_of::<Value>() + value.as_str().map_or(0, str::len);
        match value {
            _ if depth > MAX_DEPTH || self.copied_bytes > MAX_COPIED_BYTES => None,
            Value::Array(items) => items.iter().try_for_each(|item| self.count(item, depth + 1)),
            Value::Object(fields) => fields.iter().try_for_each(|(name, value)| {
                self.copied_bytes += name.len();
                self.count(value, depth + 1)
            }),
            _ => Some(()),
        }
    }
}

fn source(operation: &PatchOperation) -> Option<&str> {
    match operation {
        PatchOperation::Copy(CopyOperation { from, .. })
        | PatchOperation::Move(MoveOperation { from, .. }) => Some(from.as_str()),
        _ => None,
    }
}
