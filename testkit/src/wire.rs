//! A connection to PostgreSQL that can be made to fail.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc, Condvar, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
};

use crate::Postgres;

/// A proxy on a free loopback port that reads PostgreSQL's protocol, without TLS.
pub struct Wire {
    address: SocketAddr,
    target: SocketAddr,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    mended: Condvar,
}

#[derive(Default)]
struct State {
    is_cut: bool,
    is_deaf: bool,
    stopped: bool,
    doomed: Vec<String>,
    stranded: Option<String>,
    sent: Vec<String>,
    notifications: usize,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn once_whole(&self) -> MutexGuard<'_, State> {
        let whole = self.mended.wait_while(self.lock(), |state| state.is_cut);
        whole.unwrap_or_else(PoisonError::into_inner)
    }
}

impl Wire {
    /// Starts one in front of this cluster.
    pub fn to(cluster: &Postgres) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let (address, target) = (listener.local_addr().expect("an address"), cluster.address());
        let shared = Arc::<Shared>::default();
        let accepting = shared.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !accepting.lock().stopped) {
                // With the cluster down, the client sees its connection closed.
                let _ = connect(client, target, &accepting);
            }
        });
        Self { address, target, shared }
    }

    /// A URL of the cluster, changed to lead through this. More parameters can follow, after `&`.
    pub fn url(&self, direct: &str) -> String {
        direct.replace(&self.target.to_string(), &self.address.to_string()) + "?sslmode=disable"
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// While it is cut, nothing passes and nothing is closed. What was held up then arrives late.
    pub fn set_cut(&self, is_cut: bool) {
        self.shared.lock().is_cut = is_cut;
        self.shared.mended.notify_all();
    }

    /// While it is deaf, notifications are dropped.
    pub fn set_deaf(&self, is_deaf: bool) {
        self.shared.lock().is_deaf = is_deaf;
    }

    /// The next statement that holds this text is committed, and its connection closed unanswered.
    pub fn lose_answer_to(&self, text: &str) {
        self.shared.lock().doomed.push(text.into());
    }

    /// The next statement that holds this text is carried out, but the word to commit it never
    /// arrives, and nor does the end of its connection.
    pub fn strand(&self, text: &str) {
        self.shared.lock().stranded = Some(text.into());
    }

    /// The texts for which no answer has been lost yet.
    pub fn answers_to_lose(&self) -> Vec<String> {
        self.shared.lock().doomed.clone()
    }

    /// How many of the statements so far begin with this text.
    pub fn statements(&self, start: &str) -> usize {
        self.shared.lock().sent.iter().filter(|sql| sql.starts_with(start)).count()
    }

    /// How many notifications with a payload have passed.
    pub fn notifications(&self) -> usize {
        self.shared.lock().notifications
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.shared.lock().stopped = true;
        self.set_cut(false);
        let _wakes_the_listener = TcpStream::connect(self.address);
    }
}

struct Link {
    client: TcpStream,
    server: TcpStream,
    is_doomed: AtomicBool,
    shared: Arc<Shared>,
}

fn connect(client: TcpStream, target: SocketAddr, shared: &Arc<Shared>) -> io::Result<()> {
    let server = TcpStream::connect(target)?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let link = Arc::new(Link { client, server, is_doomed: false.into(), shared: shared.clone() });
    for pass in [Link::pass_requests, Link::pass_answers] {
        let link = link.clone();
        thread::spawn(move || pass(&link));
    }
    Ok(())
}

/// One message: its tag, which only a client's first lacks, its length and its body.
fn read_message(mut from: impl Read, tag_bytes: usize) -> io::Result<Vec<u8>> {
    let (mut message, mut length) = (vec![0; tag_bytes], [0; 4]);
    from.read_exact(&mut message)?;
    from.read_exact(&mut length)?;
    message.extend(length);
    message.resize(tag_bytes + u32::from_be_bytes(length) as usize, 0);
    from.read_exact(&mut message[tag_bytes + 4..]).map(|()| message)
}

impl Link {
    fn pass_requests(&self) {
        let (mut client, mut tag_bytes) = (io::BufReader::new(&self.client), 0);
        let mut is_stranded = false;
        while let Ok(message) = read_message(&mut client, std::mem::replace(&mut tag_bytes, 1)) {
            let (mut state, text) = (self.shared.once_whole(), String::from_utf8_lossy(&message));
            if let [b'P', _, _, _, _, 0, sql @ ..] = &message[..] {
                state.sent.push(String::from_utf8_lossy(&sql[..sql.len().min(64)]).into());
            }
            if let Some(index) = state.doomed.iter().position(|doomed| text.contains(doomed)) {
                state.doomed.remove(index);
                self.is_doomed.store(true, SeqCst);
            }
            is_stranded |= state.stranded.take_if(|wanted| text.contains(&**wanted)).is_some();
            drop(state);
            if is_stranded && message[0] == b'S' {
                return;
            }
            if (&self.server).write_all(&message).is_err() {
                break;
            }
        }
        let _ = self.server.shutdown(Shutdown::Write);
    }

    /// The server says that it is ready (`Z`) only once it has committed.
    fn pass_answers(&self) {
        let mut server = io::BufReader::new(&self.server);
        while let Ok(message) = read_message(&mut server, 1) {
            let mut state = self.shared.once_whole();
            match (message[0], self.is_doomed.load(SeqCst)) {
                (b'Z', true) => break,
                (_, true) => continue,
                (b'A', _) if state.is_deaf => continue,
                (b'A', _) => state.notifications += usize::from(!message.ends_with(&[0, 0])),
                _ => {}
            }
            drop(state);
            // A client that has gone must not keep what it sent earlier from being carried out.
            let _ = (&self.client).write_all(&message);
        }
        let _ = self.client.shutdown(Shutdown::Both);
        let _ = self.server.shutdown(Shutdown::Both);
    }
}
