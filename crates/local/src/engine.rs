use crate::{
    checkpoint::Checkpoint, error::Cause, grammar::Grammars, network::Network, prompt::Prompter,
    vocabulary::Vocabulary,
};

/// Everything about a loaded model that its responses share.
pub(crate) struct Engine {
    pub(crate) vocabulary: Vocabulary,
    pub(crate) prompter: Prompter,
    pub(crate) grammars: Grammars,
    pub(crate) network: Network,
}

impl Engine {
    /// Blocks while it reads the weights.
    pub(crate) fn load(checkpoint: Checkpoint) -> Result<Self, Cause> {
        let tokenizer = &checkpoint.tokenizer;
        let vocabulary = Vocabulary::load(&checkpoint)
            .map_err(|cause| format!("{}: {cause}", tokenizer.display()))?;
        let prompter = Prompter::new(&checkpoint, &vocabulary)
            .map_err(|cause| format!("its chat template is not valid: {cause}"))?;
        let grammars = Grammars::new(&vocabulary, &prompter.format)?;
        let network = Network::load(checkpoint.config, &checkpoint.weights)?;
        Ok(Self { vocabulary, prompter, grammars, network })
    }
}
