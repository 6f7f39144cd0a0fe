//! Captures all that goes to and from one pod, as someone on the pods' network could.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::net::sockopt::{Timeout, set_socket_recv_buffer_size_force, set_socket_timeout};
use rustix::net::{AddressFamily, RecvFlags, SocketType, eth, recv, socket};

pub struct Capture {
    stop: Arc<AtomicBool>,
    packets: JoinHandle<Vec<u8>>,
}

/// Whether a packet of IPv4 has this source or destination.
fn concerns(packet: &[u8], pod: Ipv4Addr) -> bool {
    [12, 16].iter().any(|&at| packet.get(at..at + 4) == Some(&pod.octets()))
}

impl Capture {
    pub fn start(pod: Ipv4Addr) -> Self {
        let socket = socket(AddressFamily::PACKET, SocketType::DGRAM, Some(eth::ALL)).unwrap();
        set_socket_timeout(&socket, Timeout::Recv, Some(Duration::from_millis(200))).unwrap();
        set_socket_recv_buffer_size_force(&socket, 64 << 20).unwrap();
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = Arc::downgrade(&stop);
        let packets = std::thread::spawn(move || {
            let (mut all, mut buffer) = (Vec::new(), vec![0; 1 << 17]);
            while stopped.upgrade().is_some_and(|stop| !stop.load(Ordering::Relaxed)) {
                let length = recv(&socket, &mut buffer[..], RecvFlags::empty()).map_or(0, |(length, _)| length);
                if concerns(&buffer[..length], pod) {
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
