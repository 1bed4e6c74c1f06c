//! `runstream mcp login` and `logout`

use std::io::{self, IsTerminal, Write};

use runstream::{McpServer, SetupError, internal::open_in_browser, sanitize};

use crate::{
    exit::{Exit, Outcome, note},
    setup::Setup,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The server's name in the configuration
    name: String,
    /// The configuration, which is then trusted [default: runstream.toml, if there is one]
    #[arg(short, long, value_name = "FILE", env = "RUNSTREAM_CONFIG")]
    config: Option<std::path::PathBuf>,
}

impl Args {
    fn find(&self) -> Outcome<McpServer> {
        Ok(Setup::of_file(self.config.clone()).config()?.mcp_server(&self.name)?)
    }
}

fn failed(why: SetupError) -> Exit {
    Exit::Failed(why.to_string())
}

pub(super) async fn logout(args: Args) -> Outcome {
    let was_signed_in = args.find()?.logout().await.map_err(failed)?;
    let done = if was_signed_in { "Signed out of" } else { "You were not signed in to" };
    note(format_args!("{done} {}.", args.name));
    Ok(())
}

pub(super) async fn login(args: Args) -> Outcome {
    let server = args.find()?;
    let login = server.login().await.map_err(failed)?;
    note(format_args!("Open this page to sign in to {}:", server.name()));
    writeln!(io::stdout(), "{}", sanitize(login.url()))?;
    if !(io::stderr().is_terminal() && open_in_browser(login.url())) {
        note("If your browser is on another machine, paste here the address at which it ends up.");
    }
    let (lines, mut pasted) = tokio::sync::mpsc::channel(1);
    std::thread::spawn(move || {
        io::stdin().lines().map_while(Result::ok).try_for_each(|it| lines.blocking_send(it))
    });
    let mut finishing = std::pin::pin!(login.finish());
    loop {
        tokio::select! {
            finished = &mut finishing => break finished.map_err(failed)?,
            Some(address) = pasted.recv() => login.redirected_to(&address).await.unwrap_or_else(note),
        }
    }
    note(format_args!("Signed in to {}.", server.name()));
    Ok(())
}
