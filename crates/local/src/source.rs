use std::path::PathBuf;

use tokio::fs;

use crate::{
    LoadError, LoadOptions,
    hub::{Repository, is_plain_name},
};

/// Where a model's files come from.
pub(crate) struct Source {
    pub(crate) name: String,
    place: Place,
}

enum Place {
    Folder(PathBuf),
    Hub(Box<Repository>),
}

impl Source {
    /// A folder that exists wins over a model of the same name on the hub.
    pub(crate) async fn open(name: &str, options: LoadOptions) -> Result<Self, LoadError> {
        let place = if fs::metadata(name).await.is_ok_and(|found| found.is_dir()) {
            Place::Folder(name.into())
        } else if name.ends_with(".gguf") {
            return Err(LoadError::unsupported(name, "it is a GGUF file"));
        } else if name.splitn(2, '/').all(is_plain_name) {
            Place::Hub(Box::new(Repository::open(name, options).await?))
        } else {
            return Err(LoadError::NotFound(format!(
                "`{name}` is neither a folder nor the name of a model. Give the folder that holds \
                 config.json, or a name such as HuggingFaceTB/SmolLM2-135M-Instruct"
            )));
        };
        Ok(Self { name: name.into(), place })
    }

    /// The file, if it is on this machine already.
    pub(crate) async fn at_hand(&self, file: &str) -> Option<PathBuf> {
        let path = match &self.place {
            Place::Folder(folder) => folder.join(file),
            Place::Hub(repository) => repository.snapshot()?.join(file),
        };
        fs::metadata(&path).await.is_ok().then_some(path)
    }

    /// The file, downloaded if need be. `None` if the model has no such file.
    pub(crate) async fn optional(&mut self, file: &str) -> Result<Option<PathBuf>, LoadError> {
        match (self.at_hand(file).await, &mut self.place) {
            (None, Place::Hub(repository)) => repository.fetch(file).await,
            (found, _) => Ok(found),
        }
    }

    pub(crate) async fn required(&mut self, file: &str) -> Result<PathBuf, LoadError> {
        self.optional(file).await?.ok_or_else(|| self.lacks(file))
    }

    pub(crate) fn lacks(&self, what: &str) -> LoadError {
        let name = &self.name;
        match &self.place {
            Place::Hub(repository) if repository.is_offline() => LoadError::Download(format!(
                "the cache has no {what} for `{name}`, and downloads are turned off. Unset \
                 HF_HUB_OFFLINE and load the model once with a network"
            )),
            _ => LoadError::unsupported(name, format_args!("it has no {what}")),
        }
    }
}
