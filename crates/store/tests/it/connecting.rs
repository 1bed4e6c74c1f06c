//! Opening a PostgreSQL store: its URL, TLS and schema.

use std::{fs, process::Command};

use futures_util::future::join_all;
use runstream_store::{PostgresStore, Store};
use runstream_testkit::{Postgres, free_address, skip};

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

#[tokio::test]
async fn tls_checks_as_much_as_it_is_told_to() {
    if Command::new("openssl").arg("version").output().is_err() {
        return skip("openssl is not installed");
    }
    let (Some(cluster), folder) = (Postgres::start(), tempfile::tempdir().unwrap()) else { return };
    let made = Command::new("sh").args(["-c", MAKE_CERTIFICATES]).current_dir(&folder).output();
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
