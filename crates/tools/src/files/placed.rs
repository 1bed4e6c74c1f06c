//! The root as one run sees it.
//!
//! A host can give a run a private workspace. That is then the root that the run writes in, and the
//! agent's own root lies under it as common material: a path that the workspace lacks is read there.

use std::{
    fs::DirBuilder,
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use runstream_agent::Placement;

use super::Root;
use crate::paths::resolve;

impl Root {
    /// For the run in whose scope this is called.
    pub(crate) fn placed(self: &Arc<Self>) -> io::Result<Arc<Self>> {
        let Some(placement) = Placement::current() else { return Ok(self.clone()) };
        let mut root = Self::clone(self);
        placement.private.iter().for_each(|path| root.protection.add_private(path));
        let Some(workspace) = placement.workspace.clone().filter(|_| !self.is_shared) else {
            return Ok(Arc::new(root));
        };
        let own = workspace.map_err(io::Error::other).and_then(|folder| {
            DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            Self::open(&folder)
        });
        let mut own = own.map_err(|why| {
            io::Error::other(format!(
                "the run has no workspace ({why}). The server's setting `workspaces` names a \
                 folder for them"
            ))
        })?;
        root.forget_attachments();
        self.protection.operators_own.iter().for_each(|path| root.protection.add_private(path));
        own.protection = root.protection.for_workspace(&own.path);
        own.common = Some(Arc::new(root));
        Ok(Arc::new(own))
    }

    /// The root that a path is read from, and the path there.
    pub(super) fn layer_of(&self, path: &str) -> (&Self, PathBuf) {
        let written = PathBuf::from(path);
        let Some(common) = self.common.as_deref() else { return (self, written) };
        let Ok(real) = resolve(&self.path.join(path)) else { return (self, written) };
        match real.strip_prefix(&self.path) {
            Err(_) if written.is_absolute() => (common, written),
            Err(_) => (common, real),
            Ok(rest) if !real.exists() && common.path.join(rest).exists() => (common, rest.into()),
            Ok(_) => (self, written),
        }
    }

    /// The places that a search looks through, each with its root.
    pub(super) fn layers_of(&self, path: &str) -> io::Result<Vec<(&Self, PathBuf)>> {
        let (first, path) = self.layer_of(path);
        let relative = first.inside(&path)?;
        let is_folder = first.dir.metadata(&relative)?.is_dir();
        let below = first.common.as_deref().filter(|_| is_folder).and_then(|common| {
            let same = common.inside(&relative).ok().filter(|it| *it == relative)?;
            common.dir.is_dir(&same).then_some((common, same))
        });
        let layers = [(first, relative)].into_iter().chain(below);
        Ok(layers.map(|(root, it)| (root, root.path.join(it).components().collect())).collect())
    }

    /// Whether a file of the common root has a newer version in this workspace.
    pub(super) fn has_replaced(&self, layer: &Self, path: &Path) -> bool {
        layer.path != self.path
            && path.strip_prefix(&layer.path).is_ok_and(|it| self.dir.symlink_metadata(it).is_ok())
    }

    /// Rules know a workspace's files by the paths that they would have in the common root.
    pub(super) fn as_rules_see(&self, path: &Path) -> PathBuf {
        match (&self.common, path.strip_prefix(&self.path)) {
            (Some(common), Ok(rest)) => common.path.join(rest).components().collect(),
            _ => path.to_owned(),
        }
    }
}
