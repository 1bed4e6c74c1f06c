//! Agents that change things, and what holds them back.

use crate::support::*;

#[test]
fn an_agent_runs_failing_tests_mends_the_code_and_runs_them_again() {
    let project = Project::new([
        bash("sh test.sh"),
        calls("read_file", json!({"path": "add.sh"})),
        calls("edit_file", json!({"path": "add.sh", "old_text": "$1 - $2", "new_text": "$1 + $2"})),
        bash("sh test.sh"),
        says("Fixed."),
    ]);
    let suite = "echo running\nuntil [ -e seen ]; do sleep 0.01; done\n\
        [ $(sh add.sh 2 2) = 4 ] && echo passed || { echo FAILED; exit 1; }\n";
    project.write("add.sh", "echo $(($1 - $2))\n").write("test.sh", suite);
    let mut command = project.mocked(&["run", "Fix it", "--json"]);
    let mut live = command.args(["--allow", "bash(sh test.sh)", "--allow", "edit_file"]).live();
    // The suite cannot end before its first line has reached us.
    assert_eq!(live.until("tool_output_delta")["text"], "running\n");
    project.write("seen", "");
    live.finish().exited(0);

    let results = project.upstream.requests()[4].tool_results();
    assert!(results[0].contains("FAILED") && results[0].contains("exit status 1"), "{results:?}");
    assert!(results[1].contains("$1 - $2") && results[3].contains("passed"), "{results:?}");
    assert_eq!(project.read("add.sh"), "echo $(($1 + $2))\n");
}

#[test]
fn no_process_outlives_a_stopped_run() {
    for signal in [Signal::INT, Signal::KILL] {
        let project =
            Project::new([bash("sleep 600 & (trap '' INT TERM; sleep 600) & echo started; wait")]);
        let mut live = project.mocked(&["run", "Go", "--json", "--allow", "bash"]).live();
        live.until("tool_output_delta");
        assert!(project.commands() >= 3);
        live.signal(signal);
        let ran = live.finish();
        eventually("the command is gone", || project.commands() == 0);
        if signal == Signal::INT {
            assert_eq!(ran.exited(130).first("tool_failed", "/kind"), "cancelled");
        }
    }
}

#[test]
fn with_no_terminal_a_call_is_denied_and_the_flag_that_it_names_permits_it() {
    let command = "echo \"it's *\" > made; true";
    for rules in ["", "ask = ['bash']"] {
        let project = Project::new([bash(command), says("No."), bash(command), says("Yes.")]);
        project.configure(&format!("[agents.default]\nmodel = 'lab:m'\ntools = ['bash']\n{rules}"));
        let reason = project
            .command(&["run", "Go", "--json"])
            .finish()
            .exited(0)
            .first("tool_denied", "/reason");
        assert!(!project.path("made").exists());

        let flag = shlex::split(&reason[reason.find("--allow").unwrap()..]).unwrap();
        project.command(&["run", "Go"]).args(flag).finish().exited(0);
        assert_eq!(project.read("made"), "it's *\n");
    }
}

#[test]
fn a_flag_beats_no_deny_rule_and_covers_no_second_command() {
    let project = Project::new([
        bash("echo a; touch x")
            .call("bash", json!({"command": "echo secret"}))
            .call("ask_user", json!({"question": "?"})),
        says("Done."),
    ]);
    project.configure("[agents.default]\nmodel = 'lab:m'\ntools = ['bash', 'ask_user']\ndeny = ['bash(echo secret*)']");
    let ran =
        project.command(&["run", "Go", "--json", "--allow", "bash(echo *)"]).finish().exited(0);
    assert_eq!(ran.each("tool_denied", "/tool"), json!(["bash", "bash", "ask_user"]));
    assert_eq!(ran.each("tool_called", "/tool"), json!([]));
}

#[test]
fn a_command_gets_no_key_that_the_file_names() {
    let project = Project::new([bash("env"), says("Done.")]);
    project.configure(
        "[agents.default]\nmodel = 'lab:m'\ntools = ['bash']\nshell.env = { GIVEN = 'yes' }\nshell.pass_env = ['*']",
    );
    project.write("runstream.toml", project.read("runstream.toml") + "api_key_env = 'LAB_PASS'\n");
    let mut command = project.command(&["run", "Go", "--json", "--allow", "bash"]);
    let ran = command.envs([("LAB_PASS", "hunter2hunter2"), ("PLAIN", "kept")]).finish().exited(0);
    let output = ran.first("tool_completed", "/output");
    assert!(
        output.contains("PLAIN=kept")
            && output.contains("GIVEN=yes")
            && !output.contains("LAB_PASS")
    );
    assert_eq!(
        project.upstream.requests()[0].header("authorization"),
        Some("Bearer hunter2hunter2")
    );
}

#[test]
fn a_sub_agent_takes_its_parents_model_root_and_deny_rules() {
    let read = |path| json!({"path": path});
    let project = Project::new([
        calls("researcher", json!({"task": "Read both"})),
        calls("read_file", read("a.txt")).call("read_file", read("private.txt")),
        says("It says A."),
        says("A."),
    ]);
    project.write("work/a.txt", "A").write("work/private.txt", "P").configure(
        "[agents.lead]\nmodel = 'lab:m'\nroot = 'work'\ndelegates = ['researcher']\ndeny = ['read_file(private*)']\n\
         [agents.researcher]\ninstructions = 'Dig.'\ntools = ['read_file']",
    );
    let ran = project.command(&["run", "Go", "--json"]).finish().exited(0);
    let requests = project.upstream.requests();
    assert_eq!(
        (requests[0].tools(), requests[1].tools()),
        (vec!["researcher".into()], vec!["read_file".into()])
    );
    assert_eq!(ran.each("tool_completed", "/output"), json!(["A", "It says A."]));
    assert!(
        ran.first("tool_denied", "/reason").contains("read_file(private*)")
            && requests[1].mentions("Dig.")
    );
    assert_eq!(ran.each("run_summary", "/steps"), json!([2, 4]));
}

#[test]
fn guardrails_from_the_file_redact_and_block() {
    let token = format!("ghp_{}", "a1B2".repeat(9));
    let project =
        Project::new([bash("cat key"), Reply::new().deltas(["Card 4111-", "1111 ends."])]);
    project.write("key", &token).configure(
        "[agents.default]\nmodel = 'lab:m'\ntools = ['bash']\nallow = ['bash']\nguardrails = ['secrets', 'cards', 'rude']\n\
         [guardrails.cards]\npatterns = ['\\d{4}-\\d{4} ']\nreplacement = '[CARD] '\non = ['answer']\n\
         [guardrails.rude]\npatterns = ['darn']\naction = 'block'\nreason = 'Be nice.'\non = ['input']",
    );
    let ran = project.command(&["run", "Go", "--json"]).finish().exited(0);
    assert_eq!(ran.first("run_completed", "/output"), "Card [CARD] ends.");
    assert!(!ran.stdout.contains(&token) && !project.upstream.requests()[1].mentions(&token));

    let ran =
        project.command(&["run", "darn it", "--json"]).finish().exited(1).complained("Be nice.");
    assert_eq!(ran.first("run_completed", "/stop_reason"), "guardrail");
    assert!(!ran.stdout.contains("darn"));
}

#[test]
fn a_budget_counts_the_price_that_the_file_gives() {
    let project = Project::on(MockUpstream::with(|_| {
        calls("glob", json!({"pattern": "*"})).usage(500_000, 125_000)
    }));
    project.configure(
        "[agents.default]\nmodel = 'lab:m'\ntools = ['glob']\nbudget = { cost_usd = 5 }\n\
         [models.'lab:m']\nprice = { input = 2, output = 8 }",
    );
    let ran = project.command(&["run", "Go", "--json"]).finish().exited(1);
    assert_eq!(ran.first("run_completed", "/stop_reason"), "budget");
    assert_eq!(ran.each("run_summary", "/usage/cost_usd"), json!([6.0]));
}

#[test]
fn an_answer_must_fit_the_files_schema() {
    let project = Project::new([says("Seven."), says(r#"{"n": 7}"#)]);
    project.configure(
        "[agents.default]\nmodel = 'lab:m'\n\
         output_schema = { type = 'object', required = ['n'], properties.n.type = 'integer' }",
    );
    assert_eq!(project.command(&["run", "Go"]).finish().exited(0).stdout, r#"{"n": 7}"#);
}

#[test]
fn an_http_tool_is_posted_its_call_signed() {
    use std::io::{BufRead, BufReader, Write};
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let backend = std::thread::spawn(move || {
        let (mut socket, mut request) = (listener.accept().unwrap().0, Vec::new());
        BufReader::new(&socket).read_until(b'}', &mut request).unwrap();
        socket.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 8\r\n\r\nRefunded").unwrap();
        (String::from_utf8(request).unwrap(), socket)
    });
    let project = Project::new([
        calls("refund", json!({"order": 7})).call("locate", json!({})),
        says("Done."),
    ]);
    project.configure(&format!(
        "[tools.refund]\ndescription = 'Refunds.'\nurl = 'http://{address}/'\nsecret_env = 'HOOK'\n\
         [tools.locate]\ndescription = 'Locates.'\nclient = true"
    ));
    let mut command = project.command(&["run", "Go", "--json", "--model", "lab:m"]);
    command
        .finish()
        .exited(2)
        .complained("runstream.toml:4:14: Set the environment variable HOOK.");
    let ran = command.env("HOOK", format!("whsec_{}", "abcd".repeat(8))).finish().exited(0);
    assert_eq!(ran.each("tool_completed", "/output"), json!(["Refunded"]));
    assert_eq!(ran.each("input_requested", "/reason"), json!(["client_tool"]));
    let request = backend.join().unwrap().0;
    assert!(
        request.contains("webhook-signature: v1,") && request.ends_with(r#"{"order":7}"#),
        "{request}"
    );
}

#[test]
fn mcp_servers_come_from_a_section_and_from_the_common_file() {
    let packages = concat!(env!("CARGO_MANIFEST_DIR"), "/../tools/tests/node/node_modules");
    let server = format!("{packages}/@modelcontextprotocol/server-everything/dist/index.js");
    if !std::path::Path::new(&server).exists() {
        return runstream_testkit::skip(
            "the MCP server is not installed; `cargo xtask test` installs it with npm",
        );
    }
    let echo = |text| json!({"message": text});
    let project =
        Project::new([calls("one__echo", echo("a")).call("two__echo", echo("b")), says("Done.")]);
    project.write(
        ".mcp.json",
        json!({"mcpServers": {"two": {"command": "node", "args": [server]}}}).to_string(),
    );
    project.configure(&format!(
        "mcp_files = ['.mcp.json']\n[agents.default]\nmodel = 'lab:m'\nmcp = ['one', 'two']\nallow = ['*__echo']\n\
         [mcp.one]\ncommand = 'node'\nargs = ['{server}']\nonly_tools = ['echo']"
    ));
    project.command(&["run", "Go"]).finish().exited(0);
    let request = &project.upstream.requests()[1];
    assert_eq!(request.tool_results(), ["Echo: a", "Echo: b"]);
    assert_eq!(request.tools().iter().filter(|tool| tool.starts_with("one__")).count(), 1);
}
