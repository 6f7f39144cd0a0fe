//! Posts a pod's requests to the operator.

use std::io;
use std::time::Duration;

use ureq::Agent;
use ureq::http::StatusCode;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use crate::wire::relay::TOKEN_HEADER;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The limit on each read and each write. A whole request has no limit, so a slow link can carry a large body.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);

/// A client that keeps its connections open, so that a request seldom costs a handshake.
pub struct Client {
    agent: Agent,
    pub url: String,
    token: String,
}

impl Client {
    /// The server is trusted only with a certificate from `authority`, which is in PEM.
    pub fn new(url: String, token: String, authority: &str) -> Self {
        let certificate =
            |item| if let Ok(PemItem::Certificate(certificate)) = item { Some(certificate) } else { None };
        let trusted: Vec<_> = parse_pem(authority.as_bytes()).filter_map(certificate).collect();
        #[expect(deprecated, reason = "the operator has this provider too, and the other needs CMake to cross-compile")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let config = Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::new_with_certs(&trusted)).build())
            // The token is for the operator alone. A proxy in the pod's environment is meant for the tasks.
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_read(Some(STALL_TIMEOUT))
            .timeout_per_write(Some(STALL_TIMEOUT))
            .build();
        Self { agent: config.new_agent(), url, token }
    }

    /// Returns the body of the response. Any status but 200 is an error.
    pub fn post(&self, body: &[u8]) -> io::Result<Vec<u8>> {
        let request = self.agent.post(&self.url).header(TOKEN_HEADER, &self.token);
        let mut response = request.send(body).map_err(ureq::Error::into_io)?;
        // By default ureq refuses a body over 10 MB, and a pack can be larger.
        let answer = response.body_mut().with_config().limit(u64::MAX).read_to_vec().map_err(ureq::Error::into_io)?;
        if response.status() != StatusCode::OK {
            let status = response.status().as_u16();
            return Err(io::Error::other(format!("status {status}: {:.300}", String::from_utf8_lossy(&answer))));
        }
        Ok(answer)
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Read, Write};
    use std::net::TcpListener;
    use std::thread;

    use super::*;

    /// Posts to a server that gives this response. Returns the head of the request, and what `post` returned.
    fn exchange(status: &str, body: &[u8]) -> (String, io::Result<Vec<u8>>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/shard", listener.local_addr().unwrap());
        thread::scope(|scope| {
            let client = scope.spawn(|| Client::new(url, "secret".into(), "").post(b"question"));
            let mut stream = BufReader::new(listener.accept().unwrap().0);
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") {
                assert!(stream.read_line(&mut head).unwrap() > 0);
            }
            let mut question = [0; 8];
            stream.read_exact(&mut question).unwrap();
            assert_eq!(&question, b"question");
            write!(stream.get_mut(), "HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
            stream.get_mut().write_all(body).unwrap();
            (head, client.join().unwrap())
        })
    }

    #[test]
    fn a_request_carries_the_token_and_a_large_answer_comes_whole() {
        let large = vec![7; 12 << 20];
        let (head, answer) = exchange("200 OK", &large);
        assert!(head.starts_with("POST /shard ") && head.contains(&format!("{TOKEN_HEADER}: secret\r\n")), "{head}");
        assert!(answer.unwrap() == large);
    }

    #[test]
    fn a_server_is_trusted_only_with_the_given_certificate() {
        let [ours, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".to_string()]).unwrap());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("https://{}/", listener.local_addr().unwrap());
        for (served, is_trusted) in [(&ours, true), (&other, false)] {
            let client = Client::new(url.clone(), "secret".into(), &ours.cert.pem());
            let key = rustls::pki_types::PrivateKeyDer::try_from(served.signing_key.serialize_der()).unwrap();
            let provider = rustls::crypto::CryptoProvider::get_default().unwrap().clone();
            let config = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
            let config = config.unwrap().with_no_client_auth();
            let config = config.with_single_cert(vec![served.cert.der().clone()], key).unwrap();
            thread::scope(|scope| {
                scope.spawn(|| client.post(b""));
                let connection = rustls::ServerConnection::new(config.into()).unwrap();
                let mut stream = rustls::StreamOwned::new(connection, listener.accept().unwrap().0);
                assert_eq!(stream.read_exact(&mut [0; 4]).is_ok(), is_trusted);
            });
        }
    }

    #[test]
    fn a_refusal_is_an_error_with_its_status_and_its_text() {
        let (_, answer) = exchange("403 Forbidden", b"wrong token");
        assert_eq!(answer.unwrap_err().to_string(), "status 403: wrong token");
    }
}
