use std::{
    collections::{HashMap, VecDeque},
    io::{self, BufRead, BufReader, ErrorKind, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use crate::{Dialect, Reply, Request, legal::check_with_headers, render::render, reply::Action};

/// How long a test waits for something that should happen at once.
const PATIENCE: Duration = Duration::from_secs(60);

/// A model provider on a loopback port that speaks every dialect, chosen by each request's path.
///
/// It runs on its own threads, so it serves async and blocking tests alike. Like a real provider,
/// it answers 400 to a request that [`check_request`](crate::check_request) refuses.
pub struct MockUpstream {
    address: SocketAddr,
    shared: Arc<Shared>,
}

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    otherwise: Box<dyn Fn(&Request) -> Reply + Send + Sync>,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Reply>,
    requests: Vec<Request>,
    pages: HashMap<String, Reply>,
    others: Vec<Request>,
    connections: usize,
    hang_ups: usize,
    stopped: bool,
}

impl MockUpstream {
    /// The [page](Self::page) at which it hands out a token, as Google's metadata server does.
    pub const GOOGLE_TOKEN: &str = "/computeMetadata/v1/instance/service-accounts/default/token";

    /// Plays these replies in order. A request after the last one gets a 400.
    pub fn start(replies: impl IntoIterator<Item = Reply>) -> Self {
        let mock = Self::with(|_| Reply::error(400, "the mock upstream has no reply left"));
        replies.into_iter().for_each(|reply| mock.push(reply));
        mock
    }

    /// Answers each request with what `reply` makes of it.
    pub fn with(reply: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free loopback port");
        let address = listener.local_addr().expect("a bound address");
        let shared = Arc::new(Shared {
            state: Mutex::default(),
            changed: Condvar::new(),
            otherwise: Box::new(reply),
        });
        let server = shared.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten().take_while(|_| !server.state().stopped) {
                server.update(|state| state.connections += 1);
                let server = server.clone();
                thread::spawn(move || server.serve(&socket));
            }
        });
        let mock = Self { address, shared };
        mock.page(
            Self::GOOGLE_TOKEN,
            Reply::raw(r#"{"access_token": "hush-0", "expires_in": 3600}"#),
        );
        mock
    }

    /// Queues a reply. Queued replies come before those of the function given to [`Self::with`].
    pub fn push(&self, reply: Reply) {
        self.shared.state().queue.push_back(reply);
    }

    /// Answers each request for a path that belongs to no dialect with `reply`, in place of a 404.
    pub fn page(&self, path: &str, reply: Reply) {
        self.shared.state().pages.insert(path.into(), reply);
    }

    /// The paths and queries of the requests that belonged to no dialect, oldest first.
    pub fn other_targets(&self) -> Vec<String> {
        self.other_requests().into_iter().map(|request| request.target).collect()
    }

    /// Those requests themselves.
    pub fn other_requests(&self) -> Vec<Request> {
        self.shared.state().others.clone()
    }

    /// The base URL for any dialect: `http://127.0.0.1:PORT/v1`.
    pub fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// Variables that give each cloud made-up credentials, so that none is looked for elsewhere.
    pub fn cloud_variables(&self) -> HashMap<&'static str, String> {
        let address = self.address.to_string();
        let fixed = [
            ("GCE_METADATA_HOST", &*address),
            ("GOOGLE_CLOUD_PROJECT", "mock-project"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_REGION", "us-east-1"),
            ("AWS_ACCESS_KEY_ID", "AKIDhush"),
            ("AWS_SECRET_ACCESS_KEY", "hush-secret"),
            ("AWS_SESSION_TOKEN", "hush/session+token"),
        ];
        fixed.into_iter().map(|(name, value)| (name, value.into())).collect()
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The requests so far, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.state().requests.clone()
    }

    /// How many connections it has accepted.
    pub fn connections(&self) -> usize {
        self.shared.state().connections
    }

    /// How many clients left before their reply had ended.
    pub fn hang_ups(&self) -> usize {
        self.shared.state().hang_ups
    }

    /// Waits until `count` requests have arrived. Panics after a minute.
    pub async fn wait_for_requests(&self, count: usize) {
        self.wait(move |state| state.requests.len() >= count).await;
    }

    /// Waits until `count` clients have hung up. Panics after a minute.
    pub async fn wait_for_hang_ups(&self, count: usize) {
        self.wait(move |state| state.hang_ups >= count).await;
    }

    /// [`Self::wait_for_requests`] for a blocking test.
    pub fn block_for_requests(&self, count: usize) {
        self.shared.block(|state| state.requests.len() >= count);
    }

    /// [`Self::wait_for_hang_ups`] for a blocking test.
    pub fn block_for_hang_ups(&self, count: usize) {
        self.shared.block(|state| state.hang_ups >= count);
    }

    async fn wait(&self, done: impl Fn(&State) -> bool + Send + 'static) {
        let shared = self.shared.clone();
        tokio::task::spawn_blocking(move || shared.block(done)).await.expect("the wait ends");
    }
}

impl Drop for MockUpstream {
    fn drop(&mut self) {
        self.shared.update(|state| state.stopped = true);
        // Wakes the thread that accepts.
        let _ = TcpStream::connect(self.address);
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state());
        self.changed.notify_all();
    }

    fn block(&self, done: impl Fn(&State) -> bool) {
        let waiting = |state: &mut State| !done(state) && !state.stopped;
        let waited = self.changed.wait_timeout_while(self.state(), PATIENCE, waiting);
        let timed_out = waited.unwrap_or_else(PoisonError::into_inner).1.timed_out();
        assert!(!timed_out, "the mock upstream waited a minute in vain");
    }

    fn serve(&self, socket: &TcpStream) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let mut reader = BufReader::new(socket);
        loop {
            let request = read_request(&mut reader)?;
            if self.state().stopped {
                return Ok(());
            }
            let reply = self.reply_to(&request);
            match self.play(&reply, &request, socket) {
                Ok(true) => {}
                Ok(false) => return Ok(()),
                Err(error) => {
                    self.update(|state| state.hang_ups += 1);
                    return Err(error);
                }
            }
        }
    }

    fn reply_to(&self, request: &Request) -> Reply {
        if Dialect::of_target(&request.target).is_none() {
            let mut state = self.state();
            state.others.push(request.clone());
            let page = state.pages.get(request.target.split('?').next().unwrap_or_default());
            return page.cloned().unwrap_or_else(|| Reply::raw("").status(404));
        }
        let queued = match check_with_headers(request) {
            Ok(()) => self.state().queue.pop_front(),
            Err(fault) => Some(Reply::error(400, format!("illegal request: {fault}"))),
        };
        self.update(|state| state.requests.push(request.clone()));
        queued.unwrap_or_else(|| (self.otherwise)(request))
    }

    /// True if the connection stays open; an error if the client left.
    fn play(&self, reply: &Reply, request: &Request, mut socket: &TcpStream) -> io::Result<bool> {
        match &reply.before_headers {
            Some(Action::Hold(gate)) => self.watch(socket, || gate.is_open())?,
            Some(_) => return Ok(false),
            None => {}
        }
        let (content_type, actions) = render(reply, request.dialect, request.wants_stream());
        let mut head = format!("HTTP/1.1 {} Mock\r\ntransfer-encoding: chunked\r\n", reply.status);
        if reply.headers.iter().all(|(name, _)| name != "content-type") {
            head += &format!("content-type: {content_type}\r\n");
        }
        head.extend(reply.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        socket.write_all(format!("{head}\r\n").as_bytes())?;
        for action in actions {
            match action {
                Action::Send(bytes) if bytes.is_empty() => {}
                Action::Send(bytes) => {
                    let size = format!("{:x}\r\n", bytes.len());
                    socket.write_all(&[size.as_bytes(), &bytes, b"\r\n"].concat())?;
                }
                Action::Hold(gate) => self.watch(socket, || gate.is_open())?,
                Action::Pause(time) => {
                    let start = Instant::now();
                    self.watch(socket, || start.elapsed() >= time)?;
                }
                Action::EndBody => break,
                Action::Cut => return Ok(false),
            }
        }
        socket.write_all(b"0\r\n\r\n")?;
        Ok(true)
    }

    /// Waits for `done`; fails if the client leaves first.
    fn watch(&self, socket: &TcpStream, done: impl Fn() -> bool) -> io::Result<()> {
        socket.set_read_timeout(Some(Duration::from_millis(5)))?;
        while !done() {
            let quiet = socket.peek(&mut [0]).is_err_and(|error| {
                matches!(
                    error.kind(),
                    ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted
                )
            });
            if !quiet || self.state().stopped {
                return Err(ErrorKind::ConnectionAborted.into());
            }
        }
        socket.set_read_timeout(None)
    }
}

/// A path that belongs to no dialect is answered as in Chat Completions.
fn read_request(reader: &mut BufReader<&TcpStream>) -> io::Result<Request> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if reader.read_until(b'\n', &mut head)? == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
    }
    let mut slots = [httparse::EMPTY_HEADER; 64];
    let mut parsed = httparse::Request::new(&mut slots);
    parsed.parse(&head).map_err(io::Error::other)?;
    let headers: Vec<(String, String)> = parsed
        .headers
        .iter()
        .map(|header| {
            (header.name.to_ascii_lowercase(), String::from_utf8_lossy(header.value).into())
        })
        .collect();
    let length = headers.iter().find(|(name, _)| name == "content-length");
    let mut body = vec![0; length.and_then(|(_, value)| value.parse().ok()).unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let target = parsed.path.unwrap_or_default().to_owned();
    let body =
        serde_json::from_slice(&body).unwrap_or_else(|_| String::from_utf8_lossy(&body).into());
    let dialect = Dialect::of_target(&target).unwrap_or(Dialect::Chat);
    Ok(Request { dialect, target, headers, body })
}
