//! A Chat Completions mock that is cheaper than anything that reads it. Each event is one HTTP chunk
//! of about 260 bytes, as OpenAI sends them.

use std::{
    io::Write,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::{Instant, sleep_until},
};

use crate::{
    process,
    workload::{Content, MARK, WIDE_WORDS, WORDS, Workload},
};

const HEAD: &[u8] =
    b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";
const ENVELOPE: &str = r#"data: {"id":"chatcmpl-0123456789abcdefghijklmnopqrs","object":"chat.completion.chunk","created":1790000000,"model":"bench-2026-01-01","system_fingerprint":"fp_0123456789","choices":"#;
const BURST_WRITE_BYTES: usize = 64 * 1024;

/// Bytes of all requests and responses so far. A request with no body asks for it.
static TRAFFIC: AtomicUsize = AtomicUsize::new(0);

pub(crate) async fn serve() -> Result<()> {
    let listener = process::listen()?;
    for seed in 0.. {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        // A connection ends with an error when its reader goes away.
        tokio::spawn(answer_requests(BufReader::new(socket), fastrand::Rng::with_seed(seed)));
    }
    Ok(())
}

async fn answer_requests(
    mut socket: BufReader<TcpStream>,
    mut random: fastrand::Rng,
) -> Result<()> {
    loop {
        let body = read_body(&mut socket).await?;
        if body.is_empty() {
            let total = TRAFFIC.load(Ordering::Relaxed);
            let response = format!("HTTP/1.1 200 OK\r\ncontent-length: 20\r\n\r\n{total:20}");
            socket.write_all(response.as_bytes()).await?;
            continue;
        }
        TRAFFIC.fetch_add(body.len(), Ordering::Relaxed);
        let name = &body[body.find(MARK).context("no workload")?..];
        let workload: Workload = name.split(['"', '\\']).next().unwrap_or_default().parse()?;
        let results = body.matches(r#""role":"tool""#).count() as u64;
        // The libraries offer a tool of the benchmark's, and the server its built-in ones.
        let (tool, field) = match body.contains(r#""name":"save""#) {
            true => ("save", "text"),
            false => ("glob", "pattern"),
        };
        let call = format!(
            r#"{{"index":0,"id":"c{results}","type":"function","function":{{"name":"{tool}","arguments":"{{\"{field}\":\""}}}}"#
        );
        let (response, input_tokens) = (workload.response(results), body.len() as u64 / 4);
        stream(socket.get_mut(), response, &call, input_tokens, &mut random).await?;
    }
}

async fn read_body(socket: &mut BufReader<TcpStream>) -> Result<String> {
    let mut length = 0;
    loop {
        let mut line = String::new();
        anyhow::ensure!(socket.read_line(&mut line).await? > 0, "closed");
        if let Some(value) = line.to_lowercase().strip_prefix("content-length:") {
            length = value.trim().parse()?;
        } else if line == "\r\n" {
            let mut body = vec![0; length];
            socket.read_exact(&mut body).await?;
            return Ok(String::from_utf8(body)?);
        }
    }
}

async fn stream(
    socket: &mut TcpStream,
    workload: Workload,
    call: &str,
    input: u64,
    random: &mut fastrand::Rng,
) -> Result<()> {
    let is_call = matches!(workload.content, Content::Arguments | Content::WideArguments);
    let arguments = |text: &str| {
        format!(r#"{{"tool_calls":[{{"index":0,"function":{{"arguments":"{text}"}}}}]}}"#)
    };
    let mut out = HEAD.to_vec();
    let opening = match is_call {
        true => &format!(r#"{{"role":"assistant","tool_calls":[{call}]}}"#),
        false => r#"{"role":"assistant"}"#,
    };
    push_choice(&mut out, opening, "null")?;

    // Paced streams are spread evenly over the gap, as unrelated runs would be.
    let gap = Duration::from_millis(workload.gap_ms);
    let mut due = Instant::now() + gap.mul_f64(random.f64());
    for _ in 0..workload.deltas {
        if !gap.is_zero() || out.len() > BURST_WRITE_BYTES {
            send(socket, &mut out).await?;
        }
        if !gap.is_zero() {
            sleep_until(due).await;
            due += gap;
        }
        let mut word = || WORDS[random.usize(..WORDS.len())].as_str();
        let delta = match workload.content {
            Content::Words | Content::Steps => format!(r#"{{"content":"{}"}}"#, word()),
            Content::Arguments => arguments(word()),
            Content::WideArguments => {
                arguments(&(0..WIDE_WORDS).map(|_| word()).collect::<String>())
            }
            Content::Clock => format!(r#"{{"content":"@{}"}}"#, process::clock_micros()),
        };
        push_choice(&mut out, &delta, "null")?;
    }
    if is_call {
        push_choice(&mut out, &arguments(r#"\"}"#), "null")?;
    }
    push_choice(&mut out, "{}", if is_call { r#""tool_calls""# } else { r#""stop""# })?;
    let (output, total) = (workload.deltas, workload.deltas + input);
    let usage = format!(
        r#"[],"usage":{{"prompt_tokens":{input},"completion_tokens":{output},"total_tokens":{total}}}}}"#
    );
    push_chunk(&mut out, &[ENVELOPE, &usage])?;
    push_chunk(&mut out, &["data: [DONE]"])?;
    out.extend(b"0\r\n\r\n");
    send(socket, &mut out).await
}

async fn send(socket: &mut TcpStream, out: &mut Vec<u8>) -> Result<()> {
    TRAFFIC.fetch_add(out.len(), Ordering::Relaxed);
    socket.write_all(out).await?;
    out.clear();
    Ok(())
}

fn push_choice(out: &mut Vec<u8>, delta: &str, finish: &str) -> std::io::Result<()> {
    let between = r#","logprobs":null,"finish_reason":"#;
    push_chunk(out, &[ENVELOPE, r#"[{"index":0,"delta":"#, delta, between, finish, "}]}"])
}

fn push_chunk(out: &mut Vec<u8>, pieces: &[&str]) -> std::io::Result<()> {
    write!(out, "{:x}\r\n", pieces.iter().map(|piece| piece.len()).sum::<usize>() + 2)?;
    pieces.iter().for_each(|piece| out.extend(piece.as_bytes()));
    Write::write_all(out, b"\n\n\r\n")
}
