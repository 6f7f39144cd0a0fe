//! The parts of the API's XML replies that sweepgrid reads.

use quick_xml::events::Event;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::requests::{INSTALLATION_TAG, POOL_TAG, WORKER_TAG};
use crate::cloud::Owner;
use crate::engine::{Instance, Power};

const LONGEST_TEXT: usize = 500;

#[derive(Deserialize)]
pub struct Set<T> {
    #[serde(default = "Vec::new")]
    pub item: Vec<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    pub reservation_set: Set<Reservation<Described>>,
    pub next_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reservation<T> {
    pub instances_set: Set<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Launched {
    pub instance_id: String,
}

pub type Terminated = IgnoredAny;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Described {
    instance_id: String,
    instance_state: State,
    state_reason: Option<StateReason>,
    reason: Option<String>,
    private_ip_address: Option<String>,
    ip_address: Option<String>,
    tag_set: Option<Set<Tag>>,
}

#[derive(Deserialize)]
struct State {
    name: String,
}

#[derive(Deserialize)]
struct StateReason {
    code: Option<String>,
    message: Option<String>,
}

#[derive(Deserialize)]
struct Tag {
    key: String,
    value: Option<String>,
}

impl Described {
    fn tag(&self, key: &str) -> Option<&str> {
        self.tag_set.as_ref()?.item.iter().find(|tag| tag.key == key)?.value.as_deref()
    }

    /// The instance, or `None` if it does not belong to `owner`. The tags are checked here because some clouds ignore
    /// filters.
    pub fn owned_by(&self, owner: &Owner, public: bool) -> Option<Instance> {
        if self.tag(INSTALLATION_TAG)? != owner.installation || self.tag(POOL_TAG)? != owner.pool {
            return None;
        }
        let power = match self.instance_state.name.as_str() {
            "shutting-down" | "stopping" => Power::Ending,
            "stopped" => Power::Off,
            "terminated" => Power::Gone,
            // A state that we do not know may cost money.
            _ => Power::On,
        };
        let address = if public { &self.ip_address } else { &self.private_ip_address };
        let reasons = self.state_reason.iter().flat_map(|reason| [&reason.message, &reason.code]).chain([&self.reason]);
        let reason = reasons.flatten().find(|text| !text.is_empty() && power != Power::On);
        Some(Instance {
            id: self.instance_id.as_str().into(),
            worker: self.tag(WORKER_TAG)?.into(),
            power,
            // The address goes on ssh's command line, so only an IP address is accepted.
            address: address.clone().filter(|address| address.parse::<std::net::IpAddr>().is_ok()),
            reason: reason.map(|text| one_line(text)),
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Error {
    pub code: String,
    #[serde(default)]
    pub message: String,
}

#[derive(Deserialize)]
struct Errors {
    #[serde(rename = "Error")]
    all: Vec<Error>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ErrorReply {
    errors: Errors,
}

/// Parses a reply whose root element must be `root`. Without that check, serde would take any document for an empty
/// reply.
pub fn parse<T: DeserializeOwned>(root: &str, body: &[u8]) -> Option<T> {
    let text = str::from_utf8(body).ok()?;
    let mut reader = quick_xml::Reader::from_str(text);
    loop {
        match reader.read_event().ok()? {
            Event::Start(tag) | Event::Empty(tag) if tag.local_name().as_ref() == root.as_bytes() => break,
            Event::Start(_) | Event::Empty(_) | Event::Eof => return None,
            _ => {}
        }
    }
    quick_xml::de::from_str(text).ok()
}

/// Parses an error reply. EC2 nests it as `Response/Errors/Error`, AWS's other APIs as `ErrorResponse/Error`, and moto
/// mixes the two.
pub fn error(body: &[u8]) -> Option<Error> {
    let wrapped = |root| parse(root, body).map(|reply: ErrorReply| reply.errors);
    let errors = wrapped("Response").or_else(|| wrapped("ErrorResponse")).or_else(|| parse("ErrorResponse", body));
    errors?.all.into_iter().next()
}

/// Shortens a text from the cloud to one line that fits in the message of a condition.
pub fn one_line(text: &str) -> String {
    let words: Vec<_> = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|w| !w.is_empty()).collect();
    let mut line = words.join(" ");
    if line.len() > LONGEST_TEXT {
        line.truncate(line.floor_char_boundary(LONGEST_TEXT));
        line.push('…');
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_read_in_each_form_and_from_no_other_document() {
        let code = |open: &str, close: &str| {
            error(format!("{open}<Error><Code>AuthFailure</Code></Error>{close}").as_bytes()).map(|error| error.code)
        };
        assert_eq!(code("<Response><Errors>", "</Errors></Response>").unwrap(), "AuthFailure");
        assert_eq!(code("<ErrorResponse><Errors>", "</Errors></ErrorResponse>").unwrap(), "AuthFailure");
        assert_eq!(code("<ErrorResponse>", "</ErrorResponse>").unwrap(), "AuthFailure");
        assert_eq!(code("<html><Errors>", "</Errors></html>"), None);
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        assert_eq!(one_line(&format!("a{}", "é".repeat(LONGEST_TEXT))), format!("a{}…", "é".repeat(249)));
    }
}
