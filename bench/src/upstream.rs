//! A Chat Completions mock that is cheaper than anything that reads it. Each event is one HTTP chunk
//! of about 260 bytes, as OpenAI sends them.

use std::{io::Write, time::Duration};

use anyhow::{Context, Result};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::{Instant, sleep_until},
};

use crate::{
    process,
    workload::{Content, MARK, WORDS, Workload},
};

const HEAD: &[u8] =
    b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";
const ENVELOPE: &str = r#"data: {"id":"chatcmpl-0123456789abcdefghijklmnopqrs","object":"chat.completion.chunk","created":1790000000,"model":"bench-2026-01-01","system_fingerprint":"fp_0123456789","choices":"#;
const BURST_WRITE_BYTES: usize = 64 * 1024;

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
        let name = &body[body.find(MARK).context("no workload")?..];
        let mut workload: Workload = name.split('"').next().unwrap_or_default().parse()?;
        if body.contains(r#""role":"tool""#) {
            workload = Workload::burst(Content::Words, 0);
        }
        stream(socket.get_mut(), workload, &mut random).await?;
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
    random: &mut fastrand::Rng,
) -> Result<()> {
    let is_call = workload.content == Content::Arguments;
    let arguments = |text: &str| {
        format!(r#"{{"tool_calls":[{{"index":0,"function":{{"arguments":"{text}"}}}}]}}"#)
    };
    let mut out = HEAD.to_vec();
    let opening = match is_call {
        true => {
            r#"{"role":"assistant","tool_calls":[{"index":0,"id":"c","type":"function","function":{"name":"save","arguments":"{\"text\":\""}}]}"#
        }
        false => r#"{"role":"assistant"}"#,
    };
    push_choice(&mut out, opening, "null")?;

    // Paced streams are spread evenly over the gap, as unrelated runs would be.
    let gap = Duration::from_millis(workload.gap_ms);
    let mut due = Instant::now() + gap.mul_f64(random.f64());
    for _ in 0..workload.deltas {
        if !gap.is_zero() || out.len() > BURST_WRITE_BYTES {
            socket.write_all(&out).await?;
            out.clear();
        }
        if !gap.is_zero() {
            sleep_until(due).await;
            due += gap;
        }
        let word = &WORDS[random.usize(..WORDS.len())];
        let delta = match workload.content {
            Content::Words => format!(r#"{{"content":"{word}"}}"#),
            Content::Arguments => arguments(word),
            Content::Clock => format!(r#"{{"content":"@{}"}}"#, process::clock_micros()),
        };
        push_choice(&mut out, &delta, "null")?;
    }
    if is_call {
        push_choice(&mut out, &arguments(r#"\"}"#), "null")?;
    }
    push_choice(&mut out, "{}", if is_call { r#""tool_calls""# } else { r#""stop""# })?;
    let usage =
        format!(r#"[],"usage":{{"prompt_tokens":9,"completion_tokens":{}}}}}"#, workload.deltas);
    push_chunk(&mut out, &[ENVELOPE, &usage])?;
    push_chunk(&mut out, &["data: [DONE]"])?;
    out.extend(b"0\r\n\r\n");
    Ok(socket.write_all(&out).await?)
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
