//! Values on their way to and from PostgreSQL, and its errors in our words.

use std::{
    error::Error,
    time::{SystemTime, UNIX_EPOCH},
};

use bytes::BytesMut;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use runstream_protocol::Timestamp;
use serde::de::DeserializeOwned;
use tokio_postgres::{
    Row,
    error::DbError,
    types::{FromSql, IsNull, ToSql, Type, accepts, to_sql_checked},
};

use crate::{
    Blob, Lines, Refusal, Result, StoreError,
    packing::{damaged, pack_parts},
};

/// The code with which our functions refuse a request.
const REFUSED: &str = "RS001";

pub(super) type Params = Vec<(Box<dyn ToSql + Send + Sync>, Type)>;

/// With the types stated, a statement takes one round trip and leaves nothing on its connection.
pub(super) trait Param: ToSql + Send + Sync + 'static {
    const TYPE: Type;
}

macro_rules! types {
    ($($rust:ty: $one:ident $many:ident,)*) => {$(
        impl Param for $rust { const TYPE: Type = Type::$one; }
        impl Param for Vec<$rust> { const TYPE: Type = Type::$many; }
        impl Param for Vec<Option<$rust>> { const TYPE: Type = Type::$many; }
    )*};
}

types! {
    bool: BOOL BOOL_ARRAY,
    f64: FLOAT8 FLOAT8_ARRAY,
    i64: INT8 INT8_ARRAY,
    &'static str: TEXT TEXT_ARRAY,
    String: TEXT TEXT_ARRAY,
    Vec<u8>: BYTEA BYTEA_ARRAY,
    Lines: BYTEA BYTEA_ARRAY,
}

impl ToSql for Lines {
    fn to_sql(
        &self,
        kind: &Type,
        out: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn Error + Send + Sync>> {
        self.bytes().to_sql(kind, out)
    }

    accepts!(BYTEA);
    to_sql_checked!();
}

impl<T: Param> Param for Option<T> {
    const TYPE: Type = T::TYPE;
}

pub(super) fn typed<T: Param>(value: T) -> (Box<dyn ToSql + Send + Sync>, Type) {
    (Box::new(value), T::TYPE)
}

macro_rules! params {
    ($($value:expr),* $(,)?) => { vec![$($crate::postgres::sql::typed($value)),*] };
}
pub(super) use params;

/// A name as it is stored: ASCII, with no NUL and no space.
pub(super) fn name(text: &str) -> String {
    const SPECIAL: &AsciiSet = &CONTROLS.add(b' ').add(b'%');
    utf8_percent_encode(text, SPECIAL).to_string()
}

pub(super) fn decode(name: &str) -> String {
    percent_decode_str(name).decode_utf8_lossy().into_owned()
}

/// A cursor or a limit too large for the database is as good as its largest number.
pub(super) fn number(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// Four arrays with an entry for each part of each blob: its label, its id, the part's number and
/// the part. A blob that is only to be held has one null part.
pub(super) fn blob_parts<'a, L: Clone>(blobs: impl Iterator<Item = (L, &'a Blob)>) -> Result<Params>
where
    Vec<L>: Param,
{
    let (mut labels, mut ids, mut numbers, mut parts) = (vec![], vec![], vec![], vec![]);
    for (label, blob) in blobs {
        let only_held = blob.content.is_empty().then_some(Ok(None));
        let stored = pack_parts(&blob.content).map(|part| part.map(Some));
        for (number, part) in (0_i64..).zip(stored.chain(only_held)) {
            labels.push(label.clone());
            ids.push(blob.id.clone());
            numbers.push(number);
            parts.push(part?);
        }
    }
    Ok(params![labels, ids, numbers, parts])
}

/// A row's columns, by name.
pub(super) struct Fields(pub(super) Row);

impl Fields {
    pub(super) fn get<'a, T: FromSql<'a>>(&'a self, column: &str) -> Result<T> {
        self.0.try_get(column).map_err(damaged)
    }

    pub(super) fn count(&self, column: &str) -> Result<u64> {
        self.get::<i64>(column)?.try_into().map_err(damaged)
    }

    pub(super) fn count_if_any(&self, column: &str) -> Result<Option<u64>> {
        self.get::<Option<i64>>(column)?.map(u64::try_from).transpose().map_err(damaged)
    }

    pub(super) fn name<T: From<String>>(&self, column: &str) -> Result<T> {
        Ok(decode(self.get(column)?).into())
    }

    pub(super) fn name_if_any<T: From<String>>(&self, column: &str) -> Result<Option<T>> {
        Ok(self.get::<Option<&str>>(column)?.map(|name| decode(name).into()))
    }

    pub(super) fn text(&self, column: &str) -> Result<Option<String>> {
        self.get::<Option<Vec<u8>>>(column)?.map(String::from_utf8).transpose().map_err(damaged)
    }

    pub(super) fn json<T: DeserializeOwned>(&self, column: &str) -> Result<T> {
        Ok(serde_json::from_slice(self.get::<Option<&[u8]>>(column)?.unwrap_or(b"null"))?)
    }

    pub(super) fn time(&self, column: &str) -> Result<Timestamp> {
        self.get(column).map(time)
    }
}

pub(super) fn time(time: SystemTime) -> Timestamp {
    Timestamp::from_unix_millis(number(
        time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis(),
    ))
}

pub(super) fn lease_is_short() -> StoreError {
    StoreError::Failed("This node's lease was not renewed in time. It is being renewed.".into())
}

fn refusal(error: &DbError) -> Option<StoreError> {
    let what = decode(error.detail().unwrap_or_default());
    let refusal = match Some(error.message()).filter(|_| error.code().code() == REFUSED)? {
        "queue_too_large" => Refusal::QueueTooLarge(what.parse().ok()?),
        "queue_full" => Refusal::QueueFull(what.parse().ok()?),
        "unknown_blob" => Refusal::UnknownBlob,
        "conflict" => Refusal::Conflict,
        "lease_expired" => return Some(lease_is_short()),
        _ => return None,
    };
    Some(refusal.into())
}

/// What to do about the first mistakes that people make, by words of the error.
const ADVICE: [(&str, &str); 3] = [
    ("password missing", " Set PGPASSWORD."),
    ("UnknownIssuer", " Name the file of the server's certificate authority in `sslrootcert`."),
    ("permission denied for database", " The role needs CONNECT and, at first, CREATE on it."),
];

/// The server's details are left out, since they can quote a row.
impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        let why = match (error.as_db_error(), error.source()) {
            (Some(error), _) => match refusal(error) {
                Some(refusal) => return refusal,
                None => error.message().into(),
            },
            (None, Some(cause)) => format!("{error}: {cause}"),
            (None, None) => error.to_string(),
        };
        let advice = ADVICE.iter().find(|(sign, _)| why.contains(sign)).map_or("", |it| it.1);
        Self::Failed(format!("The PostgreSQL store failed: {why}.{advice}"))
    }
}
