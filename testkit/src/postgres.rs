//! A throw-away PostgreSQL cluster on loopback.

use std::{
    fs,
    io::Write,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

const SETTINGS: &str = "
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
max_connections = 400
fsync = off
";
/// Without TLS the password is sent as it is, since SCRAM is slow in a debug build.
const ACCESS: &str = "
hostssl all all 127.0.0.1/32 scram-sha-256
hostnossl all all 127.0.0.1/32 password
host replication all 127.0.0.1/32 password
";

/// A cluster of its own, which is stopped and deleted when this is dropped or the process dies.
pub struct Postgres {
    programs: PathBuf,
    folder: PathBuf,
    address: SocketAddr,
    /// PostgreSQL refuses to run as root.
    account: Option<(u32, u32)>,
    /// Cleans up once its standard input is closed.
    janitor: Child,
    databases: AtomicUsize,
}

/// A free loopback address that can be left and taken again: outgoing connections get higher ports.
pub fn free_address() -> SocketAddr {
    let bind = |_| TcpListener::bind((Ipv4Addr::LOCALHOST, fastrand::u16(20_000..32_000))).ok();
    (0..100).find_map(bind).and_then(|free| free.local_addr().ok()).expect("a free port")
}

/// Debian keeps the server's programs off the path.
fn find_programs() -> Option<PathBuf> {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut folders =
        versions.map(|one| one.path().join("bin")).chain(std::env::split_paths(&path));
    folders.find(|folder| folder.join("initdb").exists())
}

fn output(command: &mut Command, input: &[u8]) -> String {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().expect("a program that starts");
    child.stdin.take().expect("a pipe").write_all(input).expect("a program that reads");
    let done = child.wait_with_output().expect("a program that ends");
    assert!(done.status.success(), "{command:?}: {}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8_lossy(&done.stdout).trim_end().to_owned()
}

fn command(program: impl AsRef<Path>, account: Option<(u32, u32)>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).current_dir("/");
    if let Some((user, group)) = account {
        command.uid(user).gid(group);
    }
    command
}

impl Postgres {
    /// The password in its URLs.
    pub const PASSWORD: &str = "throw-away-s3cret";

    /// Starts a cluster that does not fsync. If PostgreSQL is not installed, it [skips](crate::skip).
    pub fn start() -> Option<Self> {
        Self::start_with(&[])
    }

    /// As [`Postgres::start`], with more lines for `postgresql.conf`, such as `fsync=on`.
    pub fn start_with(settings: &[&str]) -> Option<Self> {
        let cluster = Self::without_data()?;
        let password = cluster.write("password", Self::PASSWORD);
        let flags = ["-U", "runstream", "-E", "UTF8", "--no-locale", "--no-sync", "--pwfile"];
        output(cluster.program("initdb").args(flags).arg(password), b"");
        cluster.write("data/pg_hba.conf", ACCESS);
        let port = cluster.address.port();
        let settings = format!("{SETTINGS}port = {port}\n{}\n", settings.join("\n"));
        cluster.write("data/postgresql.auto.conf", settings);
        cluster.resume();
        Some(cluster)
    }

    /// Starts a synchronous standby of this cluster, at an address of its own.
    pub fn start_standby(&self) -> Self {
        let standby = Self::without_data().expect("the programs that this cluster runs");
        standby.follow(self);
        standby
    }

    /// Has this stopped cluster start again as a copy of `primary`, which from then on acknowledges a
    /// commit only once this has it.
    pub fn follow(&self, primary: &Self) {
        let (data, source) = (self.folder.join("data"), primary.url());
        output(command("rm", self.account).arg("-rf").arg(&data), b"");
        let flags = ["--checkpoint=fast", "--no-sync", "--no-manifest", "-d", &source, "-D"];
        output(self.program("pg_basebackup").args(flags).arg(data), b"");
        let port = self.address.port();
        let settings = format!("{SETTINGS}port = {port}\nprimary_conninfo = '{source}'\n");
        self.write("data/postgresql.auto.conf", settings);
        self.write("data/standby.signal", "");
        self.resume();
        primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'; SELECT pg_reload_conf()");
        while primary.sql("SELECT sync_state FROM pg_stat_replication") != "sync" {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        // This commit waits for all before it, which had not been waited for.
        primary.sql("COMMENT ON DATABASE postgres IS 'It has a standby.'");
    }

    /// Makes this standby a primary, and waits until it takes writes.
    pub fn promote(&self) {
        output(self.program("pg_ctl").arg("promote"), b"");
    }

    fn without_data() -> Option<Self> {
        let Some(programs) = find_programs() else {
            crate::skip("PostgreSQL is not installed (Debian: apt-get install postgresql)");
            return None;
        };
        let id = |words: &[&str]| output(Command::new("id").args(words), b"").parse::<u32>().ok();
        let is_root = id(&["-u"]) == Some(0);
        let account = is_root.then(|| id(&["-u", "postgres"]).zip(id(&["-g", "postgres"])));
        let account = account.flatten();
        let folder = output(command("mktemp", account).args(["-d", "/tmp/postgres-XXXXXX"]), b"");
        let janitor = command("sh", account)
            .args(["-c", r#"read _; "$0" stop -D "$1/data" -m immediate; rm -rf "$1""#])
            .args([programs.join("pg_ctl"), folder.clone().into()])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("a shell");
        let (folder, address, databases) = (folder.into(), free_address(), AtomicUsize::new(0));
        Some(Self { programs, folder, address, account, janitor, databases })
    }

    /// One cluster for all the tests of this process that need only [a database](Self::new_database).
    pub fn shared() -> Option<&'static Self> {
        static SHARED: OnceLock<Option<Postgres>> = OnceLock::new();
        SHARED.get_or_init(Self::start).as_ref()
    }

    /// The URL of its first database.
    pub fn url(&self) -> String {
        self.url_of("postgres")
    }

    /// The URL of a new, empty database.
    pub fn new_database(&self) -> String {
        let name = format!("test{}", self.databases.fetch_add(1, SeqCst));
        self.sql(&format!("CREATE DATABASE {name}"));
        self.url_of(&name)
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The process whose children do its work.
    pub fn pid(&self) -> u32 {
        let file = fs::read_to_string(self.folder.join("data/postmaster.pid")).unwrap_or_default();
        file.lines().next().and_then(|pid| pid.parse().ok()).expect("a running cluster")
    }

    /// Runs a script in its first database, and gives the rows, a line each.
    pub fn sql(&self, script: &str) -> String {
        self.sql_in(&self.url(), script)
    }

    /// As [`Postgres::sql`], in another of its databases.
    pub fn sql_in(&self, url: &str, script: &str) -> String {
        output(self.program("psql").args(["-XqAt", "-vON_ERROR_STOP=1", url]), script.as_bytes())
    }

    /// A script that makes this database again, without what only some versions of `psql` take.
    pub fn dump(&self, url: &str) -> String {
        let dump =
            output(self.program("pg_dump").args(["--no-owner", "--no-privileges", url]), b"");
        let noise = ["--", "\\restrict", "\\unrestrict"];
        let matters =
            |line: &&str| !line.is_empty() && !noise.iter().any(|it| line.starts_with(it));
        dump.lines().filter(matters).flat_map(|line| [line, "\n"]).collect()
    }

    /// Writes a file that only the server may read, in the folder that holds `data`.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let (path, mut shell) = (self.folder.join(name), command("sh", self.account));
        output(shell.args(["-c", r#"umask 077; cat > "$0""#]).arg(&path), content.as_ref());
        path
    }

    /// Stops it as a crash would.
    pub fn stop(&self) {
        output(self.program("pg_ctl").args(["stop", "-m", "immediate"]), b"");
    }

    /// Starts it again, and waits until it takes connections.
    pub fn resume(&self) {
        output(self.program("pg_ctl").args(["start", "-l"]).arg(self.folder.join("log")), b"");
    }

    /// The URL of the database of that name.
    pub fn url_of(&self, database: &str) -> String {
        format!("postgres://runstream:{}@{}/{database}", Self::PASSWORD, self.address)
    }

    fn program(&self, name: &str) -> Command {
        let mut program = command(self.programs.join(name), self.account);
        program.env("PGDATA", self.folder.join("data")).env("PGCLIENTENCODING", "UTF8");
        program
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _closes_its_input = self.janitor.wait();
    }
}
