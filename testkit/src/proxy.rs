//! A loopback proxy that misbehaves as networks and middleboxes do.

use std::{
    collections::HashMap,
    io::{self, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
};

/// What a [`Proxy`] does to new connections. The default passes everything on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    /// Closes each connection after a random number of response bytes, up to this many.
    pub cut_within: Option<usize>,
    /// Goes silent after a random number of response bytes, up to this many, and stays open.
    pub stall_within: Option<usize>,
    /// Holds back the response to a request for an event stream, headers included.
    pub buffer_streams: bool,
    /// Answers a request for an event stream with 502.
    pub block_streams: bool,
    /// Hides `last-event-id` from the server, so that a stream starts again from its first event.
    pub drop_cursor: bool,
}

/// A proxy on a free loopback port. Its random choices follow from its seed.
pub struct Proxy {
    address: SocketAddr,
    shared: Arc<Mutex<State>>,
}

struct State {
    targets: Vec<SocketAddr>,
    faults: Faults,
    random: fastrand::Rng,
    open: HashMap<usize, Arc<Link>>,
    requests: Vec<String>,
    interruptions: usize,
    stopped: bool,
}

struct Link {
    client: TcpStream,
    server: TcpStream,
    faults: Faults,
    streaming: AtomicBool,
}

fn lock(shared: &Mutex<State>) -> MutexGuard<'_, State> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Proxy {
    /// Starts a proxy in front of these servers.
    pub fn start(targets: impl IntoIterator<Item = SocketAddr>, seed: u64, faults: Faults) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let address = listener.local_addr().expect("a bound address");
        let shared = Arc::new(Mutex::new(State {
            targets: targets.into_iter().collect(),
            faults,
            random: fastrand::Rng::with_seed(seed),
            open: HashMap::new(),
            requests: Vec::new(),
            interruptions: 0,
            stopped: false,
        }));
        let accepting = shared.clone();
        thread::spawn(move || {
            for (id, client) in listener.incoming().flatten().enumerate() {
                if lock(&accepting).stopped {
                    break;
                }
                // With the target down, the client sees its connection closed.
                let _ = connect(id, client, &accepting);
            }
        });
        Self { address, shared }
    }

    /// `http://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Sends each new connection to one of these, at random. With none, it is closed.
    pub fn set_targets(&self, targets: impl IntoIterator<Item = SocketAddr>) {
        lock(&self.shared).targets = targets.into_iter().collect();
    }

    /// Closes the open connections, and treats new ones in this way.
    pub fn set_faults(&self, faults: Faults) {
        let mut state = lock(&self.shared);
        state.faults = faults;
        state.open.values().for_each(|link| link.close());
    }

    /// The method and target of each request so far, then ` (stream)` if it asked for one.
    pub fn requests(&self) -> Vec<String> {
        lock(&self.shared).requests.clone()
    }

    /// How many responses it has cut or stalled.
    pub fn interruptions(&self) -> usize {
        lock(&self.shared).interruptions
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        lock(&self.shared).stopped = true;
        self.set_faults(Faults::default());
        let _wakes_the_listener = TcpStream::connect(self.address);
    }
}

fn connect(id: usize, client: TcpStream, shared: &Arc<Mutex<State>>) -> io::Result<()> {
    let mut state = lock(shared);
    let State { random, targets, faults, open, .. } = &mut *state;
    let target = random.choice(targets.iter()).ok_or(io::ErrorKind::NotConnected)?;
    let [cut, stall] = [faults.cut_within, faults.stall_within]
        .map(|within| within.map_or(usize::MAX, |within| random.usize(..=within)));
    let server = TcpStream::connect(target)?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let link = Arc::new(Link { client, server, faults: *faults, streaming: false.into() });
    open.insert(id, link.clone());
    let (upward, upward_shared, shared) = (link.clone(), shared.clone(), shared.clone());
    thread::spawn(move || {
        let _ = upward.pass_requests(&upward_shared);
        upward.close();
        lock(&upward_shared).open.remove(&id);
    });
    thread::spawn(move || {
        let interrupted = link.pass_responses(cut.min(stall)).unwrap_or(false);
        lock(&shared).interruptions += usize::from(interrupted);
        if !interrupted || cut <= stall {
            link.close();
        }
    });
    Ok(())
}

impl Link {
    fn close(&self) {
        let _ = self.client.shutdown(Shutdown::Both);
        let _ = self.server.shutdown(Shutdown::Both);
    }

    /// Clients write a request's head at once, so on loopback it arrives in one read.
    fn pass_requests(&self, shared: &Mutex<State>) -> io::Result<()> {
        let mut buffer = vec![0; 64 * 1024];
        while let count @ 1.. = (&self.client).read(&mut buffer)? {
            let bytes = &mut buffer[..count];
            let mut headers = [httparse::EMPTY_HEADER; 64];
            let mut request = httparse::Request::new(&mut headers);
            if let Ok(httparse::Status::Complete(length)) = request.parse(bytes) {
                let line = [request.method, request.path].map(Option::unwrap_or_default).join(" ");
                let head = String::from_utf8_lossy(&bytes[..length]).to_ascii_lowercase();
                let streaming = head.contains("text/event-stream");
                self.streaming.store(streaming, SeqCst);
                lock(shared).requests.push(line + if streaming { " (stream)" } else { "" });
                if streaming && self.faults.block_streams {
                    let refusal = b"HTTP/1.1 502 Bad Gateway\r\nconnection: close\r\n\r\n";
                    return (&self.client).write_all(refusal);
                }
                if let Some(at) = head.find("last-event-id").filter(|_| self.faults.drop_cursor) {
                    bytes[at] = b'x';
                }
            }
            (&self.server).write_all(bytes)?;
        }
        Ok(())
    }

    /// Returns whether the allowance ran out.
    fn pass_responses(&self, mut allowance: usize) -> io::Result<bool> {
        let mut buffer = vec![0; 64 * 1024];
        while let count @ 1.. = (&self.server).read(&mut buffer)? {
            if self.faults.buffer_streams && self.streaming.load(SeqCst) {
                continue;
            }
            (&self.client).write_all(&buffer[..count.min(allowance)])?;
            match allowance.checked_sub(count) {
                Some(left) => allowance = left,
                None => return Ok(true),
            }
        }
        Ok(false)
    }
}
