//! The first node's connections to the helpers on a job's other nodes.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use super::Node;
use super::messages::{BEAT, LEASE, RemoteCommand, Reply, Request};
use crate::signals::{self, Signal};
use crate::sys::lock;
use crate::wire::job_spec::{JobSpec, RanksSpec};
use crate::{clock, spawn_lock};

/// How long a node may take to start its helper, or to kill a task's ranks.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(90);
/// How long a helper may take to end by itself.
const END_TIMEOUT: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(20);
const MOST_SAID: usize = 400;

#[derive(Default)]
struct Inbox {
    /// Who waits for the reply to each request.
    waiting: HashMap<u64, Sender<Reply>>,
    /// The end of what the remote shell has printed, besides replies.
    said: String,
    is_closed: bool,
}

struct Connection {
    shell: Mutex<Child>,
    stdin: Mutex<Option<ChildStdin>>,
    inbox: Arc<Mutex<Inbox>>,
    /// A reply with the id 0 is a helper's sign of life.
    last_id: AtomicU64,
}

fn read_replies(stdout: ChildStdout, inbox: &Mutex<Inbox>) {
    let (mut stdout, mut line) = (BufReader::new(stdout), Vec::new());
    while stdout.read_until(b'\n', &mut line).is_ok_and(|count| count > 0) {
        let mut inbox = lock(inbox);
        if let Ok((id, reply)) = Reply::decode(&line) {
            let _ = inbox.waiting.remove(&id).map(|waiter| waiter.send(reply));
        } else if !line.trim_ascii().is_empty() {
            let said = format!("{} {}", inbox.said, String::from_utf8_lossy(line.trim_ascii()));
            inbox.said = said[said.ceil_char_boundary(said.len().saturating_sub(MOST_SAID))..].trim().into();
        }
        line.clear();
    }
    let mut inbox = lock(inbox);
    inbox.is_closed = true;
    inbox.waiting.clear();
}

impl Connection {
    /// `remote_shell` is a line of shell that runs the program `$2` on the node `$1`.
    fn open(remote_shell: &str, node: &str, helper: &Path) -> io::Result<Self> {
        // Our stdin may be the lock that shows the job to be alive. This shell holds it until the helper has ended, and
        // so until the node's ranks have, even if we are killed.
        let job_lock = io::stdin().as_fd().try_clone_to_owned()?;
        let mut command = Command::new("sh");
        command.args(["-c", &format!("exec 9<&2 2>&1; {remote_shell} 9<&-; :"), "sh", node]).arg(helper);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(job_lock).process_group(0);
        let mut shell = spawn_lock::spawn(&mut command)?;
        let (stdin, stdout) = (shell.stdin.take(), shell.stdout.take());
        let inbox = Arc::<Mutex<Inbox>>::default();
        let readers_inbox = Arc::clone(&inbox);
        thread::Builder::new().spawn(move || stdout.map(|stdout| read_replies(stdout, &readers_inbox)))?;
        Ok(Self { shell: Mutex::new(shell), stdin: Mutex::new(stdin), inbox, last_id: AtomicU64::new(0) })
    }

    fn write(&self, line: &[u8]) {
        // The reader notices a broken connection.
        let _ = lock(&self.stdin).as_mut().map(|stdin| stdin.write_all(line));
    }

    /// Sends a request. The channel gives its reply, or closes with the connection.
    fn ask(&self, request: &Request) -> Receiver<Reply> {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let (waiter, reply) = mpsc::channel();
        let mut inbox = lock(&self.inbox);
        if !inbox.is_closed {
            inbox.waiting.insert(id, waiter);
        }
        drop(inbox);
        self.write(&request.encode(id));
        reply
    }

    /// Waits for a reply that says success. An error says what went wrong.
    fn confirm(&self, reply: &Receiver<Reply>) -> Result<(), String> {
        let asked = clock::now();
        loop {
            match reply.recv_timeout(BEAT) {
                Ok(Reply { status: 0, .. }) => return Ok(()),
                Ok(Reply { stderr, .. }) => return Err(String::from_utf8_lossy(stderr.trim_ascii()).into()),
                Err(RecvTimeoutError::Timeout) if clock::since(asked) < ANSWER_TIMEOUT => {}
                Err(RecvTimeoutError::Timeout) => return Err(format!("no answer. {}", lock(&self.inbox).said)),
                Err(RecvTimeoutError::Disconnected) => return Err(lock(&self.inbox).said.clone()),
            }
        }
    }

    fn hang_up(&self) {
        // A write to a node that has stopped reading holds the lock, and ends when the shell is killed.
        drop(self.stdin.try_lock().map(|mut stdin| stdin.take()));
    }

    /// Gives the helper some time to end, and then kills the remote shell.
    fn close(&self) {
        self.hang_up();
        let (mut shell, began) = (lock(&self.shell), clock::now());
        while matches!(shell.try_wait(), Ok(None)) {
            if clock::since(began) > END_TIMEOUT {
                signals::send_to_group(shell.id(), Signal::KILL);
            }
            thread::sleep(PAUSE);
        }
    }
}

pub struct OtherNodes {
    first: String,
    /// Each other node's name, and the connection to it.
    nodes: Vec<(String, Connection)>,
    route: Route,
    may_have_survivors: AtomicBool,
}

/// How a helper is started.
struct Route {
    /// The remote shells to try, in order.
    remote_shells: Vec<String>,
    helper: PathBuf,
    temporary_dir: PathBuf,
    /// No scheduler would end the ranks on a node that we lose.
    has_lease: bool,
}

impl Route {
    fn connect(&self, node: &str) -> Result<Connection, String> {
        let begin = Request::Begin { temporary_dir: self.temporary_dir.clone(), has_lease: self.has_lease };
        let mut failures = Vec::new();
        for remote_shell in &self.remote_shells {
            let connection = Connection::open(remote_shell, node, &self.helper).map_err(|error| error.to_string())?;
            let Err(why) = connection.confirm(&connection.ask(&begin)) else { return Ok(connection) };
            connection.close();
            failures.push(format!("{}: {why}", remote_shell.split(' ').next().unwrap_or_default()));
        }
        let remedy = "the nodes must share workDir, and the first must be able to start a process on the others";
        Err(format!("nothing can be started on {node} ({}); {remedy}", failures.join("; ")))
    }
}

impl OtherNodes {
    /// Starts a helper on each node but the first, all at once.
    pub fn connect(
        job_spec: &JobSpec,
        spec: &RanksSpec,
        nodes: &[Node],
        helper: PathBuf,
        temporary_dir: &Path,
    ) -> io::Result<Arc<Self>> {
        let route = Route {
            remote_shells: spec.access.remote_shells.clone(),
            helper,
            temporary_dir: temporary_dir.into(),
            has_lease: job_spec.machine_gpus.is_some(),
        };
        let connected = thread::scope(|scope| {
            let connect = |node: &Node| Ok::<_, String>((node.name.clone(), route.connect(&node.name)?));
            let threads: Vec<_> = nodes[1..].iter().map(|node| scope.spawn(move || connect(node))).collect();
            threads.into_iter().flat_map(|thread| thread.join()).collect::<Result<Vec<_>, _>>()
        });
        let (first, nodes) = (nodes[0].name.clone(), connected.map_err(io::Error::other)?);
        let others = Arc::new(Self { first, nodes, route, may_have_survivors: AtomicBool::new(false) });
        let beating = Arc::clone(&others);
        thread::Builder::new().spawn(move || {
            loop {
                thread::sleep(BEAT / 2);
                beating.nodes.iter().for_each(|(_, connection)| connection.write(&Request::Beat.encode(0)));
            }
        })?;
        Ok(others)
    }

    /// Runs a launcher's command on its node, and waits for its end. `None` if that node is this one.
    pub fn run(&self, command: RemoteCommand) -> Option<Reply> {
        // A launcher may shorten a name to its first label.
        let is_named = |name: &str| name == command.node || name.split('.').next() == Some(&command.node);
        match self.nodes.iter().find(|(name, _)| is_named(name)) {
            Some((name, connection)) => {
                let reply = connection.ask(&Request::Run(command)).recv();
                Some(reply.unwrap_or_else(|_| Reply::failure(format!("the connection to {name} has broken"))))
            }
            None if is_named(&self.first) => None,
            None => Some(Reply::failure(format!("{} is not one of the nodes in $SWEEP_HOSTFILE", command.node))),
        }
    }

    /// Kills a task's processes on every node. An error means that a node is lost, and that the attempt does not count.
    pub fn clear(&self, task_dir: &Path, session_dir: &Path) -> io::Result<()> {
        let request = Request::Clear { task_dir: task_dir.into(), session_dir: session_dir.into() };
        let replies: Vec<_> = self.nodes.iter().map(|(_, connection)| connection.ask(&request)).collect();
        let mut loss = None;
        let mut is_in_doubt = false;
        for ((node, connection), reply) in self.nodes.iter().zip(&replies) {
            let Err(why) = connection.confirm(reply) else { continue };
            connection.close();
            loss = Some(format!("node {node} was lost: {why}"));
            is_in_doubt |= signals::stop_requested() || !self.clear_anew(node, &request);
        }
        if is_in_doubt && self.route.has_lease {
            // We have stopped renewing the lease of that node's helper.
            thread::sleep(LEASE + 2 * BEAT);
        } else if is_in_doubt {
            self.may_have_survivors.store(true, Ordering::Relaxed);
        }
        loss.map_or(Ok(()), |loss| Err(io::Error::other(loss)))
    }

    /// Tries the request through a new helper, and says whether that has confirmed it.
    fn clear_anew(&self, node: &str, request: &Request) -> bool {
        let Ok(connection) = self.route.connect(node) else { return false };
        let confirmed = connection.confirm(&connection.ask(request));
        connection.close();
        confirmed.is_ok()
    }

    pub fn is_any_lost(&self) -> bool {
        self.nodes.iter().any(|(_, connection)| lock(&connection.inbox).is_closed)
    }

    pub fn may_have_survivors(&self) -> bool {
        self.may_have_survivors.load(Ordering::Relaxed)
    }

    /// Ends the helpers.
    pub fn disconnect(&self) {
        self.nodes.iter().for_each(|(_, connection)| connection.hang_up());
        self.nodes.iter().for_each(|(_, connection)| connection.close());
    }
}
