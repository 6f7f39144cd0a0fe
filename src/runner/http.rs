//! Posts a pod's requests to the operator.

use std::io;
use std::time::Duration;

use ureq::Agent;
use ureq::http::StatusCode;

use crate::wire::relay::TOKEN_HEADER;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The limit on each read and each write. A whole request has no limit, so a slow link can carry a large body.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);

/// Returns the body of the response. Any status but 200 is an error.
pub fn post(url: &str, token: &str, body: &[u8]) -> io::Result<Vec<u8>> {
    let config = Agent::config_builder()
        // The token is for the operator alone. A proxy in the pod's environment is meant for the tasks.
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_per_read(Some(STALL_TIMEOUT))
        .timeout_per_write(Some(STALL_TIMEOUT))
        .build();
    let request = config.new_agent().post(url).header(TOKEN_HEADER, token);
    let mut response = request.send(body).map_err(ureq::Error::into_io)?;
    // By default ureq refuses a body over 10 MB, and a pack can be larger.
    let answer = response.body_mut().with_config().limit(u64::MAX).read_to_vec().map_err(ureq::Error::into_io)?;
    if response.status() != StatusCode::OK {
        let status = response.status().as_u16();
        return Err(io::Error::other(format!("status {status}: {:.300}", String::from_utf8_lossy(&answer))));
    }
    Ok(answer)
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
            let client = scope.spawn(|| post(&url, "secret", b"question"));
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
    fn a_refusal_is_an_error_with_its_status_and_its_text() {
        let (_, answer) = exchange("403 Forbidden", b"wrong token");
        assert_eq!(answer.unwrap_err().to_string(), "status 403: wrong token");
    }
}
