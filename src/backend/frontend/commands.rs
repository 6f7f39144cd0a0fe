//! Runs a scheduler's commands on a site's frontends, one at a time on each.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::backend::agent::Agent;
use crate::backend::faults::{last_lines, unexpected};
use crate::backend::scheduler::Argv;
use crate::fault::{Fault, FaultKind};
use crate::remote::{CALL_TIMEOUT, CallRate, Frontends, Sequencer, Session};
use crate::store::Endpoint;
use crate::wire::call::{Ran, Reply, Request};

/// On a full queue sbatch tries for 120 s, and only then says why it has failed.
const SUBMIT_TIMEOUT: Duration = Duration::from_secs(180);

pub struct Commands {
    agent: Arc<Agent>,
    /// For each frontend's name, the turns that we take with every other pool there. `None` names this machine.
    sequencers: HashMap<Option<String>, Sequencer>,
    submissions: AtomicUsize,
}

/// Says on one line how a command ended, and what it printed last.
pub fn describe_exit(argv: &[String], ran: &Ran) -> String {
    let program = argv.first().and_then(|program| program.rsplit('/').next()).unwrap_or_default();
    let ending = ran.code.map_or("was killed".into(), |code| format!("exited with {code}"));
    let printed = if ran.stderr.trim().is_empty() { &ran.stdout } else { &ran.stderr };
    format!("{program} {ending}: {}", last_lines(printed))
}

/// Parses the output of a scheduler's command that must succeed.
pub fn parse_reply<T>(
    argv: &[String],
    reply: Option<Reply>,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<T, Fault> {
    let parsed = match reply {
        Some(Reply::Ran(ran)) if ran.code == Some(0) => {
            parse(&ran.stdout).map_err(|why| format!("{} ({why})", describe_exit(argv, &ran)))
        }
        Some(Reply::Ran(ran)) => Err(describe_exit(argv, &ran)),
        Some(Reply::Failed(why)) => {
            Err(format!("cannot run {why}; is this the cluster's frontend, with the command on a login's PATH?"))
        }
        other => return Err(unexpected(other)),
    };
    parsed.map_err(|message| Fault::new(FaultKind::SchedulerFailed, message))
}

impl Commands {
    pub fn new(agent: Arc<Agent>, endpoint: &Endpoint, frontends: &Frontends, call_rate: &Arc<CallRate>) -> Self {
        let mut sequencers = HashMap::new();
        match &endpoint.ssh {
            Some(ssh) => {
                let last_jump = ssh.jump_hosts.iter().flatten().last().and_then(|jump| jump.rsplit('@').next());
                for host in ssh.hosts() {
                    let key = format!("{host}:{} behind {last_jump:?}", ssh.port.unwrap_or(22));
                    sequencers.insert(Some(host.into()), frontends.sequencer(key, Arc::clone(call_rate)));
                }
            }
            None => {
                sequencers.insert(None, frontends.sequencer(endpoint.manager.clone(), Arc::clone(call_rate)));
            }
        }
        Self { agent, sequencers, submissions: AtomicUsize::new(0) }
    }

    /// The login comes before the turn, so that a pool with a dead address holds up no other pool.
    async fn call_at(&self, session: &Session, requests: &[Request], limit: Duration) -> Result<Vec<Reply>, Fault> {
        let _turn = match self.sequencers.get(&session.host().map(String::from)) {
            Some(sequencer) => Some(sequencer.turn().await),
            None => None,
        };
        self.agent.call_at(session, requests, limit).await
    }

    /// Waits for our turn on the frontend, and makes one call.
    pub async fn call(&self, requests: &[Request]) -> Result<Vec<Reply>, Fault> {
        let session = self.agent.login.session().await?;
        self.call_at(&session, requests, CALL_TIMEOUT).await
    }

    pub async fn run(&self, argv: &Argv) -> Result<Option<Reply>, Fault> {
        Ok(self.call(&[Request::Run { argv: argv.clone() }]).await?.pop())
    }

    /// Makes a submission. If they are `spread`, submissions go to each of the frontends in turn.
    pub async fn submit(&self, request: Request, spread: bool) -> Result<Option<Reply>, Fault> {
        let login = &self.agent.login;
        let sessions = if spread { login.all_sessions().await? } else { vec![login.session().await?] };
        let session = &sessions[self.submissions.fetch_add(1, Ordering::Relaxed) % sessions.len()];
        Ok(self.call_at(session, &[request], SUBMIT_TIMEOUT).await?.pop())
    }
}
