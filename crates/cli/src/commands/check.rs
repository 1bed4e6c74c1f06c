//! `runstream check`

use std::io::{self, Write};

use runstream::sanitize;

use crate::{
    exit::{Exit, Outcome},
    setup::Setup,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    setup: Setup,
}

pub(crate) async fn execute(args: Args) -> Outcome {
    let config = args.setup.config()?;
    let file = match config.path() {
        Some(path) => format!("file  {}: is valid", path.display()),
        None => "file  none: the default agent is used".into(),
    };
    writeln!(io::stdout(), "ok    {}", sanitize(&file))?;
    let findings = config.check().await;
    config.shutdown().await;
    for finding in &findings {
        let (verdict, detail) = match &finding.outcome {
            Ok(seen) => ("ok", seen),
            Err(why) => ("FAIL", why),
        };
        let line = format!("{verdict:5} {:5} {}: {detail}", finding.kind, finding.name);
        writeln!(io::stdout(), "{}", sanitize(&line).replace('\n', "\n      "))?;
    }
    match findings.iter().all(|finding| finding.outcome.is_ok()) {
        true => Ok(()),
        false => Err(Exit::FailedAsShown),
    }
}
