//! Running one test on both kinds of store.

use std::{fs, path::PathBuf};

use runstream_testkit::Postgres;
use tempfile::TempDir;

use crate::support::*;

/// Makes a test for SQLite and one for PostgreSQL of each function, which takes a [`Place`].
macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {
        mod sqlite {
            $(#[tokio::test]
            async fn $test() {
                super::$test(crate::stores::Place::sqlite()).await;
            })*
        }
        mod postgres {
            $(#[tokio::test]
            async fn $test() {
                let Some(place) = crate::stores::Place::postgres() else { return };
                super::$test(place).await;
            })*
        }
    };
}

/// A store, and a folder for the workspaces of its hosts.
pub(crate) struct Place {
    pub(crate) database: Database,
    folder: TempDir,
}

pub(crate) enum Database {
    Sqlite(Disk),
    Postgres(&'static Postgres, String),
}

impl Place {
    pub(crate) fn sqlite() -> Self {
        Self { database: Database::Sqlite(Disk::new()), folder: tempfile::tempdir().unwrap() }
    }

    pub(crate) fn postgres() -> Option<Self> {
        let cluster = Postgres::shared()?;
        let database = Database::Postgres(cluster, cluster.new_database());
        Some(Self { database, folder: tempfile::tempdir().unwrap() })
    }

    pub(crate) fn workspaces(&self) -> PathBuf {
        self.folder.path().into()
    }

    /// Another host of the store.
    pub(crate) async fn host(&self, agent: &Agent) -> HostBuilder {
        let host = match &self.database {
            Database::Sqlite(disk) => Host::builder(disk.store.clone()),
            Database::Postgres(_, url) => Host::builder(PostgresStore::connect(url).await.unwrap()),
        };
        host.agent(agent.clone()).workspaces(self.workspaces()).secrets_keys([[1; 32]])
    }

    pub(crate) async fn serve(&self, agent: &Agent) -> (Host, Tenant) {
        serve(self.host(agent).await).await
    }

    /// The number that a statement gives. Tables are named without their schema.
    pub(crate) fn number(&self, sql: &str) -> i64 {
        match &self.database {
            Database::Sqlite(disk) => {
                let db = rusqlite::Connection::open(disk.folder.path().join("runs.db")).unwrap();
                db.query_row(sql, [], |row| row.get(0)).unwrap()
            }
            Database::Postgres(cluster, url) => {
                cluster.sql_in(url, &format!("SET search_path = runstream; {sql}")).parse().unwrap()
            }
        }
    }

    /// Whether the text is in SQLite's files or PostgreSQL's dump. The hosts must have gone.
    pub(crate) fn into_contents(self) -> impl Fn(&str) -> bool {
        let bytes = match self.database {
            Database::Sqlite(disk) => disk.into_bytes(),
            Database::Postgres(cluster, url) => cluster.dump(&url).into_bytes(),
        };
        move |text| {
            let hex: String = text.bytes().map(|byte| format!("{byte:02x}")).collect();
            [text, &hex].iter().any(|form| memchr::memmem::find(&bytes, form.as_bytes()).is_some())
        }
    }
}

/// Every file under a folder, but the one that names it.
pub(crate) fn files_in(folder: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&folder) {
        Ok(entries) => entries.flat_map(|entry| files_in(entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter((!folder.ends_with(".id")).then_some(folder)),
    }
}
