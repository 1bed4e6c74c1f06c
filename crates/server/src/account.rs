//! Which account a loopback connection is from, as Linux's socket diagnostics tell it.
//! The messages are those of sock_diag(7).

use std::{
    fs,
    io::{self, Read},
    net::{IpAddr, SocketAddr, TcpListener, TcpStream},
    ops::Range,
};

use socket2::{Domain, Protocol, Socket, Type};

const AF_INET: u8 = 2;
const AF_INET6: u8 = 10;
const AF_NETLINK: i32 = 16;
const IPPROTO_TCP: u8 = 6;
const NETLINK_SOCK_DIAG: i32 = 4;
const NLM_F_REQUEST: u16 = 1;
const SOCK_DIAG_BY_FAMILY: u16 = 20;

/// The size of `nlmsghdr` and `inet_diag_req_v2`.
const REQUEST_BYTES: u32 = 72;
/// Places in `nlmsghdr` and the `inet_diag_msg`, or `nlmsgerr`, that follows it.
const KIND: Range<usize> = 4..6;
const ERROR: usize = 16;
const PORTS: Range<usize> = 20..24;
const UID: usize = 80;
const INODE: usize = 84;

/// A user id.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Account(u32);

impl Account {
    /// Ours, found from a connection to ourselves, which also shows that others can be found.
    pub(crate) fn own(loopback: IpAddr) -> io::Result<Self> {
        if cfg!(not(target_os = "linux")) {
            return Err(io::Error::other("that needs Linux"));
        }
        let listener = TcpListener::bind((loopback, 0))?;
        let client = TcpStream::connect(listener.local_addr()?)?;
        let own = Self::of_socket(client.local_addr()?, client.peer_addr()?)?;
        match own.stands_for_many() {
            true => Err(io::Error::other("its user namespace gives other accounts the same id")),
            false => Ok(own),
        }
    }

    /// Whether this account made the connection. Any doubt is a no.
    pub(crate) fn made(self, stream: &tokio::net::TcpStream) -> bool {
        let find = || {
            let account = Self::of_socket(stream.peer_addr()?, stream.local_addr()?)?;
            // Had the connection been reset, the socket that was found could be a later one.
            stream.peer_addr().map(|_| account)
        };
        match find() {
            Ok(account) if account == self => return true,
            Ok(Self(uid)) => tracing::info!(uid, "connection from another account refused"),
            Err(error) => tracing::info!(%error, "connection from an unknown account refused"),
        }
        false
    }

    /// In a user namespace, every account that it does not map has the overflow id.
    fn stands_for_many(self) -> bool {
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        let overflow = read("/proc/sys/kernel/overflowuid").trim().parse().unwrap_or(65_534);
        self.0 == overflow && !read("/proc/self/uid_map").contains(&u32::MAX.to_string())
    }

    /// Whose the open socket at `local` is, which is connected to `remote`. The kernel answers
    /// from a hash table as the question is sent, so this never waits.
    fn of_socket(local: SocketAddr, remote: SocketAddr) -> io::Result<Self> {
        let diagnostics = Some(Protocol::from(NETLINK_SOCK_DIAG));
        let mut kernel = Socket::new(Domain::from(AF_NETLINK), Type::DGRAM, diagnostics)?;
        kernel.set_nonblocking(true)?;
        kernel.send(&request(local, remote))?;
        let mut reply = [0; 1024];
        let length = kernel.read(&mut reply)?;
        let number = |at: usize| u32::from_ne_bytes([0, 1, 2, 3].map(|byte| reply[at + byte]));
        if reply[KIND] != SOCK_DIAG_BY_FAMILY.to_ne_bytes() {
            return Err(io::Error::from_raw_os_error(number(ERROR).wrapping_neg().cast_signed()));
        }
        // A socket that its process has closed has no inode, and may be given as root's. For one
        // that has gone altogether, the answer may be a listener on its port.
        match length >= INODE + 4 && number(INODE) != 0 && reply[PORTS] == ports(local, remote) {
            true => Ok(Self(number(UID))),
            false => Err(io::Error::other("the socket is closed")),
        }
    }
}

fn ports(local: SocketAddr, remote: SocketAddr) -> Vec<u8> {
    [local, remote].map(|end| end.port().to_be_bytes()).concat()
}

fn request(local: SocketAddr, remote: SocketAddr) -> Vec<u8> {
    let octets = |end: SocketAddr| match end.ip().to_canonical() {
        IpAddr::V4(address) => [&address.octets()[..], &[0; 12]].concat(),
        IpAddr::V6(address) => address.octets().to_vec(),
    };
    let family = if local.ip().to_canonical().is_ipv4() { AF_INET } else { AF_INET6 };
    let (sequence_and_sender, any_state) = ([0; 8], [0xff; 4]);
    let (any_interface, no_cookie) = ([0; 4], [0xff; 8]);
    [
        &REQUEST_BYTES.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &NLM_F_REQUEST.to_ne_bytes(),
        &sequence_and_sender,
        &[family, IPPROTO_TCP, 0, 0],
        &any_state,
        &ports(local, remote),
        &octets(local),
        &octets(remote),
        &any_interface,
        &no_cookie,
    ]
    .concat()
}
