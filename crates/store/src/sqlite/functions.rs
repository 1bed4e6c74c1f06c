//! The functions that statements and triggers use to read what is compressed. An error in one means
//! that the store is damaged.

use rusqlite::{
    Connection, Error,
    functions::{Context, FunctionFlags},
};

use super::search;
use crate::{
    Lines, Result,
    packing::{damaged, unpack_all},
};

/// `unpack_words` gives a message's words, and `last_event` the JSON of a segment's last event.
pub(super) fn register(db: &Connection) -> Result<()> {
    define(db, "unpack_words", search::spell_out)?;
    define(db, "last_event", |bytes| {
        Lines::new(0, bytes).iter().last().map(|line| line.json.to_vec()).unwrap_or_default()
    })
}

fn define(db: &Connection, name: &str, pick: fn(Vec<u8>) -> Vec<u8>) -> Result<()> {
    let text = move |call: &Context<'_>| {
        let frame = call.get_raw(0).as_blob().map_err(damaged)?;
        String::from_utf8(pick(unpack_all(&[frame])?)).map_err(damaged)
    };
    let flags = FunctionFlags::SQLITE_DETERMINISTIC | FunctionFlags::SQLITE_INNOCUOUS;
    Ok(db.create_scalar_function(name, 1, flags, move |call| {
        text(call).map_err(|error| Error::UserFunctionError(error.into()))
    })?)
}
