//! Writers that are not terminals.

use std::{env, io, process::Command};

use insta::assert_snapshot;
use runstream_agent::{Agent, Script};
use runstream_render::{RenderOptions, StreamRenderer};

use crate::{
    runs::{events, repair, reply},
    terminal::Writes,
};

/// What went to the progress and to the answer.
async fn piped(agent: runstream_agent::AgentBuilder) -> (String, String) {
    let (progress, answer) = (Writes::default(), Writes::default());
    let mut renderer =
        StreamRenderer::new(progress.clone(), RenderOptions::new()).answer_to(answer.clone());
    events(agent).await.iter().for_each(|event| renderer.feed(event).unwrap());
    renderer.close().unwrap();
    (progress.take().concat(), answer.take().concat())
}

#[tokio::test(start_paused = true)]
async fn the_answer_is_kept_apart_from_plain_progress() {
    let (progress, answer) = piped(repair()).await;
    assert_eq!(answer, "Fixed: `sum` **subtracted**.\n");
    assert_snapshot!(progress);
}

#[tokio::test(start_paused = true)]
async fn a_discarded_or_failed_step_is_no_answer() {
    let model = || Script::new().reply(reply().text("Half").cut()).says(" Whole\r\n\x1b[1m");
    assert_eq!(piped(Agent::builder(model())).await.1, " Whole\r\n\x1b[1m");
    let (progress, answer) = piped(Agent::builder(model()).max_retries(0)).await;
    assert!(progress.starts_with("Half\n\n✗ Failed"), "{progress}");
    assert_eq!(answer, "");
}

#[tokio::test(start_paused = true)]
async fn the_answer_arrives_even_if_the_progress_cannot() {
    let (reader, closed) = io::pipe().unwrap();
    drop(reader);
    let answer = Writes::default();
    let mut renderer = StreamRenderer::new(closed, RenderOptions::new()).answer_to(answer.clone());
    let events = events(Agent::builder(Script::new().says("Yes."))).await;
    let errors: Vec<_> = events.iter().filter_map(|event| renderer.feed(event).err()).collect();
    assert_eq!(errors[0].kind(), io::ErrorKind::BrokenPipe);
    assert_eq!(answer.take(), ["Yes."]);
}

/// Runs itself again as a child process, whose streams are pipes.
#[tokio::test(start_paused = true)]
async fn piped_standard_output_gets_only_the_answer() {
    const CHILD: &str = "RENDER_TEST_CHILD";
    if env::var_os(CHILD).is_some() {
        print!("<<");
        let mut renderer = StreamRenderer::stdio(RenderOptions::new());
        events(repair()).await.iter().for_each(|event| renderer.feed(event).unwrap());
        renderer.close().unwrap();
        return print!(">>");
    }
    let mut child = Command::new(env::current_exe().unwrap());
    let child = child.args(["piped_standard_output", "--nocapture"]).env(CHILD, "1");
    let output = child.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(stdout.contains("<<Fixed: `sum` **subtracted**.\n>>"), "{stdout}");
    assert_eq!(stderr, piped(repair()).await.0);
}
