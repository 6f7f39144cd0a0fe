//! Signs and sends calls, and repeats those that are safe to repeat.

use std::error::Error;
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use reqwest::Url;
use serde::de::DeserializeOwned;

use super::credentials::Source;
use super::endpoint::Endpoint;
use super::failure::{Cause, CloudError, Failure};
use super::requests::Request;
use super::{FIELD, replies};
use crate::fault::{Fault, FaultKind};
use crate::remote::https::{self, root_cause};

const FORM: (&str, &str) = ("content-type", "application/x-www-form-urlencoded; charset=utf-8");
/// The largest reply that is read, in bytes. A page of 500 instances is a few megabytes.
pub const LONGEST_REPLY: usize = 16 << 20;
pub const RETRIES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(500);

pub struct Client {
    http: reqwest::Client,
    url: Url,
    region: String,
    source: Source,
}

fn signed(
    url: &Url,
    region: &str,
    keys: Credentials,
    body: String,
    now: SystemTime,
) -> Result<reqwest::Request, Box<dyn Error>> {
    let identity = keys.into();
    let parameters = SigningParams::builder().identity(&identity).region(region).name("ec2").time(now);
    let parameters = parameters.settings(SigningSettings::default()).build()?.into();
    let signable =
        SignableRequest::new("POST", url.as_str(), [FORM].into_iter(), SignableBody::Bytes(body.as_bytes()))?;
    let (instructions, _) = sign(signable, &parameters)?.into_parts();
    let request = http::Request::post(url.as_str()).header(FORM.0, FORM.1);
    let request = instructions.headers().fold(request, |request, (name, value)| request.header(name, value));
    Ok(request.body(body)?.try_into()?)
}

impl Client {
    pub fn new(endpoint: Endpoint, region: &str, source: Source) -> Result<Self, Fault> {
        let builder = https::client()
            // A kept connection that has died would turn a launch that was never sent into one that may have been.
            .pool_max_idle_per_host(0)
            .timeout(Duration::from_secs(30));
        let builder = if endpoint.is_aws { builder } else { https::guarded(builder) };
        let http = builder.build().map_err(|error| {
            let message = format!("cannot set up HTTPS: {}; install CA certificates", root_cause(&error));
            Fault::new(FaultKind::CloudFailed, message)
        })?;
        Ok(Self { http, url: endpoint.url, region: region.into(), source })
    }

    /// Sends a request, and retries if it was throttled or the cloud failed. A launch is retried only if it was
    /// throttled, because not every cloud honours client tokens.
    pub async fn call<T: DeserializeOwned>(&self, request: &Request) -> Result<T, Failure> {
        let is_retryable = |failure: &Failure| match failure.cause() {
            Some(Cause::Throttled) => true,
            Some(Cause::Internal) => request.action != "RunInstances",
            _ => false,
        };
        for retry in 0..RETRIES {
            match self.send(request).await {
                Err(failure) if is_retryable(&failure) => {}
                outcome => return outcome,
            }
            tokio::time::sleep((FIRST_PAUSE * (1 << retry)).mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        }
        self.send(request).await
    }

    async fn send<T: DeserializeOwned>(&self, request: &Request) -> Result<T, Failure> {
        let action = request.action;
        let url = &self.url;
        let fault = |problem: String| {
            let message = format!("{action} at {url}: {problem}; check {FIELD}.endpoint or region, and the network");
            Fault::new(FaultKind::CloudFailed, message)
        };
        let broken = |error: reqwest::Error| match error.is_connect() {
            true => Failure::NotSent(fault(format!("cannot connect: {}", root_cause(&error)))),
            false => Failure::Unanswered(fault(format!("no reply: {}", root_cause(&error)))),
        };
        let keys = self.source.keys().await.map_err(Failure::NotSent)?;
        let signed = signed(url, &self.region, keys.clone(), request.body(), SystemTime::now())
            .map_err(|error| Failure::NotSent(fault(format!("cannot sign: {error}"))))?;
        let mut response = self.http.execute(signed).await.map_err(broken)?;
        let status = response.status();
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            if body.len() + chunk.len() > LONGEST_REPLY {
                return Err(Failure::Unanswered(fault(format!("the reply is over {} MiB", LONGEST_REPLY >> 20))));
            }
            body.extend_from_slice(&chunk);
        }
        // The body is never shown: the endpoint may be any server that the operator can reach, and its user cannot.
        let not_ec2 = || Failure::Unanswered(fault(format!("the reply (HTTP {status}) is not one of the EC2 API")));
        if status.is_success() {
            return replies::parse(&format!("{action}Response"), &body).ok_or_else(not_ec2);
        }
        let error = replies::error(&body).ok_or_else(not_ec2)?;
        // An error message may quote the request, so the request's secrets are removed from it.
        let secrets = [request.user_data(), keys.session_token()].into_iter().flatten().filter(|text| !text.is_empty());
        let message = secrets.fold(error.message, |message, secret| message.replace(secret, "…"));
        Err(Failure::Error(CloudError {
            action,
            status: status.as_u16(),
            code: replies::one_line(&error.code),
            message: replies::one_line(&message),
            credentials: self.source.name(),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// botocore gives this signature for the same request.
    #[test]
    fn the_signature_is_that_of_amazons_own_client() {
        let keys = Credentials::new("AKIDEXAMPLE", "secret", Some("session".into()), None, "test");
        let url = "https://cloud.example.org:8773/services/compute".parse().unwrap();
        let body = "Action=DescribeInstances&Version=2016-11-15".into();
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_440_938_160);
        let request = signed(&url, "eu-west-3", keys, body, now).unwrap();
        assert_eq!(request.headers()["x-amz-security-token"], "session");
        assert_eq!(
            request.headers()["authorization"],
            "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20150830/eu-west-3/ec2/aws4_request, \
             SignedHeaders=content-type;host;x-amz-date;x-amz-security-token, \
             Signature=f240ee8665a20d724b5d6f2815cac68005e04adb9f677e439009cfa1df45da63"
        );
    }
}
