//! Cached statements, and SQLite's errors in our words.

use std::time::{SystemTime, UNIX_EPOCH};

use rusqlite::{Connection, ErrorCode, OptionalExtension, Params, Row, ffi};

use super::space;
use crate::{Result, StoreError};

pub(super) trait Sql {
    fn change(&self, sql: &str, params: impl Params) -> Result<usize>;

    fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>>;

    fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>>;

    /// The one number that the statement gives, or 0 if it gives none.
    fn number(&self, sql: &str, params: impl Params) -> Result<i64> {
        Ok(self.first(sql, params, |row| row.get::<_, Option<i64>>(0))?.flatten().unwrap_or(0))
    }
}

impl Sql for Connection {
    fn change(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.prepare_cached(sql)?.execute(params)?)
    }

    fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?)
    }
}

/// Does `work` in a transaction, which is rolled back if anything fails.
pub(super) fn transaction<T>(db: &Connection, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome = db.change("BEGIN", []).and_then(|_| {
        let pages = space::pages(db)?;
        let value = work()?;
        space::check_growth(db, pages)?;
        db.change("COMMIT", [])?;
        Ok(value)
    });
    if !db.is_autocommit() {
        db.change("ROLLBACK", [])?;
    }
    outcome
}

pub(super) fn now_micros() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as i64
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        if let rusqlite::Error::FromSqlConversionFailure(.., cause) = error {
            return Self::Damaged(cause.to_string());
        }
        if error.sqlite_extended_error_code() == Some(ffi::SQLITE_CONSTRAINT_FUNCTION) {
            return Self::Damaged("a compressed value cannot be read".into());
        }
        let advice = match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => " Delete some sessions, or free space on its disk.",
            Some(ErrorCode::SystemIoFailure) => " Check that its disk works and has space.",
            Some(ErrorCode::DatabaseCorrupt) => " Restore it from a backup.",
            Some(ErrorCode::DatabaseBusy) => " Close the other program that is writing to it.",
            _ => "",
        };
        Self::Failed(format!("The SQLite store failed: {error}.{advice}"))
    }
}
