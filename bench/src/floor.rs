//! The parsing floor: one borrowed `serde_json` parse of each event, which reads nothing but its text.

use std::borrow::Cow;

use anyhow::Result;
use reqwest::Response;
use runstream::Dialect;
use serde::Deserialize;

use crate::frames;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Text<'a> {
    #[serde(borrow, alias = "content")]
    text: Cow<'a, str>,
}

/// An event of Anthropic's or Bedrock's, or a choice in Chat Completions.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta<'a> {
    #[serde(borrow)]
    delta: Text<'a>,
}

#[derive(Deserialize)]
struct Chat<'a> {
    #[serde(borrow)]
    choices: Vec<Delta<'a>>,
}

#[derive(Deserialize)]
struct Responses<'a> {
    #[serde(borrow, default)]
    delta: Cow<'a, str>,
}

#[derive(Deserialize)]
struct Gemini<'a> {
    #[serde(borrow)]
    candidates: [Candidate<'a>; 1],
}

#[derive(Deserialize)]
struct Candidate<'a> {
    #[serde(borrow)]
    content: Parts<'a>,
}

#[derive(Deserialize)]
struct Parts<'a> {
    #[serde(borrow)]
    parts: [Text<'a>; 1],
}

/// Gives the bytes of text in the response.
pub(crate) async fn parse(response: Response, dialect: Dialect) -> Result<usize> {
    let mut bytes = 0;
    let each = |frame: &[u8]| {
        let line = memchr::memrchr(b'\n', frame).map_or(frame, |end| &frame[end + 1..]);
        bytes += text_bytes(line.strip_prefix(b"data: ").unwrap_or(line), dialect)?;
        Ok(())
    };
    match dialect {
        Dialect::Bedrock => frames::read_with(response, frames::aws_payload, each).await?,
        Dialect::Gemini => frames::read_with(response, frames::ending_in("\r\n\r\n"), each).await?,
        _ => frames::read(response, each).await?,
    }
    Ok(bytes)
}

fn text_bytes(json: &[u8], dialect: Dialect) -> Result<usize> {
    use serde_json::from_slice;
    Ok(match dialect {
        _ if json == b"[DONE]" => 0,
        Dialect::OpenAiResponses => from_slice::<Responses<'_>>(json)?.delta.len(),
        Dialect::Anthropic | Dialect::Bedrock => from_slice::<Delta<'_>>(json)?.delta.text.len(),
        Dialect::Gemini => {
            from_slice::<Gemini<'_>>(json)?.candidates[0].content.parts[0].text.len()
        }
        _ => from_slice::<Chat<'_>>(json)?.choices.first().map_or(0, |it| it.delta.text.len()),
    })
}
