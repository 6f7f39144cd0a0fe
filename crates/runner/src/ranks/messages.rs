//! What the runner and its helpers on other nodes say to each other, a line at a time. Both are the same build.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::time::Duration;

use crate::wire::line::{Fields, Line, Malformed};

/// How often each side shows that it is there.
pub const BEAT: Duration = Duration::from_secs(2);
/// Where no scheduler would, a helper ends all ranks when it has heard nothing for this long.
pub const LEASE: Duration = Duration::from_secs(60);

/// A line of shell that a launcher wants to run on a node, with the launcher's directory and environment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RemoteCommand {
    pub node: String,
    pub line: OsString,
    pub dir: PathBuf,
    pub env: Vec<(OsString, OsString)>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Request {
    /// The first request. With `has_lease`, the helper ends when the requests stop.
    Begin {
        temporary_dir: PathBuf,
        has_lease: bool,
    },
    Run(RemoteCommand),
    /// Kill the processes of the task with this directory, and remove its session.
    Clear {
        task_dir: PathBuf,
        session_dir: PathBuf,
    },
    Beat,
}

/// The answer to a request: an exit status, which is 0 for success, and what was printed.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Reply {
    pub status: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

fn word(fields: &mut Fields<'_>) -> Result<OsString, Malformed> {
    fields.bytes().map(OsString::from_vec)
}

impl Request {
    /// A reply has the `id` of its request.
    pub fn encode(&self, id: u64) -> Vec<u8> {
        let line = |kind| Line::new(kind).show(id);
        match self {
            Self::Begin { temporary_dir, has_lease } => {
                line("begin").bytes(temporary_dir.as_os_str().as_bytes()).show(has_lease)
            }
            Self::Run(RemoteCommand { node, line: text, dir, env }) => {
                let env = env.iter().flat_map(|(name, value)| [name.as_bytes(), value.as_bytes()]);
                line("run").bytes(node).bytes(text.as_bytes()).bytes(dir.as_os_str().as_bytes()).each(env)
            }
            Self::Clear { task_dir, session_dir } => {
                line("clear").each([task_dir, session_dir].map(|dir| dir.as_os_str().as_bytes()))
            }
            Self::Beat => line("beat"),
        }
        .end()
    }

    pub fn decode(line: &[u8]) -> Result<(u64, Self), Malformed> {
        let fields = &mut Fields::parse(line)?;
        let id = fields.value()?;
        let request = match fields.kind {
            "begin" => Self::Begin { temporary_dir: word(fields)?.into(), has_lease: fields.value()? },
            "run" => Self::Run(RemoteCommand {
                node: fields.text()?,
                line: word(fields)?,
                dir: word(fields)?.into(),
                env: fields.rest(|fields| Ok((word(fields)?, word(fields)?)))?,
            }),
            "clear" => Self::Clear { task_dir: word(fields)?.into(), session_dir: word(fields)?.into() },
            "beat" => Self::Beat,
            _ => return Err(fields.unknown()),
        };
        Ok((id, request))
    }
}

impl Reply {
    pub fn failure(why: impl ToString) -> Self {
        Self { status: 255, stdout: Vec::new(), stderr: (why.to_string() + "\n").into() }
    }

    /// It starts on a new line, since a login script may have printed a part of one.
    pub fn encode(&self, id: u64) -> Vec<u8> {
        let line = Line::new("reply").show(id).show(self.status).bytes(&self.stdout).bytes(&self.stderr);
        [b"\n".into(), line.end()].concat()
    }

    pub fn decode(line: &[u8]) -> Result<(u64, Self), Malformed> {
        let mut fields = Fields::parse(line)?;
        Ok((fields.value()?, Self { status: fields.value()?, stdout: fields.bytes()?, stderr: fields.bytes()? }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_arrives_with_its_environment_byte_for_byte() {
        let env = vec![("v".into(), OsString::from_vec(b"a\tb\n\\n\xff".into())), ("empty".into(), "".into())];
        let request = Request::Run(RemoteCommand { node: "n2".into(), line: "x 'y'".into(), dir: "/a b".into(), env });
        assert_eq!(Request::decode(&request.encode(7)), Ok((7, request)));
        let reply = Reply { status: 3, stdout: b"/bin/sh\n".into(), stderr: Vec::new() };
        assert_eq!(Reply::decode(&reply.encode(7)[1..]), Ok((7, reply)));
    }
}
