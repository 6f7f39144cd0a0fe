//! One session on one machine, which carries all of our commands and calls there.
//!
//! A session starts as a shell, which runs one line at a time. That is enough to install the runner. The runner then
//! takes the shell's place, and serves many calls at once. So a site that allows one session for each connection works,
//! and no call pays for starting ssh.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use tokio::process::ChildStdin;
use tokio::sync::{OnceCell, mpsc, oneshot, watch};
use tokio::time::timeout;

use super::diagnose::diagnose;
use super::process::{Lines, MOST_OUTPUT, Process};
use super::{CALL_TIMEOUT, quote};
use crate::fault::{Fault, FaultKind};
use crate::wire::call::{Call, Ran, Reply, Request, decode_replies};
use crate::wire::frame::{self, Header, MOST_HEADER_BYTES, READY};

const INPUT_MARK: &str = "sweepgrid-input";
const STATUS_MARK: &str = "sweepgrid-status";
/// After a call has gone unanswered, the runner gets this long to show that it is alive.
const PING_TIMEOUT: Duration = Duration::from_secs(20);
/// So many calls in a row that go unanswered show a machine that is alive and of no use, as when its filesystem hangs.
const STUCK_AFTER: u32 = 3;

/// How a line of shell has ended.
#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    /// What the line printed, on stdout and stderr.
    pub text: String,
}

enum Order {
    /// Run a line in the shell. The sender is dropped unanswered if the runner has taken the shell's place.
    Shell {
        line: String,
        stdin: Vec<u8>,
        reply: oneshot::Sender<Output>,
    },
    /// Replace the shell by the runner at this path.
    Serve {
        runner: String,
        reply: oneshot::Sender<()>,
    },
    Call {
        message: Vec<u8>,
        reply: oneshot::Sender<Vec<u8>>,
    },
    Close,
}

pub struct Session {
    /// The machine's name, or `None` for this machine.
    host: Option<String>,
    orders: mpsc::UnboundedSender<Order>,
    /// Why the session has ended, once it has.
    ended: watch::Receiver<Option<Fault>>,
    serving: OnceCell<()>,
    unanswered_calls: AtomicU32,
}

impl Session {
    /// Takes over a process that has printed its greeting. The process ends when the session is dropped.
    pub(super) fn start(host: Option<String>, process: Process) -> Self {
        let (orders, received) = mpsc::unbounded_channel();
        let (end, ended) = watch::channel(None);
        let name = host.clone();
        tokio::spawn(async move {
            let Process { input, output, stderr, mut child } = process;
            let outcome = carry_out(received, input, output).await;
            // Its input is closed, so the process ends by itself unless it hangs.
            let _ = timeout(Duration::from_secs(2), child.wait()).await;
            drop(child);
            let mut words = stderr.finish().await;
            if let Some(error) = outcome.err().filter(|error| error.kind() == io::ErrorKind::Other) {
                words += &format!("\n{error}");
            }
            end.send_replace(Some(diagnose(name.as_deref(), &words)));
        });
        Self { host, orders, ended, serving: OnceCell::new(), unanswered_calls: AtomicU32::new(0) }
    }

    pub fn host(&self) -> Option<&str> {
        self.host.as_deref()
    }

    pub fn is_open(&self) -> bool {
        !self.orders.is_closed()
    }

    pub(super) fn is_stuck(&self) -> bool {
        self.unanswered_calls.load(Ordering::Relaxed) >= STUCK_AFTER
    }

    pub fn close(&self) {
        let _ = self.orders.send(Order::Close);
    }

    /// Gives an order and waits for its answer. `None` if the session dropped the order.
    async fn order<T>(&self, order: impl FnOnce(oneshot::Sender<T>) -> Order) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        self.orders.send(order(reply)).ok()?;
        answer.await.ok()
    }

    async fn why_ended(&self) -> Fault {
        let mut ended = self.ended.clone();
        let why = ended.wait_for(Option::is_some).await.ok().and_then(|why| why.clone());
        why.unwrap_or_else(|| diagnose(self.host(), ""))
    }

    /// Runs one line of POSIX shell in the home directory. After an error, the line may or may not have run.
    pub async fn run(&self, line: &str, stdin: &[u8]) -> Result<Output, Fault> {
        if let Some(output) = self.order(|reply| Order::Shell { line: line.into(), stdin: stdin.into(), reply }).await {
            return Ok(output);
        }
        let requests = vec![Request::Shell { line: line.into(), stdin: stdin.into() }];
        match self.call_runner(&Call { requests, ..Call::default() }, CALL_TIMEOUT).await?.pop() {
            Some(Reply::Ran(Ran { code, stdout, .. })) => Ok(Output { code, text: stdout }),
            other => Err(Fault::new(FaultKind::RunnerFailed, format!("the runner cannot run a shell: {other:?}"))),
        }
    }

    /// Makes a call. The first call starts the runner at the path `runner`, which then serves all later ones.
    pub async fn call(&self, runner: &str, call: &Call, limit: Duration) -> Result<Vec<Reply>, Fault> {
        let start = async || match self.order(|reply| Order::Serve { runner: runner.into(), reply }).await {
            Some(()) => Ok(()),
            None => Err(self.why_ended().await),
        };
        self.serving.get_or_try_init(start).await?;
        self.call_runner(call, limit).await
    }

    async fn call_runner(&self, call: &Call, limit: Duration) -> Result<Vec<Reply>, Fault> {
        let send = |call: &Call| {
            let message = call.encode();
            self.order(|reply| Order::Call { message, reply })
        };
        match timeout(limit, send(call)).await {
            Ok(Some(answer)) => {
                self.unanswered_calls.store(0, Ordering::Relaxed);
                let damaged =
                    |why| Fault::new(FaultKind::RunnerFailed, format!("the runner's answer is damaged: {why}"));
                decode_replies(&answer).map_err(damaged)
            }
            Ok(None) => Err(self.why_ended().await),
            Err(_) => {
                self.unanswered_calls.fetch_add(1, Ordering::Relaxed);
                // A login may have cost the user a code, so one slow call is no reason to give it up.
                if timeout(PING_TIMEOUT, send(&Call::default())).await.is_err() {
                    self.close();
                }
                Err(diagnose(self.host(), &no_answer(limit).to_string()))
            }
        }
    }
}

fn no_answer(limit: Duration) -> io::Error {
    io::Error::other(format!("no answer within {} s", limit.as_secs()))
}

async fn in_time<T>(work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout(CALL_TIMEOUT, work).await.map_err(|_| no_answer(CALL_TIMEOUT))?
}

/// Carries out orders until the session is dropped or closed, or its process ends.
async fn carry_out(
    mut orders: mpsc::UnboundedReceiver<Order>,
    mut input: ChildStdin,
    mut output: Lines,
) -> io::Result<()> {
    loop {
        let order = tokio::select! {
            order = orders.recv() => order,
            // The shell prints nothing unasked, so this only notices the end of the process.
            ended = output.until(READY) => return ended.map(drop),
        };
        match order {
            // Whoever gave the order has gone, as after the loss of the operator's lease.
            Some(Order::Shell { reply, .. }) if reply.is_closed() => {}
            Some(Order::Shell { line, stdin, reply }) => {
                let _ = reply.send(in_time(run_in_shell(&mut input, &mut output, &line, &stdin)).await?);
            }
            Some(Order::Serve { runner, reply }) => {
                input.write_all(format!("exec {} serve\n", quote(&runner)).as_bytes()).await?;
                in_time(output.until(READY)).await?;
                let _ = reply.send(());
                return serve(orders, input, output).await;
            }
            Some(Order::Call { .. } | Order::Close) | None => return Ok(()),
        }
    }
}

async fn run_in_shell(input: &mut ChildStdin, output: &mut Lines, line: &str, stdin: &[u8]) -> io::Result<Output> {
    // The shell reads ahead, so the line's input is sent only when the shell has said that it has the whole line.
    // What the line leaves of its input is dropped, or the shell would take it for commands.
    let source = if stdin.is_empty() { "true".into() } else { format!("head -c {}", stdin.len()) };
    let command = format!(
        "echo {INPUT_MARK}; {source} | {{ sh -c {}; status=$?; cat >/dev/null; echo; echo {STATUS_MARK} $status; }} 2>&1\n",
        quote(line)
    );
    input.write_all(command.as_bytes()).await?;
    output.until(INPUT_MARK).await?;
    let ((), (mut text, status)) = tokio::try_join!(input.write_all(stdin), output.until(STATUS_MARK))?;
    text.pop();
    Ok(Output { code: status.parse().ok(), text })
}

/// Exchanges calls and their answers with the runner.
async fn serve(mut orders: mpsc::UnboundedReceiver<Order>, input: ChildStdin, output: Lines) -> io::Result<()> {
    let (to_write, messages) = mpsc::unbounded_channel();
    let (answered, mut answers) = mpsc::unbounded_channel();
    let route = async {
        let mut waiting = HashMap::<u64, oneshot::Sender<Vec<u8>>>::new();
        let mut last_number = 0;
        loop {
            tokio::select! {
                order = orders.recv() => match order {
                    Some(Order::Call { message, reply }) => {
                        last_number += 1;
                        waiting.retain(|_, caller| !caller.is_closed());
                        waiting.insert(last_number, reply);
                        let _ = to_write.send((last_number, message));
                    }
                    Some(Order::Serve { reply, .. }) => {
                        let _ = reply.send(());
                    }
                    Some(Order::Shell { .. }) => {}
                    Some(Order::Close) | None => return Ok(()),
                },
                Some((number, answer)) = answers.recv() => {
                    if let Some(reply) = waiting.remove(&number) {
                        let _ = reply.send(answer);
                    }
                }
            }
        }
    };
    tokio::select! {
        biased;
        ended = route => ended,
        ended = write_calls(input, messages) => ended,
        ended = read_answers(output, answered) => ended,
    }
}

/// Writes one frame of each waiting message in turn.
async fn write_calls(mut input: ChildStdin, mut messages: mpsc::UnboundedReceiver<(u64, Vec<u8>)>) -> io::Result<()> {
    let mut waiting = std::collections::VecDeque::new();
    loop {
        let new = if waiting.is_empty() { messages.recv().await } else { messages.try_recv().ok() };
        match new {
            Some((number, message)) => {
                waiting.push_front(frame::frames(number, &message).collect::<Vec<_>>().into_iter())
            }
            None if waiting.is_empty() => return Ok(()),
            None => {}
        }
        if let Some(mut frames) = waiting.pop_front()
            && let Some(frame) = frames.next()
        {
            input.write_all(&frame).await?;
            waiting.push_back(frames);
        }
    }
}

async fn read_answers(Lines(mut output): Lines, answered: mpsc::UnboundedSender<(u64, Vec<u8>)>) -> io::Result<()> {
    let mut incomplete = HashMap::<u64, Vec<u8>>::new();
    loop {
        let mut line = Vec::new();
        if (&mut output).take(MOST_HEADER_BYTES).read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
        let Header { call, length, is_last } = Header::parse(&line).map_err(io::Error::other)?;
        let mut answer = incomplete.remove(&call).unwrap_or_default();
        if (answer.len() + length) as u64 > MOST_OUTPUT {
            return Err(io::Error::other(format!("an answer is over {} MiB", MOST_OUTPUT >> 20)));
        }
        let mut piece = vec![0; length];
        output.read_exact(&mut piece).await?;
        answer.append(&mut piece);
        if is_last {
            let _ = answered.send((call, answer));
        } else {
            incomplete.insert(call, answer);
        }
    }
}
