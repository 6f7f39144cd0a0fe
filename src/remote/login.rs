//! Keeps a session open to one of a site's frontends, for all pools that log in there alike.
//!
//! Sites ban an address that keeps failing to log in, and count a question that goes unanswered as a failure. So a login
//! that has needed the user is not tried again until the user asks for it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use tokio::task::AbortHandle;
use tokio::time::Instant;

use super::askpass::Terminal;
use super::process::{self, Process, start_line};
use super::session::Session;
use super::ssh::{Attempt, Target};
use super::{Credentials, open_files};
use crate::api::Ssh;
use crate::fault::{Fault, FaultKind};

/// An unused session is closed after this long, unless its login has needed the user.
const IDLE: Duration = Duration::from_secs(300);
/// For so long after pressing Enter, the user is taken to be at the terminal.
const ATTENTION: Duration = Duration::from_secs(120);
/// A further frontend that has failed is not tried again for this long, as long as another one works.
const SPARE_RETRY: Duration = Duration::from_secs(600);

/// The logins of one namespace, or of one command.
#[derive(Default)]
pub struct Logins {
    known: Mutex<Vec<Weak<Login>>>,
    terminal: Option<Arc<dyn Terminal>>,
}

impl Logins {
    /// With a `terminal`, a login that uses the user's own ssh settings may ask the user there.
    pub fn new(terminal: Option<Arc<dyn Terminal>>) -> Self {
        Self { known: Mutex::default(), terminal }
    }

    /// The login with these settings, which is shared with whoever else has asked for it. Without `ssh` it is a shell on
    /// this machine. Without `credentials`, ssh uses the user's own settings and agent.
    pub fn get(&self, ssh: Option<&Ssh>, credentials: Option<Credentials>) -> Arc<Login> {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        known.retain(|login| login.strong_count() > 0);
        let is_same = |login: &Arc<Login>| login.ssh.as_ref() == ssh && login.credentials == credentials;
        if let Some(login) = known.iter().filter_map(Weak::upgrade).find(is_same) {
            return login;
        }
        let terminal = self.terminal.clone().filter(|_| credentials.is_none());
        let login = Arc::new(Login::new(ssh.cloned(), credentials, terminal));
        tokio::spawn(close_when_idle(Arc::downgrade(&login)));
        known.push(Arc::downgrade(&login));
        login
    }

    /// Lets every login that a site has refused be tried once more, because the user has asked for a check.
    pub fn forget_refusals(&self) {
        for login in self.known.lock().unwrap_or_else(PoisonError::into_inner).iter().filter_map(Weak::upgrade) {
            login.state().blocked_by = None;
        }
    }
}

#[derive(Default)]
struct Frontend {
    session: Option<Arc<Session>>,
    failed_at: Option<Instant>,
    /// Whether the frontend has refused a login that we could do without. It is then used only if the others are down.
    has_refused: bool,
}

struct State {
    /// One for `host`, and one for each of `moreHosts`.
    frontends: Vec<Frontend>,
    /// The frontend that is tried first.
    current: usize,
    used_at: Instant,
    /// Whether a login has needed the user.
    needs_user: bool,
    /// Whether we have used the user's ControlMaster. We then do not know what its login has needed.
    has_borrowed: bool,
    /// Why no login may be tried unless the user asks for it.
    blocked_by: Option<Fault>,
    /// The task that waits for the user to press Enter.
    waiting: Option<AbortHandle>,
    enter_pressed_at: Arc<Mutex<Option<Instant>>>,
}

impl State {
    fn user_is_waiting(&self) -> bool {
        let pressed = *self.enter_pressed_at.lock().unwrap_or_else(PoisonError::into_inner);
        pressed.is_some_and(|at| at.elapsed() < ATTENTION)
    }

    /// Drops the session of a frontend that answers no call, if there is another to try.
    fn leave_stuck_frontend(&mut self) {
        let count = self.frontends.len();
        for (number, frontend) in self.frontends.iter_mut().enumerate().filter(|_| count > 1) {
            if let Some(session) = frontend.session.take_if(|session| session.is_stuck()) {
                session.close();
                frontend.failed_at = Some(Instant::now());
                if self.current == number {
                    self.current = (number + 1) % count;
                }
            }
        }
    }
}

pub struct Login {
    ssh: Option<Ssh>,
    credentials: Option<Credentials>,
    terminal: Option<Arc<dyn Terminal>>,
    state: Mutex<State>,
    /// Held while a session is opened, so that the user is asked once for all pools.
    opening: tokio::sync::Mutex<()>,
}

async fn close_when_idle(login: Weak<Login>) {
    loop {
        tokio::time::sleep(IDLE / 4).await;
        let Some(login) = login.upgrade() else { return };
        let mut state = login.state();
        if state.used_at.elapsed() > IDLE && !state.needs_user {
            for frontend in &mut state.frontends {
                frontend.session = None;
            }
        }
    }
}

async fn start_local_shell() -> Result<Session, Fault> {
    let start = async {
        let line = open_files::with_own_limit(&start_line());
        let mut process = Process::spawn(process::command("sh").args(["-c", &line]))?;
        process.output.greeting().await?;
        Ok(Session::start(None, process))
    };
    start.await.map_err(|error: std::io::Error| Fault::new(FaultKind::Unreachable, format!("cannot run sh: {error}")))
}

impl Login {
    fn new(ssh: Option<Ssh>, credentials: Option<Credentials>, terminal: Option<Arc<dyn Terminal>>) -> Self {
        let count = ssh.as_ref().map_or(1, |ssh| ssh.hosts().count().max(1));
        let state = State {
            frontends: (0..count).map(|_| Frontend::default()).collect(),
            current: 0,
            used_at: Instant::now(),
            needs_user: false,
            has_borrowed: false,
            blocked_by: None,
            waiting: None,
            enter_pressed_at: Arc::default(),
        };
        Self { ssh, credentials, terminal, state: Mutex::new(state), opening: tokio::sync::Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The frontends' numbers, in the order in which they are tried.
    fn order(&self) -> Vec<usize> {
        let state = self.state();
        (state.current..state.frontends.len()).chain(0..state.current).collect()
    }

    /// The sessions that are open, with that of the current frontend first.
    fn open_sessions(&self) -> Vec<Arc<Session>> {
        self.state().leave_stuck_frontend();
        let order = self.order();
        let mut state = self.state();
        state.used_at = Instant::now();
        let sessions = order.into_iter().filter_map(|number| state.frontends[number].session.clone());
        sessions.filter(|session| session.is_open()).collect()
    }

    fn target(&self, frontend: usize) -> Option<Target<'_>> {
        let ssh = self.ssh.as_ref()?;
        Some(Target {
            host: ssh.hosts().nth(frontend).unwrap_or_default(),
            ssh,
            credentials: self.credentials.as_ref(),
        })
    }

    fn keep(&self, frontend: usize, session: Session) -> Arc<Session> {
        let session = Arc::new(session);
        self.state().frontends[frontend] = Frontend { session: Some(Arc::clone(&session)), ..Frontend::default() };
        session
    }

    /// Returns an open session. If there is none, logs in to the first frontend that answers.
    pub async fn session(&self) -> Result<Arc<Session>, Fault> {
        if let Some(session) = self.open_sessions().into_iter().next() {
            return Ok(session);
        }
        let _opening = self.opening.lock().await;
        if let Some(session) = self.open_sessions().into_iter().next() {
            return Ok(session);
        }
        let (frontend, session) = match self.borrow_master().await {
            Some(borrowed) => borrowed,
            None => {
                self.check_may_log_in()?;
                self.log_in().await?
            }
        };
        let mut state = self.state();
        state.current = frontend;
        if let Some(waiting) = state.waiting.take() {
            waiting.abort();
        }
        drop(state);
        Ok(self.keep(frontend, session))
    }

    /// Returns a session on each frontend that can be reached without troubling the user.
    pub async fn all_sessions(&self) -> Result<Vec<Arc<Session>>, Fault> {
        let first = self.session().await?;
        let _opening = self.opening.lock().await;
        for number in self.order() {
            let is_worth_trying = {
                let state = self.state();
                let Frontend { session, failed_at, has_refused } = &state.frontends[number];
                !state.needs_user
                    && !has_refused
                    && state.blocked_by.is_none()
                    && session.as_ref().is_none_or(|session| !session.is_open())
                    && failed_at.is_none_or(|at| at.elapsed() > SPARE_RETRY)
            };
            if is_worth_trying && let Some(target) = self.target(number) {
                match target.log_in(None).await.session {
                    Ok(session) => drop(self.keep(number, session)),
                    Err(fault) => {
                        tracing::debug!("a further frontend is not used: {fault}");
                        let has_refused = fault.kind != FaultKind::Unreachable;
                        self.state().frontends[number] =
                            Frontend { session: None, failed_at: Some(Instant::now()), has_refused };
                    }
                }
            }
        }
        let all = self.open_sessions();
        Ok(if all.is_empty() { vec![first] } else { all })
    }

    async fn borrow_master(&self) -> Option<(usize, Session)> {
        for number in self.order() {
            let target = self.target(number).filter(|target| target.credentials.is_none())?;
            if let Some(session) = target.borrow_master().await {
                self.state().has_borrowed = true;
                return Some((number, session));
            }
        }
        None
    }

    async fn log_in(&self) -> Result<(usize, Session), Fault> {
        // The user may be away when a borrowed connection is lost. One login is then tried that asks nothing.
        let may_be_away = {
            let state = self.state();
            state.has_borrowed && !state.user_is_waiting()
        };
        let terminal = self.terminal.as_deref().filter(|terminal| terminal.can_ask() && !may_be_away);
        let mut unreachable = Vec::new();
        for number in self.order() {
            let Some(target) = self.target(number) else { return Ok((number, start_local_shell().await?)) };
            let attempt = target.log_in(terminal).await;
            let was_answered = attempt.needed_user;
            match self.note(number, attempt) {
                Ok(session) => return Ok((number, session)),
                Err(fault) if fault.kind == FaultKind::Unreachable && !was_answered => unreachable.push(fault.message),
                // What one frontend has refused, the others would refuse too.
                Err(fault) => return Err(fault),
            }
        }
        Err(Fault::new(FaultKind::Unreachable, unreachable.join("; ")))
    }

    /// Remembers what a login has shown of the site.
    fn note(&self, frontend: usize, attempt: Attempt) -> Result<Session, Fault> {
        let mut state = self.state();
        state.needs_user |= attempt.needed_user;
        if attempt.needed_user {
            // Each press of Enter allows one login that asks.
            *state.enter_pressed_at.lock().unwrap_or_else(PoisonError::into_inner) = None;
        }
        match &attempt.session {
            Ok(_) => state.blocked_by = None,
            Err(fault) => {
                state.frontends[frontend].failed_at = Some(Instant::now());
                let is_refusal = matches!(fault.kind, FaultKind::LoginRefused | FaultKind::HostKeyRejected);
                let has_user = self.terminal.is_some() || state.has_borrowed;
                if fault.kind == FaultKind::SecondFactorNeeded || (is_refusal && has_user) {
                    state.blocked_by = Some(fault.clone());
                }
            }
        }
        attempt.session
    }

    /// Refuses a login that would fail or ask, unless the user has just pressed Enter for it.
    fn check_may_log_in(&self) -> Result<(), Fault> {
        let mut state = self.state();
        if (!state.needs_user && state.blocked_by.is_none()) || state.user_is_waiting() {
            return Ok(());
        }
        let host = self.ssh.as_ref().and_then(|ssh| ssh.host.as_deref()).unwrap_or_default();
        if let Some(terminal) = self.terminal.clone().filter(|terminal| terminal.can_ask())
            && state.waiting.as_ref().is_none_or(AbortHandle::is_finished)
        {
            let prompt = format!("There is no connection to {host}. Its jobs go on. Press Enter to log in again.");
            let pressed_at = Arc::clone(&state.enter_pressed_at);
            let waiting = tokio::spawn(async move {
                if terminal.wait_for_enter(&prompt).await {
                    *pressed_at.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
                }
            });
            state.waiting = Some(waiting.abort_handle());
        }
        // No connection is tried meanwhile, so the caller may ask again soon.
        let lost = format!("the connection to {host} was lost, and a new login needs you at the terminal");
        let message = state.blocked_by.as_ref().map_or(lost, |fault| fault.message.clone());
        Err(Fault::new(FaultKind::SecondFactorNeeded, message))
    }
}

impl Drop for Login {
    fn drop(&mut self) {
        if let Some(waiting) = self.state().waiting.take() {
            waiting.abort();
        }
    }
}
