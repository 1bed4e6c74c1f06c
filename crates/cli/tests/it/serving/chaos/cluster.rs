//! The same round on three nodes behind nginx, while they and their database fail in every way.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    thread::sleep,
    time::{Duration, Instant},
};

use fastrand::Rng;
use runstream::RunId;
use runstream_testkit::{Postgres, Wire, free_address};
use rustix::process::{Signal, kill_process};

use super::{Job, Node, Round, setting, until};
use crate::support::{Project, eventually};

const MOVES_WITHIN: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    Kill,
    Freeze,
    CutOff,
    DatabaseRestart,
    Failover,
    RollingRestart,
}

struct Member {
    node: Node,
    /// One to each of the two database servers.
    wires: [Wire; 2],
    /// As the database knows it.
    id: String,
}

struct Cluster {
    members: Vec<Member>,
    database: Postgres,
    standby: Postgres,
    project: Arc<Project>,
    random: Rng,
    /// For each kind of fault, how long each time it took for the last run to have a new owner.
    moves: BTreeMap<Fault, Vec<Duration>>,
}

impl Member {
    fn set_cut(&self, is_cut: bool) {
        self.wires.iter().for_each(|wire| wire.set_cut(is_cut));
    }
}

impl Cluster {
    fn join(&mut self, address: SocketAddr) {
        let wires = [&self.database, &self.standby].map(Wire::to);
        let hosts = format!("{},{}", wires[0].address(), wires[1].address());
        let url = self.database.url().replace(&self.database.address().to_string(), &hosts)
            + "?sslmode=disable&target_session_attrs=primary";
        let mut command = self.project.command(&["serve", "--listen", &address.to_string()]);
        let node = Node::start(command.env("RUNSTREAM_STORE", url));
        let id = self.database.sql("SELECT max(id) FROM runstream.nodes");
        self.members.push(Member { node, wires, id });
    }

    fn replace(&mut self, index: usize) {
        let Member { node, .. } = self.members.remove(index);
        let (address, log) = (node.address, node.log());
        assert!(!log.contains(Postgres::PASSWORD) && !log.contains("panicked"), "{log}");
        drop(node);
        self.join(address);
    }

    fn of_run(&self, run: &RunId, column: &str) -> String {
        self.database.sql(&format!("SELECT {column} FROM runstream.runs WHERE id = '{run}'"))
    }

    /// Strikes a node, and waits until each run that it had has another owner.
    fn strike(&mut self, fault: Fault, index: usize, witness: &RunId, blow: impl Fn(&Member)) {
        let (began, id) = (Instant::now(), &self.members[index].id);
        blow(&self.members[index]);
        let unmoved = format!(
            "SELECT count(*) FROM runstream.runs
             WHERE node = {id} OR status = 'queued' AND (lost_by = {id} OR id = '{witness}')"
        );
        eventually("its runs have moved", || {
            sleep(Duration::from_millis(50));
            self.database.sql(&unmoved) == "0"
        });
        self.moves.entry(fault).or_default().push(began.elapsed());
    }

    /// The witness is a run that never ends, and its owner is the victim. So every fault moves a run.
    fn suffer(&mut self, fault: Fault, witness: &RunId) {
        let owner = self.of_run(witness, "node");
        let victim = self.members.iter().position(|member| member.id == owner).unwrap();
        let send = |signal| move |member: &Member| kill_process(member.node.pid(), signal).unwrap();
        let evictions = |member: &Member| member.node.log().matches("taken for dead").count();
        let before = evictions(&self.members[victim]);
        match fault {
            Fault::Kill => {
                self.strike(fault, victim, witness, send(Signal::KILL));
                self.replace(victim);
            }
            Fault::Freeze => {
                self.strike(fault, victim, witness, send(Signal::STOP));
                send(Signal::CONT)(&self.members[victim]);
            }
            Fault::CutOff => {
                self.strike(fault, victim, witness, |member| member.set_cut(true));
                self.members[victim].set_cut(false);
            }
            Fault::DatabaseRestart => self.lose_database(witness, |it| it.database.resume()),
            Fault::Failover => {
                self.lose_database(witness, |it| {
                    it.standby.promote();
                    std::mem::swap(&mut it.database, &mut it.standby);
                });
                self.standby.follow(&self.database);
            }
            Fault::RollingRestart => {
                for _ in 0..self.members.len() {
                    self.strike(fault, 0, witness, send(Signal::TERM));
                    assert!(self.members[0].node.process.0.wait().unwrap().success());
                    self.replace(0);
                }
            }
        }
        if matches!(fault, Fault::Freeze | Fault::CutOff) {
            eventually("it is back", || evictions(&self.members[victim]) > before);
        }
    }

    /// Stops the primary as a crash would, and after a while has `recover` give the nodes another.
    fn lose_database(&mut self, witness: &RunId, recover: impl FnOnce(&mut Self)) {
        let token = self.of_run(witness, "token");
        self.database.stop();
        sleep(Duration::from_millis(self.random.u64(..8000)));
        recover(self);
        let since = self.database.sql("SELECT now()");
        let renewed = format!(
            "SELECT count(*) FROM runstream.nodes WHERE expires_at > timestamptz '{since}' + '6 s'"
        );
        eventually("all are back", || self.database.sql(&renewed) == "3");
        assert_eq!(self.of_run(witness, "token"), token, "an outage moved a run");
    }

    /// Every six faults are one of each kind, in some order.
    fn suffer_many(mut self, count: u64, witness: &RunId, marks: &AtomicU64) -> Self {
        use Fault::*;
        let mut faults = [Kill, Freeze, CutOff, DatabaseRestart, Failover, RollingRestart];
        for number in 0..count as usize {
            if number % faults.len() == 0 {
                self.random.shuffle(&mut faults);
            }
            let busy = marks.load(SeqCst) + self.random.u64(4..16);
            eventually("the drivers are at work", || marks.load(SeqCst) >= busy);
            self.suffer(faults[number % faults.len()], witness);
        }
        self
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn three_nodes_lose_no_run_and_repeat_no_effect_whatever_fails() {
    let Some(database) = Postgres::start() else { return };
    let (mut round, faults) = (Round::new(), setting("RUNSTREAM_CHAOS_FAULTS", 6));
    let (project, random) = (round.project.clone(), round.random.fork());
    let (members, moves) = Default::default();
    let standby = database.start_standby();
    let mut cluster = Cluster { members, database, standby, project, random, moves };
    let addresses = [(); 3].map(|()| {
        let address = free_address();
        cluster.join(address);
        address
    });
    let front = free_address();
    let Some(_nginx) = round.project.balancer(addresses, front) else { return };
    round.proxy.set_targets([front]);

    let mut run = round.client.run_stream("default", "plan:w").await.unwrap();
    let (id, mut onlooker) = (run.id().clone(), round.client.attach(run.id()));
    let begun = until(&mut run, "text_delta").await;
    let (witness, marks) = (id.clone(), round.marks.clone());
    let trouble = async {
        let suffering = move || cluster.suffer_many(faults, &witness, &marks);
        let cluster = tokio::task::spawn_blocking(suffering).await.unwrap();
        round.gate.open();
        cluster
    };
    let ((mut work, cluster), rest, seen) = tokio::join!(
        round.drive_through(trouble),
        until(&mut run, "run_completed"),
        until(&mut onlooker, "run_completed"),
    );
    work.jobs.push(Job { id, readings: [[begun, rest].concat(), seen], was_cancelled: false });
    round.check(work, &cluster.members[0].node.client()).await;

    for (fault, times) in &cluster.moves {
        let longest = times.iter().max().unwrap();
        println!("{fault:?}: {} times, and runs moved within {longest:.2?}", times.len());
        assert!(*longest <= MOVES_WITHIN);
    }
    for log in cluster.members.iter().map(|member| member.node.log()) {
        assert!(!log.contains(Postgres::PASSWORD) && !log.contains("panicked"), "{log}");
    }
}
