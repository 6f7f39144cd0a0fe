//! The bearer token of an ARC pool.

use std::path::PathBuf;
use std::time::SystemTime;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::Deserialize;
use tokio::io::AsyncReadExt;

use crate::fault::{Fault, FaultKind};
use crate::remote::SecretData;
use crate::store::Service;
use crate::time::Time;

const KEY: &str = "token";
const MOST_BYTES: u64 = 64 << 10;

pub enum Source {
    Secret {
        name: String,
        bytes: Vec<u8>,
    },
    /// The file is read for each request, so that it can be renewed at any time.
    File(PathBuf),
}

/// What a JSON Web Token says of itself. Only the CE verifies that.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Claims {
    iss: String,
    sub: String,
    exp: Option<f64>,
}

/// This type has no `Debug`, so that no log can show it.
pub struct Token {
    pub text: String,
    /// A short digest of whose token it is. A CE shows each user only their own jobs, and to any other they look gone.
    pub user: String,
}

fn bad_token(problem: String) -> Fault {
    Fault::new(FaultKind::BadSecret, problem)
}

impl Source {
    pub fn new(service: &Service, secret: Option<&SecretData>) -> Result<Self, Fault> {
        let Some(name) = service.secret.clone() else {
            let path = service.token_file.as_deref().unwrap_or_default();
            let in_home = path.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
            return Ok(Self::File(in_home.unwrap_or(path.into())));
        };
        let secret =
            secret.ok_or_else(|| bad_token(format!("there is no Secret {name:?}; create it, with the key {KEY}")))?;
        let bytes = secret.get(KEY).ok_or_else(|| bad_token(format!("Secret {name:?} has no key {KEY}")))?.clone();
        Ok(Self::Secret { name, bytes })
    }

    pub async fn token(&self) -> Result<Token, Fault> {
        let now = Time::of(SystemTime::now());
        match self {
            Self::Secret { name, bytes } => {
                parse(bytes, now).map_err(|why| bad_token(format!("the token in Secret {name:?} {why}")))
            }
            Self::File(path) => {
                let mut bytes = Vec::new();
                let read = async { tokio::fs::File::open(path).await?.take(MOST_BYTES).read_to_end(&mut bytes).await };
                let parsed = match read.await {
                    Ok(_) => parse(&bytes, now),
                    Err(error) => Err(format!("cannot be read: {error}")),
                };
                parsed.map_err(|why| bad_token(format!("the token in {} {why}", path.display())))
            }
        }
    }
}

/// An error reads on from "the token".
fn parse(bytes: &[u8], now: Time) -> Result<Token, String> {
    let (text, _, _) = encoding_rs::UTF_8.decode(bytes);
    let text = text.trim();
    let text = text.strip_prefix("Bearer ").unwrap_or(text);
    if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~+/=".contains(&byte)) {
        return Err("is not one word; give only the token itself, as `oidc-token` prints it".into());
    }
    let payload = text.split('.').nth(1).and_then(|payload| BASE64_URL_SAFE_NO_PAD.decode(payload).ok());
    let Claims { iss, sub, exp } = payload.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
    // ARC answers an expired token only with the status 500.
    if exp.is_some_and(|exp| exp <= now.as_secs()) {
        return Err("has expired; renew it, and the jobs go on meanwhile".into());
    }
    let user = format!("{:.6}", blake3::hash(format!("{iss}\0{sub}").as_bytes()).to_hex().as_str());
    Ok(Token { text: text.into(), user })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn token(user: &str, expiry: u32) -> String {
        format!(
            "e30.{}.c2ln",
            BASE64_URL_SAFE_NO_PAD.encode(json!({"iss": "i", "sub": user, "exp": expiry}).to_string())
        )
    }

    #[test]
    fn a_token_is_read_as_it_is_saved_and_a_renewed_one_is_of_the_same_user() {
        let read = |text: String| parse(text.as_bytes(), Time::from_secs(50.0)).map(|token| (token.text, token.user));
        let (text, user) = read(token("ada", 100)).unwrap();
        for saved in [format!("{text}\r\n"), format!("\u{feff}{text}"), format!("Bearer {text}\n")] {
            assert_eq!(read(saved), Ok((text.clone(), user.clone())));
        }
        assert_eq!(read(token("ada", 200)).unwrap().1, user);
        assert_ne!(read(token("bob", 100)).unwrap().1, user);
        assert!(read(token("ada", 49)).unwrap_err().contains("has expired"));
        assert!(["", "a\nb", r#"{"access_token": "a"}"#].into_iter().all(|text| read(text.into()).is_err()));
    }
}
