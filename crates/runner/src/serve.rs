//! Serves the calls of one connection on a frontend, each on a thread of its own, until the connection ends.

use std::collections::HashMap;
use std::io::{self, BufRead, Read, Write};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crate::sys::lock;
use crate::wire::call::{Call, encode_replies};
use crate::wire::frame::{self, Header, MOST_HEADER_BYTES, READY};
use crate::{agent, signals};

/// How long the calls under way may take once the connection has ended. sbatch gives up after 120 s.
const LAST_CALLS: Duration = Duration::from_secs(150);

static CALLS_UNDER_WAY: AtomicUsize = AtomicUsize::new(0);
/// A writer holds this while it waits for stdout, so that another writer cannot take stdout twice in a row.
static NEXT_WRITER: Mutex<()> = Mutex::new(());

pub fn run() -> io::Result<()> {
    signals::install_handlers();
    writeln!(io::stdout(), "\n{READY}")?;
    let reader = thread::Builder::new().spawn(read_calls)?;
    // The reader cannot be interrupted, so a signal is looked for now and then.
    while !reader.is_finished() && !signals::stop_requested() {
        thread::sleep(Duration::from_millis(250));
    }
    // A dropped connection must not come between a submission and its marker.
    let ended = Instant::now();
    while CALLS_UNDER_WAY.load(Ordering::Acquire) > 0 && ended.elapsed() < LAST_CALLS {
        thread::sleep(Duration::from_millis(20));
    }
    if reader.is_finished() { reader.join().unwrap_or(Ok(())) } else { Ok(()) }
}

fn read_calls() -> io::Result<()> {
    let mut input = io::stdin().lock();
    let mut incomplete = HashMap::<u64, Vec<u8>>::new();
    loop {
        let mut line = Vec::new();
        if input.by_ref().take(MOST_HEADER_BYTES).read_until(b'\n', &mut line)? == 0 || signals::stop_requested() {
            return Ok(());
        }
        let Header { call, length, is_last } = Header::parse(&line).map_err(io::Error::other)?;
        let mut message = incomplete.remove(&call).unwrap_or_default();
        let start = message.len();
        message.resize(start + length, 0);
        input.read_exact(&mut message[start..])?;
        if is_last {
            start_answering(call, Call::decode(&message).map_err(io::Error::other)?)?;
        } else {
            incomplete.insert(call, message);
        }
    }
}

fn start_answering(number: u64, call: Call) -> io::Result<()> {
    CALLS_UNDER_WAY.fetch_add(1, Ordering::AcqRel);
    let started = thread::Builder::new().spawn(move || {
        let replies = encode_replies(&agent::answer(call));
        // If the connection has ended, the reader finds that out too.
        let _ = frame::frames(number, &replies).try_for_each(|frame| write(&frame));
        CALLS_UNDER_WAY.fetch_sub(1, Ordering::AcqRel);
    });
    if started.is_err() {
        CALLS_UNDER_WAY.fetch_sub(1, Ordering::AcqRel);
    }
    started.map(drop)
}

fn write(frame: &[u8]) -> io::Result<()> {
    let next = lock(&NEXT_WRITER);
    let mut output = io::stdout().lock();
    drop(next);
    output.write_all(frame)?;
    output.flush()
}
