//! runstream.toml, `init` and `check`.

use crate::support::*;

const AGENT: &str = "[agents.default]\nmodel = 'lab:m'\n";

#[test]
fn a_mistake_is_reported_with_its_place_and_fix() {
    let project = Project::new([]);
    let mut report = String::new();
    for lines in [
        "instuctions = 'x'",
        "max_steps = 'ten'",
        "max_steps = 0",
        "instructions = 'open",
        "max_steps\u{a0}= 3",
        "max_steps =\u{a0}3",
        "instructions = “Be brief.”",
        "instructions_file = 'gone.md'",
        "tools = ['read_file', 'shell']",
        "tools = 'bash'",
        "root = 'nowhere'",
        "fallbacks = ['gpt-5']",
        "fallbacks = ['labb:m']",
        "reasoning_effort = 'hihg'",
        "tool_timeout = 'soon'",
        "budget = { cost_usd = 1 }",
        "tools = ['bash']\ndeny = ['bahs(rm *)']",
        "allow = ['bash(ls']",
        "tools = ['bash']\nask = ['bash.comand(*)']",
        "tools = ['t']\ndeny = ['t(1)']\n[tools.t]\ndescription = 'x'\nclient = true",
        "max_tool_output = 1",
        "output_schema = { type = 'thing' }",
        "mcp = ['m']\n[mcp.m]\ncommand = 'no-such-program -y foo'",
        "guardrails = ['secret']",
        "mcp = ['files']",
        "delegates = ['b']\n[agents.b]\ndelegates = ['default']",
        "tools = ['b']\n[agents.b]",
        "[agent.other]",
        "[providers.x]\napi = 'openai'\nbase_url = 'http://x'",
        "[providers.x]\napi = 'anthropic'",
        "[providers.openai]\napi_key = 'sk-live-NEVER-SHOWN'",
        "[providers.openai]\napi_key_env = 'sk-live-NEVER-SHOWN'",
        "[models.'lab:m']\nprice = { input = -1, output = 1 }",
        "[tools.t]\ndescription = 'x'",
        "[tools.t]\nurl = 'http://x'",
        "[tools.bash]\ndescription = 'x'\nclient = true",
        "[mcp.m]\nargs = ['x']",
        "[guardrails.g]\npatterns = ['(']",
        "[guardrails.g]\npatterns = ['x']\nreason = 'No.'",
        "[guardrails.g]\nsecrets = true\ntools = ['bahs']",
    ] {
        let ran = project
            .configure(&format!("{AGENT}{lines}"))
            .command(&["run", "Go"])
            .finish()
            .exited(2);
        assert!(
            ran.stderr.starts_with("error: runstream.toml:") && !ran.stderr.contains("NEVER"),
            "{ran:?}"
        );
        report += &format!("{lines}\n{}\n", ran.stderr);
    }
    insta::assert_snapshot!(report);
    assert_eq!(project.upstream.requests().len(), 0);
}

#[test]
fn settings_reach_the_request_however_the_file_was_saved() {
    let project = Project::on(MockUpstream::with(|_| says("Yes.")));
    project.configure(&format!(
        "{AGENT}instructions = '''\nCafé\nrules'''\ninstructions_file = 'more.md'\ntemperature = 0.5\n\
         max_output_tokens = 99\nreasoning_effort = 'low'\ntools = ['grep']\ntool_choice = 'required'\n\
         extra_body = {{ seed = 7 }}\nextra_headers = {{ x-team = 'a' }}"
    ));
    let clean =
        project.read("runstream.toml") + "stream = false\nheaders_env = { x-pass = 'PASS' }\n";
    for (file, more) in
        as_people_save_it(&clean).into_iter().zip(as_people_save_it("More\nrules\n"))
    {
        project.write("elsewhere/agents.toml", file).write("elsewhere/more.md", more);
        let mut command = project.command(&["run", "Go", "--config", "elsewhere/agents.toml"]);
        assert_eq!(command.env("PASS", "open-sesame").finish().exited(0).stdout, "Yes.");
        let request = project.upstream.requests().pop().unwrap();
        let body = &request.body;
        assert_eq!(body["messages"][0]["content"], "Café\nrules\n\nMore\nrules");
        let settings =
            ["temperature", "reasoning_effort", "tool_choice", "seed"].map(|name| &body[name]);
        assert_eq!(json!(settings), json!([0.5, "low", "required", 7]));
        assert!(body["stream"] != true && body.to_string().contains("tokens\":99"));
        assert_eq!(
            (request.header("x-team"), request.header("x-pass")),
            (Some("a"), Some("open-sesame"))
        );
    }
}

#[test]
fn a_flag_beats_the_file_which_beats_the_environment() {
    let project = Project::on(MockUpstream::with(|_| says("Yes.")));
    for (file, flags, used) in
        [(AGENT, &["--model", "lab:flag"][..], "flag"), (AGENT, &[], "m"), ("", &[], "variable")]
    {
        let mut command = project.configure(file).command(&["run", "Go"]);
        command.args(flags).env("RUNSTREAM_MODEL", "lab:variable").finish().exited(0);
        assert_eq!(project.upstream.requests().pop().unwrap().body["model"], used);
    }
    assert_eq!(project.upstream.requests().pop().unwrap().tools().len(), 8, "the built-in tools");
}

#[test]
fn a_fallback_model_takes_over() {
    let project = Project::new([Reply::error(503, "Busy"), says("Here.")]);
    project.configure(&format!("{AGENT}fallbacks = ['lab:spare']\nmax_retries = 0"));
    let ran = project.command(&["run", "Go", "--json"]).finish().exited(0);
    assert_eq!(ran.each("step_started", "/model"), json!(["lab:m", "lab:spare"]));
}

#[test]
fn init_writes_a_file_whose_every_setting_is_real_and_overwrites_nothing() {
    let project = Project::on(MockUpstream::with(|_| says("OK")));
    project.command(&["init"]).finish().exited(0);
    project.mocked(&["check"]).finish().exited(0);

    let uncommented = project.read("runstream.toml").replace("\n# ", "\n");
    project.write("runstream.toml", &uncommented).write(".mcp.json", r#"{"mcpServers": {}}"#);
    project.command(&["init"]).finish().exited(2).complained("runstream.toml exists");
    assert_eq!(project.read("runstream.toml"), uncommented);
    let config = runstream::Config::load(project.path("runstream.toml")).unwrap();
    assert_eq!(config.agent_names().collect::<Vec<_>>(), ["default", "researcher"]);
}

#[test]
fn check_says_what_works_and_what_does_not() {
    let project = Project::on(MockUpstream::with(|request| match request.body["model"] == "m" {
        true => says("OK"),
        false => Reply::error(404, "No such model"),
    }));
    project.configure(&format!(
        "{AGENT}tools = ['grep']\nfallbacks = ['lab:gone']\n[agents.b]\nmodel = 'keyed:m'\n\
         [mcp.broken]\ncommand = 'no-such-program'\n\
         [providers.keyed]\napi = 'gemini'\nbase_url = '{}'\napi_key_env = 'UNSET_KEY'",
        project.upstream.url()
    ));
    let ran = project.command(&["check"]).env("GROQ_API_KEY", "gsk_NEVER").finish().exited(1);
    insta::assert_snapshot!(ran.stdout.replace(&project.upstream.address().to_string(), "ADDRESS"));
}

#[test]
fn check_gives_a_sub_agent_its_parents_model_and_names_an_unused_guardrail() {
    let project = Project::on(MockUpstream::with(|_| says("OK")));
    let team = format!("{AGENT}delegates = ['b']\n[agents.b]\ndelegates = ['c']\n[agents.c]\n");
    let ran = project.configure(&team).command(&["check"]).finish().exited(0);
    assert!(ran.stdout.contains("agent c: lab:m"), "{ran:?}");
    project.configure(&format!("{team}[guardrails.ids]\npatterns = ['x']"));
    let ran = project.command(&["check"]).finish().exited(1);
    assert!(ran.stdout.contains("guard ids: runstream.toml:7:1: No agent lists it"), "{ran:?}");
}

#[test]
fn the_implicit_agent_has_every_guardrail() {
    let project = Project::new([says("It is ID-7.")]);
    project.configure("[guardrails.ids]\npatterns = ['ID-[0-9]']");
    let ran = project.command(&["run", "Go", "--model", "lab:m"]).finish().exited(0);
    assert_eq!(ran.stdout, "It is [REDACTED].");
}

#[test]
fn with_a_schema_the_piped_answer_is_plain_json() {
    let project = Project::new([says("```json\n{}\n```"), says("{}")]);
    project.configure(&format!("{AGENT}output_schema = {{ type = 'object' }}"));
    assert_eq!(project.command(&["run", "Go"]).finish().exited(0).stdout, "{}");
}
