//! Forward proxies that want a password, and lead to one of the lab's servers alone.

use std::io::{self, BufRead, BufReader, Read, Write, copy};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};
use std::thread::spawn;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::harness::{Fleet, eventually};

/// Checks that a caller asks for the target, and returns its `USER:PASSWORD`.
type Handshake = fn(&mut TcpStream, SocketAddr) -> io::Result<String>;

pub(super) struct Tunnel {
    pub(super) address: SocketAddr,
    logins: Receiver<String>,
}

impl Tunnel {
    pub(super) fn http(fleet: &Fleet, server: &str) -> Self {
        Self::start(fleet, server, connect)
    }

    pub(super) fn socks(fleet: &Fleet, server: &str) -> Self {
        Self::start(fleet, server, socks)
    }

    #[track_caller]
    pub(super) fn next_login(&self) -> String {
        eventually("the proxy to be used", || self.logins.try_recv())
    }

    fn start(fleet: &Fleet, server: &str, handshake: Handshake) -> Self {
        let url: http::Uri = fleet.server(server).parse().unwrap();
        let target: SocketAddr = url.authority().unwrap().as_str().parse().unwrap();
        let (listener, (seen, logins)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
        let address = listener.local_addr().unwrap();
        spawn(move || {
            for mut caller in listener.incoming().flatten() {
                let _unless_it_hung_up = handshake(&mut caller, target).and_then(|login| {
                    let _unless_the_test_is_over = seen.send(login);
                    relay(caller, TcpStream::connect(target)?)
                });
            }
        });
        Self { address, logins }
    }
}

fn relay(caller: TcpStream, server: TcpStream) -> io::Result<()> {
    for (mut from, mut to) in [(caller.try_clone()?, server.try_clone()?), (server, caller)] {
        spawn(move || copy(&mut from, &mut to).and_then(|_| to.shutdown(Shutdown::Write)));
    }
    Ok(())
}

fn connect(caller: &mut TcpStream, target: SocketAddr) -> io::Result<String> {
    let head = BufReader::new(&*caller).lines().map_while(Result::ok);
    let head: Vec<_> = head.take_while(|line| !line.is_empty()).collect();
    require(head.first() == Some(&format!("CONNECT {target} HTTP/1.1")))?;
    let login = head.iter().find_map(|line| line.strip_prefix("Proxy-Authorization: Basic "));
    let login = BASE64_STANDARD.decode(login.unwrap_or_default()).map_err(io::Error::other)?;
    caller.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    Ok(String::from_utf8_lossy(&login).into())
}

/// RFC 1928 and 1929.
fn socks(caller: &mut TcpStream, target: SocketAddr) -> io::Result<String> {
    const BY_PASSWORD: u8 = 2;
    require(read(caller, 1)? == [5] && read_counted(caller)?.contains(&BY_PASSWORD))?;
    caller.write_all(&[5, BY_PASSWORD])?;
    require(read(caller, 1)? == [1])?;
    let login = [read_counted(caller)?, read_counted(caller)?].join(&b':');
    caller.write_all(&[1, 0])?;
    let [high, low] = target.port().to_be_bytes();
    require(read(caller, 10)? == [5, 1, 0, 1, 127, 0, 0, 1, high, low])?;
    caller.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
    Ok(String::from_utf8_lossy(&login).into())
}

fn read(caller: &mut TcpStream, count: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; count];
    caller.read_exact(&mut bytes).map(|()| bytes)
}

fn read_counted(caller: &mut TcpStream) -> io::Result<Vec<u8>> {
    let count = read(caller, 1)?[0];
    read(caller, count.into())
}

fn require(is_met: bool) -> io::Result<()> {
    is_met.then_some(()).ok_or(io::ErrorKind::InvalidData.into())
}
