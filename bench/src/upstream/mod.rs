//! A mock provider that is cheaper than anything that reads it. A request's path chooses the dialect,
//! and its prompt the workload.

mod answer;
pub(crate) mod tls;

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use runstream::Dialect;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    time::{Instant, sleep_until},
};

use self::answer::{Answer, Call};
use crate::{
    process,
    workload::{Content, MARK, WIDE_WORDS, Workload, prose, word},
};

const BURST_WRITE_BYTES: usize = 64 * 1024;

/// How the path of a request in this dialect ends.
pub(crate) fn path_of(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::OpenAiResponses => "/responses",
        Dialect::Anthropic => "/messages",
        Dialect::Gemini => "/models/bench:streamGenerateContent",
        Dialect::Bedrock => "/converse-stream",
        _ => "/chat/completions",
    }
}

/// With a folder that [`tls::make_certificates`] has filled, it takes only TLS.
pub(crate) async fn serve(certificates: Option<PathBuf>) -> Result<()> {
    let acceptor = certificates.as_deref().map(tls::acceptor).transpose()?;
    let listener = process::listen()?;
    for seed in 0.. {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let (acceptor, random) = (acceptor.clone(), fastrand::Rng::with_seed(seed));
        // A connection ends with an error when its reader goes away.
        tokio::spawn(async move {
            match acceptor {
                Some(acceptor) => answer_requests(acceptor.accept(socket).await?, random).await,
                None => answer_requests(socket, random).await,
            }
        });
    }
    Ok(())
}

async fn answer_requests(
    socket: impl AsyncRead + AsyncWrite + Unpin,
    mut random: fastrand::Rng,
) -> Result<()> {
    let mut socket = BufReader::new(socket);
    loop {
        let (dialect, body) = read_request(&mut socket).await?;
        let name = &body[body.find(MARK).context("no workload")?..];
        let workload: Workload = name.split(['"', '\\']).next().unwrap_or_default().parse()?;
        let results = body.matches(r#""role":"tool""#).count() as u64;
        let workload = workload.response(results);
        // The libraries offer a tool of the benchmark's, and the server its built-in ones.
        let call = match body.contains(r#""name":"save""#) {
            true => Call { number: results, tool: "save", field: "text" },
            false => Call { number: results, tool: "glob", field: "pattern" },
        };
        let is_call = matches!(workload.content, Content::Arguments | Content::WideArguments);
        let answer = Answer::begin(dialect, is_call.then_some(call), body.len() as u64 / 4);
        stream(&mut socket, answer, workload, &mut random).await?;
    }
}

async fn read_request(socket: &mut BufReader<impl AsyncRead + Unpin>) -> Result<(Dialect, String)> {
    let (mut first, mut length) = (String::new(), 0);
    ensure!(socket.read_line(&mut first).await? > 0, "closed");
    let dialect = Dialect::ALL.iter().copied().find(|dialect| first.contains(path_of(*dialect)));
    loop {
        let mut line = String::new();
        ensure!(socket.read_line(&mut line).await? > 0, "closed");
        if let Some(value) = line.to_lowercase().strip_prefix("content-length:") {
            length = value.trim().parse()?;
        } else if line == "\r\n" {
            let mut body = vec![0; length];
            socket.read_exact(&mut body).await?;
            // The proxies pass on the path that they were asked for.
            return Ok((dialect.unwrap_or(Dialect::OpenAiChat), String::from_utf8(body)?));
        }
    }
}

async fn stream(
    socket: &mut (impl AsyncWrite + Unpin),
    mut answer: Answer,
    workload: Workload,
    random: &mut fastrand::Rng,
) -> Result<()> {
    // Paced streams are spread evenly over the gap, as unrelated runs would be.
    let gap = Duration::from_millis(workload.gap_ms);
    let mut due = Instant::now() + gap.mul_f64(random.f64());
    for _ in 0..workload.deltas {
        if !gap.is_zero() || answer.unsent.len() > BURST_WRITE_BYTES {
            send(socket, &mut answer.unsent).await?;
        }
        if !gap.is_zero() {
            sleep_until(due).await;
            due += gap;
        }
        match workload.content {
            Content::Words | Content::Steps => answer.text(prose(random)),
            Content::Clock => answer.text(&format!("@{}", process::clock_micros())),
            Content::Arguments => answer.arguments(word(random)),
            Content::WideArguments => {
                answer.arguments(&(0..WIDE_WORDS).map(|_| word(random)).collect::<String>())
            }
        }
    }
    answer.end();
    send(socket, &mut answer.unsent).await
}

async fn send(socket: &mut (impl AsyncWrite + Unpin), unsent: &mut Vec<u8>) -> Result<()> {
    socket.write_all(unsent).await?;
    unsent.clear();
    Ok(socket.flush().await?)
}
