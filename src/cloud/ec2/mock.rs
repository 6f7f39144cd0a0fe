//! A cloud on loopback that answers as a test tells it to, for the faults that moto does not have.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use super::*;

pub type Call = BTreeMap<String, String>;

pub struct Mock {
    pub spec: api::Ec2,
    calls: Arc<Mutex<Vec<Call>>>,
}

impl Mock {
    /// `answer` gets a call, and how many of its action came before it.
    pub async fn new(answer: impl Fn(&Call, usize) -> Response + Clone + Send + Sync + 'static) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mock = Self { spec: spec(&format!("http://{}", listener.local_addr().unwrap())), calls: Arc::default() };
        let calls = mock.calls.clone();
        let router = axum::Router::new().fallback(move |body: String| async move {
            let call: Call = form_urlencoded::parse(body.as_bytes()).into_owned().collect();
            let mut calls = calls.lock().unwrap();
            let response = answer(&call, calls.iter().filter(|old| old.get("Action") == call.get("Action")).count());
            calls.push(call);
            response
        });
        tokio::spawn(axum::serve(listener, router).into_future());
        mock
    }

    /// It lists nothing, and `answer` is for launches.
    pub async fn launching(answer: impl Fn(&Call, usize) -> Response + Clone + Send + Sync + 'static) -> Self {
        Self::new(move |call, n| if call["Action"] == "RunInstances" { answer(call, n) } else { page(&[], "") }).await
    }

    pub fn calls(&self, action: &str) -> Vec<Call> {
        self.calls.lock().unwrap().iter().filter(|call| call["Action"] == action).cloned().collect()
    }

    pub fn provider(&self) -> Arc<dyn Provider> {
        provider(&self.spec)
    }
}

pub fn spec(endpoint: &str) -> api::Ec2 {
    api::Ec2 {
        region: "eu-west-3".into(),
        endpoint: Some(endpoint.into()),
        secret_ref: Some(api::SecretRef { name: "aws".into() }),
        image_id: Some("ami-1".into()),
        instance_type: Some("c5.large".into()),
        ..Default::default()
    }
}

pub fn workers(spec: &api::Ec2) -> Workers {
    Workers { ec2: Some(spec.clone()), ..Default::default() }
}

pub fn provider(spec: &api::Ec2) -> Arc<dyn Provider> {
    crate::tls::install_provider();
    let secret = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].map(|key| (key.into(), b"key".to_vec())).into();
    Ec2.connect(&workers(spec), Owner { installation: "ours".into(), pool: "lab/cloud".into() }, Some(&secret)).unwrap()
}

pub fn reply(status: u16, body: impl Into<Body>) -> Response {
    (StatusCode::from_u16(status).unwrap(), body.into()).into_response()
}

pub fn error(status: u16, code: &str, message: &str) -> Response {
    let error = format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>");
    reply(status, format!("<Response><Errors>{error}</Errors><RequestID>1</RequestID></Response>"))
}

pub fn launched(id: &str) -> Response {
    let set = format!("<instancesSet><item><instanceId>{id}</instanceId></item></instancesSet>");
    reply(200, format!("<RunInstancesResponse>{set}</RunInstancesResponse>"))
}

/// `tags` are the installation, the pool and the worker.
pub fn instance(id: &str, tags: &[&str], state: &str, more: &str) -> String {
    let tag = |(key, value)| format!("<item><key>sweepgrid.dev/{key}</key><value>{value}</value></item>");
    let tags: String = ["installation", "pool", "worker"].into_iter().zip(tags).map(tag).collect();
    format!(
        "<item><instanceId>{id}</instanceId><instanceState><code>0</code><name>{state}</name></instanceState>\
         {more}<tagSet>{tags}</tagSet></item>"
    )
}

pub fn page(instances: &[String], next: &str) -> Response {
    let set: String = instances.iter().map(|one| format!("<item><instancesSet>{one}</instancesSet></item>")).collect();
    let body = format!(
        "<?xml version=\"1.0\"?>\n<DescribeInstancesResponse xmlns=\"http://ec2.amazonaws.com/doc/2016-11-15/\">\n\
         <reservationSet>{set}</reservationSet>\n<nextToken>{next}</nextToken></DescribeInstancesResponse>"
    );
    reply(200, body)
}
