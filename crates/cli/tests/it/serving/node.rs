use std::{
    io::{BufRead, BufReader},
    net::{SocketAddr, TcpStream},
    process::{Child, Command},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use runstream::{
    Event, RunId,
    client::{Client, RemoteRun},
};
use runstream_protocol::check_finished_log;
use runstream_testkit::{MockUpstream, skip};
use rustix::process::Pid;

use crate::support::Project;

pub(super) fn find(places: &[&str], version_flag: &str) -> Option<Command> {
    let runs = |program: &&&str| Command::new(program).arg(version_flag).output().is_ok();
    places.iter().find(runs).map(Command::new)
}

impl Project {
    /// Has a default agent on the mock, with `bash`. `more` goes on from that agent's table.
    pub(super) fn served(upstream: MockUpstream, more: &str) -> Self {
        let project = Self::on(upstream);
        project
            .configure(&format!("[agents.default]\nmodel = 'lab:mock'\ntools = ['bash']\n{more}"));
        project
    }

    pub(super) fn serve_command(&self) -> Command {
        self.command(&["serve", "--listen", "127.0.0.1:0"])
    }

    pub(super) fn serve(&self) -> Node {
        Node::start(&mut self.serve_command())
    }

    /// Starts nginx with this in its `http` block, and waits for it at `front`.
    pub(super) fn nginx(&self, site: &str, front: SocketAddr) -> Option<Process> {
        let Some(mut nginx) = find(&["nginx", "/usr/sbin/nginx"], "-v") else {
            skip("nginx is not installed (Debian: apt-get install nginx-light)");
            return None;
        };
        let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let folders = folders.map(|kind| format!("{kind}_temp_path {kind};")).concat();
        let settings = format!(
            "daemon off; master_process off; pid nginx.pid; error_log stderr crit; events {{}}
             http {{ access_log off; gzip on; {folders}\n{site}\n}}"
        );
        self.write("nginx.conf", settings);
        nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(self.path(""));
        let nginx = Process(nginx.spawn().unwrap());
        crate::support::eventually("nginx listens", || TcpStream::connect(front).is_ok());
        Some(nginx)
    }

    /// nginx as the manual sets it up for three nodes, but without TLS.
    pub(super) fn balancer(&self, nodes: [SocketAddr; 3], front: SocketAddr) -> Option<Process> {
        let manual = include_str!("../../../../../docs/deploy.md");
        let site = manual.split("```nginx").nth(1).unwrap().split("```").next().unwrap();
        let mut site = site.replace("443 ssl", &front.to_string()).replace("ssl_cert", "# ");
        for (number, node) in (1..).zip(nodes) {
            site = site.replace(&format!("10.0.0.{number}:7373"), &node.to_string());
        }
        assert!(!site.contains(":7373"), "the manual names another node");
        self.nginx(&site, front)
    }
}

/// A child that is killed, as by `kill -9`, when this is dropped.
pub(super) struct Process(pub(super) Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A server that is listening.
pub(super) struct Node {
    pub(super) process: Process,
    pub(super) address: SocketAddr,
    log: Arc<Mutex<String>>,
}

impl Node {
    pub(super) fn start(command: &mut Command) -> Self {
        let mut process = Process(command.spawn().unwrap());
        let (log, errors) = (Arc::<Mutex<String>>::default(), process.0.stderr.take().unwrap());
        let record = log.clone();
        let logging = thread::spawn(move || {
            let lines = BufReader::new(errors).lines().map_while(Result::ok);
            lines.for_each(|line| *record.lock().unwrap() += &(line + "\n"));
        });
        let mut line = String::new();
        BufReader::new(process.0.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let Some(address) = line.trim().strip_prefix("Listening on http://") else {
            logging.join().unwrap();
            panic!("the server did not start: {}", log.lock().unwrap());
        };
        Self { process, address: address.parse().unwrap(), log }
    }

    pub(super) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub(super) fn client(&self) -> Client {
        Client::new(self.url()).unwrap()
    }

    pub(super) fn pid(&self) -> Pid {
        Pid::from_child(&self.process.0)
    }

    pub(super) fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }
}

/// Fails a test that would otherwise hang.
pub(super) async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), work)
        .await
        .unwrap_or_else(|_| panic!("it never happened"))
}

pub(super) async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let mut pace = tokio::time::interval(Duration::from_millis(10));
    soon(async {
        while !holds().await {
            pace.tick().await;
        }
    })
    .await;
}

/// The events up to the first of this type.
pub(super) async fn until(run: &mut RemoteRun, kind: &str) -> Vec<Event> {
    let mut events = Vec::<Event>::new();
    while events.last().is_none_or(|event| event.kind.type_name() != kind) {
        events.push(soon(run.next()).await.unwrap().unwrap());
    }
    events
}

/// Waits for the run to end, and checks its log.
pub(super) async fn stored_log(client: &Client, id: &RunId) -> Vec<Event> {
    let log = until(&mut client.attach(id), "run_completed").await;
    check_finished_log(&log).unwrap_or_else(|fault| panic!("{id}: {fault}"));
    assert_eq!(client.run(id).await.unwrap().last_seq, log.len() as u64, "{id} ended twice");
    log
}
