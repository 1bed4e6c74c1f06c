//! `[models]`, and the way to a provider.

use std::{
    io::{self, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    thread,
};

use crate::support::*;

#[test]
fn a_profile_says_what_a_model_takes() {
    let project = Project::new([Reply::new().text("Done.")]);
    let agent =
        "[agents.default]\nmodel = 'lab:prod'\ntemperature = 0.5\nreasoning_effort = 'xhigh'";
    let profile = "[models.'lab:prod'.profile]\nlike = 'o3'\neffort_values = { high = 'top' }";
    project.configure(&format!("{agent}\n{profile}"));
    project.command(&["run", "Go."]).finish().exited(0);
    let body = project.upstream.requests().remove(0).body;
    assert_eq!((&body["model"], &body["reasoning_effort"]), (&json!("prod"), &json!("top")));
    assert_eq!(body.get("temperature"), None);

    project.configure(&format!("{agent}\n{profile}\ntemperature = 'no'"));
    let refused = project.command(&["run", "Go."]).finish().exited(2);
    refused.complained("runstream.toml:8").complained("never");
}

/// Serves one SOCKS5 connection, which goes to `upstream` whatever name it asks for.
fn socks_proxy(upstream: SocketAddr) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        let (client, _) = listener.accept()?;
        let read = |count: usize| {
            let mut bytes = vec![0; count];
            (&client).read_exact(&mut bytes).map(|()| bytes)
        };
        read(read(2)?[1].into())?;
        (&client).write_all(&[5, 0])?;
        read(usize::from(read(5)?[4]) + 2)?;
        (&client).write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
        let server = TcpStream::connect(upstream)?;
        let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
        thread::spawn(move || io::copy(&mut from, &mut to));
        io::copy(&mut &server, &mut &client)
    });
    address
}

#[test]
fn a_provider_is_reached_through_a_socks_proxy() {
    let project = Project::new([Reply::new().text("Through.")]);
    let proxy = format!("socks5h://{}", socks_proxy(project.upstream.address()));
    let flags = ["run", "--model", "openai-chat:m", "--base-url", "http://model.invalid/v1", "Go."];
    let ran = project.command(&flags).env("ALL_PROXY", proxy).finish().exited(0);
    assert_eq!(ran.stdout.trim(), "Through.");
}
