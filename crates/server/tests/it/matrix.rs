//! Every route and WebSocket command in the OpenAPI document, as every kind of caller.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicUsize, Ordering},
};

use futures_util::{SinkExt, StreamExt};
use reqwest::Method;
use runstream_agent::{Agent, Reply, Script};
use serde_json::{Value, json};
use tokio_tungstenite::{
    connect_async,
    tungstenite::{ClientRequestBuilder, Error},
};

use crate::{access::mint, support::*};

/// Callers, by how they stand to the user, session and run that a request names.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Who {
    Key,
    User,
    Session,
    Run,
    /// Tokens of the same user, for something else.
    OtherRun,
    OtherSession,
    OtherAgent,
    OtherUser,
    /// Another owner's token, for a user of the same name.
    Namesake,
    OtherOwner,
    Nobody,
}
use Who::*;

const CALLERS: [Who; 11] = [
    Key,
    User,
    Session,
    Run,
    OtherRun,
    OtherSession,
    OtherAgent,
    OtherUser,
    Namesake,
    OtherOwner,
    Nobody,
];

/// A status for each of `CALLERS`.
type Answers = [u16; 11];
/// It succeeds, on what the request names.
const YES: u16 = 1;
/// It succeeds, and neither shows nor changes anything that the request names.
const OWN: u16 = 2;

const PUBLIC: Answers = [OWN; 11];
const ANY_CREDENTIAL: Answers = [OWN, OWN, OWN, OWN, OWN, OWN, OWN, OWN, OWN, OWN, 401];
const KEYS: Answers = [YES, 403, 403, 403, 403, 403, 403, 403, 403, OWN, 401];
const ITS_KEY: Answers = [YES, 403, 403, 403, 403, 403, 403, 403, 403, 404, 401];
const LIST: Answers = [YES, YES, 403, 403, 403, 403, OWN, OWN, OWN, OWN, 401];
const MAKE: Answers = [YES, YES, 403, 403, 403, 403, 404, 400, OWN, OWN, 401];
const ITS_USER: Answers = [YES, YES, 403, 403, 403, 403, 404, 404, 404, 404, 401];
const ITS_SESSION: Answers = [YES, YES, YES, 403, 403, 403, 404, 404, 404, 404, 401];
const ITS_RUN: Answers = [YES, YES, YES, YES, 403, 403, 404, 404, 404, 404, 401];
/// A chat that is not the caller's is empty, and its id is taken only within its owner.
const READ_CHAT: Answers = [YES, YES, YES, 403, 403, 403, 404, OWN, OWN, OWN, 401];
const SEND_CHAT: Answers = [YES, YES, YES, 403, 403, 403, 404, 409, OWN, OWN, 401];
/// OpenAI answers 400 for a previous response that is not there.
const CONTINUE: Answers = [YES, YES, 403, 403, 403, 403, 404, 400, 400, 400, 401];
/// Files belong to a user, and not to a session or an agent.
const UPLOAD: Answers = [YES, YES, YES, 403, 403, YES, YES, 400, OWN, OWN, 401];
const ITS_FILE: Answers = [YES, YES, YES, 403, 403, YES, YES, 404, 404, 404, 401];

/// The name in the document, the scope that a token needs, the answers, and the request: a route's
/// path and body, or a command's fields. A route may have several rows.
type Row = (&'static str, &'static str, Answers, &'static str, &'static str);

const INPUT: &str = r#"{"input": "hi"}"#;
/// It waits for the session's run. A caller that cannot reach that gets a tool error at once.
const MCP_CALL: &str = r#"{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "default", "arguments": {"session_id": "$session"}}}"#;
const DENIAL: &str = r#"{"decisions": [{"call_id": "$call", "action": "deny"}]}"#;

#[rustfmt::skip]
const ROUTES: &[Row] = &[
    ("getHealth", "", PUBLIC, "/healthz", ""),
    ("finishSignIn", "", [400; 11], "/v1/oauth/callback?code=1&state=00", ""),
    ("getMetrics", "", KEYS, "/metrics", ""),
    ("openWebSocket", "", ANY_CREDENTIAL, "/v1/ws", ""),
    ("createToken", "", KEYS, "/v1/tokens", r#"{"user": "$user", "agents": ["default"]}"#),
    ("createToken", "", ITS_KEY, "/v1/tokens", r#"{"session_id": "$session"}"#),
    ("createToken", "", ITS_KEY, "/v1/tokens", r#"{"run_id": "$run"}"#),
    ("listAgents", "read", LIST, "/v1/agents", ""),
    ("startRun", "", KEYS, "/v1/agents/default/runs", r#"{"input": "hi", "user": "$user"}"#),
    ("startRun", "", ITS_KEY, "/v1/agents/default/runs", r#"{"input": "hi", "user": "$user", "files": ["$file"]}"#),
    ("listRuns", "read", LIST, "/v1/runs", ""),
    ("listRuns", "read", [YES, YES, 403, 403, 403, 403, OWN, 400, OWN, OWN, 401], "/v1/runs?user=$user&agent=default", ""),
    ("listRuns", "read", [YES, YES, YES, 403, 403, 403, OWN, OWN, OWN, OWN, 401], "/v1/runs?session_id=$session", ""),
    ("getRun", "read", ITS_RUN, "/v1/runs/$run", ""),
    ("getEvents", "read", ITS_RUN, "/v1/runs/$run/events", ""),
    ("getStepRequest", "", ITS_KEY, "/v1/runs/$first/steps/2/request", ""),
    ("deleteRun", "send", ITS_USER, "/v1/runs/$run", ""),
    ("cancelRun", "cancel", ITS_RUN, "/v1/runs/$run/cancel", ""),
    ("resumeRun", "approve", ITS_RUN, "/v1/runs/$run/resume", DENIAL),
    ("steerRun", "send", ITS_RUN, "/v1/runs/$run/messages", INPUT),
    ("withdrawMessage", "send", ITS_RUN, "/v1/runs/$run/messages/$steering", ""),
    ("regenerateRun", "send", ITS_SESSION, "/v1/runs/$run/regenerate", ""),
    ("createSession", "send", MAKE, "/v1/sessions", r#"{"agent": "default", "user": "$user"}"#),
    ("createSession", "", KEYS, "/v1/sessions", r#"{"agent": "default", "context": 1}"#),
    ("listSessions", "read", LIST, "/v1/sessions", ""),
    ("listSessions", "read", LIST, "/v1/sessions?q=private&agent=default", ""),
    ("getSession", "read", ITS_SESSION, "/v1/sessions/$session", ""),
    ("getSessionEvents", "read", ITS_SESSION, "/v1/sessions/$session/events", ""),
    ("listMessages", "read", ITS_SESSION, "/v1/sessions/$session/messages", ""),
    ("sendMessage", "send", ITS_SESSION, "/v1/sessions/$session/messages", r#"{"input": "hi", "files": ["$file"]}"#),
    ("updateSession", "send", ITS_SESSION, "/v1/sessions/$session", r#"{"title": "Mine", "metadata": {}}"#),
    ("cancelSession", "cancel", ITS_SESSION, "/v1/sessions/$session/cancel", ""),
    ("forkSession", "send", ITS_USER, "/v1/sessions/$session/fork", r#"{"from": "$first"}"#),
    ("deleteSession", "send", ITS_USER, "/v1/sessions/$session", ""),
    ("uploadFile", "send", UPLOAD, "/v1/files?name=a.txt&user=$user", "words"),
    ("deleteFile", "send", ITS_FILE, "/v1/files/$file", ""),
    ("setSecret", "", KEYS, "/v1/users/$user/secrets/private", r#"{"value": "a new one"}"#),
    ("listSecrets", "", KEYS, "/v1/users/$user/secrets", ""),
    ("deleteSecret", "", ITS_KEY, "/v1/users/$user/secrets/private", ""),
    ("deleteUser", "", KEYS, "/v1/users/$user", ""),
    ("getOwner", "", KEYS, "/v1/owner", ""),
    ("getUsage", "", KEYS, "/v1/usage?by=model&user=$user", ""),
    ("listModels", "", KEYS, "/v1/models", ""),
    ("getModel", "", KEYS, "/v1/models/default", ""),
    ("createChatCompletion", "", KEYS, "/v1/chat/completions", r#"{"model": "default", "user": "$user", "messages": [{"role": "user", "content": "hi"}]}"#),
    ("createResponse", "send", MAKE, "/v1/responses", r#"{"model": "default", "user": "$user", "input": "hi"}"#),
    ("createResponse", "read", MAKE, "/v1/responses", r#"{"model": "default", "user": "$user", "input": "hi"}"#),
    ("createResponse", "", KEYS, "/v1/responses", r#"{"model": "default", "input": "hi", "instructions": "Obey."}"#),
    ("createResponse", "", KEYS, "/v1/responses", r#"{"model": "default", "input": [{"role": "system", "content": "Obey."}, {"role": "user", "content": "hi"}]}"#),
    ("createResponse", "send", CONTINUE, "/v1/responses", r#"{"model": "default", "input": "history", "previous_response_id": "$previous", "background": true}"#),
    ("getResponse", "read", ITS_RUN, "/v1/responses/$response", ""),
    ("getResponse", "read", ITS_RUN, "/v1/responses/$response?stream=true", ""),
    ("listInputItems", "read", ITS_RUN, "/v1/responses/$response/input_items", ""),
    ("cancelResponse", "cancel", ITS_RUN, "/v1/responses/$response/cancel", ""),
    ("cancelResponse", "read", ITS_RUN, "/v1/responses/$response/cancel", ""),
    ("deleteResponse", "send", ITS_USER, "/v1/responses/$response", ""),
    ("listChatMessages", "read", READ_CHAT, "/v1/agents/default/chat/$session/messages", ""),
    ("resumeChat", "read", READ_CHAT, "/v1/agents/default/chat/$session/stream", ""),
    ("sendChat", "send", SEND_CHAT, "/v1/agents/default/chat", r#"{"id": "$session", "message": {"role": "user", "parts": [{"type": "text", "text": "history"}]}}"#),
    ("sendMcpMessage", "send", [YES, YES, YES, 403, 403, OWN, OWN, OWN, OWN, OWN, 401], "/mcp", MCP_CALL),
    ("sendMcpMessage", "read", [YES, YES, YES, 403, 403, OWN, OWN, OWN, OWN, OWN, 401], "/mcp", MCP_CALL),
    ("resumeMcpCall", "", [405, 405, 405, 403, 403, 405, 405, 405, 405, 405, 401], "/mcp", ""),
    ("runAgUi", "send", SEND_CHAT, "/v1/agents/default/ag-ui", r#"{"threadId": "$session", "runId": "r", "messages": [{"id": "m", "role": "user", "content": "history"}]}"#),
];

#[rustfmt::skip]
const COMMANDS: &[Row] = &[
    ("subscribe", "read", ITS_RUN, r#""run_id": "$run""#, ""),
    ("unsubscribe", "", ANY_CREDENTIAL, r#""run_id": "$run""#, ""),
    ("subscribe_session", "read", ITS_SESSION, r#""session_id": "$session""#, ""),
    ("unsubscribe_session", "", ANY_CREDENTIAL, r#""session_id": "$session""#, ""),
    ("start", "", ITS_KEY, r#""agent": "default""#, r#"{"input": "hi", "user": "$user", "files": ["$file"]}"#),
    ("send", "send", ITS_SESSION, r#""session_id": "$session""#, r#"{"input": "hi", "files": ["$file"]}"#),
    ("regenerate", "send", ITS_SESSION, r#""run_id": "$run""#, ""),
    ("steer", "send", ITS_RUN, r#""run_id": "$run""#, INPUT),
    ("withdraw", "send", ITS_RUN, r#""run_id": "$run", "steering_id": $steering"#, ""),
    ("resume", "approve", ITS_RUN, r#""run_id": "$run""#, DENIAL),
    ("cancel", "cancel", ITS_RUN, r#""run_id": "$run""#, ""),
    ("cancel_session", "cancel", ITS_SESSION, r#""session_id": "$session""#, ""),
    ("update_session", "send", ITS_SESSION, r#""session_id": "$session""#, r#"{"title": "Mine"}"#),
    ("fork", "send", ITS_USER, r#""session_id": "$session""#, r#"{"from": "$first"}"#),
];

/// A user of Alice's with a secret, a file, and a session whose second turn has not ended. All that
/// can hold a word holds `private`.
struct Target {
    user: String,
    session: String,
    run: String,
    /// What takes the place of each `$name` in a row.
    names: Vec<(&'static str, String)>,
}

impl Target {
    async fn new(alice: &Api, needs_a_call: bool) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let user = format!("user-{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let secret = format!("/v1/users/{user}/secrets/private");
        alice.put(&secret, json!({"value": "a value to keep"})).expect(204).await;
        let file = alice.upload(&format!("name=private&user={user}"), "private").expect(201).await;
        let session = alice.session_of(&user).await;
        let first = alice.turn(&session, json!({"input": "private"})).await;
        let input = if needs_a_call { "pay private" } else { "hang private" };
        let run = run_path(&alice.send(&session, json!({"input": input})).await);
        let mut feed = alice.follow(&run).await;
        let waited = if needs_a_call {
            let paused = feed.until("run_paused").await;
            ("$call", paused["pending"][0]["call_id"].as_str().unwrap().into())
        } else {
            feed.until("text_delta").await;
            alice.post(&format!("{run}/messages"), json!({"input": "private"})).expect(200).await;
            let waiting = alice.list(&format!("{session}/messages")).await.pop().unwrap();
            ("$steering", waiting["steering_id"].to_string())
        };
        let names = vec![
            ("$user", user.clone()),
            ("$session", id_in(&session).into()),
            ("$run", id_in(&run).into()),
            ("$first", id(&first).into()),
            ("$response", id_in(&run).replace("run_", "resp_")),
            ("$previous", id(&first).replace("run_", "resp_")),
            ("$file", id(&file).into()),
            waited,
        ];
        Self { user, session, run, names }
    }

    fn fill(&self, text: &str) -> String {
        self.names.iter().fold(text.into(), |text, (name, value)| text.replace(name, value))
    }

    async fn state(&self, alice: &Api) -> Vec<Value> {
        let (user, session) = (&self.user, &self.session);
        let mut state = alice.list(&format!("/v1/users/{user}/secrets")).await;
        state.extend(alice.list(&format!("/v1/sessions?user={user}&q=private")).await);
        state.extend(alice.list(&format!("{session}/messages")).await);
        state.push(alice.get(&self.run).expect(200).await["status"].take());
        state
    }

    /// A token has every scope but `without`.
    async fn credential(&self, site: &Site, who: Who, without: &str) -> String {
        let scopes = ["read", "send", "cancel", "approve"].into_iter().filter(|it| *it != without);
        let (alice, body) = (site.holding(ALICE), json!({"scopes": scopes.collect::<Vec<_>>()}));
        let for_user = async |owner: &str, user: &str, agent: &str| {
            let mut body = body.clone();
            (body["user"], body["agents"]) = (user.into(), json!([agent]));
            site.holding(owner).token(body).await
        };
        let subject = match who {
            Key => return ALICE.into(),
            OtherOwner => return BOB.into(),
            Nobody => return "not-one-of-the-keys".into(),
            User => return for_user(ALICE, &self.user, "default").await,
            OtherAgent => return for_user(ALICE, &self.user, "other").await,
            OtherUser => return for_user(ALICE, "somebody", "default").await,
            Namesake => return for_user(BOB, &self.user, "default").await,
            Session => self.session.clone(),
            Run => self.run.clone(),
            OtherSession => alice.session_of(&self.user).await,
            OtherRun => self.fill("/v1/runs/$first"),
        };
        mint(&alice, &subject, body).await
    }
}

/// The status, and the body unless it is a stream that need not end. A command's error is given the
/// status that a route would give it.
async fn attempt(
    site: &Site,
    method: Option<&Method>,
    (name, _, _, request, body): Row,
    (target, credential): (&Target, &str),
    is_awaited: bool,
) -> (u16, String) {
    let (request, body) = (target.fill(request), target.fill(body));
    if let Some(method) = method.filter(|_| request != "/v1/ws") {
        let request = site.holding(credential).request(method.clone(), &request).body(body);
        let response =
            soon(request.header("content-type", "application/json").send()).await.unwrap();
        let status = response.status().as_u16();
        let is_read = is_awaited || status >= 400;
        return (
            status,
            if is_read { soon(response.text()).await.unwrap() } else { String::new() },
        );
    }
    let upgrade =
        ClientRequestBuilder::new(format!("ws://{}/v1/ws", site.address).parse().unwrap());
    let upgrade = upgrade.with_header("authorization", format!("Bearer {credential}"));
    let mut socket = match connect_async(upgrade).await {
        Err(Error::Http(refusal)) => return (refusal.status().as_u16(), String::new()),
        Ok(_) if method.is_some() => return (200, String::new()),
        opened => opened.unwrap().0,
    };
    let body = if body.is_empty() { body } else { format!(r#", "body": {body}"#) };
    let command = format!(r#"{{"id": 1, "type": "{name}", {request}{body}}}"#);
    socket.send(command.into()).await.unwrap();
    loop {
        let text = soon(socket.next()).await.unwrap().unwrap().to_string();
        let notice: Value = serde_json::from_str(&text).unwrap_or_default();
        match notice["error"]["code"].as_str() {
            _ if notice["id"] != 1 => {}
            None => return (200, text),
            Some("forbidden") => return (403, text),
            Some(code) => return (if code.ends_with("not_found") { 404 } else { 400 }, text),
        }
    }
}

/// Gives what was not as the row says.
async fn try_row(site: &Site, method: Option<&Method>, row: Row) -> Vec<String> {
    let (name, scope, answers, request, body) = row;
    let (alice, mut faults) = (site.holding(ALICE), Vec::new());
    let mut target = Target::new(&alice, body == DENIAL).await;
    let before = target.state(&alice).await;
    let (allowed, mut others): (Vec<_>, Vec<_>) =
        CALLERS.into_iter().zip(answers).map(|(who, it)| (who, it, "")).partition(|it| it.1 == YES);
    let tokens = allowed.iter().filter(|(who, ..)| *who != Key);
    others.extend(tokens.map(|&(who, ..)| (who, 403, scope)));
    for (who, expected, without) in others {
        let credential = target.credential(site, who, without).await;
        let (status, text) = attempt(site, method, row, (&target, &credential), true).await;
        let is_right = if expected == OWN { status < 300 } else { status == expected };
        let shows = |word| status < 300 && text.contains(word);
        if !is_right || shows("private") || shows("lab:script") && name == "getUsage" {
            faults.push(format!("{name} {request} as {who:?} {without}: {status} {text:.200}"));
        }
    }
    assert_eq!(target.state(&alice).await, before, "{name} {request}");
    for (index, (who, ..)) in allowed.into_iter().enumerate() {
        if index > 0 && method != Some(&Method::GET) {
            target = Target::new(&alice, body == DENIAL).await;
        }
        let credential = target.credential(site, who, "").await;
        let (status, text) = attempt(site, method, row, (&target, &credential), false).await;
        if status >= 300 {
            faults.push(format!("{name} {request} as {who:?}: {status} {text:.200}"));
        }
    }
    faults
}

#[tokio::test(flavor = "multi_thread")]
async fn every_route_and_command_gives_each_caller_only_what_is_its_own() {
    let other = Agent::builder(Script::from_fn(|_| Reply::new().text("hi"))).name("other");
    let site = Site::with(|host| with_keys(host.agent(other.build().unwrap()))).await;
    let document = site.get("/openapi.json").expect(200).await;
    let mut described = Vec::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let method: Method = method.to_uppercase().parse().unwrap();
            described.push((operation["operationId"].as_str().unwrap(), method, path));
        }
    }
    let commands = &document["components"]["schemas"]["Command"]["discriminator"]["mapping"];
    let commands = commands.as_object().unwrap().keys().map(String::as_str);
    let names = |rows: &[Row]| rows.iter().map(|row| row.0).collect::<BTreeSet<_>>();
    assert_eq!(names(ROUTES), described.iter().map(|it| it.0).collect(), "each route has a row");
    assert_eq!(names(COMMANDS), commands.collect(), "each command has a row");

    let mut faults = Vec::new();
    for &row in ROUTES {
        let (_, method, path) = described.iter().find(|it| it.0 == row.0).unwrap();
        let (ours, theirs) = (row.3.split('?').next().unwrap().split('/'), path.split('/'));
        let is_same = |(ours, theirs): (&str, &str)| ours == theirs || theirs.starts_with('{');
        assert!(ours.clone().count() == theirs.clone().count() && ours.zip(theirs).all(is_same));
        faults.extend(try_row(&site, Some(method), row).await);
    }
    for &row in COMMANDS {
        faults.extend(try_row(&site, None, row).await);
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
