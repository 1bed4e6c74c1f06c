//! Opening the file: its lock, its settings and its format.

use std::{
    fs::{self, File, OpenOptions, TryLockError},
    io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use rusqlite::{Connection, ErrorCode, OpenFlags, config::DbConfig};

use super::{
    SqliteStore, functions,
    sql::{Sql, transaction},
};
use crate::{Result, StoreError, leases::random_bytes};

/// The format's version is the number of these that have been applied. A released one never changes.
const MIGRATIONS: [&str; 2] =
    [include_str!("migrations/001.sql"), include_str!("migrations/002.sql")];
/// "RnSt", which tells our files from other SQLite databases.
const APPLICATION_ID: i64 = 0x526e_5374;
/// A process that has just been killed may hold its lock a moment longer.
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);
pub(super) const BUSY_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Opened {
    pub(super) path: PathBuf,
    pub(crate) db: Connection,
    pub(super) lock: File,
    pub(crate) secret: [u8; 32],
}

pub(super) fn open(given: &Path) -> Result<Opened> {
    let path = make_file(given).map_err(|error| StoreError::Failed(format!("{error}.")))?;
    let lock = lock(&path)?;
    // This gives up the reserve on the disk, which opening and recovering may need.
    lock.set_len(0).ok();
    let db = connect(&path)?;
    let version = format_version(&db)?;
    for suffix in ["", "-wal", "-shm", "-lock"] {
        make_private(&beside(&path, suffix))?;
    }
    // A smaller checkpoint causes a shorter pause, and a larger one writes busy pages less often.
    db.execute_batch(
        "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
         PRAGMA fullfsync = ON; PRAGMA secure_delete = ON; PRAGMA wal_autocheckpoint = 512;
         PRAGMA journal_size_limit = 8388608; PRAGMA temp_store = MEMORY;",
    )?;
    let secret = transaction(&db, || {
        for (done, migration) in MIGRATIONS.iter().enumerate().skip(version) {
            db.execute_batch(migration)?;
            db.pragma_update(None, "user_version", done as i64 + 1)?;
            db.pragma_update(None, "application_id", APPLICATION_ID)?;
        }
        secret(&db)
    })?;
    Ok(Opened { path, db, lock, secret })
}

pub(super) fn connect(path: &Path) -> Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let db = Connection::open_with_flags(path, flags)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    db.set_prepared_statement_cache_capacity(128);
    // Otherwise a statement is compiled anew whenever a value that might change its plan is bound.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    functions::register(&db)?;
    Ok(db)
}

/// Conversations are private, so only the file's owner may read it.
fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true);
    options
}

/// For a file that something else made, such as a restored backup.
#[cfg(unix)]
fn make_private(path: &Path) -> Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let mode = fs::metadata(path).map_or(0, |file| file.permissions().mode());
    if mode & 0o077 == 0 {
        return Ok(());
    }
    fs::set_permissions(path, fs::Permissions::from_mode(mode & 0o700)).map_err(|error| {
        StoreError::Failed(format!(
            "Other accounts can use {}, and it cannot be made private: {error}. Give it to this \
             account with `chown`.",
            path.display()
        ))
    })
}

/// Elsewhere a file has the permissions of its folder.
#[cfg(not(unix))]
fn make_private(_: &Path) -> Result<()> {
    Ok(())
}

impl SqliteStore {
    /// Copies the store at `from`, which may be in use, to a new file that only its owner can read.
    /// The copy opens as the store would after a crash at this moment.
    pub fn back_up(from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<(), StoreError> {
        let (from, to) = (from.as_ref(), to.as_ref());
        let open = || {
            from.metadata().map_err(|error| StoreError::Failed(format!("{error}.")))?;
            let db = connect(from)?;
            format_version(&db).map(|_| db)
        };
        let db = open().map_err(|why| why.on_opening(from.display()))?;
        write_copy(&db, to)
            .map_err(|why| StoreError::Failed(format!("Cannot write {}: {why}.", to.display())))
    }
}

/// The file is made here, because SQLite would make one that every account can read.
pub(super) fn write_copy(db: &Connection, to: &Path) -> Result<(), Box<dyn std::error::Error>> {
    // SQLite would take a name that begins `file:` for a URI.
    let to = std::path::absolute(to)?;
    let name = to.to_str().ok_or("its name is not UTF-8")?;
    to.parent().map(fs::create_dir_all).transpose()?;
    let file = private().create_new(true).open(&to)?;
    db.execute("VACUUM INTO ?", [name]).inspect_err(|_| drop(fs::remove_file(&to)))?;
    Ok(file.sync_all()?)
}

/// A file that is there is not opened: closing it would drop the locks that SQLite holds on it.
fn make_file(path: &Path) -> io::Result<PathBuf> {
    if path.is_dir() {
        return Err(io::Error::other("It is a folder, and a store is a file"));
    }
    if !path.exists() {
        path.parent().map(fs::create_dir_all).transpose()?;
        private().create(true).truncate(false).open(path)?;
    }
    path.canonicalize()
}

pub(super) fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn lock(path: &Path) -> Result<File> {
    let name = beside(path, "-lock");
    let failed = |error| StoreError::Failed(format!("Its lock file cannot be used: {error}."));
    let file = private().create(true).truncate(false).open(name).map_err(failed)?;
    let deadline = Instant::now() + LOCK_TIMEOUT;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(failed(error)),
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(10));
            }
            Err(TryLockError::WouldBlock) => {
                let why = "It is in use by another Runstream process, or already open in this \
                    one. Stop or close that, or choose another file.";
                return Err(StoreError::Failed(why.into()));
            }
        }
    }
}

/// Looks before anything is written, so that a file which is refused stays as it was.
fn format_version(db: &Connection) -> Result<usize> {
    let foreign = || StoreError::Failed("It is not a Runstream store. Choose another file.".into());
    let tables = db.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get::<_, i64>(0));
    match tables {
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::NotADatabase) => Err(foreign()),
        Err(error) => Err(error.into()),
        Ok(0) => Ok(0),
        Ok(_) if db.number("PRAGMA application_id", [])? != APPLICATION_ID => Err(foreign()),
        Ok(_) => match db.number("PRAGMA user_version", [])? as usize {
            version if version <= MIGRATIONS.len() => Ok(version),
            version => Err(StoreError::Failed(format!(
                "It has format {version}, and this Runstream knows formats up to {}. Upgrade \
                 Runstream.",
                MIGRATIONS.len()
            ))),
        },
    }
}

fn secret(db: &Connection) -> Result<[u8; 32]> {
    let stored = db.first("SELECT value FROM settings WHERE name = 'secret'", [], |row| row.get(0));
    if let Some(secret) = stored? {
        return Ok(secret);
    }
    let secret = random_bytes()?;
    db.change("INSERT INTO settings VALUES ('secret', ?)", [secret])?;
    Ok(secret)
}
