//! Opening a PostgreSQL store: its URL, TLS and schema.

use std::{fs, process::Command};

use futures_util::future::join_all;
use runstream_store::{PostgresStore, Store};
use runstream_testkit::{Postgres, free_address, skip};
use tempfile::TempDir;

use crate::postgres::node;

#[track_caller]
fn assert_refused(outcome: runstream_store::Result<PostgresStore>, why: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(why) && !message.contains("s3cret"), "{message}");
}

#[tokio::test]
async fn no_refusal_quotes_the_password() {
    let Some(cluster) = Postgres::shared() else { return };
    let (good, address) = (cluster.new_database(), cluster.address());
    let shown = format!("{:?}", PostgresStore::connect(&good).await.unwrap());
    assert!(shown.contains(&address.to_string()) && !shown.contains("s3cret"), "{shown}");
    for (url, why) in [
        (good.replace("throw", "wrong"), "password authentication failed"),
        (format!("postgres://{address}/x?user=runstream&password=s3cret"), "authentication failed"),
        (format!("{good}x"), "does not exist"),
        (format!("postgres://me:s3cret@{}/x", free_address()), "refused"),
        (format!("postgres://me:s3cret/a@{address}/x"), "%2F"),
        (format!("postgres://me:a?s3cret@{address}/x"), "%3F"),
        (format!("postgres://me:s3cret{address}/x"), "port"),
        ("postgres://me:s3cret@/x".into(), "no host"),
        (format!("{good}?s3cret=1"), "parameters can be"),
        (format!("{good}?password=a&s3cret"), "number 2 has no `=`"),
        (format!("{good}?password=a&secret=b"), "number 2 is not known"),
        (format!("{good}?sslpassword=s3cret"), "`sslpassword`"),
        (format!("{good}?lease=NaN"), "`lease`"),
        (format!("{good}?pool_size=0"), "`pool_size`"),
        (format!("{good}?sslmode=s3cret"), "`sslmode`"),
        (format!("{good}?sslmode=require"), "TLS"),
        (format!("{good}?sslmode=verify-ca"), "`sslrootcert`"),
        (format!("{good}?sslrootcert=missing.pem"), "`sslrootcert`"),
        (format!("{good}?options=-cdefault_transaction_isolation%3Dserializable"), "isolation"),
    ] {
        assert_refused(PostgresStore::connect(&url).await, why);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn nodes_that_start_together_make_one_schema_and_one_secret() {
    let Some(cluster) = Postgres::shared() else { return };
    for _ in 0..3 {
        let url = cluster.new_database();
        let nodes = join_all((0..8).map(|_| node(&url))).await;
        assert!(nodes.iter().all(|rig| rig.member.secret == nodes[0].member.secret));
        nodes[0].end(&nodes[0].begin("r", None).await).await;
        nodes[7].assert_log("r", 0, 3).await;
    }
}

#[tokio::test]
async fn a_schema_that_is_not_ours_to_write_is_refused_untouched() {
    let Some(cluster) = Postgres::shared() else { return };
    let (newer, foreign) = (cluster.new_database(), cluster.new_database());
    PostgresStore::connect(&newer).await.unwrap();
    cluster.sql_in(&newer, "UPDATE runstream.settings SET format = 999");
    PostgresStore::connect(&newer).await.unwrap();
    cluster.sql_in(&newer, "UPDATE runstream.settings SET oldest_format = 998");
    cluster.sql_in(&foreign, "CREATE SCHEMA runstream; CREATE TABLE runstream.orders (id int)");
    let doubled = cluster.new_database();
    PostgresStore::connect(&doubled).await.unwrap();
    cluster.sql_in(&doubled, "INSERT INTO runstream.settings TABLE runstream.settings");
    for (url, why) in [
        (newer, "It has format 999"),
        (foreign, "holds something else"),
        (doubled, "a restore over another"),
    ] {
        let before = cluster.dump(&url);
        assert_refused(PostgresStore::connect(&url).await, why);
        assert!(cluster.dump(&url) == before);
    }
}

#[tokio::test]
async fn a_role_that_owns_only_the_schema_is_enough_in_any_encoding() {
    let Some(cluster) = Postgres::shared() else { return };
    cluster.sql(&format!(
        "CREATE ROLE modest LOGIN PASSWORD '{}';
         CREATE DATABASE latin TEMPLATE template0 ENCODING LATIN1",
        Postgres::PASSWORD
    ));
    let url = cluster.url_of("latin");
    let modest = url.replace("//runstream:", "//modest:");
    assert_refused(PostgresStore::connect(&modest).await, "CREATE on it");
    cluster.sql_in(&url, "CREATE SCHEMA runstream AUTHORIZATION modest");
    let rig = node(&modest).await;
    runstream_store::conformance::logs::any_text_is_kept_as_it_is(rig).await;
}

const MAKE_CERTIFICATES: &str = "
set -e
make() { name=$1; shift
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=$name \
    -keyout $name.key -out $name.pem \"$@\"; }
leaf='-CA ours.pem -CAkey ours.key -addext basicConstraints=CA:FALSE'
make ours; make theirs; make holder $leaf; make server $leaf -addext subjectAltName=DNS:db.test";

/// A server that takes only TLS, with the files that `script` makes in the folder that is returned.
fn with_tls(script: &str) -> Option<(Postgres, TempDir)> {
    if Command::new("openssl").arg("version").output().is_err() {
        skip("openssl is not installed");
        return None;
    }
    let (cluster, folder) = (Postgres::start()?, tempfile::tempdir().unwrap());
    let made = Command::new("sh").args(["-c", script]).current_dir(&folder).output();
    assert!(made.as_ref().unwrap().status.success(), "{made:?}");
    let files = [("cert", "server.pem"), ("key", "server.key"), ("ca", "ours.pem")];
    for (setting, name) in files {
        let path = cluster.write(name, fs::read(folder.path().join(name)).unwrap());
        cluster.sql(&format!("ALTER SYSTEM SET ssl_{setting}_file = '{}'", path.display()));
    }
    cluster.sql("ALTER SYSTEM SET ssl = on; CREATE ROLE holder LOGIN SUPERUSER");
    let access = "hostssl all holder 127.0.0.1/32 cert\nhostssl all all 127.0.0.1/32 scram-sha-256";
    cluster.write("data/pg_hba.conf", access);
    cluster.stop();
    cluster.resume();
    Some((cluster, folder))
}

#[tokio::test]
async fn tls_checks_as_much_as_it_is_told_to() {
    let Some((cluster, folder)) = with_tls(MAKE_CERTIFICATES) else { return };
    let url = |host: &str, more: &str| {
        let more = more.replace("DIR", folder.path().to_str().unwrap());
        format!("{}?hostaddr=127.0.0.1&{more}", cluster.url().replace("127.0.0.1", host))
    };
    let full = "sslmode=verify-full&sslrootcert=DIR/ours.pem";
    let rig = node(&url("db.test", full)).await;
    rig.end(&rig.begin("r", None).await).await;
    rig.assert_log("r", 0, 3).await;
    let holder = format!("{full}&user=holder");
    for (host, more, refusal) in [
        ("other.test", full, Some("not valid for name")),
        ("db.test", "sslmode=verify-full&sslrootcert=DIR/theirs.pem", Some("UnknownIssuer")),
        ("db.test", "sslmode=verify-full", Some("in `sslrootcert`")),
        ("db.test", "sslmode=require&sslrootcert=DIR/theirs.pem", Some("UnknownIssuer")),
        ("db.test", "sslmode=disable", Some("no encryption")),
        ("db.test", &holder, Some("client certificate")),
        ("db.test", &format!("{holder}&sslcert=DIR/holder.pem&sslkey=DIR/holder.key"), None),
        ("other.test", "sslmode=verify-ca&sslrootcert=DIR/ours.pem", None),
        ("other.test", "channel_binding=require", None),
    ] {
        let opened = PostgresStore::connect(&url(host, more)).await;
        match refusal {
            Some(why) => assert_refused(opened, why),
            None => assert!(opened.unwrap().run("ada", &"r".into()).await.is_ok()),
        }
    }
}

/// As in PostgreSQL's manual, where a request that is signed with no extensions gives version 1.
/// From 3.2 on OpenSSL has to be told so.
const MAKE_OLD_CERTIFICATES: &str = "
set -e
openssl req -new -x509 -days 2 -nodes -subj /CN=root -keyout ours.key -out ours.pem
for name in server holder; do
  openssl req -new -nodes -subj /CN=$name -keyout $name.key -out $name.csr
  sign=\"-in $name.csr -days 2 -CA ours.pem -CAkey ours.key -out $name.pem\"
  openssl req -x509v1 -config /dev/null $sign || openssl x509 -req -CAcreateserial $sign
  openssl x509 -in $name.pem -text | grep 'Version: 1'
done";

/// What the server sees of the connections of the application `name`.
fn seen(cluster: &Postgres, name: &str, columns: &str) -> String {
    let from = "pg_stat_activity JOIN pg_stat_ssl USING (pid)";
    let sql = format!("SELECT DISTINCT {columns} FROM {from} WHERE application_name = '{name}'");
    cluster.sql(&sql).trim().to_owned()
}

#[tokio::test]
async fn a_version_1_certificate_encrypts_and_is_not_taken_as_verified() {
    let Some((cluster, folder)) = with_tls(MAKE_OLD_CERTIFICATES) else { return };
    let url = |more: &str| {
        format!("{}?{}", cluster.url(), more.replace("DIR", folder.path().to_str().unwrap()))
    };
    let holder = "user=holder&sslcert=DIR/holder.pem&sslkey=DIR/holder.key";
    let working = [
        ("sslmode=prefer", "TLSv1.3"),
        ("sslmode=require&channel_binding=require", "TLSv1.3"),
        ("ssl=true&sslsni=0&ssl_min_protocol_version=TLSv1.3", "TLSv1.3"),
        ("sslmode=require&ssl_max_protocol_version=TLSv1.2", "TLSv1.2"),
        ("sslmode=no-verify&sslrootcert=DIR/holder.pem", "TLSv1.3"),
        ("sslmode=verify-ca&sslrootcert=DIR/server.pem", "TLSv1.3"),
        ("host=&hostaddr=127.0.0.1", "TLSv1.3"),
        (holder, "TLSv1.3"),
    ];
    for (index, (more, version)) in working.into_iter().enumerate() {
        let named = url(&format!("{more}&application_name=n{index}"));
        let _store = PostgresStore::connect(&named).await.unwrap();
        assert_eq!(seen(&cluster, &format!("n{index}"), "version"), version, "{more}");
    }
    for (more, why) in [
        ("sslmode=verify-full&sslrootcert=DIR/ours.pem", "X.509 version 1"),
        ("sslmode=verify-full&sslrootcert=DIR/server.pem", "X.509 version 1"),
        ("sslmode=verify-ca&sslrootcert=DIR/ours.pem", "`subjectAltName`"),
        ("sslmode=require&sslrootcert=DIR/holder.pem", "X.509 version 1"),
        ("ssl=false", "no encryption"),
        (&format!("{holder}&sslcertmode=disable"), "client certificate"),
        (&holder.replace("holder.key", "server.key"), "not the key of the certificate"),
    ] {
        assert_refused(PostgresStore::connect(&url(more)).await, why);
    }
}

#[tokio::test]
async fn the_parameters_of_libpq_and_hosted_services_are_taken_or_named() {
    let Some(cluster) = Postgres::shared() else { return };
    let (url, port) = (cluster.new_database(), cluster.address().port());
    for taken in [
        "target_session_attrs=primary&client_encoding=UTF-8&gssencmode=disable",
        "keepalives=1&keepalives_idle=30&keepalives_interval=5&keepalives_count=3",
        "keepalives_count=0&connect_timeout=0&tcp_user_timeout=0&sslcompression=0&sslrootcert=",
        "pgbouncer=true&connection_limit=1&supa=base-pooler.x&gssencmode=prefer",
    ] {
        let rig = node(&format!("{}?{taken}", cluster.new_database())).await;
        rig.end(&rig.begin("r", None).await).await;
    }

    // Parameters take the place of the host and port before them.
    let closed = free_address();
    let elsewhere = url.replace(&cluster.address().to_string(), &closed.to_string());
    let both = format!("host=127.0.0.1,127.0.0.1&port={},{port}", closed.port());
    let named = format!("{elsewhere}?{both}&fallback_application_name=it%27s%5C");
    let _store = PostgresStore::connect(&named).await.unwrap();
    assert_eq!(seen(cluster, "it''s\\", "usename"), "runstream");

    let read_only = "target_session_attrs=primary&options=-cdefault_transaction_read_only%3Don";
    assert_refused(PostgresStore::connect(&format!("{url}?{read_only}")).await, "not allow writes");
    for refused in [
        "target_session_attrs=standby",
        "client_encoding=LATIN1",
        "gssencmode=require",
        "keepalives_count=many",
        "keepalives_idle=long",
        "require_auth=scram-sha-256",
        "sslcrl=revoked.pem",
        "sslcertmode=require",
        "sslaccept=strict",
        "ssl_max_protocol_version=TLSv1.1",
        "replication=database",
        "passfile=.pgpass",
        "schema=public",
        "pool_timeout=10",
    ] {
        let name = format!("`{}`", refused.split_once('=').unwrap().0);
        assert_refused(PostgresStore::connect(&format!("{url}?{refused}")).await, &name);
    }
}

#[tokio::test]
async fn a_socket_in_the_parameters_is_used_without_tls() {
    let folder = tempfile::tempdir().unwrap();
    // The server may run under another account.
    fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
    let folder = folder.path().display();
    let Some(cluster) = Postgres::start_with(&[&format!("unix_socket_directories = '{folder}'")])
    else {
        return;
    };
    cluster
        .write("data/pg_hba.conf", "local all all scram-sha-256\nhost all all all scram-sha-256");
    cluster.stop();
    cluster.resume();
    let url = format!("{}?host={folder}&sslmode=require", cluster.url());
    let _store = PostgresStore::connect(&url).await.unwrap();
    assert_eq!(seen(&cluster, "runstream", "client_port"), "-1");
}
