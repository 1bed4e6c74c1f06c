//! Asking the hooks at the end of a run.

use runstream_protocol::{Ending, ErrorInfo, EventKind, Level, Next, Status};

use super::GUARDRAIL_GRACE;
use crate::{AfterRun, engine::Engine, hook::HOOK_FAILED};

impl Engine {
    /// Gives the ending that the run has once the hooks have been told of this one.
    pub(super) async fn after_run(&mut self, ending: Ending) -> Ending {
        let (ending, is_logged) = match self.state.next() {
            Next::End(logged) => (logged, true),
            _ => (ending, false),
        };
        let mut end = AfterRun {
            run: self.run_context(),
            ending: ending.clone(),
            output: self.state.output().to_owned(),
            summary: self.state.summary(),
        };
        let told = async {
            for hook in &self.agent.setup.hooks.after_run {
                end = hook.call(end).await?;
            }
            Ok(())
        };
        let late = async {
            self.termination().await;
            tokio::time::sleep(GUARDRAIL_GRACE).await;
            format!("It was still at work {GUARDRAIL_GRACE:?} after the run was stopped.")
        };
        let why = tokio::select! {
            biased;
            told = told => match told {
                Ok(()) => return ending,
                Err(why) => why,
            },
            why = late => why,
        };
        let title = "A hook at the end of the run failed";
        if ending.status() == Status::Completed && !is_logged {
            let message = format!("{title}: {}", self.resources.secrets.mask(&why));
            return Ending::failed(ErrorInfo::new(HOOK_FAILED, message));
        }
        self.emit(EventKind::new_log(Level::Error, title, why, None)).await;
        ending
    }
}
