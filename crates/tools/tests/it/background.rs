//! Commands that outlast their calls.

use std::{fs, time::Duration};

use runstream_agent::{Agent, AgentBuilder, Patterns, Reply, Script, Session};
use runstream_protocol::{Message, Role};
use serde_json::{Value, json};

use crate::support::{Project, all_die, eventually, members};

const SERVE: &str =
    "echo in-tmp > /tmp/page && python3 -m http.server 8000 --bind 127.0.0.1 -d /tmp";
const FETCH: &str =
    "exec 3<>/dev/tcp/127.0.0.1/8000 && printf 'GET /page HTTP/1.0\\r\\n\\r\\n' >&3 && cat <&3";

/// Its model makes the call that a message spells out, and answers with the result.
fn agent(project: &Project, setup: impl FnOnce(AgentBuilder) -> AgentBuilder) -> Agent {
    let model = Script::from_fn(|request| {
        let is_notice = |message: &&Message| message.text().starts_with("[job_");
        let last = request.messages.iter().rfind(|message| !is_notice(message)).unwrap();
        match (last.tool_results().next(), serde_json::from_str::<(String, Value)>(&last.text())) {
            (Some(result), _) => Reply::new().text(&result.output),
            (None, Ok((tool, arguments))) => Reply::new().call(tool, arguments),
            _ => Reply::new().text("Hello."),
        }
    });
    let bash = project.workspace.tool("bash").unwrap();
    setup(Agent::builder(model).tool(bash).allow("bash")).build().unwrap()
}

struct Talk(Session);

impl Talk {
    fn new(project: &Project) -> Self {
        Self(Session::new(agent(project, |it| it)))
    }

    async fn call(&self, tool: &str, arguments: Value) -> String {
        self.0.run(json!([tool, arguments]).to_string()).await.unwrap().output
    }

    async fn bash(&self, command: &str) -> String {
        self.call("bash", json!({"command": command})).await
    }

    async fn background(&self, command: &str) -> String {
        self.call("bash", json!({"command": command, "background": true})).await
    }

    /// Gives the job's id.
    async fn start(&self, command: &str) -> String {
        let result = self.background(command).await;
        let id = result
            .rsplit('[')
            .next()
            .and_then(|it| it.strip_suffix(" is running in the background.]"));
        id.unwrap_or_else(|| panic!("{result}")).into()
    }

    async fn serve(&self) -> String {
        let id = self.start(SERVE).await;
        self.bash(&format!("until ({FETCH}) &>/dev/null; do sleep 0.05; done")).await;
        id
    }

    async fn last_words(&self, id: &str) -> String {
        self.call("bash_job", json!({"id": id, "wait": 60})).await
    }

    /// What the runtime tells the model in a turn with no call.
    async fn notices(&self) -> Vec<String> {
        let messages = self.0.run("Hello").await.unwrap().new_messages;
        messages.iter().filter(|it| it.role == Role::User).map(Message::text).collect()
    }
}

#[tokio::test]
async fn later_commands_of_its_conversation_reach_a_server_and_no_others_do() {
    let project = Project::new();
    let (talk, other) = (Talk::new(&project), Talk::new(&project));
    let id = talk.serve().await;
    assert!(talk.bash(FETCH).await.contains("in-tmp"));
    assert_eq!(talk.bash("cat /tmp/page; tail -n +3 /proc/net/dev | wc -l").await, "in-tmp\n1\n");
    let log = talk.call("bash_job", json!({"id": id, "until": "GET /page"})).await;
    assert!(log.contains("200") && log.ends_with("is running in the background.]"), "{log}");

    assert!(other.bash(FETCH).await.contains("refused"));
    assert!(other.call("bash_job", json!({"id": id, "stop": true})).await.contains("no such job"));
    other.serve().await;
    drop(other);

    assert!(
        talk.call("bash_job", json!({"id": id, "stop": true})).await.ends_with("was stopped.]")
    );
    assert!(talk.bash(FETCH).await.contains("only if that sets `background`"));
    assert!(talk.notices().await.is_empty());
    all_die(&project).await;
}

#[tokio::test]
async fn a_job_ends_with_its_session_or_with_a_run_that_has_none() {
    for sandbox in [true, false] {
        let project = Project::new().with(|it| it.sandbox(sandbox));
        let (talk, script) = (Talk::new(&project), "echo up; setsid sleep 300 & sleep 300 &");
        talk.start(script).await;
        eventually("both sleeps", || (members(&project) >= 3).then_some(())).await;
        drop(talk);
        all_die(&project).await;

        let agent = agent(&project, |it| it);
        let call = json!(["bash", {"command": script, "background": true}]).to_string();
        let response = agent.run(call).await.unwrap();
        assert!(response.output.contains("is running"));
        all_die(&project).await;
    }
}

#[tokio::test]
async fn the_model_hears_once_of_a_job_that_has_ended_or_is_gone() {
    let project = Project::new();
    let talk = Talk::new(&project);
    assert_eq!(talk.background("echo oops; exit 4").await, "oops\n[exit status 4]");
    let id = talk.start("echo up; until [ -e go ]; do sleep 0.05; done; echo down; exit 3").await;

    let restarted = Talk(Session::with_history(agent(&project, |it| it), talk.0.history()));
    assert!(restarted.notices().await.concat().starts_with(&format!("[{id} is gone")));
    assert!(restarted.notices().await.is_empty());

    project.write("go", "");
    let mut notices = Vec::new();
    while notices.is_empty() {
        tokio::time::sleep(Duration::from_millis(20)).await;
        notices = talk.notices().await;
    }
    assert_eq!(
        notices,
        [format!("[{id} has ended: exit status 3. bash_job has its last output.]")]
    );
    assert!(
        talk.last_words(&id).await.ends_with(&format!("down\n[{id} has ended: exit status 3.]"))
    );
    assert!(talk.notices().await.is_empty());
}

#[tokio::test]
async fn jobs_are_limited_in_number_output_and_idle_time() {
    let project = Project::new().with(|it| it.shell_background(1));
    let talk = Talk::new(&project);
    let id = talk.start("echo up; until [ -e go ]; do sleep 0.05; done; seq 1000000").await;
    assert!(talk.background("true").await.contains(&format!("Stop one of {id}")));
    project.write("go", "");
    let output = talk.last_words(&id).await;
    assert!(output.contains("earlier bytes were not kept") && output.contains("\n1000000\n"));
    assert_eq!(talk.background("echo room").await, "room\n");

    let project = project.with(|it| it.shell_background_idle(Duration::from_secs(1)));
    let talk = Talk::new(&project);
    talk.background("echo up; sleep 300").await;
    all_die(&project).await;

    let talk = Talk::new(&project.with(|it| it.shell_background(0)));
    assert_eq!(talk.0.agent().tools().len(), 1);
    assert!(talk.background("true").await.contains("`shell.background`"));
}

#[tokio::test]
async fn a_guardrail_on_bash_also_checks_the_output_of_its_jobs() {
    let project = Project::new();
    let guardrail = Patterns::new(["hush-[0-9]"]).unwrap().on_output_of("bash");
    let talk = Talk(Session::new(agent(&project, |it| it.guardrail(guardrail))));
    let id = talk.start("echo up; until [ -e go ]; do sleep 0.05; done; echo hush-$((1+1))").await;
    project.write("go", "");
    assert!(talk.last_words(&id).await.contains("[REDACTED]"));
}

#[tokio::test]
async fn a_job_gains_nothing_when_the_user_replaces_a_protected_file() {
    let project = Project::new();
    let replace = |name: &str, text: &str| {
        fs::rename(project.write("draft", text), project.root.join(name)).unwrap();
    };
    ["runstream.toml", ".env", "notes"].iter().for_each(|name| replace(name, "old\n"));
    let talk = Talk::new(&project);
    let changes = "echo up; until [ -e go ]; do sleep 0.05; done; ln runstream.toml twin; \
        for name in runstream.toml notes /tmp/scratch /dev/null; do \
        python3 -c \"open('$name', 'a' if '/' in '$name' else 'r+').write('new')\" && echo wrote $name; done";
    let id = talk.start(changes).await;
    replace("runstream.toml", "mine\n");
    project.write("go", "");
    let output = talk.last_words(&id).await;
    let written: Vec<_> = output.lines().filter_map(|line| line.strip_prefix("wrote ")).collect();
    assert_eq!(written, ["notes", "/tmp/scratch", "/dev/null"], "{output}");
    assert!(project.read("runstream.toml") == b"mine\n" && !project.root.join("twin").exists());

    let id = talk.start("echo up; sleep 300").await;
    replace(".env", "KEY=made-up\n");
    assert!(talk.last_words(&id).await.contains("holds keys and was replaced"));
}
