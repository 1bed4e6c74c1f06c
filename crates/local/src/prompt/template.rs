//! A model's own chat template, rendered as Transformers would render it.

use std::io;

use minijinja::{
    Environment, Error, ErrorKind,
    syntax::SyntaxConfig,
    value::{Kwargs, Serde},
};
use serde::Serialize;
use serde_json::{
    Serializer, Value, json,
    ser::{Formatter, PrettyFormatter},
};

use crate::checkpoint::Checkpoint;

const NAME: &str = "chat template";

pub(super) struct Template(Environment<'static>);

impl Template {
    pub(super) fn new(checkpoint: &Checkpoint) -> Result<Self, Error> {
        let mut jinja = Environment::new();
        jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        jinja.add_filter("tojson", tojson);
        jinja.add_function("raise_exception", |message: String| -> Result<String, Error> {
            Err(Error::new(ErrorKind::InvalidOperation, message))
        });
        jinja.add_global("bos_token", checkpoint.bos_token.clone());
        jinja.add_global("eos_token", checkpoint.eos_token.clone());
        jinja.add_template_owned(NAME, checkpoint.chat_template.clone())?;
        Ok(Self(jinja))
    }

    /// `tools` is a list or null. With `open_reply`, the text ends where the model is to go on.
    pub(super) fn render(
        &self,
        messages: &Value,
        tools: &Value,
        open_reply: bool,
    ) -> Result<String, Error> {
        let context =
            json!({"messages": messages, "tools": tools, "add_generation_prompt": open_reply});
        self.0.get_template(NAME)?.render(Serde(context))
    }
}

/// JSON as Python writes it, which is how models have seen it: with a space after `,` and `:`.
pub(super) fn spaced_json(value: &impl Serialize) -> serde_json::Result<String> {
    write_json(value, Spaced)
}

/// Unlike Jinja's own filter, this leaves `<`, `>`, `&` and `'` as they are.
fn tojson(value: &minijinja::Value, options: Kwargs) -> Result<String, Error> {
    let json = match options.get::<Option<u8>>("indent")? {
        Some(width) => write_json(value, PrettyFormatter::with_indent(&vec![b' '; width.into()])),
        None => spaced_json(value),
    };
    json.map_err(|error| Error::new(ErrorKind::InvalidOperation, error.to_string()))
}

fn write_json(value: &impl Serialize, formatter: impl Formatter) -> serde_json::Result<String> {
    let mut bytes = Vec::new();
    value.serialize(&mut Serializer::with_formatter(&mut bytes, formatter))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

struct Spaced;

impl Formatter for Spaced {
    fn begin_array_value<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        first: bool,
    ) -> io::Result<()> {
        out.write_all(if first { b"" } else { b", " })
    }

    fn begin_object_key<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        first: bool,
    ) -> io::Result<()> {
        self.begin_array_value(out, first)
    }

    fn begin_object_value<W: ?Sized + io::Write>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b": ")
    }
}
