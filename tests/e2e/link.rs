//! One test's own way to a daemon, which it can cut or stall, and whose bytes it can count.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU16, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

static NEXT_PORT: AtomicU16 = AtomicU16::new(25_000);

/// Its connections, or nothing while it is cut.
type Open = Mutex<Option<Vec<TcpStream>>>;

type Stall = (Mutex<bool>, Condvar);

pub struct Link {
    pub port: u16,
    open: Arc<Open>,
    sent: Arc<AtomicU64>,
    stalled: Arc<Stall>,
}

fn pump(mut from: TcpStream, mut to: TcpStream, count: Arc<AtomicU64>, stall: Arc<Stall>) {
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            drop(stall.1.wait_while(stall.0.lock().unwrap(), |stalled| *stalled));
            count.fetch_add(length as u64, Ordering::Relaxed);
            if to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    });
}

impl Link {
    /// Another port on each of these addresses.
    pub fn to(addresses: &[&'static str], port: u16) -> Self {
        Self::between(addresses.iter().map(|address| (*address, *address)), port)
    }

    /// A port on each first address, which leads to `port` on the second.
    pub fn between(addresses: impl IntoIterator<Item = (&'static str, &'static str)>, port: u16) -> Self {
        let link = Self {
            port: NEXT_PORT.fetch_add(1, Ordering::Relaxed),
            open: Arc::new(Some(vec![]).into()),
            sent: Arc::default(),
            stalled: Arc::default(),
        };
        for (near, address) in addresses {
            let (listener, open, sent) =
                (TcpListener::bind((near, link.port)).unwrap(), link.open.clone(), link.sent.clone());
            let stalled = link.stalled.clone();
            thread::spawn(move || {
                for client in listener.incoming().flatten() {
                    if let (Some(open), Ok(server)) =
                        (open.lock().unwrap().as_mut(), TcpStream::connect((address, port)))
                    {
                        client.set_nodelay(true).and(server.set_nodelay(true)).unwrap();
                        open.push(client.try_clone().unwrap());
                        pump(client.try_clone().unwrap(), server.try_clone().unwrap(), sent.clone(), stalled.clone());
                        pump(server, client, Arc::default(), stalled.clone());
                    }
                }
            });
        }
        link
    }

    pub fn cut(&self) {
        self.open.lock().unwrap().take().into_iter().flatten().for_each(|stream| _ = stream.shutdown(Shutdown::Both));
    }

    /// Its connections stay open, and carry nothing.
    pub fn stall(&self) {
        *self.stalled.0.lock().unwrap() = true;
    }

    pub fn mend(&self) {
        *self.stalled.0.lock().unwrap() = false;
        self.stalled.1.notify_all();
        self.open.lock().unwrap().get_or_insert_default();
    }

    /// How many connections it has carried since it was last cut.
    pub fn connections(&self) -> usize {
        self.open.lock().unwrap().as_ref().map_or(0, Vec::len)
    }

    /// Towards the daemon.
    pub fn sent(&self) -> u64 {
        self.sent.load(Ordering::Relaxed)
    }
}
