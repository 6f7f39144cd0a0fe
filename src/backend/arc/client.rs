//! The calls of ARC's REST interface.

use std::collections::HashMap;

use reqwest::header::{ACCEPT, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, RANGE};
use reqwest::{Certificate, Method, RequestBuilder, Response, StatusCode, Url};
use serde::Deserialize;
use serde_json::{Value, json};

use super::token::Source;
use crate::fault::{Fault, FaultKind};
use crate::remote::{CALL_TIMEOUT, Sequencer, https};
use crate::text::clip;

/// Every state that a job can be in. A listing gives states only if it is asked for some.
const STATES: &str =
    "ACCEPTING,ACCEPTED,PREPARING,PREPARED,SUBMITTING,RUNNING,EXECUTED,FINISHING,KILLING,FINISHED,FAILED,KILLED,WIPED";
const JOBS_PER_CALL: usize = 500;
const MOST_ANSWER_BYTES: u64 = 64 << 20;
const MOST_WORDS_BYTES: u64 = 400;

/// The URL below which the interface is. `given` may be that, the CE's own URL, or only its host.
pub fn rest_url(given: &str) -> Result<Url, &'static str> {
    let given = if given.contains("://") { given.into() } else { format!("https://{given}") };
    let is_plain = |url: &Url| url.scheme() == "https" && url.username().is_empty() && url.password().is_none();
    let mut url = Url::parse(&given).ok().filter(is_plain).ok_or("give a URL such as https://ce.example.org/arex")?;
    if https::has_link_local_host(&url) {
        return Err(https::LINK_LOCAL);
    }
    let service = url.path().split("/rest").next().unwrap_or_default().trim_end_matches('/');
    let path = format!("{}/rest/1.0/", if service.is_empty() { "/arex" } else { service });
    url.set_path(&path);
    url.set_query(None);
    url.set_fragment(None);
    Ok(url)
}

pub fn certificates(pem: Option<&str>) -> Result<Vec<Certificate>, &'static str> {
    let Some(pem) = pem else { return Ok(Vec::new()) };
    let parsed = Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|certificates| !certificates.is_empty());
    parsed.ok_or("has no certificate; give the text of the CA's file, from -----BEGIN CERTIFICATE----- on")
}

/// What an answer says of one job.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct JobAnswer {
    pub id: String,
    pub state: String,
    /// The job's own HTTP status. That of the whole answer is 201 even if this says that the job was refused.
    #[serde(rename = "status-code")]
    pub status: Value,
    pub reason: String,
    info_document: Value,
}

impl JobAnswer {
    pub fn has_status(&self, status: u16) -> bool {
        self.status == json!(status) || self.status == json!(status.to_string())
    }

    pub fn name(&self) -> Option<&str> {
        self.info_document["ComputingActivity"]["Name"].as_str()
    }
}

/// Reads the jobs of an answer. ARC 6 gives a single job as an object, and no job as no text at all.
fn jobs_in(body: &[u8]) -> Result<Vec<JobAnswer>, serde_json::Error> {
    if body.trim_ascii().is_empty() {
        return Ok(Vec::new());
    }
    match serde_json::from_slice::<HashMap<String, Value>>(body)?.remove("job") {
        Some(Value::Array(jobs)) => jobs.into_iter().map(serde_json::from_value).collect(),
        job => job.into_iter().map(serde_json::from_value).collect(),
    }
}

/// Why a call has failed.
pub struct Failure {
    pub fault: Fault,
    /// The CE has answered, and so has not done what was asked.
    pub is_answer: bool,
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self { fault, is_answer: false }
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        failure.fault
    }
}

pub struct Client {
    http: reqwest::Client,
    url: Url,
    pub token: Source,
    /// Calls that concern the CE's jobs take turns. Transfers of files do not.
    sequencer: Sequencer,
}

fn is_plain_id(id: &str) -> bool {
    !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

impl Client {
    /// With a `ca`, only that is trusted. Otherwise the system's authorities are.
    pub fn new(url: &str, ca: Option<&str>, token: Source, sequencer: Sequencer) -> Result<Self, Fault> {
        let unreachable = |why: &str| Fault::new(FaultKind::Unreachable, format!("cannot set up HTTPS: {why}"));
        let mut builder = https::guarded(https::client()).timeout(CALL_TIMEOUT);
        if ca.is_some() {
            builder = builder.tls_certs_only(certificates(ca).map_err(unreachable)?);
        }
        let http =
            builder.build().map_err(|error| unreachable(&format!("{}; set spec.arc.ca", https::root_cause(&error))))?;
        Ok(Self { http, url: rest_url(url).map_err(unreachable)?, token, sequencer })
    }

    fn unreachable(&self, error: &reqwest::Error) -> Fault {
        let cause = https::root_cause(error);
        let remedy = if cause.contains("certificate") {
            "; check spec.arc.url, and give the CE's CA in spec.arc.ca"
        } else {
            ""
        };
        Fault::new(FaultKind::Unreachable, format!("{} cannot be reached: {cause}{remedy}", self.url.authority()))
    }

    /// Reads at most so many bytes of an answer, after dropping the first `skip`.
    async fn body(&self, mut response: Response, mut skip: u64, most: u64) -> Result<Vec<u8>, Fault> {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.unreachable(&error))? {
            let skipped = skip.min(chunk.len() as u64);
            skip -= skipped;
            body.extend_from_slice(&chunk[skipped as usize..]);
            if body.len() as u64 > most {
                body.truncate(most as usize);
                break;
            }
        }
        Ok(body)
    }

    /// Makes a call. Only a success, or one of the `expected` statuses, is no failure.
    async fn call(
        &self,
        (method, path): (Method, &str),
        expected: &[StatusCode],
        complete: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Failure> {
        let request = self.http.request(method, format!("{}{path}", self.url)).header(ACCEPT, "application/json");
        let request = complete(request.bearer_auth(self.token.token().await?.text));
        let response = request.send().await.map_err(|error| self.unreachable(&error))?;
        let status = response.status();
        if status.is_success() || expected.contains(&status) {
            return Ok(response);
        }
        let phrase = response.extensions().get::<hyper::ext::ReasonPhrase>().map(|phrase| phrase.as_bytes().to_vec());
        let body = self.body(response, 0, MOST_WORDS_BYTES).await.unwrap_or_default();
        let words = String::from_utf8_lossy(phrase.as_deref().unwrap_or(&body)).trim().replace(char::is_control, " ");
        let (kind, remedy) = match status.as_u16() {
            401 | 403 => {
                (FaultKind::LoginRefused, "; check that the CE takes tokens of your issuer, with their scopes")
            }
            404 => (FaultKind::Unreachable, "; check spec.arc.url"),
            500 if words.contains("Internal") || words.is_empty() => {
                (FaultKind::SchedulerFailed, ", as it also does to a token that it cannot verify")
            }
            _ => (FaultKind::SchedulerFailed, ""),
        };
        let message = format!("{} answered {} {}{remedy}", self.url.authority(), status.as_u16(), clip(&words, 300));
        Err(Failure { fault: Fault::new(kind, message), is_answer: true })
    }

    async fn call_on_jobs(
        &self,
        call: (Method, &str),
        complete: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Vec<JobAnswer>, Failure> {
        let _turn = self.sequencer.turn().await;
        let body = self.body(self.call(call, &[], complete).await?, 0, MOST_ANSWER_BYTES).await?;
        let not_arc =
            |why| Fault::new(FaultKind::SchedulerFailed, format!("{} does not answer as an ARC CE: {why}", self.url));
        let jobs = jobs_in(&body).map_err(|error| not_arc(error.to_string()))?;
        match jobs.iter().find(|job| !job.id.is_empty() && !is_plain_id(&job.id)) {
            Some(job) => Err(not_arc(format!("{:?} is no job's id", clip(&job.id, 100))).into()),
            None => Ok(jobs),
        }
    }

    /// The current state of each of the user's jobs. `RUNNING` says only that the batch system has the job.
    pub async fn states(&self) -> Result<HashMap<String, String>, Fault> {
        let jobs = self.call_on_jobs((Method::GET, &format!("jobs?state={STATES}")), |request| request).await?;
        Ok(jobs.into_iter().map(|job| (job.id, job.state)).collect())
    }

    /// Takes one of the actions `info`, `status`, `kill` and `clean` on each job.
    pub async fn act(&self, action: &str, ids: &[&str]) -> Result<Vec<JobAnswer>, Fault> {
        let mut answers = Vec::new();
        for ids in ids.chunks(JOBS_PER_CALL) {
            let jobs = json!({"job": ids.iter().map(|id| json!({"id": id})).collect::<Vec<_>>()}).to_string();
            let with_jobs = |request: RequestBuilder| request.header(CONTENT_TYPE, "application/json").body(jobs);
            answers.extend(self.call_on_jobs((Method::POST, &format!("jobs?action={action}")), with_jobs).await?);
        }
        Ok(answers)
    }

    pub async fn create(&self, description: String) -> Result<JobAnswer, Failure> {
        let with_job = |request: RequestBuilder| request.header(CONTENT_TYPE, "application/rsl").body(description);
        Ok(self.call_on_jobs((Method::POST, "jobs?action=new"), with_job).await?.pop().unwrap_or_default())
    }

    /// Reads one of the CE's own records of a job. `None` if there is no such record, or no such job.
    async fn record(&self, id: &str, record: &str, most: u64) -> Result<Option<String>, Fault> {
        let path = format!("jobs/{id}/diagnose/{record}");
        let response = self.call((Method::GET, &path), &[StatusCode::NOT_FOUND], |request| request).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        Ok(Some(String::from_utf8_lossy(&self.body(response, 0, most).await?).into()))
    }

    /// The start of a job's record such as `failed`, on one line.
    pub async fn diagnose(&self, id: &str, record: &str) -> Result<Option<String>, Fault> {
        let text = self.record(id, record, MOST_WORDS_BYTES).await?;
        Ok(text.map(|text| text.split_whitespace().collect::<Vec<_>>().join(" ")))
    }

    /// A job's name, or `None` if there is no such job. The action `info` has it only once the CE has begun with the job.
    pub async fn name(&self, id: &str) -> Result<Option<String>, Fault> {
        let text = self.record(id, "local", MOST_ANSWER_BYTES).await?;
        Ok(text.map(|text| text.lines().find_map(|line| line.strip_prefix("jobname=")).unwrap_or_default().into()))
    }

    /// Reads at most `most` bytes of a job's file from `offset` on. A missing file is empty.
    pub async fn read(&self, id: &str, file: &str, offset: u64, most: u64) -> Result<Vec<u8>, Fault> {
        let has_nothing = [StatusCode::NOT_FOUND, StatusCode::RANGE_NOT_SATISFIABLE];
        let range = format!("bytes={offset}-{}", offset + most.max(1) - 1);
        let call = (Method::GET, &*format!("jobs/{id}/session/{file}"));
        let response = self.call(call, &has_nothing, |request| request.header(RANGE, range)).await?;
        match response.status() {
            StatusCode::PARTIAL_CONTENT => self.body(response, 0, most).await,
            status if status.is_success() => self.body(response, offset, most).await,
            _ => Ok(Vec::new()),
        }
    }

    /// The size of a job's file, if it has that file.
    pub async fn size(&self, id: &str, file: &str) -> Result<Option<u64>, Fault> {
        let call = (Method::HEAD, &*format!("jobs/{id}/session/{file}"));
        let response = self.call(call, &[StatusCode::NOT_FOUND], |request| request).await?;
        let length = response.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
        Ok(response.status().is_success().then_some(length.unwrap_or(0)))
    }

    /// Writes bytes into a job's file at `offset`. `size` is that of the whole file, unless it may grow further.
    pub async fn write(
        &self,
        id: &str,
        file: &str,
        offset: u64,
        bytes: Vec<u8>,
        size: Option<u64>,
    ) -> Result<(), Fault> {
        let length = bytes.len() as u64;
        let with_bytes = |mut request: RequestBuilder| {
            if length > 0 && size != Some(length) {
                let size = size.map_or("*".into(), |size| size.to_string());
                request = request.header(CONTENT_RANGE, format!("bytes {offset}-{}/{size}", offset + length - 1));
            }
            request.header(CONTENT_LENGTH, length).body(bytes)
        };
        match self.call((Method::PUT, &format!("jobs/{id}/session/{file}")), &[], with_bytes).await {
            Ok(response) => self.body(response, 0, MOST_WORDS_BYTES).await.map(drop),
            Err(Failure { fault, is_answer: true }) if fault.kind != FaultKind::LoginRefused => {
                Err(Fault::new(FaultKind::FilesFailed, format!("{file} cannot be written: {fault}")))
            }
            Err(failure) => Err(failure.fault),
        }
    }

    pub async fn delete(&self, id: &str, file: &str) -> Result<(), Fault> {
        let call = (Method::DELETE, &*format!("jobs/{id}/session/{file}"));
        self.call(call, &[StatusCode::NOT_FOUND], |request| request).await?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ce_may_be_named_in_any_usual_way_but_only_over_https() {
        for given in
            ["ce.org:8443", "https://ce.org:8443/", "https://ce.org:8443/arex/", "https://ce.org:8443/arex/rest/1.1"]
        {
            assert_eq!(rest_url(given).unwrap().as_str(), "https://ce.org:8443/arex/rest/1.0/");
        }
        for given in ["http://ce.org", "gsiftp://ce.org/jobs", "https://ada:pw@ce.org", "169.254.7.7", ""] {
            assert!(rest_url(given).is_err(), "{given}");
        }
    }

    #[test]
    fn each_job_has_its_own_status_in_either_form_of_an_answer() {
        let statuses = |body: &str| {
            jobs_in(body.as_bytes()).map(|jobs| jobs.iter().map(|job| job.has_status(201)).collect::<Vec<_>>())
        };
        assert_eq!(
            statuses(r#"{"job": [{"status-code": "201", "id": "a"}, {"status-code": "500"}]}"#).unwrap(),
            [true, false]
        );
        assert_eq!(statuses(r#"{"job": {"status-code": "201", "id": "a"}}"#).unwrap(), [true]);
        assert!(statuses("").unwrap().is_empty() && statuses("<html>").is_err());
    }
}
