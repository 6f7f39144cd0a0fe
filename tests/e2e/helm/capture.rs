//! Captures all that crosses the pods' network, as someone on that network could.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::net::sockopt::{Timeout, set_socket_recv_buffer_size_force, set_socket_timeout};
use rustix::net::{AddressFamily, RecvFlags, SocketType, eth, recv, socket};

const PODS: [u8; 3] = [10, 200, 1];
/// The port of the testbed's S3, which other tests' pods reach without TLS.
const S3_PORT: [u8; 2] = 8333_u16.to_be_bytes();

pub struct Capture {
    stop: Arc<AtomicBool>,
    packets: JoinHandle<Vec<u8>>,
}

/// Whether a packet is of IPv4, to or from a pod, and not of S3.
fn is_wanted(packet: &[u8]) -> bool {
    let [source, destination] = [12, 16].map(|at| packet.get(at..at + 3) == Some(&PODS));
    let is_s3 = [20, 22].iter().any(|&at| packet.get(at..at + 2) == Some(&S3_PORT));
    packet.first() == Some(&0x45) && (source || destination) && !is_s3
}

impl Capture {
    pub fn start() -> Self {
        let socket = socket(AddressFamily::PACKET, SocketType::DGRAM, Some(eth::ALL)).unwrap();
        set_socket_timeout(&socket, Timeout::Recv, Some(Duration::from_millis(200))).unwrap();
        set_socket_recv_buffer_size_force(&socket, 64 << 20).unwrap();
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = Arc::downgrade(&stop);
        let packets = std::thread::spawn(move || {
            let (mut all, mut buffer) = (Vec::new(), vec![0; 1 << 17]);
            while stopped.upgrade().is_some_and(|stop| !stop.load(Ordering::Relaxed)) {
                let length = recv(&socket, &mut buffer[..], RecvFlags::empty()).map_or(0, |(length, _)| length);
                if is_wanted(&buffer[..length]) {
                    all.extend_from_slice(&buffer[..length]);
                }
            }
            all
        });
        Self { stop, packets }
    }

    /// Ends the capture, and returns those of the words that are in it.
    pub fn find<'a>(self, words: &[&'a str]) -> Vec<&'a str> {
        self.stop.store(true, Ordering::Relaxed);
        let packets = self.packets.join().unwrap();
        words.iter().copied().filter(|word| memchr::memmem::find(&packets, word.as_bytes()).is_some()).collect()
    }
}
